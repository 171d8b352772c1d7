"""The table of formats: what each is called, how it measures, and what it can hold."""

import os
from dataclasses import dataclass, replace
from enum import Flag, auto
from importlib import import_module
from pathlib import Path
from typing import Any

from partwise.data.labels import DETAILS
from partwise.formats.common.conventions import PIXELS, Convention
from partwise.support.errors import InputError


class Holds(Flag):
    """What a format has a place for, beyond the positions of points.

    ``ORDER`` is the list of all points, even those that no object has. ``OUTSIDE`` is a point
    beyond the image's edge. ``PREDICTED`` is each point's confidence, which marks a model's output.
    """

    NAMES = auto()
    ORDER = auto()
    HIDDEN = auto()
    OUTSIDE = auto()
    IDENTITY = auto()
    IDENTITY_CONFIDENCE = auto()
    AREA = auto()
    FLIPS = auto()
    PREDICTED = auto()
    FRAMES = auto()
    PROVENANCE = auto()


@dataclass(frozen=True)
class Format:
    """One label format.

    Attributes
    ----------
    title
        Its name in messages.
    module_name
        The module with its ``read(request)``, and its ``write(output)`` if it can be written.
        Both work in the format's own coordinates. Its ``holds_extra(key, value)``, if it has one,
        says which of an image's ``extra`` entries it writes.
    suffixes
        The extensions of an output that choose it. None if it is only read.
    details
        Which of an image's `DETAILS` it has a place for.
    folder
        Whether it has a file per image, so that labels are a folder that includes the images.
    """

    title: str
    module_name: str
    suffixes: tuple[str, ...] | None = None
    holds: Holds = ~Holds(0)
    convention: Convention = PIXELS
    details: tuple[str, ...] = ()
    folder: bool = False

    @property
    def module(self) -> Any:
        return import_module(f"partwise.formats.{self.module_name}")


_USUAL = ~(Holds.AREA | Holds.FLIPS | Holds.PROVENANCE)
_DEEPLABCUT = _USUAL & ~(Holds.HIDDEN | Holds.IDENTITY_CONFIDENCE)
_POSITIONS = Holds.ORDER | Holds.OUTSIDE
_YOLO = Holds.NAMES | Holds.ORDER | Holds.HIDDEN | Holds.FLIPS
_TABLE = Format(
    "a table",
    "table",
    (".tsv",),
    _USUAL,
    details=("group", "scale", "unit", "specimen", "comment"),
)
FORMATS = {
    "coco": Format("COCO keypoints", "coco", (".json",), details=DETAILS),
    "deeplabcut": Format("DeepLabCut", "deeplabcut", (".csv", ".h5", ".hdf5"), _DEEPLABCUT),
    "sleap": Format(
        "SLEAP", "sleap", (".slp",), _USUAL | Holds.PROVENANCE, Convention(unrotated=True)
    ),
    "tps": Format(
        "TPS",
        "tps",
        (".tps",),
        _POSITIONS | Holds.IDENTITY,
        Convention(y_up=True),
        ("scale", "specimen", "comment"),
    ),
    "dlib": Format("dlib XML", "dlib", (".xml",), Holds.NAMES | Holds.HIDDEN | Holds.OUTSIDE),
    "pts": Format("ibug .pts", "pts", (".pts",), _POSITIONS, Convention(first=1.0), folder=True),
    "yolo": Format(
        "YOLO pose", "yolo", (".yaml", ".yml"), _YOLO, Convention(span=1.0), folder=True
    ),
    "table": _TABLE,
    "long-table": replace(_TABLE, suffixes=()),
    "stereomorph": Format("StereoMorph", "stereomorph"),
    "labelme": Format("LabelMe", "labelme"),
    "cvat": Format("CVAT XML", "cvat"),
    "label-studio": Format("Label Studio", "label_studio", convention=Convention(span=100.0)),
    "imagej": Format("an ImageJ table", "imagej", convention=Convention(unrotated=True)),
}
WRITABLE_FORMATS = tuple(name for name, format in FORMATS.items() if format.suffixes is not None)


def output_format(path: str | os.PathLike[str], format: str | None = None) -> str:
    """The name of the format that writing to ``path`` would use; ``InputError`` if none would."""
    if format is not None:
        if format.lower() not in WRITABLE_FORMATS:
            raise InputError(
                f"Cannot write {path} as {format!r}. Use one of: {', '.join(WRITABLE_FORMATS)}."
            )
        return format.lower()
    by_suffix = {suffix: name for name in FORMATS for suffix in FORMATS[name].suffixes or ()}
    if (suffix := Path(path).suffix.lower()) not in by_suffix:
        raise InputError(
            f"Cannot tell which format to write from the name {path}. "
            f"End it in one of {', '.join(by_suffix)}, or give --format."
        )
    return by_suffix[suffix]
