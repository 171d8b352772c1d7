"""Everything a recipe learned: a search over the whole image, then any further passes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from partwise.data.pose import Pose, object_size
from partwise.data.skeleton import Skeleton
from partwise.data.stored import stored
from partwise.features.picture import Picture
from partwise.model.alternatives import distinct_poses
from partwise.model.calibration import Calibration, Evidence
from partwise.model.finding import Estimator, Finding, find, mean_over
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
        if locator.pyramid.spare and self._leader(self._sights).score < locator.pyramid.doubt:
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
        findings = [self.finding(hints)]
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
        # The search's order is only roughly the final one, so one miss does not end it.
        while len(findings) < count and misses < 2 + len(findings) // 4:
            leader = self._leader(sights, decoded=True)
            if not np.isfinite(leader.score):
                break
            finding = self._refine(leader)
            radius = _SAME_OBJECT * object_size(leader.xy, self.picture.size)
            gaps = [np.nanmedian(np.hypot(*(finding.xy - other.xy).T)) for other in findings]
            if min(gaps, default=np.inf) < radius or (threshold and finding.score < threshold):
                misses += 1
            else:
                findings.append(finding)
            sights = [sight.without(leader.xy, max(radius, 2 * sight.stride)) for sight in sights]
        return sorted(findings, key=lambda finding: -finding.score)

    def pose(self, finding: Finding) -> Pose:
        """A finding with its calibrated confidence."""
        calibration, hints = self.locator.calibration, finding.hints
        evidence = Evidence.of(finding, self.picture.size)
        visible = calibration.visible(evidence)
        presence = 1.0 if hints.pins else calibration.presence(finding.score)
        confidence = presence * visible * calibration.right(evidence)
        covariance = evidence.moments * calibration.inflation
        xy = np.clip(finding.xy, -0.5, np.subtract(self.picture.size, 0.5))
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
        for sight in sights if any(self.locator.pyramid.lean) else ():
            sight.unaries[0] += self.locator.pyramid.odds(sight.view, self.picture.size)
        return sights

    def _leader(
        self, sights: list[Sight], hints: Hints = NO_HINTS, decoded: bool = False
    ) -> Finding:
        """The search's answer: from its marginals or, if ``decoded``, one consistent pose."""
        if self.locator.estimator == "mean" and not decoded:
            return mean_over(sights, hints)
        beliefs, sight = max(
            ((sight.beliefs(hints, soft=self._soft), sight) for sight in sights),
            key=lambda pair: pair[0].total,
        )
        if not decoded:
            return find(sight, hints, self.locator.estimator)
        xy = sight.points(beliefs.decode()[None])[0]
        return Finding(xy, sight, hints, beliefs.total / len(beliefs.tree))

    def _refine(self, finding: Finding) -> Finding:
        for refiner in self.locator.refiners:
            finding = refiner.refine(self.picture, finding, self._closer_sights)
        return finding
