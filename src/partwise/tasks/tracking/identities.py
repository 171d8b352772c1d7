"""Identity tracking: constant-velocity prediction and Hungarian matching between frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.data.pose import Pose

#: How far, in its own size, an object may be from where it was expected; and more per lost frame.
_REACH = 1.0
_REACH_GROWTH = 0.1
#: Frames for which a lost object is remembered, and for which it is assumed to keep moving.
_MEMORY = 300
_COASTING = 10
#: The weight of the latest move in the velocity.
_AGILITY = 0.5


@dataclass(eq=False)
class _Track:
    name: str
    xy: np.ndarray
    velocity: np.ndarray
    frames_ago: int = 0

    @property
    def expected(self) -> np.ndarray:
        return self.xy + self.velocity * min(self.frames_ago, _COASTING)


class IdentityTracker:
    """Pairs each frame's poses with where the known objects were heading.

    With a ``count``, there are just so many names and the nearest takes each. With None, an object
    that is far from all the known ones, or follows a scene cut, gets a new name.
    """

    def __init__(self, count: int | None) -> None:
        self._open = count is None
        self._tracks: list[_Track] = []
        self._named = 0

    def name(self, poses: Sequence[Pose], cut: bool = False) -> list[str]:
        """The names of the next frame's poses."""
        for track in self._tracks:
            track.frames_ago += 1
            track.velocity *= not cut
        if self._open:
            self._tracks = [t for t in self._tracks if t.frames_ago <= _MEMORY and not cut]
        paired = self._pairs(poses)
        for index, pose in enumerate(poses):
            if (known := paired.get(index)) is None:
                self._named += 1
                paired[index] = _Track(f"individual{self._named}", pose.xy, np.zeros(2))
                self._tracks.append(paired[index])
                continue
            move = np.median(pose.xy - known.xy, axis=0) / known.frames_ago
            known.velocity += _AGILITY * (move - known.velocity) * (not cut)
            known.xy, known.frames_ago = pose.xy, 0
        return [paired[index].name for index in range(len(poses))]

    def _pairs(self, poses: Sequence[Pose]) -> dict[int, _Track]:
        from scipy.optimize import linear_sum_assignment

        if not (poses and self._tracks):
            return {}
        found = np.array([pose.xy for pose in poses])
        expected = np.array([track.expected for track in self._tracks])
        gaps = np.linalg.norm(found[:, None] - expected, axis=3).mean(axis=2)
        reach = np.full(gaps.shape, np.inf)
        lost = np.array([track.frames_ago - 1 for track in self._tracks])
        if self._open:
            sizes = np.ptp(found, axis=1).max(axis=1)
            reach = np.outer(np.where(sizes > 0, sizes, np.inf), _REACH + _REACH_GROWTH * lost)
        # Among equally near tracks, one seen just now is likelier than one long lost.
        costs = np.log1p(gaps) + np.log1p(lost) / 2 + 1e3 * (gaps > reach)
        rows, columns = linear_sum_assignment(costs)
        return {
            int(row): self._tracks[column]
            for row, column in zip(rows, columns, strict=True)
            if gaps[row, column] <= reach[row, column]
        }
