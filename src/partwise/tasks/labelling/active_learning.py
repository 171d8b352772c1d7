"""Active learning: the images to label next, by uncertainty, typicality and diversity."""

import hashlib
import logging
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.data.pose import Pose, object_size
from partwise.data.provenance import sources_of
from partwise.data.transforms import View
from partwise.detector.detector import Detector
from partwise.detector.search import ScoredImage
from partwise.formats import WRITABLE_FORMATS, output_format, write_predictions
from partwise.formats.common.detection import detect_format
from partwise.formats.common.image_files import copied
from partwise.formats.common.output_files import check_labels_output
from partwise.formats.common.registry import FORMATS
from partwise.media.lazy_images import LazyImage
from partwise.media.pyramid import ImagePyramid
from partwise.storage.model_file import fingerprint
from partwise.support.errors import InputError, first_of
from partwise.support.outputs import Guard, Source
from partwise.support.progress import Progress, silent
from partwise.support.threads import threads
from partwise.tasks.prediction.inputs import Clip, clips_of, image_key
from partwise.tasks.prediction.rows import PictureDetails

log = logging.getLogger(__name__)

#: Longer inputs are sampled evenly down to this many images, or to five per suggestion.
POOL = 2000
MOST_SUGGESTIONS = 1000

_CROP = 12
#: Even an image that the model is sure of teaches a little, so variety decides among such.
_LEAST_UNCERTAINTY = 0.02


class _Candidate(NamedTuple):
    image: LabelledImage
    uncertainty: float
    shape: np.ndarray
    appearance: np.ndarray


def suggest(
    detector: Detector,
    clips: Sequence[Clip],
    count: int,
    *,
    labelled: Collection[ImageSource] = (),
    described: Mapping[object, LabelledImage] | None = None,
    progress: Progress = silent,
) -> Labels:
    """Up to ``count`` images with their predictions, the most useful first.

    Images in ``labelled`` are never chosen, and those that resemble them are less likely to be.
    Unreadable ones are named in the result's ``skipped``. `clips_of` makes clips from sources.
    Each image keeps what a label file has ``described`` of it, such as its ID and scale.
    """
    if not 1 <= count <= MOST_SUGGESTIONS:
        raise InputError(f"Cannot suggest {count} pictures. Ask for 1 to {MOST_SUGGESTIONS:,}.")
    done = set(map(image_key, labelled))
    lengths = sum(clip.estimated_length() for clip in clips)
    most = max(POOL, 5 * count)
    step = max(math.ceil(lengths / most), 1)
    known = list(labelled)[:: max(len(labelled) // POOL, 1)]
    pool = (s for s in _sampled(clips, detector.colour, step) if image_key(s.source) not in done)
    total = lengths / step + len(known)
    with threads() as mapper:
        results: tuple[list[_Candidate | str], ...] = [], []
        both = pool, _sampled(clips_of(known), detector.colour, 1)
        for some, lazy_images in zip(results, both, strict=True):
            for result in mapper(partial(_candidate, detector), lazy_images):
                some.append(result)
                progress("Looking", looked := sum(map(len, results)), max(total, looked))
    fresh, old = ([one for one in some if isinstance(one, _Candidate)] for some in results)
    problems = [one for one in results[0] if isinstance(one, str)]
    if not fresh:
        raise first_of(problems or ["There is no unlabelled picture to suggest. Give more."])
    fresh = fresh[:: max(len(fresh) // most, 1)]  # A video may be longer than it says.
    uncertainties = np.array([one.uncertainty for one in fresh])
    chosen = choose(_distances([*fresh, *old])[:, : len(fresh)], uncertainties, count)
    if len(chosen) < count:
        log.warning("There are only %d different pictures to suggest.", len(chosen))
    details = PictureDetails(described or {})
    images = [
        replace(blank, instances=image.instances, size=image.size)
        for image in (fresh[index].image for index in chosen)
        for blank in details.blanks(Clip((image.source,)))
    ]
    return Labels(detector.skeleton, images, predicted=True, skipped=tuple(problems))


def choose(distances: np.ndarray, uncertainties: np.ndarray, count: int) -> list[int]:
    """Greedy facility location: minimise the uncertainty-weighted distance to the nearest label.

    Unlike taking the most uncertain, this favours an image that stands for many such,
    and gains nothing from a second that looks the same.

    Parameters
    ----------
    distances : (candidates + labelled, candidates) array
    uncertainties : (candidates,) array
    """
    among, to_labelled = distances[: len(uncertainties)], distances[len(uncertainties) :]
    nearest = to_labelled.min(axis=0, initial=among.max() + 1e-3)
    chosen: list[int] = []
    # Gains only ever fall, so a stale one is an upper bound and few need computing again.
    gains = np.maximum(nearest - among, 0) @ uncertainties
    while len(chosen) < count:
        best = int(gains.argmax())
        gains[best] = gain = np.maximum(nearest - among[best], 0) @ uncertainties
        if gain >= gains.max():
            if gain <= 0:
                break
            chosen.append(best)
            nearest = np.minimum(nearest, among[best])
    return chosen


def format_like(labels: Labels | None) -> str:
    """The format of the labels so far if it can be written, and else COCO."""
    found = (
        detect_format(labels.path)[0] if labels is not None and labels.path is not None else None
    )
    return found if found in WRITABLE_FORMATS else "coco"


def plan_suggestions(
    folder: Path,
    format: str,
    guard: Guard,
    detector: Detector,
    clips: Sequence[Clip],
    count: int,
    labelled: Collection[ImageSource],
) -> Callable[[Labels], Path]:
    """Check that suggestions may be written in ``folder``, and return the function that does it.

    That saves the images and their predictions, and returns the main label file. Earlier files are
    replaced only if they came from the same model, count and labels.
    """
    format = output_format(folder, format)
    suffix = (FORMATS[format].suffixes or (".tsv",))[0]
    # DeepLabCut's tool for refining labels looks for this name.
    path = folder / f"{'machinelabels-iter0' if format == 'deeplabcut' else 'suggested'}{suffix}"
    with_hdf = format == "deeplabcut" and find_spec("tables") and find_spec("pandas")
    paths = [path, path.with_suffix(".h5")] if with_hdf else [path]
    request = ascii((fingerprint(detector), count, sorted(map(str, labelled))))
    digest = hashlib.sha256(request.encode()).hexdigest()
    pictures = sources_of(source for clip in clips for source in clip.sources)
    sources = pictures | {Source("another model, count or set of labels", None, digest)}
    for path in paths:
        check_labels_output(path, format, guard, sources, predicted=True)

    def write(chosen: Labels) -> Path:
        images = chosen.images if FORMATS[format].folder else copied(chosen.images, folder)
        for path in paths:
            write_predictions(
                path,
                chosen.skeleton,
                images,
                format=format,
                guard=guard,
                sources=sources,
                drafts=True,
            )
        return paths[0]

    return write


def _sampled(clips: Sequence[Clip], colour: bool, step: int) -> Iterator[LazyImage]:
    return islice(
        (lazy_image for clip in clips for lazy_image in clip.lazy_images(colour)), 0, None, step
    )


def _candidate(detector: Detector, lazy_image: LazyImage) -> _Candidate | str:
    try:
        scored_image = ScoredImage(detector, lazy_image.read())
    except InputError as error:
        return str(error)
    pose, pyramid = scored_image.best(), scored_image.pyramid
    several = detector.summary.objects > detector.summary.images
    poses = (scored_image.objects() if several else []) or [pose]
    image = LabelledImage(lazy_image.source, [one.as_instance() for one in poses], pyramid.size)
    # A point that is surely hidden has no confidence, but is not uncertain.
    shown = pose.confidence[pose.visible] if pose.visible.any() else pose.confidence
    uncertainty = _LEAST_UNCERTAINTY + 1 - float(shown.mean())
    return _Candidate(
        image, uncertainty, (pose.xy - pose.xy.mean(axis=0)).ravel(), _crop(pyramid, pose)
    )


def _crop(pyramid: ImagePyramid, pose: Pose) -> np.ndarray:
    zoom = _CROP / max(1.4 * object_size(pose.xy, pyramid.size), _CROP)
    centre = (pose.xy.min(axis=0) + pose.xy.max(axis=0)) / 2
    return pyramid.draw(View.around(centre, zoom * np.eye(2), (_CROP, _CROP))).ravel()


def _distances(candidates: Sequence[_Candidate]) -> np.ndarray:
    """Between all pairs, with the pose's shape and the object's appearance counting equally."""
    from scipy.spatial.distance import pdist, squareform

    blocks = [
        np.array([getattr(one, key) for one in candidates], float)
        for key in ("shape", "appearance")
    ]
    scaled = np.hstack([block / (np.sqrt(block.var(axis=0).sum()) or 1) for block in blocks])
    return squareform(pdist(scaled).astype(np.float32))
