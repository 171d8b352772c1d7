"""Labelled images: where each image comes from and the objects marked in it.

Each class converts the lists, integers and strings that it is given to the types that it declares,
and raises ``InputError`` for what it cannot.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from partwise.data.skeleton import Skeleton
from partwise.support.errors import InputError
from partwise.support.limits import require_objects, require_points

Item = TypeVar("Item")

#: What a label file may say of a picture: the attributes of `LabelledImage` beyond its objects.
DETAILS = ("group", "scale", "unit", "specimen", "comment", "image_id", "category_id")


@dataclass(frozen=True, slots=True)
class ImageSource:
    """One image: a file, a frame of a video or page of a stack, or embedded bytes.

    Attributes
    ----------
    name
        What the label file or the user called it.
    path
        Where it was found; None if it is embedded or was not found.
    frame
        0-based frame or page within ``path``.
    data
        An encoded image held in the label file itself.
    """

    name: str
    path: Path | None = None
    frame: int | None = None
    data: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            object.__setattr__(self, "path", self.path or self.name)
            _convert(self, "name", os.fsdecode, "a file name")
        if self.path is not None and not isinstance(self.path, Path):
            _convert(self, "path", Path, "a path")
        if self.frame is not None:
            _convert(self, "frame", _count, "a whole number from 0")
        if self.data is not None:
            _convert(self, "data", _encoded, "the bytes of an image file")

    @property
    def found(self) -> bool:
        """Whether it has a file or embedded bytes to read."""
        return self.path is not None or self.data is not None

    @property
    def container(self) -> Path | None:
        """The video or stack on disk that it is a frame of, if any."""
        return self.path if self.frame is not None and self.data is None else None

    def __str__(self) -> str:
        return self.name if self.frame is None else f"{self.name} (frame {self.frame})"


@dataclass(eq=False, slots=True)
class Instance:
    """One object's points.

    Attributes
    ----------
    xy : (points, 2) float64 array
        Pixels of the image as displayed, (0, 0) at the centre of the top-left one. NaN where a
        point was left out.
    visible : (points,) bool array
        False where a point is marked hidden or left out. 0 and 1 stand for False and True. COCO's
        flags are refused, because their 1 means hidden.
    box
        ``(x, y, width, height)``, if the file gave one.
    identity
        The individual's or track's name.
    score, confidence
        For predictions: the object's score and each point's probability of being right.
    identity_confidence
        For tracks: from 0 to 1, how sure the tracker was of ``identity`` in this frame. Below
        0.5 it is in doubt.
    area
        In squared pixels, if the file gave one. COCO's measures scale errors by it.
    """

    xy: np.ndarray
    visible: np.ndarray
    box: tuple[float, float, float, float] | None = None
    identity: str | None = None
    score: float | None = None
    confidence: np.ndarray | None = None
    identity_confidence: float | None = None
    area: float | None = None

    def __post_init__(self) -> None:
        if type(self.xy) is not np.ndarray or self.xy.dtype != np.float64:
            _convert(self, "xy", _floats, "an (x, y) for each point, NaN if it is left out")
        if self.xy.shape[1:] != (2,):
            raise InputError(
                f"Instance.xy has the shape {self.xy.shape}. "
                "Give one object's points as (points, 2), with x then y."
            )
        if type(self.visible) is not np.ndarray or self.visible.dtype != bool:
            wanted = "True or False for each point (from COCO's flags: flags == 2, and NaN xy at 0)"
            _convert(self, "visible", _flags, wanted)
        if self.confidence is not None and type(self.confidence) is not np.ndarray:
            _convert(self, "confidence", _floats, "a number for each point")
        for name, values in (("visible", self.visible), ("confidence", self.confidence)):
            if values is not None and values.shape != (len(self.xy),):
                raise InputError(
                    f"Instance.{name} has the shape {values.shape} but xy has {len(self.xy)} "
                    "points. Give one value for each point."
                )
        if self.box is not None:
            _convert(self, "box", _box, "(x, y, width, height)")
        if self.identity is not None:
            self.identity = str(self.identity)
        if self.score is not None:
            _convert(self, "score", float, "a number")
        if self.identity_confidence is not None:
            _convert(self, "identity_confidence", float, "a number")
        if self.area is not None:
            _convert(self, "area", float, "a number")

    @property
    def located(self) -> np.ndarray:
        """(points,) bool: which points have a position."""
        return np.isfinite(self.xy).all(axis=1)


@dataclass(eq=False, slots=True)
class LabelledImage:
    """An image, its objects, of which there may be none, and what its label file says of it.

    ``dataclasses.replace(image, instances=...)`` gives other objects the same details.

    Attributes
    ----------
    size
        ``(width, height)`` as displayed, if known.
    group
        Images of one group (a subject, a recording) stay on one side of a held-out split.
    scale, unit
        Real units per pixel, as in a TPS file; and the unit, such as "mm", if it is stated.
    specimen, comment
        As in a TPS file's ID and COMMENT.
    image_id, category_id
        COCO's ids of the image and of its objects' class, which results repeat to be scored.
    extra
        Anything else, as plain JSON values under the file's own keys.
    """

    source: ImageSource
    instances: list[Instance] = field(default_factory=list)
    size: tuple[int, int] | None = None
    group: str | None = None
    scale: float | None = None
    unit: str | None = None
    specimen: str | None = None
    comment: str | None = None
    image_id: int | str | None = None
    category_id: int | str | None = None
    extra: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, ImageSource):
            _convert(self, "source", _file, "an ImageSource or a path; save an array as a file")
        self.instances = _list_of(Instance, self.instances)
        if self.size is not None:
            _convert(self, "size", _size, "(width, height) in pixels")
        if self.group is not None:
            self.group = str(self.group)
        if self.scale is not None:
            _convert(self, "scale", float, "a number")
        if self.specimen is not None:
            self.specimen = str(self.specimen)
        if self.image_id is not None and not isinstance(self.image_id, (int, str)):
            _convert(self, "image_id", _count, "a whole number or a name")

    @property
    def details(self) -> dict[str, Any]:
        """Those of `DETAILS` that are known."""
        return {name: value for name in DETAILS if (value := getattr(self, name)) is not None}

    @property
    def objects(self) -> list[Instance]:
        """The instances that have at least one located point."""
        return [instance for instance in self.instances if instance.located.any()]


@dataclass(eq=False)
class Labels:
    """Objects of one category over a list of images, in file order.

    Attributes
    ----------
    path
        The file they were read from, for messages.
    predicted
        True if a model, not a person, placed the points.
    skipped
        One message for each record of the file that could not be resolved and was left out.
    flip_indices
        The index that each point has in a mirror image, if the file says.
    """

    skeleton: Skeleton
    images: list[LabelledImage]
    path: Path | None = None
    predicted: bool = False
    skipped: tuple[str, ...] = ()
    flip_indices: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.skeleton, Skeleton):
            raise InputError("Labels.skeleton is not a Skeleton. Give Skeleton(names).")
        self.images = _list_of(LabelledImage, self.images)
        if self.path is not None:
            _convert(self, "path", Path, "a path")
        self._check_objects()

    def _check_objects(self) -> None:
        """Check what is quicker to check for all objects at once, or needs the skeleton."""
        count, owners, instances = len(self.skeleton), [], []
        for image in self.images:
            require_objects(image.source, len(image.instances))
            for one in image.instances:
                if len(one.xy) != count:
                    raise InputError(
                        f"An object in {image.source} has {len(one.xy)} points but the skeleton "
                        f"has {count}. Give every point, with NaN for those left out."
                    )
                owners.append(image)
                instances.append(one)
        require_points(self.origin, count, len(instances))
        xy = np.array([one.xy for one in instances]).reshape(len(instances), count, 2)
        for row, point, _ in np.argwhere(np.isinf(xy))[:1]:
            raise InputError(
                f"{self.skeleton.names[point]} in {owners[row].source} is at infinity. "
                "Use NaN for a point that is left out."
            )
        x_absent, y_absent = np.isnan(xy).transpose(2, 0, 1)
        visible = np.array([one.visible for one in instances], bool).reshape(x_absent.shape)
        # Half a position counts as none, and a point without one is not visible.
        for row in np.flatnonzero(((x_absent != y_absent) | (x_absent & visible)).any(axis=1)):
            one, absent = instances[row], x_absent[row] | y_absent[row]
            one.xy, one.visible = np.where(absent[:, None], np.nan, xy[row]), visible[row] & ~absent

    def __len__(self) -> int:
        return len(self.images)

    def __iter__(self) -> Iterator[LabelledImage]:
        return iter(self.images)

    def __repr__(self) -> str:
        return f"<Labels: {len(self)} images, {len(self.skeleton)} points, from {self.origin}>"

    @property
    def origin(self) -> str:
        """How messages name these labels."""
        return "the labels" if self.path is None else str(self.path)

    def subset(self, indices: Iterable[int]) -> Labels:
        """The images at ``indices``, shared rather than copied."""
        return replace(self, images=[self.images[index] for index in indices])

    def labelled(self, first: int | None = None) -> Labels:
        """The images that hold an object, or the ``first`` so many of them."""
        return replace(self, images=[image for image in self.images if image.objects][:first])


def _convert(owner: object, name: str, convert: Callable[[Any], object], wanted: str) -> None:
    """Replace an attribute by ``convert`` of it, or say what was ``wanted`` in its place."""
    value = getattr(owner, name)
    try:
        object.__setattr__(owner, name, convert(value))
    except (TypeError, ValueError, OverflowError):
        shown = " ".join(repr(value).split())[:60]
        raise InputError(f"{type(owner).__name__}.{name} is {shown}. Give {wanted}.") from None


def _list_of(kind: type[Item], given: Any) -> list[Item]:
    """A list from any iterable of ``kind``, or from just one."""
    if not isinstance(given, list):
        given = list(given) if isinstance(given, Iterable) else [given]
    for item in given:
        if not isinstance(item, kind):
            raise InputError(f"A {type(item).__name__} is no {kind.__name__}. Make one of it.")
    return given


def _floats(values: Any) -> np.ndarray:
    return np.array(np.ma.asarray(values, np.float64).filled(np.nan))


def _flags(values: Any) -> np.ndarray:
    numbers = _floats(values)
    if not np.isin(numbers, (0, 1)).all():
        raise ValueError
    return numbers == 1


def _count(value: Any) -> int:
    if value != int(value) or value < 0:
        raise ValueError
    return int(value)


def _size(values: Any) -> tuple[int, int]:
    width, height = values
    return _count(width), _count(height)


def _box(values: Any) -> tuple[float, ...]:
    x, y, width, height = map(float, values)
    return x, y, width, height


def _encoded(data: Any) -> bytes:
    if memoryview(data).ndim != 1:  # Pixels, not a file.
        raise ValueError
    return bytes(data)


def _file(path: Any) -> ImageSource:
    return ImageSource(os.fspath(path), Path(path))
