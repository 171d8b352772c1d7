"""Temporal smoothing: choosing among each frame's n best poses so that they move plausibly.

A state is a set of one frame's candidates: a single pose for one object. Its cost is how far its
scores fall short, and the cost of a step is that of the cheapest pairing of two frames' poses.
Viterbi's recursion finds the cheapest path, a window at a time, so memory is bounded.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partwise.data.pose import Pose, object_size
from partwise.tasks.prediction.per_image import ImageResult
from partwise.tasks.tracking.scene_cuts import find_scene_cuts

State = tuple[int, ...]
#: Whether two poses in an image of some size claim the same object.
Clash = Callable[[Pose, Pose, tuple[int, int]], bool]

#: Frames decided at a time, and how many on each side of them are used meanwhile.
_BLOCK = 192
_MARGIN = 64
#: The cost, per point, of a move that has nothing to do with the frame before. It is finite, so
#: that evidence which lasts always wins over continuity.
_JUMP = 8.0
#: Degrees of freedom of the Student distribution of a point's moves: animals rest, then dart.
_FREEDOM = 2
#: Moves within this many times the typical one cost nothing, so standing still earns nothing.
_ORDINARY = 2
#: Frames on each side that say how fast the object is moving just now.
_NEAR = 3
#: No point is expected to hold stiller than this share of the object's size.
_LEAST_SCALE = 0.01
#: Settles ties in favour of the earlier candidate.
_RANK_COST = 0.02
#: How many of a frame's weakest objects may give way to a spare candidate.
_REPLACEABLE = 3


def smoothed(
    results: Iterable[ImageResult], count: int | None, clash: Clash, threshold: float = 0.0
) -> Iterator[tuple[ImageResult, bool]]:
    """Each result with only its chosen poses, and whether a scene cut comes just before it.

    ``count`` poses are chosen in each frame; with None, as many as tend to beat ``threshold``.
    """
    stream = iter(results)
    window: list[ImageResult] = []
    decided: list[State] = []
    while True:
        wanted = len(decided) + _BLOCK + _MARGIN
        window += islice(stream, wanted - len(window))
        if len(window) == len(decided):
            return
        end = len(window) if len(window) < wanted else wanted - _MARGIN
        cuts = find_scene_cuts([result.thumbnail for result in window])
        states = [_states(result, count, threshold, clash) for result in window[len(decided) :]]
        path = _cheapest_path(window, decided, states, cuts, threshold)
        for frame in range(len(decided), end):
            result = window[frame]
            poses = [result.poses[candidate] for candidate in path[frame]]
            yield replace(result, poses=poses, thumbnail=None), bool(cuts[frame])
        kept = max(end - _MARGIN, 0)
        window, decided = window[kept:], path[kept:end]


def _cheapest_path(
    window: Sequence[ImageResult],
    decided: Sequence[State],
    undecided: list[list[State]],
    cuts: np.ndarray,
    threshold: float,
) -> list[State]:
    points = [np.array([pose.xy for pose in result.poses]) for result in window]
    scales = _motion_scales(window, points, cuts)
    states = [[state] for state in decided] + undecided
    totals, choices = np.zeros(1), []
    for frame in range(len(decided), len(window)):
        steps = np.zeros((len(totals), len(states[frame])))
        if frame and not cuts[frame] and window[frame].size and window[frame - 1].size:
            moves = _move_costs(points[frame - 1], points[frame], scales.get(frame))
            steps = _step_costs(moves, states[frame - 1], states[frame])
        routes = totals[:, None] + steps
        choices.append(routes.argmin(axis=0))
        gains = _gains(window[frame], threshold)
        totals = routes.min(axis=0) - [sum(gains[i] for i in state) for state in states[frame]]
    path, index = [], int(totals.argmin())
    for options, earlier in zip(reversed(states), reversed(choices), strict=False):
        path.append(options[index])
        index = earlier[index]
    return [*decided, *reversed(path)]


def _gains(result: ImageResult, threshold: float) -> list[float]:
    """Each candidate's score above ``threshold``, capped at that of the detector's own choice."""
    ceiling = result.poses[0].score if result.poses else 0.0
    return [
        min(pose.score, ceiling) - threshold - _RANK_COST * rank
        for rank, pose in enumerate(result.poses)
    ]


def _states(result: ImageResult, count: int | None, threshold: float, clash: Clash) -> list[State]:
    """The best few, and those with one or two of them replaced, or one dropped or added."""
    poses = result.poses

    @cache
    def clashes(one: int, other: int) -> bool:
        return clash(poses[one], poses[other], result.size or (1, 1))

    def with_one_more(states: list[State], candidates: Iterable[int]) -> list[State]:
        free = (
            (*state, new)
            for new in candidates
            for state in states
            if not any(new == old or clashes(*sorted((old, new))) for old in state)
        )
        return list(dict.fromkeys(tuple(sorted(state)) for state in free))

    best: State = ()
    for index, pose in enumerate(poses):
        if len(best) < count if count else pose.score >= threshold:
            best = next(iter(with_one_more([best], [index])), best)
    spares = [index for index in range(len(poses)) if index not in best]
    rivalled = (old for old in best if any(clashes(*sorted((old, new))) for new in spares))
    replaceable = list(dict.fromkeys((*best[-_REPLACEABLE:], *rivalled)))
    fewer = [tuple(old for old in best if old != weak) for weak in replaceable]
    states = [best, *with_one_more(fewer, spares)]
    if count == 2:
        states += with_one_more([(spare,) for spare in spares], spares)
    return states if count else [*states, *fewer, *with_one_more([best], spares)]


def _motion_scales(
    window: Sequence[ImageResult], points: Sequence[np.ndarray], cuts: np.ndarray
) -> dict[int, np.ndarray]:
    """By frame that follows on from another: each point's typical move, there or overall.

    A move is from the best pose to its nearest successor. Going by the frames around as well keeps
    a darting animal from losing to something that stands still.
    """
    moves, sizes = {}, []
    for frame, (before, after) in enumerate(pairwise(points), 1):
        if len(before) and len(after) and not cuts[frame]:
            distances = np.linalg.norm(after - before[0], axis=2)
            moves[frame] = distances[distances.mean(axis=1).argmin()]
            sizes.append(object_size(before[0], window[frame].size or (1, 1)))
    if not moves:
        return {}
    steps = np.array(list(moves.values()))
    padded = np.pad(steps, ((_NEAR, _NEAR), (0, 0)), "median")
    local = np.median(sliding_window_view(padded, 2 * _NEAR + 1, axis=0), axis=2)
    scales = np.hypot(np.maximum(local, np.median(steps, axis=0)), _LEAST_SCALE * np.median(sizes))
    return dict(zip(moves, scales, strict=True))


def _move_costs(before: np.ndarray, after: np.ndarray, scale: np.ndarray | None) -> np.ndarray:
    """``(before, after)`` negative log-probabilities per point, as scores are per part."""
    if scale is None:
        return np.zeros((len(before), len(after)))
    squares = ((before[:, None] - after) ** 2).sum(axis=3) / scale**2
    costs = (_FREEDOM + 2) / 2 * np.log1p(np.maximum(squares - _ORDINARY**2, 0) / _FREEDOM)
    return np.fmin(costs, _JUMP).mean(axis=2)


def _step_costs(moves: np.ndarray, before: list[State], after: list[State]) -> np.ndarray:
    if all(len(state) == 1 for state in (*before, *after)):
        return moves[np.ix_(np.ravel(before), np.ravel(after))]
    from scipy.optimize import linear_sum_assignment

    costs = np.empty((len(before), len(after)))
    for row, earlier in enumerate(before):
        for column, later in enumerate(after):
            pairs = moves.take(earlier, 0).take(later, 1)
            unpaired = abs(len(earlier) - len(later)) * _JUMP / 2
            costs[row, column] = pairs[linear_sum_assignment(pairs)].sum() + unpaired
    return costs
