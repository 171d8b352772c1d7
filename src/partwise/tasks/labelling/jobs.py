"""The long jobs of a labelling session. Each takes and gives only what can be pickled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from partwise.data.labels import ImageSource, Instance, Labels
from partwise.data.pose import Pose, reordered
from partwise.data.skeleton import Skeleton
from partwise.detector.detector import Detector
from partwise.detector.hints import Hints
from partwise.detector.search import ScoredImage
from partwise.recipes import fit
from partwise.support.progress import Progress
from partwise.tasks.defaults import AUDIT_EFFORT, AUDIT_FOLDS, SUGGESTIONS
from partwise.tasks.demo.synthetic import draw_figures
from partwise.tasks.labelling.active_learning import suggest
from partwise.tasks.labelling.audit import Suspect, audit
from partwise.tasks.labelling.reshaping import placed_points
from partwise.tasks.prediction.inputs import clips_of
from partwise.training.options import Options

_WARM_UP_EFFORT = 0.01


@dataclass(frozen=True, eq=False)
class InterimModel:
    """The quickly trained model that assists labelling, of the points placed so far."""

    detector: Detector
    skeleton: Skeleton

    def objects(self, scored_image: ScoredImage) -> list[Instance]:
        """The best object or, if some labelled image has several, all that are found."""
        summary = self.detector.summary
        found = scored_image.objects() if summary.objects > summary.images else []
        return self._widened(found or [scored_image.best()])

    def pose(
        self, scored_image: ScoredImage, hints: Hints, others: Sequence[Instance]
    ) -> Instance | None:
        """The best pose under ``hints`` or, with no pins, the best that is none of ``others``."""
        known = {self.skeleton.index(n): i for i, n in enumerate(self.detector.skeleton.names)}
        pins = {known[point]: xy for point, xy in hints.pins.items() if point in known}
        hidden = frozenset(known[point] for point in hints.hidden if point in known)
        if others and not pins:
            return first_unmatched(self._widened(scored_image.objects(len(others) + 1)), others)
        return self._widened([scored_image.best(Hints(pins, hidden))])[0]

    def _widened(self, poses: list[Pose]) -> list[Instance]:
        """With NaN for the points that the model has yet to learn."""
        return [reordered(pose, pose.skeleton, self.skeleton).as_instance() for pose in poses]


def first_unmatched(candidates: list[Instance], others: Sequence[Instance]) -> Instance | None:
    """The first candidate that is left once each of ``others`` has claimed its nearest."""
    left = list(candidates)
    for other in others:
        gaps = [np.ma.masked_invalid(np.hypot(*(one.xy - other.xy).T)) for one in left]
        means = [gap.mean() if gap.count() else np.inf for gap in gaps]
        if np.isfinite(means).any():
            del left[int(np.argmin(means))]
    return left[0] if left else None


def warm_up(progress: Progress) -> tuple[Detector, ImageSource]:
    """Compile and load the kernels on a drawn image, while the user names and places points."""
    labels = draw_figures(1)
    options = Options(features="classic", effort=_WARM_UP_EFFORT)
    return fit(labels, options, progress), labels.images[0].source


def train_interim(labels: Labels, options: Options, progress: Progress) -> InterimModel:
    return InterimModel(fit(placed_points(labels), options, progress), labels.skeleton)


def rank_images(
    detector: Detector, pool: list[ImageSource], labels: Labels, progress: Progress
) -> list[ImageSource]:
    """What `suggest` picks from ``pool``, the most useful first."""
    done = [image.source for image in labels]
    chosen = suggest(detector, clips_of(pool), SUGGESTIONS, labelled=done, progress=progress)
    return [image.source for image in chosen]


def audit_labels(labels: Labels, options: Options, progress: Progress) -> list[Suspect]:
    effort = min(options.effort, AUDIT_EFFORT)
    return audit(placed_points(labels), replace(options, effort=effort), AUDIT_FOLDS, progress)
