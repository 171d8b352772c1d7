"""Linking poses from frame to frame into tracklets, which end wherever a link is in doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partwise.data.pose import Pose

#: Frames for which a lost object is assumed to keep moving, and a tracklet waits for it.
_COASTING = 10
#: The weight of the latest move in the velocity.
_AGILITY = 0.5
#: The least spread of a move, in object sizes, and the cost of a move that no link is worth.
_LEAST_SPREAD, UNRELATED = 0.04, 11.0
#: A link is sure if every other pairing costs this much more.
_SURE = 3.0
#: Objects touch when their middles are this near, in their sizes, until they are this far apart.
_TOUCHING, _APART = 0.35, 0.6
#: A tracklet's appearance is that of at most this many of its first frames.
EVIDENCE = 100
#: What a frame counts for when part of the object may be its neighbour.
_WHILE_TOUCHING = 0.05


@dataclass(eq=False)
class Motion:
    """Where an object was last seen, and how it was moving."""

    xy: np.ndarray
    frame: int
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))

    def moved_to(self, xy: np.ndarray, frame: int) -> "Motion":
        move = (xy - self.xy).mean(axis=0) / (frame - self.frame)
        return Motion(xy, frame, self.velocity + _AGILITY * (move - self.velocity))


def motion_costs(
    xy: np.ndarray, motions: Sequence[Motion], frame: int, spread: float
) -> tuple[np.ndarray, np.ndarray]:
    """``(poses, motions)`` negative log-odds under a heavy-tailed move, and the gaps in sizes."""
    lost = np.array([frame - one.frame for one in motions])
    expected = [one.xy + one.velocity * min(frame - one.frame, _COASTING) for one in motions]
    offsets = xy[:, None] - np.reshape(expected, (-1, *xy.shape[1:]))
    # The middle's part keeps a pose that was turned end for end near its own track.
    gaps = np.linalg.norm(offsets, axis=3).mean(axis=2) + np.linalg.norm(offsets.mean(2), axis=2)
    gaps /= 2 * _size(xy)
    return 2 * np.log1p((gaps / spread) ** 2 / (2 * lost)) + np.log(lost), gaps


def margins(costs: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row of an assignment, the least that another column would add, swaps included."""
    rows = np.arange(len(costs))
    extra = costs - costs[rows, columns][:, None]
    extra[:, columns] += extra[:, columns].T.copy()
    extra[rows, columns] = np.inf
    return extra.min(axis=1)


def assigned(costs: np.ndarray, unassigned: float) -> tuple[np.ndarray, np.ndarray]:
    """Each row's column, or -1 where that is cheaper at the given cost; and the `margins`."""
    from scipy.optimize import linear_sum_assignment

    rows, count = costs.shape
    padded = np.hstack([costs, np.where(np.eye(rows), unassigned, 1e9)])
    columns = linear_sum_assignment(padded)[1]
    return np.where(columns < count, columns, -1), margins(padded, columns)


@dataclass(eq=False)
class Tracklet:
    """A run of poses that surely show one object.

    Attributes
    ----------
    after_contact
        It began when its object left another, so it may have been on the wrong one.
    descriptors, weight
        The weighted sum over its first frames, and the sum of the weights.
    """

    motion: Motion
    after_contact: bool = False
    touching: bool = False
    length: int = 0
    descriptors: np.ndarray | float = 0.0
    weight: float = 0.0

    def add(self, pose: Pose, frame: int) -> None:
        if self.length:
            self.motion = self.motion.moved_to(pose.xy, frame)
        self.length += 1
        if pose.descriptor is not None and self.length <= EVIDENCE:
            weight = _WHILE_TOUCHING if self.touching else 1
            self.descriptors = self.descriptors + weight * pose.descriptor
            self.weight += weight


class Linker:
    """Gives each pose of each frame, in turn, its tracklet.

    Attributes
    ----------
    spread
        The usual error of the predicted place, in object sizes, which adapts to the frame rate.
    """

    def __init__(self) -> None:
        self._open: list[Tracklet] = []
        self.frame, self.spread = -1, 2 * _LEAST_SPREAD

    def link(self, poses: Sequence[Pose], cut: bool) -> list[Tracklet]:
        self.frame += 1
        self._open = [] if cut else [one for one in self._open if not self.has_ended(one)]
        if not poses:
            return []
        xy, earlier = np.array([pose.xy for pose in poses]), self._open.copy()
        costs, gaps = motion_costs(xy, [one.motion for one in earlier], self.frame, self.spread)
        columns, sureness = assigned(costs, UNRELATED)
        if len(linked := np.flatnonzero(columns >= 0)):
            typical = float(gaps[linked, columns[linked]].clip(max=3 * self.spread).mean())
            self.spread += 0.05 * (max(1.5 * typical, _LEAST_SPREAD) - self.spread)
        tracklets = []
        for pose, column, margin, gap in zip(poses, columns, sureness, _nearest(xy), strict=True):
            own = earlier[column] if column >= 0 else None
            was_touching = own is not None and own.touching
            touching = bool(gap < (_APART if was_touching else _TOUCHING))
            if own is None or margin < _SURE or was_touching > touching:
                self._open = [one for one in self._open if one is not own]
                motion = own.motion.moved_to(pose.xy, self.frame) if own else None
                own = Tracklet(motion or Motion(pose.xy, self.frame), was_touching > touching)
                self._open.append(own)
            own.touching = touching
            own.add(pose, self.frame)
            tracklets.append(own)
        return tracklets

    def has_ended(self, tracklet: Tracklet) -> bool:
        return self.frame - tracklet.motion.frame > _COASTING


def _size(xy: np.ndarray) -> float:
    """The objects' usual size. Lone points have none, so 50 pixels stands for it."""
    return float(np.ptp(xy, axis=1).max(axis=1).mean()) or 50.0


def _nearest(xy: np.ndarray) -> np.ndarray:
    """How far each object's middle is from the nearest other's, in object sizes."""
    middles = xy.mean(axis=1)
    gaps = np.linalg.norm(middles[:, None] - middles, axis=2)
    np.fill_diagonal(gaps, np.inf)
    return gaps.min(axis=1) / _size(xy)
