"""SLEAP's .slp, through sleap-io. A model's instances are read only if it has no others.

SLEAP's window seeks to a frame by time, whereas a model goes through a video frame by frame. So
where frames were dropped, a person's labels have other numbers there than here.
"""

import io
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import make_instances, make_number, make_size, make_skeleton
from partwise.formats.common.image_search import ImageFinder
from partwise.formats.common.requests import ReadRequest
from partwise.formats.sleap_writer import HIDDEN_IN_PLACE, place, write
from partwise.media.folders import is_image, is_tiff, is_video
from partwise.media.pixels import standard_pixels
from partwise.support.errors import InputError, as_input_error, import_extra
from partwise.support.limits import require_points, require_total

__all__ = ["place", "read", "write"]

_BY_A_PERSON = 0
#: Before this version of the format, (0, 0) was the corner of the first pixel.
_CENTRED_SINCE = 1.1


def read(request: ReadRequest) -> Labels:
    (file,) = request.files
    sio = import_extra("sleap_io", "sleap", f"Reading {file}")
    damaged = f"{file} is not a whole SLEAP file. Save it again from SLEAP."
    with as_input_error(damaged):
        frames, rows, points, version = _tables(file)
        # Its objects for each frame and instance take three times as long as the tables.
        project = sio.load_slp(str(file.absolute()), open_videos=False, lazy=True)
        by_a_person = rows["instance_type"] == _BY_A_PERSON
        predicted = not by_a_person.any()
        wanted = by_a_person | predicted
        used = np.unique(rows["skeleton"][wanted]).astype(int).tolist()
        named = [(project.skeletons[n].name, n) for n in used or range(len(project.skeletons))]
    skeletons = {name or "object": number for name, number in named}
    if len(skeletons) < len(used):
        skeletons = {f"{name} {count}": number for count, (name, number) in enumerate(named, 1)}
    category = request.choose(list(skeletons))
    chosen = project.skeletons[skeletons[category]]
    skeleton = make_skeleton(file, chosen.node_names, chosen.edge_inds, category=category)
    images, owners, kept = [], [], []
    with as_input_error(damaged):
        videos = _by_id(project.videos, set(frames["video"].astype(int).tolist()))
        packages = {key: _in_package(sio, request, video) for key, video in videos.items()}
        read, mine = wanted.tolist(), (wanted & (rows["skeleton"] == skeletons[category])).tolist()
        fields = ("video", "frame_idx", "instance_id_start", "instance_id_end")
        for video, index, start, end in np.array([frames[f] for f in fields], int).T.tolist():
            # A frame with only a model's instances is unlabelled, not empty.
            if start == end or any(read[start:end]):
                images.append(_image(file, videos[video], packages[video], index))
                for row in range(start, end):
                    if mine[row]:
                        owners.append(images[-1])
                        kept.append(row)
        for package in packages.values():
            if package is not None:
                package.close()
        require_points(file, len(skeleton), len(kept))
        rows = rows[kept]
        if (rows["point_id_end"] - rows["point_id_start"] != len(skeleton)).any():
            raise ValueError("An instance does not fit its skeleton.")
        places = rows["point_id_start"].astype(int)[:, None] + np.arange(len(skeleton))
        table = points[predicted][places]
    xy = np.stack([table["x"], table["y"]], axis=2) - (0.5 if version < _CENTRED_SINCE else 0.0)
    visible = table["visible"].astype(bool)
    if not (ours := project.provenance.get(HIDDEN_IN_PLACE)):
        xy[~visible] = np.nan
    instances = make_instances(file, xy, visible, table["score"] if predicted else None)
    # SLEAP's own trackers store a similarity there, or 0 for none.
    sureness = rows["tracking_score"] if ours and predicted else np.full(len(rows), np.nan)
    details = np.array([rows["track"], rows["score"], sureness], float).T.tolist()
    for image, instance, (track, score, sure) in zip(owners, instances, details, strict=True):
        instance.identity = project.tracks[int(track)].name if track >= 0 else None
        instance.identity_confidence = make_number(round(sure, 6))
        instance.score = make_number(score) if predicted else None
        image.instances.append(instance)
    if not (predicted and ours):
        _count_frames(request, images, predicted)
    return Labels(skeleton, images, predicted=predicted and bool(kept))


def _count_frames(request: ReadRequest, images: list[LabelledImage], predicted: bool) -> None:
    """Give each frame of a video the number of the picture that SLEAP showed."""
    from partwise.media.seeking import Seeker

    by_video: dict[str, list[LabelledImage]] = {}
    for image in images:
        if image.source.data is None and is_video(image.source.name):
            by_video.setdefault(image.source.name, []).append(image)
    for name, paths in ImageFinder(request.base, request.images).locate(by_video, {}).items():
        numbers = [image.source.frame or 0 for image in by_video[name]]
        played = predicted and 2 * len(numbers) > max(numbers) - min(numbers)
        if len(paths) == 1 and not played:
            with suppress(InputError):  # A broken video is reported when its pixels are needed.
                shown = Seeker(paths[0]).shown
                for image, number in zip(by_video[name], numbers, strict=True):
                    frame = shown(number)
                    image.source = replace(image.source, frame=number if frame is None else frame)


def _tables(file: Path) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], float]:
    """The frames, the instances, people's and models' points, and the format's version."""
    import h5py
    from sleap_io.io.utils import read_hdf5_dataset

    with h5py.File(file, "r") as content:
        require_total(file, sum(len(content[key]) for key in ("points", "pred_points")))
        version = float(content["metadata"].attrs["format_id"])
    frames, instances, *points = (
        np.asarray(read_hdf5_dataset(str(file), key))
        for key in ("frames", "instances", "points", "pred_points")
    )
    return frames, instances, points, version


def _by_id(videos: list[Any], used: set[int]) -> dict[int, Any]:
    """Frames count their video's position, or its dataset's number if a package lost videos."""
    stored = {
        int(match[1]): video
        for video in videos
        if (match := re.match(r"video([0-9]+)/", video.backend_metadata.get("dataset") or ""))
    }
    by_dataset = len(stored) == len(videos) and used != set(range(len(videos)))
    return stored if by_dataset and used <= set(stored) else dict(enumerate(videos))


def _in_package(sio: Any, request: ReadRequest, video: Any) -> Any:
    """The video where its package is now; None if it is in none, or that is not found."""
    name = video.filename
    if not (isinstance(name, str) and name.lower().endswith(".slp")):
        return None
    (file,) = request.files
    steps = PureWindowsPath(name).parts
    ends = [Path(*steps[start:]) for start in range(len(steps) - 1, 0, -1)] or [Path(name)]
    places = [folder / end for folder in (request.images, file.parent) if folder for end in ends]
    # Merely looking at a network share would offer it the user's credentials.
    stated = [] if name.startswith(("//", "\\\\")) else [file.parent / name]
    own = [file] if steps[-1] == file.name else []
    package = next((path for path in (*own, *stated, *places) if path.is_file()), None)
    if package is None:
        return None
    dataset = video.backend_metadata.get("dataset")
    return sio.Video(
        str(package.absolute()),
        backend_metadata=video.backend_metadata | {"filename": str(package), "dataset": dataset},
        open_backend=False,
    )


def _image(file: Path, video: Any, package: Any, index: int) -> LabelledImage:
    if isinstance(video.filename, list):
        return LabelledImage(ImageSource(video.filename[index]))
    shape = video.backend_metadata.get("shape")
    size = make_size(shape[2], shape[1]) if shape else None
    if package is None:
        still = is_image(video.filename) and not is_tiff(video.filename)
        return LabelledImage(ImageSource(video.filename, frame=None if still else index), size=size)
    first = video
    while first.source_video is not None:
        first = first.source_video
    origin = None if first is video else first.filename
    if isinstance(origin, list):
        return LabelledImage(ImageSource(origin[index], data=_embedded(package, index)))
    name = origin or f"{file.stem} {video.backend_metadata.get('dataset', '').partition('/')[0]}"
    return LabelledImage(ImageSource(name, frame=index, data=_embedded(package, index)), size=size)


def _embedded(video: Any, index: int) -> bytes | None:
    """A frame stored in the package, as the bytes of an image file."""
    from PIL import Image

    if video.backend is None:
        video.open()
    backend = video.backend
    if not backend.has_frame(index):
        return None
    stored = backend.get_frame_raw_bytes(index)
    if stored is not None and (backend.channel_order == "RGB" or backend.shape[-1] == 1):
        return stored.tobytes()
    pixels, encoded = backend.get_frame(index), io.BytesIO()
    Image.fromarray(standard_pixels(pixels, None, video.filename)).save(
        encoded, "PNG", compress_level=1
    )
    return encoded.getvalue()
