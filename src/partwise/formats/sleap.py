"""SLEAP's .slp, through sleap-io. A model's instances are read only if it has no others."""

import io
import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.formats.common.arrays import make_instances, make_number, make_size, make_skeleton
from partwise.formats.common.requests import ReadRequest, WriteRequest
from partwise.media.folders import is_image, is_tiff
from partwise.media.pixels import standard_pixels
from partwise.support.errors import as_input_error, import_extra
from partwise.support.limits import require_points, require_total

#: SLEAP leaves a point that is switched off wherever it lay. Only ours mean their positions.
_HIDDEN_IN_PLACE = "hidden_points_are_located"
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
        read, mine = wanted.tolist(), (wanted & (rows["skeleton"] == skeletons[category])).tolist()
        fields = ("video", "frame_idx", "instance_id_start", "instance_id_end")
        for video, index, start, end in np.array([frames[f] for f in fields], int).T.tolist():
            # A frame with only a model's instances is unlabelled, not empty.
            if start == end or any(read[start:end]):
                images.append(_image(file, videos[video], index))
                for row in range(start, end):
                    if mine[row]:
                        owners.append(images[-1])
                        kept.append(row)
        for video in project.videos:
            video.close()
        require_points(file, len(skeleton), len(kept))
        rows = rows[kept]
        if (rows["point_id_end"] - rows["point_id_start"] != len(skeleton)).any():
            raise ValueError("An instance does not fit its skeleton.")
        places = rows["point_id_start"].astype(int)[:, None] + np.arange(len(skeleton))
        table = points[predicted][places]
    xy = np.stack([table["x"], table["y"]], axis=2) - (0.5 if version < _CENTRED_SINCE else 0.0)
    visible = table["visible"].astype(bool)
    if not (ours := project.provenance.get(_HIDDEN_IN_PLACE)):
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
    return Labels(skeleton, images, predicted=predicted and bool(kept))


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


def _image(file: Path, video: Any, index: int) -> LabelledImage:
    if isinstance(video.filename, list):
        return LabelledImage(ImageSource(video.filename[index]))
    shape = video.backend_metadata.get("shape")
    size = make_size(shape[2], shape[1]) if shape else None
    if not _is_package(file, video.filename):
        still = is_image(video.filename) and not is_tiff(video.filename)
        return LabelledImage(ImageSource(video.filename, frame=None if still else index), size=size)
    origin = video.source_video.filename if video.source_video is not None else None
    if isinstance(origin, list):
        return LabelledImage(ImageSource(origin[index], data=_embedded(video, index)))
    name = origin or f"{file.stem} {video.backend_metadata.get('dataset', '').partition('/')[0]}"
    return LabelledImage(ImageSource(name, frame=index, data=_embedded(video, index)), size=size)


def _is_package(file: Path, video: str) -> bool:
    """Whether a video is stored in the label file. Names go first, as another drive can be slow."""
    return PureWindowsPath(video).name == file.name and Path(video).resolve() == file.resolve()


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
        for image, video, index in _in_videos(sio, images)
    ]
    provenance = {_HIDDEN_IN_PLACE: True, **output.provenance}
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


def _in_videos(sio: Any, images: list[LabelledImage]) -> Iterator[tuple[LabelledImage, Any, int]]:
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
        yield image, video, len(video.filename) - 1 if source.frame is None else source.frame
