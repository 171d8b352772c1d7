"""From what the user named to the images to label and any labels to start from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from partwise.data.labels import ImageSource, Labels
from partwise.formats import is_label_file, read_labels
from partwise.formats.common.image_files import with_frames_saved
from partwise.support.errors import InputError, first_of, listing
from partwise.support.outputs import require_writable
from partwise.tasks.labelling.catalogue import Catalogue
from partwise.tasks.labelling.store import FILE_NAME
from partwise.tasks.prediction.inputs import GatheredInputs, PathLike, as_paths, gather

RESULTS_FOLDER = "partwise-results"
_EMBEDDED_FOLDER = "partwise-images"


@dataclass(frozen=True)
class SessionInputs:
    """The images to label.

    Attributes
    ----------
    folder
        Where the labels and results go.
    gathered
        The catalogue's clips, as inputs to predict.
    original
        The labels or predictions that were given, without those whose images are missing.
    problems
        A message for each thing that was left out.
    """

    folder: Path
    catalogue: Catalogue
    gathered: GatheredInputs
    original: Labels | None
    problems: list[str]


def open_inputs(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike | None,
    images: PathLike | None,
    category: str | None,
) -> SessionInputs:
    """Folders, images, videos and at most one label file. Output goes in or beside the first."""
    paths = as_paths(inputs)
    label_files = list(filter(is_label_file, paths))
    if len(label_files) > 1:
        raise InputError(f"Cannot start from {listing(label_files)} at once. Give one of them.")
    media = [path for path in paths if path not in label_files]
    original, gathered = None, GatheredInputs()
    sources: list[ImageSource] = []
    problems: list[str] = []
    if label_files:
        original = read_labels(label_files[0], images=images, category=category, partial=True)
        problems = [*original.skipped, *missing_images_message(original)]
        original = present(original)
    if media or not label_files:
        gathered = gather(media)
        sources = [source for clip in gathered.clips for source in clip.sources]
        problems += gathered.problems
    folder = Path(out) if out is not None else paths[0] if paths[0].is_dir() else paths[0].parent
    try:
        require_writable(folder / FILE_NAME)
    except InputError as error:
        raise InputError(f"{str(error).removesuffix('.')} with --out.") from None
    # Some formats keep copies of the images with their predictions.
    results = (folder / RESULTS_FOLDER).resolve()
    is_result = cache(lambda parent: parent.resolve().is_relative_to(results))
    sources = [one for one in sources if not (one.path and is_result(one.path.parent))]
    if original is not None:
        # COCO can only name images, so those inside the label file need files of their own.
        original.images = with_frames_saved(
            original.images, folder / _EMBEDDED_FOLDER, embedded_only=True, rename_absent=False
        )
        sources = [image.source for image in original] + sources
    if not sources:
        raise first_of(problems or [f"{paths[0]} has no pictures. Give their folder as well."])
    catalogue = Catalogue(sources)
    gathered = GatheredInputs(catalogue.clips, label_files, [], gathered.roots, gathered.alone)
    return SessionInputs(folder, catalogue, gathered, original, problems)


def missing_images_message(labels: Labels) -> list[str]:
    """One message about the images of ``labels`` that were not found, if there are any."""
    names = [image.source.name for image in labels if not image.source.found]
    message = f"{labels.origin} names pictures that cannot be found ({listing(names)})."
    return [f"{message} Put them back, or give that file with --images."] if names else []


def present(labels: Labels) -> Labels:
    """The labels whose images can be found."""
    return replace(labels, images=[image for image in labels if image.source.found])
