"""Label files of other tools, read into ``Labels`` and written from them."""

from partwise.formats.common.detection import is_label_file
from partwise.formats.common.reading import read_labels
from partwise.formats.common.registry import WRITABLE_FORMATS, output_format
from partwise.formats.common.writing import convert_labels, write_labels, write_predictions

__all__ = [
    "WRITABLE_FORMATS",
    "convert_labels",
    "is_label_file",
    "output_format",
    "read_labels",
    "write_labels",
    "write_predictions",
]
