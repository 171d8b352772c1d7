"""Identity tracking: giving each tracklet a name, by motion and by appearance."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count as numbers
from typing import NamedTuple

import numpy as np

from partwise.data.pose import DOUBTFUL, Pose
from partwise.detector.individuals import Individuals, squared_distances
from partwise.tasks.prediction.per_image import ImageResult
from partwise.tasks.tracking.reidentification import AppearanceModel
from partwise.tasks.tracking.tracklets import (
    EVIDENCE,
    UNRELATED,
    Linker,
    Motion,
    Tracklet,
    assigned,
    motion_costs,
)

#: Frames for which a lost object is remembered, unless it belongs to the arena.
_MEMORY = 300
#: The most that motion counts when objects part, since a pose can slide from one to the other.
_AFTER_CONTACT = 5.0
#: What another name costs a settled tracklet, and a new one costs while a known animal is missing.
_SETTLED, _STRANGER = 30.0, 40.0
#: An object beyond the arena's own must last this many frames.
_FLEETING = 5
#: A pose whose points are all less sure than this says nothing about where its animal is.
_FAINT = 0.2


class _Frame(NamedTuple):
    """A frame that has been linked; ``touching`` is by pose."""

    number: int
    result: ImageResult
    cut: bool
    tracklets: list[Tracklet]
    touching: list[bool]


@dataclass(eq=False)
class _Naming:
    """A tracklet's cost of each name at its start, its name so far, and its last frame named."""

    priors: dict[str, float]
    frame: int
    name: str = ""
    age: int = 0


class IdentityTracker:
    """Names each frame's poses.

    Parameters
    ----------
    names
        The animals that are always somewhere in the arena. Any further object gets a new name, and
        so does one that is far from all known ones or follows a scene cut.
    labelled
        How the labels' individuals look, which says who is who at first.
    """

    def __init__(self, names: Sequence[str] = (), labelled: Individuals | None = None) -> None:
        self._arena, self._labelled = tuple(names), labelled
        self._last: dict[str, Motion | None] = dict.fromkeys(names)
        self._fresh = (n for n in map("individual{}".format, numbers(1)) if n not in names)
        self._linker, self._appearance = Linker(), AppearanceModel()
        self._namings: dict[Tracklet, _Naming] = {}

    def named(
        self, frames: Iterable[tuple[ImageResult, bool]], look_ahead: bool
    ) -> Iterator[ImageResult]:
        """Results, each with whether a scene cut precedes it, given their identities.

        With ``look_ahead``, a tracklet's later frames help to name it. Without, it may change its
        name once they have been seen.
        """
        waiting: deque[_Frame] = deque()
        for result, cut in frames:
            tracklets = self._linker.link(result.poses, cut)
            touching = [tracklet.touching for tracklet in tracklets]
            waiting.append(_Frame(self._linker.frame, result, cut, tracklets, touching))
            if len(waiting) > EVIDENCE * look_ahead:
                yield self._name(waiting.popleft())
        yield from map(self._name, waiting)

    def _name(self, frame: _Frame) -> ImageResult:
        self._forget(frame)
        kept = list(zip(frame.result.poses, frame.tracklets, frame.touching, strict=True))
        while 0 < len(self._arena) < len(kept) and self._is_fleeting(kept[-1][1]):
            kept.pop()
        names, poses, identities, sure = list(self._last), [], [], []
        costs = np.array([self._costs(pose, one, frame.number, names) for pose, one, _ in kept])
        costs -= (_STRANGER - UNRELATED) * np.isin(names, self._arena) if kept else 0
        chosen = zip(*assigned(costs, UNRELATED), strict=True) if kept else ()
        for (pose, tracklet, touching), (column, margin) in zip(kept, chosen, strict=True):
            naming = self._namings[tracklet]
            name = names[column] if column >= 0 else next(self._fresh)
            first = self._last.get(name) is None and name not in naming.priors
            naming.priors.setdefault(name, 0.0)
            naming.name, naming.age, naming.frame = name, naming.age + 1, frame.number
            # Doubt is marked where a swap may have happened, not for all the time that follows.
            confidence = 1.0 if first else float(np.tanh((max(margin, 0) + naming.age / 5) / 4))
            if pose.confidence.max() > _FAINT or self._last.get(name) is None:
                self._remember(name, pose, frame.number)
                if confidence > DOUBTFUL and not touching and pose.descriptor is not None:
                    sure.append((name, pose.descriptor))
            poses.append(replace(pose, identity_confidence=confidence))
            identities.append(name)
        self._appearance.observe(sure)
        return replace(frame.result, poses=poses, identities=identities)

    def _costs(self, pose: Pose, tracklet: Tracklet, frame: int, names: list[str]) -> np.ndarray:
        if tracklet not in self._namings:
            self._namings[tracklet] = _Naming(self._priors(pose, tracklet, frame), frame)
        naming = self._namings[tracklet]
        if naming.age >= EVIDENCE:
            return np.array([_SETTLED * (name != naming.name) for name in names])
        # A name that was not yet in use when the tracklet began is as good as any in the arena.
        absent = [UNRELATED + (name not in self._arena) for name in names]
        costs = np.array(list(map(naming.priors.get, names, absent)), float)
        if tracklet.weight:
            descriptor = np.divide(tracklet.descriptors, tracklet.weight)
            costs += self._appearance.costs(descriptor, names) * min(tracklet.weight / 3, 1)
            costs += self._by_labels(descriptor, names)
        return costs

    def _priors(self, pose: Pose, tracklet: Tracklet, frame: int) -> dict[str, float]:
        seen = {name: motion for name, motion in self._last.items() if motion}
        costs = motion_costs(pose.xy[None], list(seen.values()), frame, self._linker.spread)[0][0]
        if tracklet.after_contact and seen:
            costs = np.where(
                costs < UNRELATED, np.minimum(costs, costs.min() + _AFTER_CONTACT), costs
            )
        return dict(zip(seen, np.minimum(costs, UNRELATED + 1).tolist(), strict=True))

    def _by_labels(self, descriptor: np.ndarray, names: list[str]) -> np.ndarray:
        """A small cost for looking unlike a labelled individual, which decides only even calls."""
        costs, labelled = np.zeros(len(names)), self._labelled
        if labelled and len(labelled.means):
            distances = squared_distances(descriptor - labelled.means, labelled.precision)
            by_name = dict(zip(labelled.names, 1e-3 * (distances - distances.min()), strict=True))
            costs += [by_name.get(name, 0) for name in names]
        return costs

    def _remember(self, name: str, pose: Pose, frame: int) -> None:
        last = self._last.get(name)
        follows = last and last.frame == frame - 1
        self._last[name] = (
            last.moved_to(pose.xy, frame) if last and follows else Motion(pose.xy, frame)
        )

    def _is_fleeting(self, tracklet: Tracklet) -> bool:
        return tracklet.length < _FLEETING and self._linker.has_ended(tracklet)

    def _forget(self, frame: _Frame) -> None:
        for name, motion in list(self._last.items()):
            if name not in self._arena and (
                frame.cut or not motion or frame.number - motion.frame > _MEMORY
            ):
                del self._last[name]
                self._appearance.forget(name)
        stale = [one for one, at in self._namings.items() if frame.number - at.frame > EVIDENCE]
        for tracklet in stale:
            del self._namings[tracklet]
