"""Writing SLEAP's .slp, through sleap-io."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage
from partwise.formats.common.image_files import is_common_image, with_saved
from partwise.formats.common.requests import WriteRequest
from partwise.media.folders import is_video, video_file
from partwise.support.errors import InputError, import_extra

#: SLEAP leaves a point that is switched off wherever it lay. Only ours mean their positions.
HIDDEN_IN_PLACE = "hidden_points_are_located"


def place(output: WriteRequest, folder: Path) -> list[LabelledImage]:
    """The images, with those that SLEAP could not show saved as files in ``folder``."""

    def needs_file(source: ImageSource) -> bool:
        path = source.path
        unopened = path is not None and not (is_video(path) or is_common_image(path))
        # Results name the user's own files, however many there are.
        unopened &= not output.predicted
        return source.data is not None or unopened or number(source) is None

    number = _numbering(output)
    return with_saved(list(output.images), folder, needs_file)


def _numbering(output: WriteRequest) -> Callable[[ImageSource], int | None]:
    """What SLEAP calls each frame; None for one that it cannot seek to, and 0 for a still."""
    from partwise.media.seeking import Seeker

    seeker = cache(Seeker)

    def number(source: ImageSource) -> int | None:
        if not output.predicted and (video := video_file(source)):
            with suppress(InputError):
                return seeker(video).number(source.frame or 0)
        return source.frame or 0

    return number


def write(output: WriteRequest) -> None:
    sio = import_extra("sleap_io", "sleap", f"Writing {output.path}")
    names = output.skeleton.names
    edges = [(names[start], names[end]) for start, end in output.skeleton.edges]
    skeleton = sio.Skeleton(list(names), edges=edges, name=output.skeleton.category)
    tracks = {name: sio.Track(name) for name in output.individuals}

    def converted(instance: Instance) -> Any:
        xy, identity = np.asarray(instance.xy, np.float64), instance.identity
        track = None if identity is None else tracks.setdefault(identity, sio.Track(identity))
        if output.predicted:
            scores = 1.0 * instance.visible if instance.confidence is None else instance.confidence
            score = float(np.mean(scores)) if instance.score is None else instance.score
            one = sio.PredictedInstance.from_numpy(xy, skeleton, scores, score, track=track)
        else:
            one = sio.Instance.from_numpy(xy, skeleton, track=track)
        one.tracking_score = instance.identity_confidence
        one.points["visible"] = instance.visible & instance.located
        return one

    images = list(output.images)
    frames = [
        sio.LabeledFrame(video, index, [converted(one) for one in image.objects])
        for image, video, index in _in_videos(sio, images, _numbering(output))
    ]
    provenance = {HIDDEN_IN_PLACE: True, **output.provenance}
    project = sio.Labels(
        frames, skeletons=[skeleton], tracks=list(tracks.values()), provenance=provenance
    )
    temporary = output.stage(output.path)
    # HDF5 crashes the process when the disk fills, so more room than it needs is tried first.
    temporary.write_bytes(os.urandom(_most_bytes(images, len(names))))
    sio.save_slp(project, str(temporary), verbose=False)


def _most_bytes(images: list[LabelledImage], points: int) -> int:
    """A generous bound on a file's size: its fixed tables, and then its rows."""
    names = sum(3 * len(ascii(image.source.name)) for image in images if not image.source.frame)
    objects = sum(len(image.instances) for image in images)
    return 200_000 + 300 * points + names + 100 * len(images) + (200 + 40 * points) * objects


def _in_videos(
    sio: Any, images: list[LabelledImage], number: Callable[[ImageSource], int | None]
) -> Iterator[tuple[LabelledImage, Any, int | None]]:
    """SLEAP has only videos, so stills of one size become the frames of one."""
    from partwise.media.images import image_size

    videos: dict[object, Any] = {}
    for image in images:
        source, size, name = image.source, image.size, image.source.name
        if source.frame is None and size is None and source.path is not None:
            size = image_size(source)
        key = size if source.frame is None else name
        if key not in videos:
            videos[key] = sio.Video([] if source.frame is None else name, open_backend=False)
        video = videos[key]
        if source.frame is None:
            video.filename.append(name)
            video.backend_metadata = {"filename": video.filename[0], "filenames": video.filename}
        yield image, video, len(video.filename) - 1 if source.frame is None else number(source)
