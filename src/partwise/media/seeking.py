"""Which frame a program shows when it seeks by time, as those built on OpenCV do.

It turns a frame's number into a time by the average rate. Where frames were dropped, it then lands
on another frame than counting gives, by an amount that depends on the key frames too.
"""

from functools import cache
from pathlib import Path

import numpy as np

from partwise.media.video import Video

#: How often to correct a guess at the number that shows a given frame.
_TRIES = 3


class Seeker:
    """Translates between the numbers that seeking goes by and ours, for one video."""

    def __init__(self, path: Path) -> None:
        import cv2

        self._times = Video(path).frame_times()
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        self._nominal = self._times * self._capture.get(cv2.CAP_PROP_FPS)
        drift = np.abs(self._nominal - np.arange(len(self._times))).max(initial=0)
        self._agrees = drift < 0.5 or not self._capture.isOpened() or not self._nominal.any()
        self._length = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.shown = cache(self._shown)

    def _shown(self, number: int) -> int | None:
        """The frame that seeking to ``number`` shows; None if it fails."""
        import cv2

        if self._agrees:
            return number
        self._capture.set(cv2.CAP_PROP_POS_FRAMES, number)
        if not self._capture.grab():
            return None
        return int(np.abs(self._times - self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000).argmin())

    def number(self, frame: int) -> int | None:
        """A number that shows ``frame``; None if seeking always passes it by."""
        if self._agrees or frame >= len(self._times):
            return frame
        for number in (frame, round(self._nominal[frame])):
            for _ in range(_TRIES):
                if not 0 <= number < self._length or (shown := self.shown(number)) is None:
                    break
                if shown == frame:
                    return number
                number += frame - shown
        return None
