"""Decoding the frames of a TIFF file."""

import io
import logging
import os
import struct
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
import tifffile
from defusedxml import ElementTree
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR

from partwise.media.depth import SAMPLED_FRAMES, DepthRange, choose_depth_range
from partwise.media.pixels import standard_pixels, turn
from partwise.media.stacks import Plane, Stack, read_stack
from partwise.media.stills import (
    EXIF_TURNS,
    deep_colour,
    pillow_array,
    reporting,
    without_pillows_limit,
)
from partwise.support.errors import InputError
from partwise.support.limits import MAX_PIXELS, require_pixels

# Unhandled, tifffile's remarks on flawed metadata would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_BUILT_IN = (COMPRESSION.NONE, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.LZMA)
_UNITS = {tifffile.RESUNIT.INCH: "inch", tifffile.RESUNIT.CENTIMETER: "cm"}
#: The dots per inch that programs and cameras write when they know no better.
_SCREEN_DOTS = (1, 72, 96, 144)
_PRINT_DOTS = (150, 180, 240, 300, 314, 350)


class TiffFrames:
    """An open TIFF file, with a frame for each time point.

    Three channels are shown as RGB and any other number is averaged. Depth is projected to the
    brightest plane or, for dark objects, to the mean. Every frame is mapped to 8 bits alike.

    Attributes
    ----------
    orientation
        The EXIF orientation of its first page, 1 to 8.
    times
        Each frame's seconds since the first, if the file says.
    """

    def __init__(self, file: BinaryIO, name: object) -> None:
        self._file, self._name = file, name
        # Each file of a multi-file set is read alone, since the others are inputs too.
        self._tiff = tifffile.TiffFile(file, _multifile=False)
        if not self._tiff.pages:
            raise OSError("it holds no picture")
        known = [] if isinstance(file, io.BytesIO) else _stack_cache(*_version(file))
        if not known:
            known.append(read_stack(self._tiff))
        self._stack = known[0]
        self.times, self.orientation = self._stack.times, _orientation(self._tiff.pages.first)

    def __len__(self) -> int:
        return len(self._stack.frames)

    def size(self, frame: int) -> tuple[int, int]:
        """``(width, height)`` as displayed, from the header alone."""
        page = self._page(self._channels(frame)[0][0])
        size = page.imagewidth, page.imagelength
        return size[::-1] if EXIF_TURNS[_orientation(page)][0] else size

    def resolution(self) -> tuple[float, str] | None:
        """Units per pixel and the unit, if one is stated and the pixels are square."""
        if ome := self._ome_resolution():
            return ome
        page = self._page(self._channels(0)[0][0])
        unit = (self._tiff.imagej_metadata or {}).get("unit") or _UNITS.get(page.resolutionunit)
        if "XResolution" not in page.tags or not unit or str(unit).startswith("pixel"):
            return None
        across, down = page.resolution
        return (1 / across, str(unit)) if across > 0 and np.isclose(across, down, 1e-3) else None

    @property
    def resolution_is_nominal(self) -> bool:
        """Whether it is a screen's dots per inch, or a photograph's, rather than a calibration."""
        page, stated = self._tiff.pages.first, self.resolution()
        if not stated or stated[1] not in _UNITS.values():
            return False
        dots = round((1 if stated[1] == "inch" else 2.54) / stated[0], 1)
        exif = page.tags.valueof("ExifTag") or {}
        by_camera = any(key in exif for key in ("FocalLength", "ExposureTime", "FNumber"))
        return dots in _SCREEN_DOTS or (by_camera and dots in _PRINT_DOTS)

    def _ome_resolution(self) -> tuple[float, str] | None:
        if not self._tiff.ome_metadata:
            return None
        pixels = ElementTree.fromstring(self._tiff.ome_metadata).find(".//{*}Pixels")
        across, down = (float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY")
        square = across > 0 and np.isclose(across, down or across, 1e-3)
        return (across, pixels.get("PhysicalSizeXUnit", "µm")) if square else None

    def pixels(self, frame: int, colour: bool | None) -> np.ndarray:
        """The frame upright, as ``standard_pixels`` gives it."""
        values = self._values(frame)
        deep = values.itemsize > 1 or values.dtype == np.int8
        depth_range = self._depth_range(values) if deep else None
        if values.itemsize > 1 and self._is_negative(frame):
            return ~standard_pixels(values, colour, self._name, depth_range)
        return standard_pixels(values, colour, self._name, depth_range)

    def _is_negative(self, frame: int) -> bool:
        tag = self._page(self._channels(frame)[0][0]).tags.valueof("PhotometricInterpretation")
        return tag == PHOTOMETRIC.MINISWHITE

    def _channels(self, frame: int) -> list[list[Plane]]:
        if not 0 <= frame < len(self):
            raise InputError(f"{self._name} has no frame {frame}. Check the labels.")
        return self._stack.frames[frame]

    def _depth_range(self, like: np.ndarray) -> DepthRange | None:
        if self._stack.depth_range is None and len(self) > 1:
            frames = np.unique(np.linspace(0, len(self) - 1, SAMPLED_FRAMES).astype(int))
            self._stack.depth_range = choose_depth_range(self._samples(frames.tolist(), like))
        return self._stack.depth_range

    def _samples(self, frames: list[int], like: np.ndarray) -> Iterator[np.ndarray]:
        """The frames of that type, without alpha, or else ``like`` itself."""
        found = False
        for frame in frames:
            # A damaged frame is reported when it is asked for.
            with suppress(InputError), reporting(self._name):
                values = np.atleast_3d(self._values(frame))
                if values.dtype == like.dtype:
                    found = True
                    yield values[..., : 3 if values.shape[2] > 2 else 1]
        if not found:
            yield like

    def _values(self, frame: int) -> np.ndarray:
        channels = [self._projected(planes) for planes in self._channels(frame)]
        if len(channels) == 3 and channels[0].ndim == 2:
            return np.dstack(channels)
        return _mean(channels)

    def _projected(self, planes: list[Plane]) -> np.ndarray:
        first = self._plane(planes[0])
        if len(planes) == 1:
            return first
        if self._stack.dark_objects is None:
            samples = (self._plane(plane)[::4, ::4] for plane in self._channels(0)[0])
            self._stack.dark_objects = sum(one.mean() - np.median(one) for one in samples) < 0
        if self._stack.dark_objects:
            return _mean([first, *map(self._plane, planes[1:])])
        for plane in planes[1:]:
            first = np.fmax(first, self._plane(plane))
        return first

    def _page(self, plane: Plane) -> Any:
        self._tiff.filehandle.seek(plane.tags)
        page = tifffile.TiffPage(self._tiff, 0)
        require_pixels(self._name, page.imagewidth, page.imagelength)
        return page

    def _plane(self, plane: Plane) -> np.ndarray:
        """One plane upright, at its own depth: grey or RGB, perhaps with alpha."""
        page = self._page(plane)
        if plane.pixels is not None:
            page.dataoffsets, page.databytecounts = (plane.pixels,), (page.nbytes,)
        if not _is_plain(page):
            return self._decoded_without_tifffile(page)
        # Its axes are separate samples, depth, rows, columns and interleaved samples.
        stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        stored = np.moveaxis(stored[..., 0], 0, 2) if len(stored) > 1 else stored[0]
        if page.photometric == PHOTOMETRIC.PALETTE:
            stored = (page.colormap.T >> 8).astype(np.uint8)[stored[..., 0]]
        elif page.photometric == PHOTOMETRIC.MINISWHITE and stored.dtype == np.uint8:
            stored = ~stored
        if page.extrasamples and tifffile.EXTRASAMPLE.UNASSALPHA not in page.extrasamples:
            grey = page.photometric != PHOTOMETRIC.RGB and stored.shape[2] != 3
            stored = _mean(list(np.moveaxis(stored, 2, 0))) if grey else stored[..., :3]
        stored = stored[..., 0] if stored.shape[2:] == (1,) else stored
        return turn(stored, *EXIF_TURNS[_orientation(page)])

    def _decoded_without_tifffile(self, page: Any) -> np.ndarray:
        """Pillow and OpenCV have the other codecs. Both turn the image upright themselves."""
        file: Any = _StartingAt(self._file, self._tiff, page.offset)
        if page.samplesperpixel > 2 and page.bitspersample > 8:
            if page.planarconfig == tifffile.PLANARCONFIG.SEPARATE:
                raise OSError("its colour is in separate compressed planes; save it uncompressed")
            return deep_colour(file.array())
        file.seek(0)
        # Only one thread at a time can lift the limit.
        large = page.imagewidth * page.imagelength > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS)
        with without_pillows_limit() if large else nullcontext():
            image = TiffImagePlugin.TiffImageFile(file)
            image.load()
        return pillow_array(image)


class _StartingAt:
    """A TIFF file whose header names another page as the first, so that none is walked over."""

    def __init__(self, file: Any, tiff: tifffile.TiffFile, page: int) -> None:
        file.seek(0)
        self._file = file
        self._header = file.read(tiff.tiff.offsetsize) + struct.pack(tiff.tiff.offsetformat, page)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        header, content = self._header[self._file.tell() :], self._file.read(size)
        return header[: len(content)] + content[len(header) :] if header else content

    def array(self) -> np.ndarray:
        if isinstance(self._file, io.BytesIO):
            content = np.array(self._file.getbuffer())
        else:
            content = np.memmap(self._file, np.uint8, "c")
        content[: len(self._header)] = list(self._header)
        return content


def _version(file: BinaryIO) -> tuple[str, int, int]:
    status = os.fstat(file.fileno())
    return os.path.realpath(file.name), status.st_size, status.st_mtime_ns


@lru_cache(maxsize=64)
def _stack_cache(path: str, size: int, modified: int) -> list[Stack]:
    """A cache slot for one version of a file, so that reopening it walks over no pages."""
    return []


def _is_plain(page: Any) -> bool:
    """Whether tifffile decodes the page without the large imagecodecs package."""
    return (
        page.compression in _BUILT_IN
        and page.predictor in (PREDICTOR.NONE, PREDICTOR.HORIZONTAL)
        and page.bitspersample in (8, 16, 32, 64)
        and page.photometric <= PHOTOMETRIC.PALETTE
        and tifffile.EXTRASAMPLE.ASSOCALPHA not in page.extrasamples
    )


def _orientation(page: Any) -> int:
    code = page.tags.valueof("Orientation", 1)
    return int(code) if code in EXIF_TURNS else 1


def _mean(planes: list[np.ndarray]) -> np.ndarray:
    if len(planes) == 1:
        return planes[0]
    return np.mean(planes, axis=0).astype(planes[0].dtype)
