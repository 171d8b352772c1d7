"""The n best poses that really differ, from max-marginals."""

import numpy as np

from partwise.detector.detection import Detection
from partwise.inference.semiring import FORBIDDEN, best_state

#: Runners-up are sought where some point is at least this likely to lie elsewhere.
_UNSURE = 0.07
#: A runner-up has a point this many strides away, since nearer ones are the same peak.
_APART = 4


def distinct_poses(
    detection: Detection, count: int, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """The ``(n, points, 2)`` best poses of a detection's heatmaps, in order, and their scores.

    Each is exactly the best pose in which some part lies over ``radius`` image pixels from where
    every earlier pose has it.
    """
    heatmaps = detection.heatmaps
    beliefs = heatmaps.beliefs(detection.hints, soft=False)
    totals = beliefs.state_totals()
    open_totals, poses, scores = list(totals), [beliefs.decode()], [beliefs.total]
    while len(poses) < count:
        for part, space in enumerate(heatmaps.encoded.states):
            gaps = space.squared_gaps(space.place(poses[-1][part : part + 1])[0])
            apart = gaps > (radius * heatmaps.view.zoom) ** 2
            open_totals[part] = np.where(apart, open_totals[part], FORBIDDEN)
        peaks = [best_state(own) for own in open_totals]
        part = max(range(len(peaks)), key=lambda part: peaks[part][1])
        state, score = peaks[part]
        if score == FORBIDDEN:
            break
        poses.append(beliefs.decode_through(part, state, totals))
        scores.append(score)
    return heatmaps.points(np.array(poses)), np.array(scores)


def runners_up(detection: Detection, count: int, radius: float) -> list[Detection]:
    """Up to ``count`` other answers that a tree pass could have given, unless it is sure."""
    radius = max(radius, _APART * detection.heatmaps.stride)
    _, near, _ = detection.certainty(0.75 * radius)
    if near[[marginal is not None for marginal in detection.marginals]].min() > 1 - _UNSURE:
        return []
    poses, scores = distinct_poses(detection, count, radius)
    # A detection's score is per part, and the mean over the passes so far.
    losses = (scores[0] - scores) / len(detection.heatmaps.unaries) / len(detection.passes)
    others = []
    for xy, loss in zip(poses, losses, strict=True):
        moved = np.hypot(*(xy - detection.xy).T) > radius / 4
        if moved.any():
            other = detection.at(np.where(moved[:, None], detection.peaks_near(xy), detection.xy))
            other.score -= float(loss)
            others.append(other)
    return others
