"""Reading labels of any format: parse them, find their images, convert their coordinates."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.conventions import PIXELS, Convention
from partwise.formats.common.detection import detect
from partwise.formats.common.image_search import Finder, split_suffix
from partwise.formats.common.jobs import Request, well_formed
from partwise.formats.common.registry import FORMATS
from partwise.formats.common.sidecar import apply_notes
from partwise.support.errors import InputError


def read_labels(
    path: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    category: str | None = None,
    partial: bool = False,
) -> Labels:
    """Read a label file, a project or a folder of label files, recognising its format.

    Parameters
    ----------
    images
        A folder to search for the images, subfolders included, ahead of any other place.
    category
        The class to read, where the file labels several.
    partial
        What to do with a record that cannot be resolved: its coordinates need the size of an
        absent image, two files could be its image, or it labels one point twice. By default the
        first such record raises ``InputError``, so that training never quietly uses fewer labels.
        With ``partial=True`` they are left out and named in ``Labels.skipped``.

    Notes
    -----
    An image that is merely absent is no error here: its ``source.path`` is None, and reading its
    pixels raises. Images are opened only for formats whose coordinates depend on their size.
    """
    path = Path(path)
    if images is not None and not Path(images).is_dir():
        raise InputError(f"{images} is not a folder. Give --images the folder of the images.")
    with _without_garbage_collection():
        with well_formed(path, "labels"):
            name, files = detect(path)
        format = FORMATS[name]
        base = path if path.is_dir() else path.parent
        request = Request(path, files, base, None if images is None else Path(images), category)
        with well_formed(path, format.title):
            labels: Labels = format.module.read(request)
        labels.images = _located(labels.images, request)
        if format.convention is not PIXELS:
            labels.images = _in_pixels(labels.images, format.convention, request)
        apply_notes(labels, request, format)
    if request.problems and not (partial and labels.images):
        raise request.unresolved()
    if not labels.skeleton.names:
        raise request.no_points()
    labels.path, labels.skipped = path, tuple(request.problems)
    return labels


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    # Parsing makes millions of objects and no cycles; looking for some would double its time.
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _located(images: list[LabelledImage], request: Request) -> list[LabelledImage]:
    wanted = (i.source.name for i in images if i.source.path is None and i.source.data is None)
    found = Finder(request.base, request.images).locate(dict.fromkeys(wanted), request.aliases)
    unclear = {name for name, paths in found.items() if len(paths) > 1}
    request.problems += [
        f"{request.path} names {name}, which could be {paths[0]} or {paths[1]}. "
        "Name the right folder with --images, or move one of them away."
        for name, paths in found.items()
        if name in unclear
    ]
    kept = [image for image in images if image.source.name not in unclear]
    for image in kept:
        source = image.source
        if source.data is None and (paths := found.get(source.name)):
            ending = "" if split_suffix(source.name)[1] else split_suffix(paths[0].name)[1]
            image.source = ImageSource(source.name + ending, paths[0], source.frame)
    return kept


def _in_pixels(
    images: list[LabelledImage], convention: Convention, request: Request
) -> list[LabelledImage]:
    sized = []
    for image in images:
        try:
            if convention.needs_size and image.instances and image.size is None:
                image.size = size_of(image.source, request.path)
            sized.append(image)
        except InputError as error:
            request.problems.append(str(error))
    convention.to_pixels(sized)
    return sized


def size_of(source: ImageSource, file: Path) -> tuple[int, int]:
    """An image's size, which the coordinates in ``file`` depend on."""
    if source.path is None and source.data is None:
        raise InputError(
            f"Cannot find {source.name}, and the coordinates in {file} depend on its size. "
            "Name the folder that holds it with --images."
        )
    from partwise.media.images import image_size

    return image_size(source)
