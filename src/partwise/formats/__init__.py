"""Label files of other tools, read into ``Labels`` and written from them."""

from partwise.formats.detection import is_label_file
from partwise.formats.reading import read_labels
from partwise.formats.registry import WRITABLE_FORMATS, output_format
from partwise.formats.writing import convert_labels, write_labels, write_predictions

__all__ = [
    "WRITABLE_FORMATS",
    "convert_labels",
    "is_label_file",
    "output_format",
    "read_labels",
    "write_labels",
    "write_predictions",
]
