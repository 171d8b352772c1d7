"""DeepLabCut and Lightning Pose: labels, predictions and whole projects."""

from partwise.formats.deeplabcut.config import is_collected, project_files, project_of
from partwise.formats.deeplabcut.project import write_project
from partwise.formats.deeplabcut.reader import read
from partwise.formats.deeplabcut.tables import is_header
from partwise.formats.deeplabcut.writer import holds_extra, write

__all__ = [
    "holds_extra",
    "is_collected",
    "is_header",
    "project_files",
    "project_of",
    "read",
    "write",
    "write_project",
]
