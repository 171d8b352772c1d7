"""Everything a recipe learned: a search over the whole image, then any further passes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from partwise.data.lazy import cached_property
from partwise.data.pose import Pose, object_size
from partwise.data.skeleton import Skeleton
from partwise.data.stored import stored
from partwise.features.picture import Picture
from partwise.model.alternatives import rivals_of
from partwise.model.calibration import Calibration, Evidence
from partwise.model.closer import CloserLook
from partwise.model.finding import Estimator, Finding, find, mean_over, score_of
from partwise.model.hints import NO_HINTS, Hints
from partwise.model.posterior import Posterior
from partwise.model.pyramid import Pyramid
from partwise.model.stage import Sight, Stage
from partwise.model.summary import Summary
from partwise.model.suppression import SAME_OBJECT, same_object

MOST_OBJECTS = 100
#: The search's answer in another view is a rival if that view has this share of the best's odds.
_LIKELY_VIEW = 0.07
#: So is the best pose this many object sizes away, if it scores less than this below, per part.
_ELSEWHERE, _NEXT_OBJECT = 0.5, 2.0


class Refiner(Protocol):
    """A further pass over an object that has been found."""

    def refine(self, picture: Picture, finding: Finding, sights: list[Sight]) -> Finding:
        """A better finding. ``sights`` holds views to reuse, and gains any new one."""


@stored("locator")
@dataclass(frozen=True, eq=False)
class Locator:
    """Finds objects in pixels. It is immutable, so threads may share one.

    Attributes
    ----------
    colour
        Whether it expects RGB rather than grey pixels.
    estimator
        How points are read from the search when no refiner follows it.
    training_digests
        Each training image's `Picture.digest`, by which evaluation knows them again.
    redness
        Red less blue at each point in the training images, which tells RGB from BGR. May be empty.
    """

    skeleton: Skeleton
    colour: bool
    search: Stage
    pyramid: Pyramid
    refiners: tuple[Refiner, ...] = ()
    estimator: Estimator = "best"
    calibration: Calibration = field(default_factory=Calibration)
    summary: Summary = field(default_factory=Summary)
    training_digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    redness: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def look(self, pixels: np.ndarray | Picture) -> Sighting:
        """Score one uint8 image, ``(rows, columns, 3)`` if ``colour`` and else 2D."""
        return Sighting(self, pixels if isinstance(pixels, Picture) else Picture(pixels))


class Sighting:
    """One image's appearance scores, kept so that further questions cost only inference.

    No answer depends on what was asked before.
    """

    def __init__(self, locator: Locator, picture: Picture) -> None:
        self.locator = locator
        self.picture = picture
        self._soft = locator.estimator != "best"
        self._sights = self._search(spare=False)
        pyramid = locator.pyramid
        if pyramid.spare:
            beliefs = self._likeliest(self._sights).beliefs(soft=self._soft)
            if score_of(beliefs, locator.estimator) < pyramid.doubt:
                self._sights += self._search(spare=True)

    def best(self, hints: Hints = NO_HINTS) -> Pose:
        """The most likely object. If there is none, its confidence is low."""
        return self.pose(self.finding(hints))

    def objects(self, count: int | None = None) -> list[Pose]:
        """The ``count`` best separate objects or, with None, all above the learned threshold."""
        threshold = self.locator.calibration.threshold if count is None else None
        if count is None:
            count = 1 if threshold is None else MOST_OBJECTS
        return [self.pose(finding) for finding in self.findings(count, threshold)]

    def alternatives(self, count: int) -> list[Finding]:
        """The best finding, then its rivals.

        Each tree pass that is in doubt gives up to ``count``. Another object may add one.
        """
        best = self.finding()
        passes, radius = best.passes, SAME_OBJECT * object_size(best.xy, self.picture.size)
        findings, looked_at = [best], [one.sight for one in passes]
        for done, finding in enumerate(passes):
            if done and finding.sight is passes[done - 1].sight:
                continue
            rivals = rivals_of(finding, count, radius)
            for rival in rivals if done else [*rivals, *self._far_rivals(finding)]:
                refined = self._refine(rival, looked_at)
                gaps = (np.nanmax(np.hypot(*(refined.xy - other.xy).T)) for other in findings)
                if min(gaps) > radius / 2:
                    findings.append(refined)
        return findings

    def posterior(self, hints: Hints = NO_HINTS) -> Posterior:
        """The exact posterior of the last tree pass, in the view that it looked at."""
        return Posterior(self.locator.skeleton, self.finding(hints), self.picture.size)

    def finding(self, hints: Hints = NO_HINTS) -> Finding:
        if not hints:
            return self._unhinted
        unsearched = [point for point in hints.pins if not self.locator.search.carriers[point]]
        if unsearched:
            closer = self.locator.refiners[0]
            assert isinstance(closer, CloserLook)
            hints = replace(hints, distances={p: closer.distances_from(p) for p in unsearched})
        looked_at = [one.sight for one in self._unhinted.passes]
        return self._refine(self._leader(self._sights, hints), looked_at)

    @cached_property
    def _unhinted(self) -> Finding:
        return self._refine(self._leader(self._sights), [])

    def findings(self, count: int, threshold: float | None = None) -> list[Finding]:
        """Separate objects, best first, until ``count`` or until they fall below ``threshold``."""
        sights, misses = self._sights, 0
        size, usual = self.picture.size, self.locator.calibration.threshold
        findings: list[Finding] = []
        looked_at: list[Sight] = []
        # The search's order is only roughly the final one, so it goes a little further than asked.
        extra = 2 if self.locator.refiners else 0
        while len(findings) < count + extra and misses < 2 + extra + len(findings) // 2:
            leader = self._leader(sights, decoded=True)
            if not np.isfinite(leader.score):
                break
            finding = self._refine(leader, looked_at)
            same = [other for other in findings if same_object(finding, other, size, usual)]
            too_weak = threshold is not None and finding.score < threshold
            if not too_weak and all(finding.score > other.score for other in same):
                findings = [finding, *(other for other in findings if other not in same)]
            misses += bool(too_weak or same)
            radius = SAME_OBJECT * object_size(leader.xy, size)
            sights = [sight.without(leader.xy, max(radius, 1.5 * sight.stride)) for sight in sights]
        return sorted(findings, key=lambda finding: -finding.score)[:count]

    def pose(self, finding: Finding) -> Pose:
        """A finding with its calibrated confidence."""
        calibration, hints = self.locator.calibration, finding.hints
        evidence = Evidence.of(finding, self.picture.size)
        visible = calibration.visible(evidence)
        presence = 1.0 if hints.pins else calibration.presence(finding.score)
        confidence = presence * visible * calibration.right(evidence)
        covariance = evidence.moments * calibration.inflation
        xy = np.minimum(np.maximum(finding.xy, -0.5), np.subtract(self.picture.size, 0.5))
        for point, pin in hints.pins.items():
            xy[point], confidence[point], visible[point], covariance[point] = pin, 1, 1, 0
        for point in hints.hidden:
            confidence[point] = visible[point] = 0
        return Pose(self.locator.skeleton, xy, confidence, covariance, visible > 0.5, finding.score)

    def _search(self, spare: bool) -> list[Sight]:
        stage = self.locator.search
        views = self.locator.pyramid.views(
            self.picture.size, stage.model.appearance.multiple, spare
        )
        sights = [stage.look(self.picture, view) for view in views]
        for sight in sights:
            if odds := self.locator.pyramid.odds(sight.view, self.picture.size):
                sight.unaries[0] += odds
        return sights

    def _leader(
        self, sights: list[Sight], hints: Hints = NO_HINTS, decoded: bool = False
    ) -> Finding:
        """The search's answer: from its marginals or, if ``decoded``, one consistent pose."""
        if self.locator.estimator == "mean" and not decoded:
            return mean_over(sights, hints)
        sight = self._likeliest(sights, hints)
        if not decoded:
            return find(sight, hints, self.locator.estimator)
        beliefs = sight.beliefs(hints, soft=self._soft)
        xy = sight.points(beliefs.decode()[None])[0]
        finding = Finding(xy, sight, hints, score_of(beliefs, self.locator.estimator))
        if self.locator.estimator == "median" and not self.locator.refiners:
            finding.xy = finding.peaks_near(xy)
        return finding

    def _far_rivals(self, leader: Finding) -> list[Finding]:
        """The search's answers in views that came close to the leader's, and the next object."""
        least = leader.sight.beliefs(soft=self._soft).total + np.log(_LIKELY_VIEW)
        rivals = [
            self._leader([sight], decoded=True)
            for sight in self._sights
            if sight is not leader.sight and sight.beliefs(soft=self._soft).total > least
        ]
        radius = _ELSEWHERE * object_size(leader.xy, self.picture.size)
        rest = [sight.without(leader.xy, radius) for sight in self._sights]
        following = self._leader(rest, decoded=True)
        return [*rivals, following] if following.score > leader.score - _NEXT_OBJECT else rivals

    def _likeliest(self, sights: list[Sight], hints: Hints = NO_HINTS) -> Sight:
        if len(sights) == 1:
            return sights[0]
        return max(sights, key=lambda sight: sight.beliefs(hints, soft=self._soft).total)

    def _refine(self, finding: Finding, looked_at: list[Sight]) -> Finding:
        """The finding after all the passes that it has not had."""
        for refiner in self.locator.refiners[len(finding.passes) - 1 :]:
            finding = refiner.refine(self.picture, finding, looked_at)
        return finding
