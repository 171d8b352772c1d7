"""Everything a recipe learned: a search over the whole image, then any further passes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import cv2
import numpy as np

from partwise.data.pose import Pose, object_size
from partwise.data.skeleton import Skeleton
from partwise.data.stored import stored
from partwise.features.picture import Picture
from partwise.model.alternatives import distinct_poses
from partwise.model.calibration import Calibration, Evidence
from partwise.model.finding import Estimator, Finding, find, mean_over, score_of
from partwise.model.hints import NO_HINTS, Hints
from partwise.model.posterior import Posterior
from partwise.model.pyramid import Pyramid
from partwise.model.stage import Sight, Stage
from partwise.model.summary import Summary

MOST_OBJECTS = 100
#: Two poses are one object if their points are typically closer than this share of its size.
_SAME_OBJECT = 0.15


class Refiner(Protocol):
    """A further pass over an object that has been found."""

    def refine(self, picture: Picture, finding: Finding, sights: list[Sight]) -> Finding:
        """A better finding. ``sights`` holds this image's earlier ones, to reuse or add to."""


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
    """

    skeleton: Skeleton
    colour: bool
    search: Stage
    pyramid: Pyramid
    refiners: tuple[Refiner, ...] = ()
    estimator: Estimator = "best"
    calibration: Calibration = field(default_factory=Calibration)
    summary: Summary = field(default_factory=Summary)

    def look(self, pixels: np.ndarray | Picture) -> Sighting:
        """Score one uint8 image, ``(rows, columns, 3)`` if ``colour`` and else 2D."""
        return Sighting(self, pixels if isinstance(pixels, Picture) else Picture(pixels))


class Sighting:
    """One image's appearance scores, kept so that further questions cost only inference."""

    def __init__(self, locator: Locator, picture: Picture) -> None:
        self.locator = locator
        self.picture = picture
        self._closer_sights: list[Sight] = []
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
        findings = self.findings(MOST_OBJECTS if count is None else count, threshold)
        if count is None and threshold is None:
            findings = findings[:1]
        return [self.pose(finding) for finding in findings]

    def alternatives(self, count: int, hints: Hints = NO_HINTS, within: float = 3.0) -> list[Pose]:
        """Up to ``count`` distinct poses, the best first.

        The search scores the others less than ``within`` below the best, per part. Each differs
        from those before it in at least one point.
        """
        leader = self._leader(self._sights, hints)
        size = object_size(leader.xy, self.picture.size)
        findings = [self._refine(leader)]
        for rival in distinct_poses(leader, count, _SAME_OBJECT * size, within)[1:]:
            refined = self._refine(rival)
            gaps = [np.nanmax(np.hypot(*(refined.xy - other.xy).T)) for other in findings]
            if min(gaps) > _SAME_OBJECT * size / 2:
                findings.append(refined)
        return [self.pose(finding) for finding in findings]

    def posterior(self, hints: Hints = NO_HINTS) -> Posterior:
        """The exact posterior of the last tree pass, in the view that it looked at."""
        return Posterior(self.locator.skeleton, self.finding(hints), self.picture.size)

    def finding(self, hints: Hints = NO_HINTS) -> Finding:
        return self._refine(self._leader(self._sights, hints))

    def findings(self, count: int, threshold: float | None = None) -> list[Finding]:
        """Separate objects, best first, until ``count`` or until they fall below ``threshold``."""
        sights, misses = self._sights, 0
        findings: list[Finding] = []
        # The search's order is only roughly the final one, so it goes a little further than asked.
        extra = 2 if self.locator.refiners else 0
        while len(findings) < count + extra and misses < 2 + extra + len(findings) // 2:
            leader = self._leader(sights, decoded=True)
            if not np.isfinite(leader.score):
                break
            finding = self._refine(leader)
            same = [other for other in findings if self._overlap(finding, other)]
            too_weak = threshold is not None and finding.score < threshold
            if not too_weak and all(finding.score > other.score for other in same):
                findings = [finding, *(other for other in findings if other not in same)]
            misses += bool(too_weak or same)
            radius = _SAME_OBJECT * object_size(leader.xy, self.picture.size)
            sights = [sight.without(leader.xy, max(radius, 1.5 * sight.stride)) for sight in sights]
        return sorted(findings, key=lambda finding: -finding.score)[:count]

    def _overlap(self, one: Finding, other: Finding) -> bool:
        """Whether half their points coincide, or the smaller lies on the larger in any order."""
        (_, inner), (size, outer) = sorted(
            ((object_size(f.xy, self.picture.size), f.xy) for f in (one, other)),
            key=lambda pair: pair[0],
        )
        if np.nanquantile(np.hypot(*(inner - outer).T), 0.5, method="lower") < _SAME_OBJECT * size:
            return True
        placed = np.isfinite(outer[:, 0])
        hull = cv2.convexHull(outer[placed].astype(np.float32))
        points = [*inner[placed], inner[placed].mean(axis=0)]
        depths = [cv2.pointPolygonTest(hull, point.tolist(), True) for point in points]
        return bool(np.quantile(depths, 0.34, method="higher") > -_SAME_OBJECT * size / 2)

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
        return Finding(xy, sight, hints, score_of(beliefs, self.locator.estimator))

    def _likeliest(self, sights: list[Sight], hints: Hints = NO_HINTS) -> Sight:
        if len(sights) == 1:
            return sights[0]
        return max(sights, key=lambda sight: sight.beliefs(hints, soft=self._soft).total)

    def _refine(self, finding: Finding) -> Finding:
        for refiner in self.locator.refiners:
            finding = refiner.refine(self.picture, finding, self._closer_sights)
        return finding
