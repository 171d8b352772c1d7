"""Writing labels in any format: place their images, convert their coordinates, add a sidecar."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from partwise.data.labels import LabelledImage, Labels
from partwise.data.provenance import sources_of
from partwise.data.skeleton import Skeleton
from partwise.formats.common.conventions import PIXELS
from partwise.formats.common.detection import detect_format
from partwise.formats.common.image_files import named_from, named_in_project, with_frames_saved
from partwise.formats.common.omissions import as_held
from partwise.formats.common.output_files import check_labels_output, image_folder, label_target
from partwise.formats.common.reading import read_labels, with_sizes
from partwise.formats.common.registry import FORMATS, Holds, output_format
from partwise.formats.common.requests import WriteRequest
from partwise.formats.common.sidecar import Sidecar
from partwise.media.label_checks import refuse_fractions
from partwise.media.scales import with_stated_scale
from partwise.support.errors import InputError, first_of
from partwise.support.files import file_identity, scratch_file
from partwise.support.outputs import Guard, Source


def write_labels(
    labels: Labels,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    partial: bool = False,
    overwrite: bool = False,
) -> list[str]:
    """Write labels atomically, naming the images that were found by their path from the output.

    Parameters
    ----------
    format
        One of ``WRITABLE_FORMATS``. By default the extension decides. With "deeplabcut", a folder
        is a project, which is updated or made.
    partial
        TPS and YOLO need each image's size. By default an image whose size cannot be found raises
        ``InputError`` and nothing is written; with ``partial=True`` it is left out.
    overwrite
        Also replace a file in this format that was edited, came from elsewhere, has other
        images, or is the one that ``labels`` were read from.

    Returns
    -------
    A message for each image that was left out.
    """
    identity = labels.path and file_identity(labels.path)
    if not overwrite and identity and identity == file_identity(Path(path)):
        raise InputError(
            f"{path} is where these labels came from. Choose another name, or pass overwrite=True."
        )
    return _write_labels(labels, path, format, partial, overwrite, [], "a call of write_labels")


def write_predictions(
    path: str | os.PathLike[str],
    skeleton: Skeleton,
    images: Iterable[LabelledImage],
    *,
    individuals: int | Sequence[str] = 1,
    format: str | None = None,
    guard: Guard | None = None,
    sources: frozenset[Source] = frozenset(),
    provenance: dict[str, str] | None = None,
    drafts: bool = False,
) -> None:
    """Write a model's results for the images ``sources``, marked as predictions.

    ``images`` is iterated once. COCO and DeepLabCut CSV take any number of them in flat memory;
    the other formats hold them all. ``individuals`` names the DeepLabCut columns and SLEAP tracks,
    in order, whether or not they are found; a number above 1 stands for ``individual1`` and so on.
    An object with another name adds its own. Formats that have no confidence leave out the points
    that are absent or in doubt, unless these are ``drafts`` for a person to correct. An object
    without confidences is a person's, and is written exactly.
    """
    name = output_format(path, format)
    if isinstance(individuals, int):
        individuals = [f"individual{n + 1}" for n in range(individuals) if individuals > 1]
    output = WriteRequest(Path(path), name, skeleton, images, True, individuals, provenance or {})
    output.drafts = drafts
    _write(output, guard or Guard(), sources, leave_out=False)


def convert_labels(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    category: str | None = None,
    format: str | None = None,
    overwrite: bool = False,
    curve_points: int | None = None,
) -> tuple[Labels, list[str]]:
    """Write every record of ``source`` that can be resolved to ``target``, never over an input.

    Returns the labels that were read, and a message for each record that was left out.
    """
    output_format(target, format)
    labels = read_labels(
        source, images=images, category=category, partial=True, curve_points=curve_points
    )
    refuse_fractions(labels)
    files = [Path(source), *detect_format(Path(source))[1]]
    origin = os.path.realpath(source)
    problems = _write_labels(labels, target, format, True, overwrite, files, origin)
    return labels, [*labels.skipped, *problems]


def _write_labels(
    labels: Labels,
    path: str | os.PathLike[str],
    format: str | None,
    leave_out: bool,
    overwrite: bool,
    files: list[Path],
    origin: str,
) -> list[str]:
    """Write labels, replacing an earlier output only if it came from the same ``origin``."""
    name = output_format(path, format)
    # Programs that read TPS never look at the images, so the scale has to be in the file.
    images = list(map(with_stated_scale, labels)) if name == "tps" else labels.images
    output = WriteRequest(Path(path), name, labels.skeleton, images, labels.predicted)
    output.flip_indices = labels.flip_indices
    if not labels.skeleton.names and name != "tps":
        raise InputError(
            f"{labels.origin} lists images but no points. Give it to predict or label."
        )
    pictures = [image.source for image in labels]
    guard = Guard(overwrite, [*files, *(picture.path for picture in pictures)])
    if name == "deeplabcut" and (root := FORMATS[name].module.project_of(output.path)):
        return FORMATS[name].module.write_project(root, output, guard, leave_out)
    sources = sources_of(pictures, content=False) | {Source(origin, None, labels.skeleton.category)}
    return _write(output, guard, sources, leave_out)


def _write(
    output: WriteRequest, guard: Guard, sources: frozenset[Source], leave_out: bool
) -> list[str]:
    format = FORMATS[output.format]
    problems: list[str] = []
    if format.convention.needs_size:
        output.images = list(with_sizes(output.images, output.path, problems))
        if problems and not (leave_out and output.images):
            raise first_of(problems)
    check_labels_output(output.path, output.format, guard, sources, output.predicted)
    target = partial(label_target, output.path, output.format, sources, output.predicted)
    stale = list[Path]()

    def converted(images: Iterable[LabelledImage]) -> Iterator[LabelledImage]:
        for image in images:
            held = as_held(image, output)
            sidecar.add(image, held)
            yield held if format.convention is PIXELS else format.convention.from_pixels(held)

    with ExitStack() as staged:
        output.stage = lambda file: staged.enter_context(guard.writing(target(file)))
        output.discard = stale.append
        sidecar = Sidecar(output, staged.enter_context(scratch_file(output.path.parent)))
        images = format.module.place(output) if format.folder else _placed(output)
        format.module.write(replace(output, images=converted(images)))
        sidecar.save()
    for file in stale:
        guard.remove(target(file))
    return problems


def _placed(output: WriteRequest) -> Iterator[LabelledImage]:
    """The images as the output names them, with frames saved as files if its tool needs that."""
    holds_frames = Holds.FRAMES in FORMATS[output.format].holds
    images, folder = output.images, image_folder(output.path, output.format)
    if output.format == "sleap":
        # SLEAP follows a relative path from wherever it was started, so it needs the whole one.
        return named_from(None, FORMATS["sleap"].module.place(output, folder))
    if not (output.predicted and holds_frames):
        images = with_frames_saved(
            list(images), folder, embedded_only=False, rename_absent=not holds_frames
        )
    named = named_from(output.path.parent, images)
    return named_in_project(output.path, named) if output.format == "deeplabcut" else named
