"""SLEAP's labels lie on the pictures that SLEAP shows."""

import shutil
from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import read_labels, write_labels
from partwise.media.images import read_image
from partwise.support.errors import InputError

sio = pytest.importorskip("sleap_io")


def number_in(picture):
    return sum(int(np.atleast_3d(picture)[8, 16 * bit + 8, 0] > 128) << bit for bit in range(8))


@pytest.fixture(params=["libx264 a.mp4", "libx264 a.mkv", "mjpeg a.avi", "mpeg4 a.avi"])
def gapped(request, tmp_path):
    """A video that lost frames twice. Each shows its own number."""
    codec, name = request.param.split()
    with av.open(str(tmp_path / name), "w") as file:
        stream = file.add_stream(codec, 25, {"g": "12"})
        settings = stream.codec_context
        settings.width, settings.height = 128, 16
        settings.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, time in enumerate(t for t in range(130) if t // 10 not in (3, 8)):
            bits = np.repeat(255 * (number >> np.arange(8) & 1), 16).astype(np.uint8)
            frame = av.VideoFrame.from_ndarray(np.tile(bits, (16, 1)), format="gray")
            frame.pts, frame.time_base = time, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return tmp_path / name


def labelled(video, numbers):
    skeleton = sio.Skeleton(["a"])
    objects = [sio.Instance.from_numpy(np.array([[n, 1.0]]), skeleton) for n in numbers]
    pairs = zip(numbers, objects, strict=True)
    return sio.Labels([sio.LabeledFrame(video, n, [one]) for n, one in pairs])


def test_labels_are_read_on_the_frames_that_were_shown(gapped, tmp_path):
    numbers = [5, 28, 45, 61, 77, 100]
    project = labelled(sio.load_video(str(gapped), plugin="opencv"), numbers)
    sio.save_slp(project, str(tmp_path / "a.slp"))
    shown = [number_in(frame.image) for frame in project]
    assert shown != numbers
    assert [number_in(read_image(one.source)) for one in read_labels(tmp_path / "a.slp")] == shown


def test_labels_are_written_for_the_frames_that_will_be_shown(gapped, tmp_path):
    numbers = range(2, 110, 5)
    images = [
        LabelledImage(ImageSource("v", gapped, n), [Instance([[n, 1]], [True])]) for n in numbers
    ]
    write_labels(Labels(Skeleton(["a"]), images), tmp_path / "a.slp")
    project = sio.load_slp(str(tmp_path / "a.slp"))
    assert [number_in(frame.image) for frame in reversed(project)] == [*numbers][::-1]
    again = read_labels(tmp_path / "a.slp")
    assert [number_in(read_image(image.source)) for image in again] == [*numbers]


def test_a_file_that_refers_to_a_package_finds_it_after_a_move(put, tmp_path):
    pictures = [str(put(f"{n}.png", (10, 8))) for n in range(3)]
    (old := tmp_path / "old").mkdir()
    project = labelled(sio.Video(pictures), [0, 2])
    sio.save_slp(project, str(old / "a.pkg.slp"), embed="user", verbose=False)
    package = sio.load_slp(str(old / "a.pkg.slp"))
    sio.save_slp(package, str(old / "b.slp"), restore_original_videos=False, verbose=False)
    package.videos[0].close()
    new = shutil.move(old, tmp_path / "new")
    labels = read_labels(new / "b.slp")
    assert [image.instances[0].xy[0, 0] for image in labels] == [0, 2]
    assert all(image.source.data for image in labels)
    assert_array_equal(read_image(labels.images[1].source), read_image(pictures[2]))
    (new / "a.pkg.slp").unlink()
    (absent, _) = read_labels(new / "b.slp")
    with pytest.raises(InputError, match=r"Cannot find .*a\.pkg\.slp"):
        read_image(absent.source)
