"""Writing labels in any format: place their images, convert their coordinates, add notes."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from partwise.data.errors import InputError
from partwise.data.labels import LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats.conventions import PIXELS
from partwise.formats.detection import detect
from partwise.formats.jobs import Output, first_of
from partwise.formats.notes import Notes
from partwise.formats.placing import named_from, named_in_project, with_frames_saved
from partwise.formats.reading import read_labels, size_of
from partwise.formats.registry import FORMATS, Holds, output_format
from partwise.media.folders import is_video


def write_labels(
    labels: Labels,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    partial: bool = False,
) -> list[str]:
    """Write labels atomically, naming the images that were found by their path from the output.

    Parameters
    ----------
    format
        One of ``WRITABLE_FORMATS``. By default the extension decides.
    partial
        TPS and YOLO need each image's size. By default an image whose size cannot be found raises
        ``InputError`` and nothing is written; with ``partial=True`` it is left out.

    Returns
    -------
    A message for each image that was left out.
    """
    name = output_format(path, format)
    output = Output(Path(path), name, labels.skeleton, labels.images, labels.predicted)
    return _write(output, partial)


def write_predictions(
    path: str | os.PathLike[str],
    skeleton: Skeleton,
    images: Iterable[LabelledImage],
    *,
    individuals: int = 1,
    format: str | None = None,
) -> None:
    """Write a model's results, marked as predictions.

    ``images`` is iterated once. COCO and DeepLabCut CSV take any number of them in flat memory;
    the other formats hold them all. ``individuals`` is the least number of objects that a
    DeepLabCut file has columns for; it gets more if some image has more.
    """
    output = Output(Path(path), output_format(path, format), skeleton, images, True, individuals)
    _write(output, partial=False)


def convert_labels(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    category: str | None = None,
    format: str | None = None,
) -> tuple[Labels, list[str]]:
    """Write every record of ``source`` that can be resolved to ``target``, never over an input.

    Returns the labels that were read, and a message for each record that was left out.
    """
    output_format(target, format)
    labels = read_labels(source, images=images, category=category, partial=True)
    inputs = [Path(source), *detect(Path(source))[1]]
    if Path(target).exists() and any(Path(target).samefile(file) for file in inputs):
        raise InputError(f"{target} is one of the inputs. Choose another name for the output.")
    return labels, [*labels.skipped, *write_labels(labels, target, format=format, partial=True)]


def _write(output: Output, partial: bool) -> list[str]:
    format = FORMATS[output.format]
    problems: list[str] = []
    if format.convention.needs_size:
        output.images = list(_sized(output, problems))
        if problems and not (partial and output.images):
            raise first_of(problems)
    images = format.module.place(output) if format.folder else _placed(output)
    notes = Notes(format)

    def converted() -> Iterator[LabelledImage]:
        for image in images:
            notes.add(image, output.predicted)
            yield image if format.convention is PIXELS else format.convention.from_pixels(image)

    format.module.write(replace(output, images=converted()))
    notes.save(output)
    return problems


def _sized(output: Output, problems: list[str]) -> Iterator[LabelledImage]:
    cached_size = cache(size_of)
    for image in output.images:
        try:
            if image.size is None and image.instances:
                source = image.source
                if source.path is not None and is_video(source.path):
                    source = replace(source, frame=0)  # Its frames share a size: open it once.
                image = replace(image, size=cached_size(source, output.path))
            yield image
        except InputError as error:
            problems.append(str(error))


def _placed(output: Output) -> Iterator[LabelledImage]:
    """Other tools train from image files, so labelled frames are saved; predicted ones are not."""
    holds_frames = Holds.FRAMES in FORMATS[output.format].holds
    is_sleap = output.format == "sleap"
    images = output.images
    if is_sleap or not (output.predicted and holds_frames):
        images = with_frames_saved(
            list(images),
            output.path.with_name(f"{output.path.stem}_images"),
            embedded_only=is_sleap,
            rename_absent=not holds_frames,
        )
    # SLEAP follows a relative path from wherever it was started, so it needs the whole one.
    named = named_from(None if is_sleap else output.path.parent, images)
    return named_in_project(output.path, named) if output.format == "deeplabcut" else named
