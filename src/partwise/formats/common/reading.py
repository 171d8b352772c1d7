"""Reading labels of any format: parse them, find their images, convert their coordinates."""

import gc
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.conventions import PIXELS
from partwise.formats.common.detection import detect_format
from partwise.formats.common.image_search import ImageFinder, split_suffix
from partwise.formats.common.registry import FORMATS
from partwise.formats.common.requests import ReadRequest, well_formed
from partwise.formats.common.sidecar import apply_sidecar
from partwise.media.folders import video_file
from partwise.support.errors import InputError, first_of
from partwise.support.limits import MAX_POINTS


def read_labels(
    path: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    category: str | None = None,
    partial: bool = False,
    curve_points: int | None = None,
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
    curve_points
        Resample each curve of a TPS or StereoMorph file to this many points, ends included.

    Notes
    -----
    An image that is merely absent is no error here: its ``source.path`` is None, and reading its
    pixels raises. Images are opened only for formats whose coordinates depend on their size.
    """
    path = Path(path)
    if images is not None and not Path(images).is_dir():
        raise InputError(f"{images} is not a folder. Give --images the folder of the images.")
    if curve_points is not None and not 2 <= curve_points <= MAX_POINTS:
        raise InputError(f"--curve-points is {curve_points}. Give from 2 to {MAX_POINTS:,}.")
    with _without_garbage_collection():
        with well_formed(path, "labels"):
            name, files = detect_format(path)
        format = FORMATS[name]
        base = path if path.is_dir() else path.parent
        folder = None if images is None else Path(images)
        request = ReadRequest(path, files, base, folder, category, curve_points)
        with well_formed(path, format.title):
            labels: Labels = format.module.read(request)
        labels.images = _located(labels.images, request)
        if format.convention.needs_size:
            labels.images = list(with_sizes(labels.images, path, request.problems))
        if format.convention is not PIXELS:
            format.convention.to_pixels(labels.images)
        apply_sidecar(labels, request, format)
    if request.problems and not (partial and labels.images):
        raise first_of(request.problems)
    if not (labels.skeleton.names or labels.images):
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


def _located(images: list[LabelledImage], request: ReadRequest) -> list[LabelledImage]:
    wanted = (i.source.name for i in images if not i.source.found)
    found = ImageFinder(request.base, request.images).locate(dict.fromkeys(wanted), request.aliases)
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


def with_sizes(
    images: Iterable[LabelledImage], file: Path, problems: list[str]
) -> Iterator[LabelledImage]:
    """The images with their sizes, for a ``file`` whose coordinates depend on those.

    One whose size cannot be found is left out, with a message in ``problems``.
    """
    size_of = cache(_size_of)
    for image in images:
        source = image.source
        try:
            if image.size is None and image.instances:
                # A video's frames share a size, so it is opened once.
                source = replace(source, frame=0) if video_file(source) else source
                image = replace(image, size=size_of(source, file))
            yield image
        except InputError as error:
            problems.append(str(error))


def _size_of(source: ImageSource, file: Path) -> tuple[int, int]:
    from partwise.media.images import image_size

    if not source.found:
        raise InputError(
            f"Cannot find {source.name}, and the coordinates in {file} depend on its size. "
            "Name the folder that holds it with --images, or remove its record."
        )
    return image_size(source)
