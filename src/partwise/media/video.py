"""Reading a video frame by frame, and writing one."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from partwise.media.decoding import Decoder
from partwise.media.depth import SAMPLED_FRAMES, DepthRange, choose_depth_range
from partwise.media.frames import DEEP_LAYOUTS, Frame
from partwise.media.pixels import standard_pixels
from partwise.support.errors import InputError
from partwise.support.files import atomic_path
from partwise.support.limits import MAX_PIXELS, require_pixels

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

_DEFAULT_RATE = 25.0
#: How many frames' timestamps check the stated rate, and by what share it may differ from theirs.
_TIMED_FRAMES = 64
_RATE_TOLERANCE = 0.02
#: A clock that goes back by more frames than this was restarted, as where files were joined.
_RESTART_FRAMES = 4
#: Steps of a written video's clock in one frame at its usual rate.
_TICKS = 120
#: Playlists are left out, so that a file named like a video cannot make FFmpeg open another.
_CONTAINERS = (
    "mov,avi,matroska,asf,flv,ogg,mpeg,mpegts,mpegvideo,mxf,h264,hevc,m4v,mjpeg,jpeg_pipe,gif"
)
_WRITABLE = (".mp4", ".m4v", ".mov", ".mkv", ".avi")


class Video:
    """A video file. Frames are numbered by counting them in order, never from its metadata.

    Attributes
    ----------
    size
        ``(width, height)`` as displayed, after any rotation.
    rate
        Frames per second at the start, by the timestamps where they contradict the metadata.
    estimated_frames
        What the metadata says, for progress bars; it may be wrong. None if it says nothing.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        with self._open() as (container, stream):
            require_pixels(self.path, stream.codec_context.width, stream.codec_context.height)
            seconds, stated_frames = (container.duration or 0) / 1e6, stream.frames
            first = next((frame for _, frame in Decoder(container, stream) if frame), None)
            if first is None:
                raise InputError(f"{self.path} has no readable frames. Copy or export it again.")
            self.rate = _rate(container, stream)
            self.estimated_frames = stated_frames or round(seconds * self.rate) or None
            self._orientation = _orientation(first)
            self._deep = first.format.name.startswith(DEEP_LAYOUTS)
            self._first_time = first.time or 0.0
            self._first_stamp = None if first.interlaced_frame else first.pts
            stored = (first.width, first.height)
            require_pixels(self.path, *stored)
            self.size = stored[::-1] if self._orientation[0] else stored

    def frames(
        self, *, colour: bool, start: int = 0, stop: int | None = None
    ) -> Generator[Frame, None, None]:
        """Frames ``start`` to ``stop - 1``, or to the end; RGB if ``colour``, else grey."""
        with self._decoder() as decoder:
            decoder.wanted = start
            frames = self._numbered(decoder, colour)
            yield from frames if stop is None else islice(frames, max(stop - start, 0))

    def frames_at(self, indices: Iterable[int], *, colour: bool) -> Iterator[Frame]:
        """The frames at ``indices``. Each step backwards opens the file again."""
        with ExitStack() as opened:
            frame = None
            for index in indices:
                if frame is None or index < frame.index:
                    opened.close()
                    decoder = opened.enter_context(self._decoder())
                    frame, frames = None, self._numbered(decoder, colour)
                if frame is None or index > frame.index:
                    decoder.wanted = index
                    frame = next(frames, None)
                if frame is None or frame.index != index:
                    raise InputError(
                        f"{self.path} has no frame {index}. Check that it is the labelled video."
                    )
                yield frame

    def frame_times(self) -> np.ndarray:
        """Each frame's seconds since the first, by its packet. Nothing is decoded."""
        with self._open() as (container, stream):
            packets = (one for one in container.demux(stream) if one.size and not one.is_discard)
            in_slots = container.format.name == "avi"
            stamps = [one.dts if in_slots or one.pts is None else one.pts for one in packets]
            times = np.sort(np.array(stamps, float)) * float(stream.time_base or 0)
        return np.nan_to_num(times - times[:1])

    def _numbered(self, decoder: Decoder, colour: bool) -> Iterator[Frame]:
        time, start = -1 / self.rate, self._first_time
        depth_range = self._depth_range if self._deep else None
        for index, decoded in decoder:
            if decoded is None or decoded.time is None:
                time += 1 / self.rate
            else:
                if decoded.time - start < time - _RESTART_FRAMES / self.rate:
                    start = decoded.time - time - 1 / self.rate
                time = max(decoded.time - start, time)
            if index >= decoder.wanted:
                yield Frame(self.path, index, time, decoded, colour, self._orientation, depth_range)

    @cached_property
    def _depth_range(self) -> DepthRange:
        """How every frame of a deep video is mapped to 8 bits."""
        return choose_depth_range(frame.to_ndarray() for frame in self._spread_frames())

    def _spread_frames(self) -> Iterator[VideoFrame]:
        """The first frame, and others from all through the video as far as seeking works."""
        import av

        with self._open() as (container, stream):
            for place in np.linspace(0, container.duration or 0, SAMPLED_FRAMES):
                with suppress(av.FFmpegError):
                    if place:
                        container.seek((container.start_time or 0) + int(place))
                    yield from islice((one for _, one in Decoder(container, stream) if one), 1)

    @contextmanager
    def _decoder(self) -> Iterator[Decoder]:
        with self._open() as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            yield Decoder(container, stream, self._first_stamp)

    @contextmanager
    def _open(self) -> Iterator[tuple[InputContainer, VideoStream]]:
        import av

        options = {
            "protocol_whitelist": "file",
            "format_whitelist": _CONTAINERS,
            "max_pixels": str(MAX_PIXELS),
        }
        # Before version 19, the last for Python 3.11 included, metadata must otherwise be UTF-8.
        lenient: Any = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
        try:
            with av.open(str(self.path.absolute()), options=options, **lenient) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise InputError(f"{self.path} holds no video. Export it as H.264 in .mp4.")
                yield container, stream
        except av.FFmpegError as error:
            raise InputError(
                f"Cannot read the video {self.path}: {error.strerror}. Check or export it again."
            ) from error


def _rate(container: InputContainer, stream: VideoStream) -> float:
    """Frames per second. Reads on from where the container stands."""
    import av

    stamps = []
    with suppress(av.FFmpegError):
        for packet in islice(container.demux(stream), _TIMED_FRAMES):
            stamp = packet.pts if packet.dts is None else packet.dts
            stamps += [] if stamp is None else [stamp * float(stream.time_base or 0)]
    steps = np.diff(stamps)
    steps = steps[steps > 0]
    if not len(steps):
        # A bare stream has no clock but its codec's; FFmpeg gives its container 25.
        said = stream.codec_context.framerate if stream.start_time is None else stream.average_rate
        return float(said or stream.guessed_rate or _DEFAULT_RATE)
    timed = 1 / float(steps[steps < 1.75 * np.median(steps)].mean())  # Without dropped frames.
    stated = (float(rate or 0) for rate in (stream.average_rate, stream.guessed_rate))
    return next((rate for rate in stated if abs(rate / timed - 1) < _RATE_TOLERANCE), timed)


def _orientation(frame: VideoFrame) -> tuple[bool, bool, bool]:
    """The display matrix as (transpose, then flip rows, then flip columns)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32, 5).tolist()
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)


class VideoWriter(ExitStack):
    """Writes H.264 that ordinary players open. The file appears only if the block succeeds.

    Such players need even sides, so an odd ``size`` gains a copy of its last row or column.
    """

    def __init__(self, path: str | os.PathLike[str], size: tuple[int, int], rate: float) -> None:
        super().__init__()
        self.path, self.size, self.rate = Path(path), size, rate
        if self.path.suffix.lower() not in _WRITABLE:
            raise InputError(f"Cannot write a video to {path}. End its name in .mp4.")
        # AVI has no timestamps, only a slot for each frame.
        self._ticks = 1 if self.path.suffix.lower() == ".avi" else _TICKS
        self._stamp = -self._ticks

    def __enter__(self) -> VideoWriter:
        self.enter_context(self._encoding())
        return self

    def write(self, rgb: np.ndarray, time: float | None = None) -> None:
        """Append one RGB or grey image, scaled to ``size`` if it differs.

        It is shown at ``time`` seconds, or else one frame after the last.
        """
        import av
        import cv2

        pixels = standard_pixels(rgb, True, "The frame")
        width, height = self.size
        if pixels.shape[:2] != (height, width):
            pixels = cv2.resize(pixels, self.size, interpolation=cv2.INTER_AREA)
        if width % 2 or height % 2:
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        planes = cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
        due = self._stamp + self._ticks if time is None else round(time * self.rate * self._ticks)
        frame.pts = self._stamp = max(due, self._stamp + 1, 0)
        self._mux(frame)

    def _mux(self, frame: VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._ticks  # Containers need it for the last frame.
            self._stream.container.mux(packet)

    @contextmanager
    def _encoding(self) -> Iterator[None]:
        import av

        with atomic_path(self.path) as temporary, av.open(str(temporary.absolute()), "w") as file:
            rate = Fraction(self.rate).limit_denominator(1001) or Fraction(1, 1001)
            self.rate = float(rate)
            # A fixed quantiser saves the third of the time that rate control takes.
            stream: Any = file.add_stream("libx264", rate, {"preset": "ultrafast", "qp": "22"})
            codec = stream.codec_context
            codec.width, codec.height = (side + side % 2 for side in self.size)
            codec.pix_fmt = "yuv420p"
            # Untagged, players would take a large frame's colours for BT.709.
            codec.colorspace = 6
            codec.time_base = 1 / (rate * self._ticks)
            self._stream = stream
            file.start_encoding()
            yield
            self._mux(None)
