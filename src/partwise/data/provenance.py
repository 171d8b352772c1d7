"""Provenance: which images an output was made from."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from partwise.data.labels import ImageSource
from partwise.support.outputs import Source

_SAMPLE_BYTES = 16_384


def sources_of(images: Iterable[ImageSource], *, content: bool = True) -> frozenset[Source]:
    """A `Source` for each image. With ``content``, each has a digest of part of its file."""
    folder, sample = cache(os.path.realpath), cache(_sample)

    def source(image: ImageSource) -> Source:
        path, frame = image.path, None if image.frame is None else int(image.frame)
        if image.data is not None or path is None:
            embedded = content and image.data and hashlib.sha256(image.data).hexdigest()[:16]
            return Source(image.name, frame, embedded or "")
        parent, name = os.path.split(path)
        whole = os.path.join(folder(parent), name)  # noqa: PTH118  (far quicker than a Path)
        return Source(whole, frame, sample(whole) if content else "")

    return frozenset(map(source, images))


def _sample(path: str) -> str:
    """A digest of a file's size and its middle, which is quick for a video of any length."""
    with suppress(OSError), Path(path).open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _SAMPLE_BYTES, 0) // 2)
        return hashlib.sha256(b"%d " % size + file.read(_SAMPLE_BYTES)).hexdigest()[:16]
    return ""
