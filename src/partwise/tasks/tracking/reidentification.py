"""Learning from the video itself how each animal looks, and how far that can be trusted."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from partwise.detector.individuals import precision_of, squared_distances

#: A frame is learned from only this many frames later. Until then it tests what was learned, since
#: anything tells two animals apart for a moment: where they stand, or how they are bent.
_DELAY = 45
#: The frames that means remember, the fewest that make one, and those between inversions.
_MEMORY, _LEAST_FRAMES, _REFRESH = 3000, 15, 15
#: The most that appearance counts, in units of log-odds.
_MOST_EVIDENCE = 10.0


class AppearanceModel:
    """A Gaussian over each identity's descriptors, all with one covariance."""

    def __init__(self) -> None:
        self._means: dict[str, tuple[np.ndarray, int]] = {}
        self._covariance: np.ndarray | float = 0.0
        self._precision: np.ndarray | None = None
        self._waiting: deque[list[tuple[str, np.ndarray]]] = deque()
        self._seen = self._frames = self._tests = 0
        #: The mean and mean square of how much better a new frame fits its own identity.
        self._lead = np.zeros(2)

    def observe(self, sure: list[tuple[str, np.ndarray]]) -> None:
        """Take one frame's identities that are beyond doubt, with their descriptors."""
        names = [name for name, _ in sure if self._knows(name)]
        if len(names) > 1:
            distances = self._distances(np.array([one for n, one in sure if n in names]), names)
            own = np.diag(distances).copy()
            np.fill_diagonal(distances, np.inf)
            leads, self._tests = distances.min(axis=1) - own, self._tests + 1
            moments = np.array([leads.mean(), (leads**2).mean()])
            self._lead += (moments - self._lead) / min(self._tests, _MEMORY)
        self._waiting.append(sure)
        if len(self._waiting) > _DELAY:
            self._learn(self._waiting.popleft())

    def costs(self, descriptor: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """The negative log-odds of each name against the likeliest; 0 where nothing is known."""
        costs, known = np.zeros(len(names)), [self._knows(name) for name in names]
        mean, square = self._lead
        if sum(known) > 1 and mean > 0:
            distances = self._distances(descriptor[None], np.compress(known, names).tolist())[0]
            # Leads that are normal about +mean when right, and -mean when wrong, give these odds.
            trust = 2 * mean / (square - mean**2 + mean**2 * _DELAY / self._tests)
            costs[known] = np.minimum(trust * (distances - distances.min()), _MOST_EVIDENCE)
        return costs

    def forget(self, name: str) -> None:
        self._means.pop(name, None)

    def _knows(self, name: str) -> bool:
        return self._precision is not None and self._means.get(name, (0, 0))[1] >= _LEAST_FRAMES

    def _distances(self, descriptors: np.ndarray, names: Sequence[str]) -> np.ndarray:
        offsets = descriptors[:, None] - np.array([self._means[name][0] for name in names])
        assert self._precision is not None
        return squared_distances(offsets, self._precision) / 2

    def _learn(self, sure: list[tuple[str, np.ndarray]]) -> None:
        for name, descriptor in sure:
            mean, count = self._means.get(name, (descriptor, 0))
            offset, self._seen = descriptor - mean, self._seen + 1
            self._means[name] = mean + offset / min(count + 1, _MEMORY), count + 1
            change = np.outer(offset, offset) - self._covariance
            self._covariance = self._covariance + change / min(self._seen, _MEMORY)
        self._frames += 1
        if self._seen and self._frames % _REFRESH == 0:
            self._precision = precision_of(np.asarray(self._covariance))
