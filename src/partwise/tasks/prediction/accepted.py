"""Putting a person's labels in the place of a model's points, among results for many images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from partwise.data.labels import Instance, LabelledImage
from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.tasks.prediction.inputs import Clip, image_key
from partwise.tasks.prediction.per_image import ImageResult


def labels_by_place(
    clips: Sequence[Clip], labels: Iterable[LabelledImage]
) -> dict[tuple[int, int], LabelledImage]:
    """Each label whose image is among ``clips``, by its clip's number and its own in the clip."""
    by_key = {image_key(label.source): label for label in labels}
    places = {
        image_key(source): (number, index)
        for number, clip in enumerate(clips if by_key else ())
        for index, source in enumerate(clip.sources)
    }
    found = {}
    for key, label in by_key.items():
        if key in places:
            found[places[key]] = label
        elif video := places.get(image_key(replace(label.source, frame=None))):
            found[video[0], label.source.frame or 0] = label
    return found


def as_accepted(result: ImageResult, label: LabelledImage, skeleton: Skeleton) -> ImageResult:
    """``result`` with the label's objects as its poses: of confidence 1 where visible, else 0."""
    exact = np.zeros((len(skeleton), 2, 2))
    poses = [
        Pose(skeleton, one.xy, 1.0 * one.visible, exact, one.visible, 1.0) for one in label.objects
    ]
    identities = None if result.identities is None else _identities(label.objects, result)
    return replace(result, poses=poses, identities=identities)


def _identities(objects: list[Instance], result: ImageResult) -> list[str]:
    """An object without a name takes that of the track it lies on, or else one of its own."""
    from scipy.optimize import linear_sum_assignment

    names = [one.identity or f"labelled{number}" for number, one in enumerate(objects, 1)]
    unnamed = [index for index, one in enumerate(objects) if not one.identity]
    tracks = zip(result.poses, result.identities or (), strict=True)
    free = [(pose, name) for pose, name in tracks if name not in names]
    gaps = [
        [np.nanmean(np.hypot(*(objects[index].xy - pose.xy).T)) for pose, _ in free]
        for index in unnamed
    ]
    rows, columns = linear_sum_assignment(np.reshape(gaps, (len(unnamed), len(free))))
    for row, column in zip(rows, columns, strict=True):
        names[unnamed[row]] = free[column][1]
    return names
