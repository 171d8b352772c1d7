"""Checks, made before any long work, that an output can be written and destroys nothing."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from partwise.data.errors import InputError
from partwise.data.labels import Labels
from partwise.formats import read_labels
from partwise.formats.registry import FORMATS

#: How our own COCO and DeepLabCut predictions begin, which spares reading millions of rows.
_OUR_PREDICTIONS = re.compile(
    rb'\{"info":\{"description":"Written by partwise","predicted":true'
    rb"|scorer,partwise\b.*\n(.*\n){1,2}coords,x,y,likelihood"
)
_HEAD_BYTES = 2_000_000
_SAME_PLACE = 0.01


def require_writable(path: Path) -> None:
    """Fail now, rather than after the work, if no file can be made at ``path``."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file inside it.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def require_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input under any name, link or letter case."""
    existing = {identity: path for path in outputs if (identity := file_identity(path))}
    for path in inputs if existing else ():
        if (identity := file_identity(path)) in existing:
            raise InputError(
                f"{existing[identity]} is one of the inputs. Choose another name for the output."
            )


def file_identity(path: Path) -> tuple[int, int] | None:
    """What all the names of one file share; None if there is no such file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def require_only_predictions(path: Path) -> None:
    """Refuse to replace anything but an earlier run's predictions."""
    if _is_blank(path := _occupied(path)):
        return
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as file:
            if _OUR_PREDICTIONS.match(file.read(_HEAD_BYTES)):
                return
    present = _labels_at(path, None)
    if present is None or not present.predicted:
        content = "something other than predictions" if present is None else "labels"
        raise InputError(f"{path} holds {content}. Choose another name, or move it away first.")


def require_nothing_lost(
    path: Path, source: Path, images: Path | None, category: str | None
) -> None:
    """Refuse to replace labels, unless their points are just those of ``source``."""
    if _is_blank(path := _occupied(path)):
        return
    present = _labels_at(path, images)
    if present is not None:
        labels = read_labels(source, images=images, category=category, partial=True)
        old, new = _points(present), _points(labels)
        same = old.shape == new.shape and np.allclose(old, new, 0, _SAME_PLACE)
        if present.predicted or same:
            return
    raise InputError(f"{path} exists and holds other content. Choose another name, or --overwrite.")


def _occupied(path: Path) -> Path:
    """Where the labels of an output lie: a YOLO description writes to the folder beside it."""
    described = path.suffix.lower() in FORMATS["yolo"].suffixes  # type: ignore[operator]
    return path.with_name("labels") if described and not path.exists() else path


def _is_blank(path: Path) -> bool:
    if path.is_dir():
        return not any(path.iterdir())
    return not path.exists() or not path.stat().st_size


def _labels_at(path: Path, images: Path | None) -> Labels | None:
    try:
        return read_labels(path, images=images, partial=True)
    except InputError:
        return None


def _points(labels: Labels) -> np.ndarray:
    """All coordinates in sorted order, since formats differ in how they order images."""
    located = [one.xy[one.located] for image in labels for one in image.objects]
    return np.sort(np.concatenate([np.zeros((0, 2)), *located]), axis=0)
