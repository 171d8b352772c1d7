"""Telling tracks from labels, and checking that they are those of the video."""

from dataclasses import replace
from pathlib import Path, PureWindowsPath

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.support.errors import InputError, listing
from partwise.support.files import file_identity
from partwise.tasks.labelling.catalogue import Catalogue
from partwise.tasks.labelling.projects import is_own_file

#: Nobody labels this many frames by hand, with this share of them followed by the very next.
_UNMARKED_FRAMES, _CONSECUTIVE = 100, 0.9


def are_tracks(labels: Labels, video_given: bool) -> bool:
    """Predictions for a video, or frame after frame of the given one in a file with no scores."""
    frames = {(image.source.name, image.source.frame) for image in labels.labelled()}
    if not frames or is_own_file(Path(labels.origin)):
        return False
    if any(image.source.frame is None or image.source.data for image in labels):
        return False
    if labels.predicted:
        return video_given or len({name for name, _ in frames}) == 1
    followed = sum((name, (frame or 0) + 1) in frames for name, frame in frames)
    return video_given and followed >= max(_UNMARKED_FRAMES, _CONSECUTIVE * len(frames))


def video_of(tracks: Labels) -> Path:
    videos = {image.source.path for image in tracks}
    if len(videos) != 1 or (video := videos.pop()) is None:
        raise InputError(
            f"Cannot find the one video of {tracks.origin}. Give it first: "
            "partwise label VIDEO PREDICTIONS."
        )
    return video


def tracks_of(labels: Labels, pictures: Catalogue) -> Labels:
    """The rows for the catalogue's one video or stack, one for each frame that has any."""
    video, (height, width) = pictures[0], pictures.pixels(0).shape[:2]
    name, by_frame = _name_for(video, labels), dict[int, LabelledImage]()
    for image in labels:
        if image.source.name != name:
            continue
        if (frame := image.source.frame) is None:
            raise InputError(f"{labels.origin} is of still pictures. Leave out --proofread.")
        if image.size not in (None, (width, height)):
            raise InputError(
                f"{video.name} is {width} by {height} pixels, but {labels.origin} is of a video "
                f"of {' by '.join(map(str, image.size or ()))}. Give the one that was tracked."
            )
        if frame >= len(pictures) and image.objects:
            raise InputError(
                f"{labels.origin} has frame {frame:,}, but {video.name} ends at frame "
                f"{len(pictures) - 1:,}. Give the video that was tracked."
            )
        if frame in by_frame:
            by_frame[frame].instances += image.instances
        elif frame < len(pictures):
            image.source, image.size = ImageSource(video.name, video.path, frame), (width, height)
            by_frame[frame] = image
    return replace(labels, images=[by_frame[frame] for frame in sorted(by_frame)])


def _name_for(video: ImageSource, labels: Labels) -> str:
    """What the file calls the video: by its path, by its name, or as the only one."""
    named = {image.source.name: image.source.path for image in labels}
    path = video.path or Path()
    same = [name for name, to in named.items() if to and file_identity(to) == file_identity(path)]
    alike = same or [name for name in named if PureWindowsPath(name).stem == path.stem]
    if len(alike) == 1:
        return alike[0]
    if len(named) > 1:
        raise InputError(
            f"{labels.origin} has tracks of {listing(list(named))}. Give one of those videos."
        )
    ((name, found),) = named.items()
    if found is not None:
        raise InputError(f"{labels.origin} has tracks of {found}, not of {path}. Give that video.")
    return name
