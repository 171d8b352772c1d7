"""Each format's coordinates against ours. This is the only place where they are converted.

Ours are pixels of the image as displayed, y down, with (0, 0) at the centre of the top-left pixel.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage
from partwise.formats.common.arrays import Box
from partwise.media.folders import is_video
from partwise.support.errors import InputError


@dataclass(frozen=True)
class Convention:
    """How a format measures position.

    Attributes
    ----------
    first
        The coordinate of the first pixel.
    y_up
        Whether y is the image's height minus ours.
    span
        What the whole width or height measures, if the unit is not the pixel.
    unrotated
        Whether its tool shows an image as stored, ignoring its EXIF orientation.
    """

    first: float = 0.0
    y_up: bool = False
    span: float | None = None
    unrotated: bool = False

    @property
    def needs_size(self) -> bool:
        return self.y_up or self.span is not None

    def to_pixels(self, images: list[LabelledImage]) -> None:
        """Move freshly read objects from this convention to ours, in place."""
        if self.unrotated:
            for image in images:
                turned = _turned(image, to_stored=False)
                image.instances, image.size = turned.instances, turned.size
            return
        pairs = [(one, self._affine(image)) for image in images for one in image.instances]
        if pairs:
            gains, offsets = np.array([affine for _, affine in pairs]).T.reshape(2, 2, -1, 1)
            xy = np.array([one.xy for one, _ in pairs]) * np.dstack(gains) + np.dstack(offsets)
            for (instance, affine), points in zip(pairs, xy, strict=True):
                instance.xy, instance.box = points, _moved(instance.box, *affine)

    def from_pixels(self, image: LabelledImage) -> LabelledImage:
        """A copy of ``image`` with its objects moved from our convention to this one."""
        if self.unrotated:
            return _turned(image, to_stored=True)
        if not image.instances:
            return image
        x_gain, y_gain, x_offset, y_offset = self._affine(image)
        inverse = (1 / x_gain, 1 / y_gain, -x_offset / x_gain, -y_offset / y_gain)
        instances = [
            replace(
                one, xy=one.xy * np.array(inverse[:2]) + inverse[2:], box=_moved(one.box, *inverse)
            )
            for one in image.instances
        ]
        return replace(image, instances=instances)

    def _affine(self, image: LabelledImage) -> tuple[float, float, float, float]:
        """The gains of x and y, then their offsets: ours is theirs times gain, plus offset."""
        width, height = image.size or (0, 0)
        x_gain, y_gain = (width / self.span, height / self.span) if self.span else (1.0, 1.0)
        if self.y_up:
            return x_gain, -y_gain, -self.first, height
        return x_gain, y_gain, -self.first, -self.first


PIXELS = Convention()


def _turned(image: LabelledImage, to_stored: bool) -> LabelledImage:
    """``image`` with its points and size taken from stored pixels to displayed ones, or back."""
    from partwise.media.images import image_size

    transpose, flip_y, flip_x = turn = _turn(image.source)
    if not any(turn):
        return image
    displayed = image_size(image.source)
    last, axes = np.subtract(displayed, 1), slice(None, None, -1 if transpose else 1)

    def moved(xy: np.ndarray) -> np.ndarray:
        xy = xy if to_stored else xy[:, axes]
        xy = np.where((flip_x, flip_y), last - xy, xy)
        return xy[:, axes] if to_stored else xy

    # Neither format that needs this holds boxes.
    instances = [replace(one, xy=moved(one.xy), box=None) for one in image.instances]
    size = image.size or (displayed if to_stored else None)
    return replace(image, instances=instances, size=size[::-1] if size and transpose else size)


def _turn(source: ImageSource) -> tuple[bool, bool, bool]:
    """Whether displaying an image transposes it, then flips its rows, then its columns."""
    from partwise.media.images import exif_orientation
    from partwise.media.stills import EXIF_TURNS

    if source.data is not None or (source.path is not None and not is_video(source.path)):
        with suppress(InputError):  # A broken image is reported when its pixels are needed.
            return EXIF_TURNS[exif_orientation(source)]
    return False, False, False


def _moved(
    box: Box | None, x_gain: float, y_gain: float, x_offset: float, y_offset: float
) -> Box | None:
    if box is None:
        return None
    left, top, width, height = box
    top = min(top * y_gain, (top + height) * y_gain) + y_offset
    return left * x_gain + x_offset, top, width * x_gain, height * abs(y_gain)
