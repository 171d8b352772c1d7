"""Evaluating with no count given, on what `predict` would find and the names it would give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.data.pose import reordered
from partwise.detector.detector import Detector
from partwise.evaluation.counting import Counting, PredictedImage
from partwise.evaluation.evaluate import check_labels, count_trained_on
from partwise.evaluation.metrics import Evaluation, found_matches
from partwise.media.lazy_images import LazyImage, lazy_stills
from partwise.media.pyramid import ImagePyramid
from partwise.support.progress import Progress, silent
from partwise.support.threads import threads
from partwise.tasks.prediction.per_image import ImageResult, Query, predict_image
from partwise.tasks.tracking.video import tracked

#: Tracking runs through the frames between two labelled ones, up to this many.
_LONGEST_GAP = 100


def evaluate_objects(
    detector: Detector, labels: Labels, query: Query, progress: Progress = silent
) -> Evaluation:
    """Count the objects found, and measure the errors on those. An image without any is empty."""
    query.check(detector)
    check_labels(detector, labels)
    images = [image for image in labels if image.objects or image.source.found]
    runs = _runs(images) if query.instances != 1 else [(images, False)]
    frames = [_with_gaps_filled(run) if track else list(run) for run, track in runs]
    total, done = sum(map(len, frames)), 0
    predicted, digests = [], []

    def search(job: tuple[LabelledImage | ImageSource, LazyImage]) -> ImageResult:
        frame, image = job
        if isinstance(frame, LabelledImage):
            image = replace(image, read=cache(image.read))
            digests.append(ImagePyramid(image.read()).digest)
        return predict_image(detector, query, image)

    def searched(some: Sequence[LabelledImage | ImageSource]) -> Iterator[ImageResult]:
        nonlocal done
        sources = (one.source if isinstance(one, LabelledImage) else one for one in some)
        for result in mapper(search, zip(some, lazy_stills(sources, detector.colour), strict=True)):
            done += 1
            progress("Counting", done, total)
            yield result

    with threads() as mapper:
        for number, (some, (_, track)) in enumerate(zip(frames, runs, strict=True)):
            results = tracked(searched(some), detector, query, track)
            for frame, result in zip(some, results, strict=True):
                if isinstance(frame, LabelledImage) and result.size:
                    poses = [reordered(p, p.skeleton, labels.skeleton) for p in result.poses]
                    names, sequence = result.identities or (), number if track else None
                    predicted.append(PredictedImage(frame, result.size, poses, names, sequence))
    counting = Counting(predicted)
    trained_on = count_trained_on(detector, digests)
    return Evaluation(labels.skeleton, found_matches(counting), trained_on, counting)


def _runs(images: Sequence[LabelledImage]) -> list[tuple[list[LabelledImage], bool]]:
    """Images to search together, and whether they are frames with tracks, in order of time."""
    followed = {
        image.source.name
        for image in images
        if image.source.frame is not None and any(one.identity for one in image.objects)
    }
    frames = [i for i in images if i.source.name in followed and i.source.frame is not None]
    frames.sort(key=lambda image: (image.source.name, image.source.frame))
    runs: list[list[LabelledImage]] = []
    for _, video in groupby(frames, key=lambda image: image.source.name):
        previous = -_LONGEST_GAP - 2
        for image in video:
            frame, reach = image.source.frame or 0, _LONGEST_GAP if image.source.container else 0
            if frame - previous > reach + 1:
                runs.append([])
            runs[-1].append(image)
            previous = frame
    tracks = [run for run in runs if len(run) > 1]
    in_tracks = {image for run in tracks for image in run}
    others = [image for image in images if image not in in_tracks]
    return [(others, False), *((run, True) for run in tracks)]


def _with_gaps_filled(run: Sequence[LabelledImage]) -> list[LabelledImage | ImageSource]:
    frames: list[LabelledImage | ImageSource] = [run[0]]
    for before, after in pairwise(run):
        between = range((before.source.frame or 0) + 1, after.source.frame or 0)
        frames += [*(replace(after.source, frame=frame) for frame in between), after]
    return frames
