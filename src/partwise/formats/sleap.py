"""SLEAP's .slp, through sleap-io. A model's instances are read only if it has no others."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.errors import InputError, missing_extra
from partwise.data.files import atomic_path
from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.limits import require_points, require_total
from partwise.formats.arrays import make_instances, make_number, make_size, make_skeleton
from partwise.formats.jobs import Output, Request
from partwise.media.folders import is_image, is_tiff
from partwise.media.pixels import standard_pixels

#: SLEAP leaves a point that is switched off wherever it lay. Only ours mean their positions.
_HIDDEN_IN_PLACE = "hidden_points_are_located"


def read(request: Request) -> Labels:
    (file,) = request.files
    sio = _sleap_io(f"Reading {file}")
    with _reporting(file):
        _require_within_limits(file)
        project = sio.load_slp(str(file.absolute()), open_videos=False)
    predicted = not any(frame.user_instances for frame in project.labeled_frames)
    frames = [
        (frame, frame.predicted_instances if predicted else frame.user_instances)
        for frame in project.labeled_frames
    ]
    used = {id(one.skeleton): one.skeleton for _, instances in frames for one in instances}
    skeletons = {one.name or "object": one for one in used.values() or project.skeletons}
    if len(skeletons) < len(used):
        skeletons = {f"{one.name} {number}": one for number, one in enumerate(used.values(), 1)}
    category = request.choose(list(skeletons))
    chosen = skeletons[category]
    skeleton = make_skeleton(file, chosen.node_names, chosen.edge_inds, category=category)
    images, owners, originals = [], [], []
    with _reporting(file):
        for frame, instances in frames:
            # A frame with only a model's instances is unlabelled, not empty.
            if instances or not frame.instances:
                images.append(_image(file, frame))
                mine = [one for one in instances if one.skeleton is chosen]
                owners += [images[-1]] * len(mine)
                originals += mine
        for video in project.videos:
            video.close()
    require_points(file, len(skeleton), len(originals))
    shape = (len(originals), len(skeleton))
    xy = np.reshape([one.points["xy"] for one in originals], (*shape, 2))
    visible = np.array([one.points["visible"] for one in originals], bool).reshape(shape)
    if not project.provenance.get(_HIDDEN_IN_PLACE):
        xy[~visible] = np.nan
    scores = np.reshape([one.points["score"] for one in originals], shape) if predicted else None
    instances = make_instances(file, xy, visible, scores)
    for image, original, instance in zip(owners, originals, instances, strict=True):
        instance.identity = original.track.name if original.track is not None else None
        instance.score = make_number(original.score) if predicted else None
        image.instances.append(instance)
    return Labels(skeleton, images, predicted=predicted and bool(originals))


def _require_within_limits(file: Path) -> None:
    import h5py

    with h5py.File(file, "r") as content:
        require_total(file, sum(len(content[key]) for key in ("points", "pred_points")))


def _image(file: Path, frame: Any) -> LabelledImage:
    video, index = frame.video, int(frame.frame_idx)
    shape = video.backend_metadata.get("shape")
    size = make_size(shape[2], shape[1]) if shape else None
    if isinstance(video.filename, list):
        return LabelledImage(ImageSource(video.filename[index]))
    if Path(video.filename).resolve() != file.resolve():
        still = is_image(video.filename) and not is_tiff(video.filename)
        return LabelledImage(ImageSource(video.filename, frame=None if still else index), size=size)
    origin = video.source_video.filename if video.source_video is not None else None
    if isinstance(origin, list):
        return LabelledImage(ImageSource(origin[index], data=_embedded(video, index)))
    name = origin or f"{file.stem} {video.backend_metadata.get('dataset', '').partition('/')[0]}"
    return LabelledImage(ImageSource(name, frame=index, data=_embedded(video, index)), size=size)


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


def write(output: Output) -> None:
    sio = _sleap_io(f"Writing {output.path}")
    names = output.skeleton.names
    edges = [(names[start], names[end]) for start, end in output.skeleton.edges]
    skeleton = sio.Skeleton(list(names), edges=edges, name=output.skeleton.category)
    tracks: dict[str, Any] = {}

    def converted(instance: Instance) -> Any:
        xy, identity = np.asarray(instance.xy, np.float64), instance.identity
        track = None if identity is None else tracks.setdefault(identity, sio.Track(identity))
        if output.predicted:
            scores = np.ones(len(xy)) if instance.confidence is None else instance.confidence
            score = instance.score or 0.0
            one = sio.PredictedInstance.from_numpy(xy, skeleton, scores, score, track=track)
        else:
            one = sio.Instance.from_numpy(xy, skeleton, track=track)
        one.points["visible"] = instance.visible & instance.located
        return one

    frames = [
        sio.LabeledFrame(video, index, [converted(one) for one in image.objects])
        for image, video, index in _in_videos(sio, list(output.images))
    ]
    project = sio.Labels(frames, skeletons=[skeleton], provenance={_HIDDEN_IN_PLACE: True})
    with atomic_path(output.path) as temporary:
        sio.save_slp(project, str(temporary), verbose=False)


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


def _sleap_io(purpose: str) -> Any:
    try:
        import sleap_io
    except ImportError:
        raise missing_extra("sleap", purpose) from None
    return sleap_io


@contextmanager
def _reporting(file: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # sleap-io and h5py raise many types on damaged data.
        raise InputError(f"{file} is not a whole SLEAP file. Save it again from SLEAP.") from error
