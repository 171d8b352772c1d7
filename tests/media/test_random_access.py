import av
import numpy as np
import pytest
from films import trimmed
from numpy.testing import assert_array_equal

from partwise.media import random_access
from partwise.media.random_access import SeekableVideo
from partwise.support.errors import InputError

COUNT = 90


def encoded(path, codec, **options):
    noise = np.random.default_rng(0).integers(0, 255, (48, 64 + COUNT, 3), np.uint8)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 25, {"g": "12", "bf": "2", **options})
        stream.codec_context.width, stream.codec_context.height = 64, 48
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number in range(COUNT):
            frame = av.VideoFrame.from_ndarray(noise[:, number : number + 64].copy(), "rgb24")
            frame.pts = number + 3 * (number > 40)  # The camera dropped some.
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def check_against_reading_in_order(path):
    video = SeekableVideo(path)
    frames = [frame.pixels for frame in video.frames(colour=True)]
    assert video.length == len(frames)
    for number in [len(frames) - 1, 0, 50, 51, 49, 47, 20, 21, 66, 35, 36, 24, 23]:
        assert_array_equal(video.frame(number).pixels, frames[number], f"frame {number}")
    with pytest.raises(InputError, match="no frame"):
        video.frame(len(frames))
    return video


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", {"x264-params": "open-gop=1"}),
        ("a.mp4", "libx264", {"x264-params": "intra-refresh=1"}),
        ("a.mp4", "libx264", {"g": "1"}),
        ("a.mkv", "libx264", {}),
        ("a.mts", "libx264", {}),
        ("a.h264", "libx264", {}),
        ("a.avi", "libx264", {}),
        ("a.avi", "mpeg4", {}),
        ("a.avi", "mpeg4", {"bf": "0"}),
        ("a.avi", "mjpeg", {"bf": "0"}),
        ("a.mpg", "mpeg2video", {}),
        ("a.wmv", "wmv2", {"bf": "0"}),
    ],
)
def test_any_frame_is_the_one_that_counting_gives(tmp_path, monkeypatch, name, codec, options):
    monkeypatch.setattr(random_access, "_KEPT_PIXELS", 4 * 64 * 48)
    check_against_reading_in_order(encoded(tmp_path / name, codec, **options))


def test_a_trimmed_video_is_as_long_as_what_it_shows(tmp_path):
    whole = encoded(tmp_path / "whole.mp4", "libx264", g="30")
    video = check_against_reading_in_order(trimmed(whole, tmp_path / "cut.mp4", 22))
    assert video.length <= COUNT - 22 < video.estimated_frames


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")]
)
def test_a_late_frame_is_reached_without_reading_from_the_start(tmp_path, monkeypatch, name, codec):
    video = SeekableVideo(encoded(tmp_path / name, codec, bf="0"))
    monkeypatch.delattr(random_access.Video, "_decoder")
    assert [video.frame(number).index for number in (85, 40, 70)] == [85, 40, 70]
