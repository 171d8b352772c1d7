"""From what the user named to the images to label, and any labels or tracks to start from."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from partwise.data.labels import ImageSource, Labels
from partwise.formats import is_label_file, read_labels
from partwise.formats.common.image_files import with_frames_saved
from partwise.media.folders import may_have_frames
from partwise.support.errors import InputError, first_of, listing
from partwise.support.files import file_identity
from partwise.support.outputs import require_writable
from partwise.tasks.labelling import projects
from partwise.tasks.labelling.catalogue import Catalogue
from partwise.tasks.labelling.proofreading.inputs import are_tracks, tracks_of, video_of
from partwise.tasks.labelling.results import RESULTS_FOLDER
from partwise.tasks.labelling.store import FILE_NAME, LabelStore, by_image
from partwise.tasks.prediction.inputs import GatheredInputs, PathLike, as_paths, gather

log = logging.getLogger(__name__)

_EMBEDDED_FOLDER = "partwise-images"


@dataclass(frozen=True)
class SessionInputs:
    """The images to label.

    Attributes
    ----------
    path
        The file that the labels are saved in. Results go beside it.
    gathered
        The catalogue's clips, as inputs to predict.
    original
        The labels or predictions that were given, without those whose images are missing. None
        if there are none, or if they are those at ``path``.
    tracks
        The tracks to proofread, of the catalogue's one video.
    individuals
        The names that the project gives its objects.
    problems
        A message for each thing that was left out.
    """

    path: Path
    catalogue: Catalogue
    gathered: GatheredInputs
    original: Labels | None
    tracks: Labels | None
    individuals: list[str]
    problems: list[str]


def open_inputs(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike | None,
    images: PathLike | None,
    category: str | None,
    points: Sequence[str] | None,
    proofread: bool | None,
    search: bool,
) -> SessionInputs:
    """Folders, images, videos, tracks and one label file. Output goes in or beside the first."""
    paths = as_paths(inputs)
    label_files = list(filter(is_label_file, paths))
    media = [path for path in paths if path not in label_files]
    folder = _folder_for(paths[0]) if out is None else Path(out)
    read = partial(read_labels, images=images, category=category, partial=True)
    given = list(map(read, label_files))
    tracks = _tracks_among(given, media, proofread)
    given = [labels for labels in given if labels is not tracks]
    if len(given) > 1:
        raise InputError(f"Cannot start from {listing(label_files)} at once. Give one of them.")
    if tracks is not None and not media:
        media = [video_of(tracks)]
    original = next(iter(given), None)
    if not label_files and paths[0].is_dir():
        found = projects.labels_in(paths[0], folder, loose=search)
        original = _usable(found, read, folder, points)
        label_files += [original.path] if original and original.path else []
    problems = [*original.skipped, *missing_images_message(original)] if original else []
    gathered = gather(media) if media or not label_files else GatheredInputs()
    problems += gathered.problems
    try:
        require_writable(folder / FILE_NAME)
    except InputError as error:
        raise InputError(f"{str(error).removesuffix('.')} with --out.") from None

    sources = _without_outputs(gathered, folder)
    path = _labels_path(folder, original, tracks)
    if original is not None:
        # COCO can only name images, so those inside the label file need files of their own.
        original = present(original)
        original.images = with_frames_saved(
            original.images, folder / _EMBEDDED_FOLDER, embedded_only=True, rename_absent=False
        )
        sources = [image.source for image in original if tracks is None] + sources
        gathered.described |= by_image(replace(image, instances=[]) for image in original)
        if file_identity(original.path or Path()) == file_identity(path):
            original = None
    if not sources:
        raise first_of(problems or [f"{paths[0]} has no pictures. Give their folder as well."])
    catalogue = Catalogue(sources)
    if tracks is not None:
        problems += tracks.skipped
        tracks = tracks_of(tracks, catalogue)
    gathered = replace(gathered, clips=catalogue.clips, label_files=label_files, problems=[])
    individuals = projects.individuals(*label_files, *paths)
    return SessionInputs(path, catalogue, gathered, original, tracks, individuals, problems)


def missing_images_message(labels: Labels) -> list[str]:
    """One message about the images of ``labels`` that were not found, if there are any."""
    names = [image.source.name for image in labels if not image.source.found]
    message = f"{labels.origin} names pictures that cannot be found ({listing(names)})."
    return [f"{message} Put them back, or give that file with --images."] if names else []


def present(labels: Labels) -> Labels:
    """The labels whose images can be found."""
    return replace(labels, images=[image for image in labels if image.source.found])


def _folder_for(first: Path) -> Path:
    """In or beside the input, but never among results, which a later model moves aside."""
    if first.is_dir():
        return first
    results = (one for one in first.absolute().parents[:2] if one.name.startswith(RESULTS_FOLDER))
    return next(results, first).parent


def _tracks_among(given: list[Labels], media: list[Path], proofread: bool | None) -> Labels | None:
    one_video = len(media) == 1 and may_have_frames(media[0])
    if proofread is None and (one_video or not media):
        return next((labels for labels in given if are_tracks(labels, one_video)), None)
    if not proofread:
        return None
    if not given or (media and not one_video):
        raise InputError("Proofreading takes one video and its tracks. Give those two files.")
    return max(given, key=lambda labels: (labels.predicted, len(labels)))


def _usable(
    found: list[Path], read: Callable[[Path], Labels], out: Path, points: Sequence[str] | None
) -> Labels | None:
    """The one set of labels that was found, unless the user is labelling other points."""
    if len(found) > 1:
        log.warning("There are labels in %s. Name one to start from it.", listing(found))
    if len(found) != 1:
        return None
    try:
        labels = read(found[0])
    except InputError as error:
        log.warning("The labels in %s were not opened. %s", found[0], error)
        return None
    if labels.predicted or not present(labels).images:
        return None
    wanted = points or LabelStore(out / FILE_NAME).labels.skeleton.names
    other_points = wanted and set(wanted) != set(labels.skeleton.names)
    if other_points and not projects.started_from(out / FILE_NAME, labels):
        log.warning("%s has other points, so it was not opened.", found[0])
        return None
    log.warning("Starting from the labels in %s.", found[0])
    return labels


def _without_outputs(gathered: GatheredInputs, folder: Path) -> list[ImageSource]:
    """Some formats keep copies of the images with their predictions, and projects draw on them."""
    home = folder.resolve()

    @cache
    def holds_results(parent: Path) -> bool:
        inside = parent.resolve().is_relative_to(home) and parent.resolve().relative_to(home).parts
        return bool(inside and inside[0].startswith(RESULTS_FOLDER))

    def is_output(path: Path) -> bool:
        root = gathered.roots.get(path)
        return holds_results(path.parent) or (root is not None and projects.is_drawn_on(path, root))

    sources = (source for clip in gathered.clips for source in clip.sources)
    return [source for source in sources if not (source.path and is_output(source.path))]


def _labels_path(folder: Path, original: Labels | None, tracks: Labels | None) -> Path:
    if original is None:
        return projects.corrections_path(folder, tracks, True) if tracks else folder / FILE_NAME
    given = Path(original.origin)
    if projects.is_own_file(given) and file_identity(given.parent) == file_identity(folder):
        return folder / given.name
    if original.predicted:
        return projects.corrections_path(folder, original, exactly=False)
    return projects.labels_path(folder, original)
