"""Small videos of drawn figures, and poses made by hand."""

import numpy as np

from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.media.video import VideoWriter
from partwise.tasks.demo.synthetic import moving_figures

PAIR = Skeleton(("head", "tail"), ((0, 1),))


def write_overlay_video(path, frames, rate=25):
    frames = list(frames)
    with VideoWriter(path, frames[0].shape[1::-1], rate) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def figure_film(path, count, seed=0, objects=1):
    """Write a video, and return its ``(frames, objects, points, 2)`` truth."""
    frames, truth = zip(*moving_figures(count, seed, objects=objects), strict=True)
    write_overlay_video(path, frames)
    return np.array(truth)


def pose_of(xy, score=0.0, skeleton=PAIR, confidence=1.0):
    xy = np.array(xy, float)
    count = len(xy)
    covariance = np.tile(np.eye(2), (count, 1, 1))
    return Pose(skeleton, xy, np.full(count, confidence), covariance, np.ones(count, bool), score)


def pair_at(x, y, score=0.0):
    return pose_of([[x, y], [x + 40, y]], score)
