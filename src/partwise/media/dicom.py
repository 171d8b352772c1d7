"""Decoding a DICOM file as a viewer first shows it.

Only the elements that describe its pixels are looked at, so nothing about a patient can reach a
message or an output.
"""

from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import pixels, uid
from pydicom.multival import MultiValue

from partwise.media.depth import DepthRange, choose_depth_range
from partwise.media.pixels import standard_pixels
from partwise.support.errors import InputError, import_extra
from partwise.support.limits import require_pixels

#: The kinds of JPEG that Pillow does not decode.
_NEED_LIBJPEG = (
    uid.JPEGExtended12Bit,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    *uid.JPEGLSTransferSyntaxes,
)
_CENTIMETRES = 3
#: Larger elements stay on disk until they are asked for.
_HEADER_BYTES = 4096


class DicomFrames:
    """An open DICOM file: one image, or a series of frames.

    Attributes
    ----------
    times
        Each frame's seconds since the first, if the file says.
    """

    orientation = 1
    resolution_is_nominal = False

    def __init__(self, file: BinaryIO, name: object) -> None:
        self._name, self._file = name, file
        self._data = data = pydicom.dcmread(file, defer_size=_HEADER_BYTES, force=True)
        if "Columns" not in data:
            raise InputError(f"{name} is a DICOM file without a picture. Move it away.")
        if "TransferSyntaxUID" not in data.file_meta:
            data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
        require_pixels(name, data.Columns, data.Rows)
        step = _first(data.get("FrameTime")) / 1000
        self.times = [frame * step for frame in range(len(self))] if step > 0 else None

    def __len__(self) -> int:
        return int(_first(self._data.get("NumberOfFrames"))) or 1

    def size(self, frame: int) -> tuple[int, int]:
        """``(width, height)``, from the header alone."""
        if not 0 <= frame < len(self):
            raise InputError(f"{self._name} has no frame {frame}. Check the labels.")
        return self._data.Columns, self._data.Rows

    def resolution(self) -> tuple[float, str] | None:
        """Millimetres per pixel, in the patient where that is known. None unless it is square."""
        data = self._data
        enlarged = _first(data.get("EstimatedRadiographicMagnificationFactor")) or 1
        at_detector = [side / enlarged for side in _numbers(data.get("ImagerPixelSpacing"))]
        ultrasound = [
            10 * abs(_first(region.get(f"PhysicalDelta{axis}")))
            for region in data.get("SequenceOfUltrasoundRegions") or ()
            if all(region.get(f"PhysicalUnits{axis}Direction") == _CENTIMETRES for axis in "XY")
            for axis in "XY"
        ]
        calibrated = _numbers(self._group("PixelMeasuresSequence", 0).get("PixelSpacing"))
        scanned = _numbers(data.get("NominalScannedPixelSpacing"))
        sides = next(filter(any, (calibrated, at_detector, scanned, ultrasound)), [0.0])
        return (sides[0], "mm") if sides[0] > 0 and np.allclose(sides, sides[0], 1e-3) else None

    def pixels(self, frame: int, colour: bool | None) -> np.ndarray:
        """The frame through the file's own window, with bone white in a radiograph."""
        self.size(frame)
        data, stored = self._data, self._stored(frame)
        kind = data.get("PhotometricInterpretation")
        if kind == "PALETTE COLOR":
            stored = pixels.apply_color_lut(stored, data)[..., :3]
        if stored.ndim == 3:
            return standard_pixels(stored, colour, self._name)
        grey = self._windowed(stored, frame)
        # Either says that low values are white; a file that has both means it once.
        inverted = kind == "MONOCHROME1" or data.get("PresentationLUTShape") == "INVERSE"
        return standard_pixels(~grey if inverted else grey, colour, self._name)

    def _stored(self, frame: int) -> np.ndarray:
        data = self._data
        syntax = data.file_meta.TransferSyntaxUID
        if syntax in _NEED_LIBJPEG:
            import_extra("libjpeg", "dicom", f"The compression of {self._name}")
        if syntax.is_private or syntax in uid.MPEGTransferSyntaxes:
            raise OSError("its pixels are a video or in a maker's own code; export it uncompressed")
        # From the file, a long series is read one frame at a time.
        whole = len(self) == 1 or syntax.is_deflated or data.preamble is None
        self._file.seek(0)
        try:
            return pixels.pixel_array(data if whole else self._file, index=frame)
        except RuntimeError:
            raise OSError(
                f"its {syntax.name} data does not decode; export it uncompressed"
            ) from None

    def _windowed(self, stored: np.ndarray, frame: int) -> np.ndarray:
        def real(values: np.ndarray) -> np.ndarray:
            return pixels.apply_modality_lut(values, rescaling)

        rescaling = self._group("PixelValueTransformationSequence", frame)
        window = self._group("FrameVOILUTSequence", frame)
        centre, width = _first(window.get("WindowCenter")), _first(window.get("WindowWidth"))
        if window.get("VOILUTSequence"):
            table = window.VOILUTSequence[0].LUTDescriptor
            shown = pixels.apply_voi(real(stored).astype(np.int32), window)
            return DepthRange(0, 2 ** table[2]).apply(shown)
        if width > 0 and window.get("VOILUTFunction") == "SIGMOID":
            return DepthRange(-1, 1).apply(np.tanh(2 * (real(stored) - centre) / width))
        if width > 0:
            low = centre - (width + (window.get("VOILUTFunction") != "LINEAR_EXACT")) / 2
            return DepthRange(low, low + width).apply(real(stored))
        if stored.dtype == np.uint8:
            return stored
        # One mapping serves a whole series.
        middle = stored if frame == len(self) // 2 else self._stored(len(self) // 2)
        return choose_depth_range([real(middle)]).apply(real(stored))

    def _group(self, keyword: str, frame: int) -> Any:
        """Where an enhanced file keeps some elements of a frame; any other has them at its top."""
        own = self._data.get("PerFrameFunctionalGroupsSequence") or []
        shared = self._data.get("SharedFunctionalGroupsSequence") or []
        groups = (one.get(keyword) for one in (*own[frame : frame + 1], *shared))
        return next(filter(None, groups), [self._data])[0]


def _numbers(value: Any) -> list[float]:
    values = value if isinstance(value, MultiValue) else [value]
    return [float(one) for one in values if one not in (None, "")]


def _first(value: Any) -> float:
    """The first number of an element, or 0 if it is absent or empty."""
    return (_numbers(value) or [0.0])[0]
