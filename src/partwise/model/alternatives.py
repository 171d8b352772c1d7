"""The n best poses that really differ, from max-marginals."""

import numpy as np

from partwise.inference.semiring import FORBIDDEN, best_state
from partwise.model.finding import Finding

#: Rivals are sought where some point is at least this likely to lie elsewhere.
_DOUBT = 0.07
#: A rival has a point this many strides away, since nearer ones are the same peak.
_APART = 4


def distinct_poses(finding: Finding, count: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The ``(n, points, 2)`` best poses of a finding's sight, in order, and their scores.

    Each is exactly the best pose in which some part lies over ``radius`` image pixels from where
    every earlier pose has it.
    """
    sight = finding.sight
    beliefs = sight.beliefs(finding.hints, soft=False)
    totals = beliefs.state_totals()
    open_totals, poses, scores = list(totals), [beliefs.decode()], [beliefs.total]
    while len(poses) < count:
        for part, space in enumerate(sight.scene.states):
            gaps = space.squared_gaps(space.place(poses[-1][part : part + 1])[0])
            apart = gaps > (radius * sight.view.zoom) ** 2
            open_totals[part] = np.where(apart, open_totals[part], FORBIDDEN)
        leaders = [best_state(own) for own in open_totals]
        part = max(range(len(leaders)), key=lambda part: leaders[part][1])
        state, score = leaders[part]
        if score == FORBIDDEN:
            break
        poses.append(beliefs.decode_through(part, state, totals))
        scores.append(score)
    return sight.points(np.array(poses)), np.array(scores)


def rivals_of(finding: Finding, count: int, radius: float) -> list[Finding]:
    """Up to ``count`` other answers that a tree pass could have given, unless it is sure."""
    radius = max(radius, _APART * finding.sight.stride)
    _, near, _ = finding.certainty(0.75 * radius)
    if near[[cloud is not None for cloud in finding.clouds]].min() > 1 - _DOUBT:
        return []
    poses, scores = distinct_poses(finding, count, radius)
    # A finding's score is per part, and the mean over the passes so far.
    losses = (scores[0] - scores) / len(finding.sight.unaries) / len(finding.passes)
    rivals = []
    for xy, loss in zip(poses, losses, strict=True):
        moved = np.hypot(*(xy - finding.xy).T) > radius / 4
        if moved.any():
            rival = finding.at(np.where(moved[:, None], finding.peaks_near(xy), finding.xy))
            rival.score -= float(loss)
            rivals.append(rival)
    return rivals
