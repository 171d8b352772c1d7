"""Which planes of a TIFF file make each frame, and when each was taken."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from defusedxml import ElementTree

from partwise.media.depth import DepthRange

if TYPE_CHECKING:
    from tifffile import TiffFile

_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "min": 60, "h": 3600, "d": 86400}
_SECONDS |= {"usec": 1e-6, "µsec": 1e-6, "msec": 1e-3, "hr": 3600, "hour": 3600, "day": 86400}
#: More "channels" than this, with no other axis, are frames that were saved without saying so.
_MOST_CHANNELS = 4


class Plane(NamedTuple):
    """Where in the file a plane's tags are and, if it lies raw among others, its pixels."""

    tags: int
    pixels: int | None = None


@dataclass
class Stack:
    """A TIFF file's frames, one for each time point.

    Attributes
    ----------
    frames
        For each frame, for each channel, the planes at every depth.
    times
        Each frame's seconds since the first, if the file says.
    depth_range, dark_objects
        How all its frames are shown. They are chosen when the first is read.
    """

    frames: list[list[list[Plane]]]
    times: list[float] | None
    depth_range: DepthRange | None = None
    dark_objects: bool | None = None


def read_stack(tiff: Any) -> Stack:
    """The frames of every series in a ``TiffFile``, without thumbnails and reduced copies."""
    # Without axes, tifffile's own descriptions add nothing, and are slow to read page by page.
    if not any(word in tiff.pages.first.description for word in ('"axes"', '"truncated"')):
        tiff.is_shaped = False
    largest = max((series.keyframe for series in tiff.series), key=lambda page: page.size)
    kept: list[Any] = [one for one in tiff.series if not _is_preview(one.keyframe, largest)]
    frames = [frame for series in kept for frame in _frames(series)]
    if kept[0].kind == "generic":
        # A page split from a stack keeps the stack's description, but no more pixels.
        held = tiff.filehandle.size // sum(largest.databytecounts)
        if len(frames) < min(held, (tiff.imagej_metadata or {}).get("images", 0)):
            raise OSError("the file is cut short")
        if len(kept) > 1:  # Pages were grouped by their size.
            order = {page.offset: page.treeindex for series in kept for page in series}
            frames.sort(key=lambda frame: order[frame[0][0].tags])
    return Stack(frames, _times(tiff, len(frames)) if len(frames) > 1 else None)


def _is_preview(page: Any, largest: Any) -> bool:
    """Flagged as one, or of the largest page's shape at half its size or less."""
    zoom = page.imagewidth / largest.imagewidth
    shrunk = zoom <= 0.51 and abs(zoom * largest.imagelength - page.imagelength) < 2
    return page is not largest and (page.is_reduced or page.is_mask or shrunk)


def _frames(series: Any) -> list[list[list[Plane]]]:
    key, tiff = series.keyframe, series.parent
    planes: list[Plane | None]
    if series.dataoffset is not None and series.size > key.size:
        starts = range(series.dataoffset, series.dataoffset + series.nbytes, key.nbytes)
        planes = [Plane(key.offset, start) for start in starts]
    else:
        planes = [
            None if page is None or page.parent is not tiff else Plane(page.offset)
            for page in series
        ]
    # The leading axes run over the planes, and the rest lie within one.
    lead = next((n for n in range(series.ndim) if math.prod(series.shape[:n]) == len(planes)), 0)
    sizes, axes = series.shape[:lead] or (len(planes),), series.axes[:lead] or "I"
    channel = axes.find("C") if axes != "C" or sizes[0] <= _MOST_CHANNELS else -1
    # ImageJ calls the planes of any plain stack slices, so depth stands for time if there is none.
    depth = axes.find("Z") if "T" in axes else -1
    numbers = np.arange(len(planes)).reshape(*sizes, 1, 1)
    numbers = np.moveaxis(numbers, (channel if channel >= 0 else -2, depth), (-2, -1))
    frames = (
        [found for row in frame if (found := [plane for n in row if (plane := planes[n])])]
        for frame in numbers.reshape(-1, *numbers.shape[-2:]).tolist()
    )
    return [frame for frame in frames if frame]


def _times(tiff: TiffFile, count: int) -> list[float] | None:
    stated = tiff.imagej_metadata or {}
    interval = stated.get("finterval", 0) * _SECONDS.get(stated.get("tunit", "s"), 1)
    interval = interval or 1 / (stated.get("fps") or math.inf)
    if tiff.ome_metadata and tiff.series[0].kind == "ome":
        pixels = ElementTree.fromstring(tiff.ome_metadata).find(".//{*}Pixels")
        taken: dict[int, float] = {}
        for plane in pixels.iterfind("{*}Plane[@DeltaT]"):
            taken.setdefault(int(plane.get("TheT", 0)), _ome_seconds(plane, "DeltaT"))
        if sorted(taken) == list(range(count)) and taken[count - 1] > taken[0]:
            return [taken[frame] - taken[0] for frame in range(count)]
        interval = _ome_seconds(pixels, "TimeIncrement") or interval
    return [frame * interval for frame in range(count)] if interval > 0 else None


def _ome_seconds(element: Any, attribute: str) -> float:
    return float(element.get(attribute, 0)) * _SECONDS.get(element.get(f"{attribute}Unit"), 1)
