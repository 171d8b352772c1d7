"""Clips cut into jobs for a cluster, whose workers read the images from a shared file system."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from partwise.detector.detector import Detector
from partwise.support.cluster import ClusterMapper
from partwise.tasks.prediction.inputs import Clip
from partwise.tasks.prediction.per_image import ImageResult, Query, predict_image

#: Images in one job, which bound the memory of its results and the work lost with a worker.
_MOST_STILLS = 64
_FEWEST_FRAMES, _MOST_FRAMES = 16, 5000
_JOBS_PER_SLOT = 6


@dataclass(frozen=True)
class _Span:
    """Images ``start`` to ``stop - 1`` of the clip at ``place``."""

    place: int
    clip: Clip
    start: int = 0
    stop: int | None = None


def predict_on_cluster(
    detector: Detector, query: Query, clips: Sequence[tuple[Clip, int]], mapper: ClusterMapper
) -> Iterator[tuple[int, ImageResult]]:
    """The same stream as `predict_clips` gives."""
    failed = None
    for place, some in mapper(partial(_predict_span, detector, query), _spans(clips, mapper.slots)):
        for result in some if place != failed else ():
            yield place, result
            # A local run ends a video at its first failure; here each later span meets it too.
            if clips[place][0].video and result.problem and result.time is None:
                failed = place


def _spans(clips: Sequence[tuple[Clip, int]], slots: int) -> Iterator[_Span]:
    lengths = [clip.estimated_length() for clip, _ in clips]
    share = sum(lengths) // (_JOBS_PER_SLOT * slots)
    for place, ((clip, first), length) in enumerate(zip(clips, lengths, strict=True)):
        sources = tuple(replace(one, path=one.path and one.path.absolute()) for one in clip.sources)
        if not clip.video:
            step = min(max(share, 1), _MOST_STILLS)
            for start in range(first, length, step):
                yield _Span(place, Clip(sources[start : start + step]))
            continue
        starts = range(first, max(length, first + 1), min(max(share, _FEWEST_FRAMES), _MOST_FRAMES))
        # The last runs to the real end, since the metadata may be wrong.
        for start, stop in zip(starts, [*starts[1:], None], strict=True):
            yield _Span(place, replace(clip, sources=sources), start, stop)


def _predict_span(detector: Detector, query: Query, span: _Span) -> tuple[int, list[ImageResult]]:
    lazy_images = span.clip.lazy_images(detector.colour, span.start, span.stop)
    return span.place, [predict_image(detector, query, image) for image in lazy_images]
