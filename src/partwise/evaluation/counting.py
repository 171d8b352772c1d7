"""Measures for several objects with no count given: recall, precision, OKS mAP and switches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from partwise.data.labels import Instance, LabelledImage
from partwise.data.pose import Pose, object_size
from partwise.evaluation.oks import SIGMA, average_precisions, similarities
from partwise.support.lazy import cached_property

#: A pose finds an object if their points' median distance is below this share of its size.
FOUND_WITHIN = 0.2
#: Where every object is one point, its size is this share of the image's longer side.
_LONE_POINT = 0.25


@dataclass(frozen=True, eq=False)
class PredictedImage:
    """A labelled image and what a model made of it.

    Attributes
    ----------
    poses
        In the order of the labels' points.
    identities, sequence
        If it was tracked: each pose's name, and which run of frames it belongs to.
    """

    image: LabelledImage
    size: tuple[int, int]
    poses: Sequence[Pose]
    identities: Sequence[str] = ()
    sequence: int | None = None


@dataclass(frozen=True, eq=False)
class Tally:
    """One image's objects, by their indices.

    Attributes
    ----------
    pairs
        The pose that found each labelled object.
    extras
        Poses that found nothing, other than those at the image's edge.
    """

    predicted: PredictedImage
    pairs: dict[int, int]
    missed: list[int]
    extras: list[int]


class Counting:
    """How well objects were found in images, of which tracked ones are in order of time."""

    def __init__(self, images: Iterable[PredictedImage]) -> None:
        images = list(images)
        sizes = [object_size(one.xy, (0, 0)) for some in images for one in some.image.objects]
        self._usual = float(np.median([size for size in sizes if size] or [0]))
        self.tallies = [self._tally(image) for image in images]

    @cached_property
    def measures(self) -> dict[str, Any]:
        """Counts, and percentages. ``switches`` and ``identities`` are there if it was tracked."""
        found = sum(len(tally.pairs) for tally in self.tallies)
        missed = sum(len(tally.missed) for tally in self.tallies)
        extras = sum(len(tally.extras) for tally in self.tallies)
        measures = {
            "recall": 100 * found / max(found + missed, 1),
            "precision": 100 * found / max(found + extras, 1),
            "f1": 200 * found / max(2 * found + missed + extras, 1),
            "oks_map": self.oks_map(),
            "missed": missed,
            "extras": extras,
        }
        tracked = [
            tally.predicted for tally in self.tallies if tally.predicted.sequence is not None
        ]
        if tracked:
            names = {(one.sequence, name) for one in tracked for name in one.identities}
            measures |= {"switches": len(self.switches), "identities": len(names)}
        return measures

    @cached_property
    def switches(self) -> list[tuple[Tally, int]]:
        """Each time that a labelled individual is found under another name than the last."""
        latest: dict[tuple[int, str], str] = {}
        switches = []
        for tally in self.tallies:
            predicted = tally.predicted
            if predicted.sequence is None:
                continue
            truths = predicted.image.objects
            for truth, pose in tally.pairs.items():
                if (individual := truths[truth].identity) is not None:
                    key, name = (predicted.sequence, individual), predicted.identities[pose]
                    switches += [(tally, truth)] * (latest.get(key, name) != name)
                    latest[key] = name
        return switches

    def oks_map(self, sigma: float | Sequence[float] = SIGMA) -> float:
        """COCO's mean average precision in percent, with one ``sigma`` or one for each point."""
        images = []
        for one in (tally.predicted for tally in self.tallies):
            truths = one.image.objects
            areas = [self._area(truth, one.size) for truth in truths]
            scores = np.array([pose.score for pose in one.poses])
            images.append((scores, similarities(truths, areas, one.poses, sigma)))
        return 100 * float(average_precisions(images).mean())

    def _size(self, truth: Instance, image_size: tuple[int, int]) -> float:
        return object_size(truth.xy, (0, 0)) or self._usual or _LONE_POINT * max(image_size)

    def _area(self, truth: Instance, image_size: tuple[int, int]) -> float:
        sides = truth.box[2:] if truth.box else np.ptp(truth.xy[truth.located], axis=0)
        return truth.area or float(np.prod(sides)) or self._size(truth, image_size) ** 2

    def _tally(self, predicted: PredictedImage) -> Tally:
        truths, poses = predicted.image.objects, predicted.poses
        gaps = np.empty((len(truths), len(poses)))
        xy = np.array([pose.xy for pose in poses])
        for row, truth in enumerate(truths if poses else ()):
            distances = np.linalg.norm(xy - truth.xy, axis=2)[:, truth.located]
            shares = distances / self._size(truth, predicted.size)
            gaps[row] = np.median(np.nan_to_num(shares, nan=1), axis=1)
        pairs = closest_pairs(gaps, FOUND_WITHIN)
        extras = [
            index
            for index in sorted(set(range(len(poses))) - set(pairs.values()))
            if not near_edge(np.nanmedian(xy[index], axis=0), self._usual, predicted.size)
        ]
        return Tally(predicted, pairs, [t for t in range(len(truths)) if t not in pairs], extras)


def closest_pairs(gaps: np.ndarray, limit: float = np.inf) -> dict[int, int]:
    """A column for each row, by row, taking the smallest gap below ``limit`` first."""
    rows, columns = np.nonzero(gaps < limit)
    pairs: dict[int, int] = {}
    taken = set()
    for pair in np.argsort(gaps[rows, columns], kind="stable"):
        if (row := int(rows[pair])) not in pairs and (column := int(columns[pair])) not in taken:
            pairs[row] = column
            taken.add(column)
            if len(pairs) == min(gaps.shape):
                break
    return dict(sorted(pairs.items()))


def near_edge(middle: np.ndarray, size: float, image_size: tuple[int, int]) -> bool:
    """Whether an object there may be cut off. People often leave such objects unlabelled."""
    return bool(np.minimum(middle, image_size - middle).min() <= size / 2)
