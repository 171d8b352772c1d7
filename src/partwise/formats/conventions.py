"""Each format's coordinates against ours. This is the only place where they are converted.

Ours are pixels of the image as displayed, y down, with (0, 0) at the centre of the top-left pixel.
"""

from dataclasses import dataclass, replace

import numpy as np

from partwise.data.labels import Instance, LabelledImage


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
    """

    first: float = 0.0
    y_up: bool = False
    span: float | None = None

    @property
    def needs_size(self) -> bool:
        return self.y_up or self.span is not None

    def to_pixels(self, image: LabelledImage) -> LabelledImage:
        """``image`` with its objects moved from this convention to ours."""
        return _moved(image, *self._affine(image))

    def from_pixels(self, image: LabelledImage) -> LabelledImage:
        """``image`` with its objects moved from our convention to this one."""
        gain, offset = self._affine(image)
        return _moved(image, 1 / gain, -offset / gain)

    def _affine(self, image: LabelledImage) -> tuple[np.ndarray, np.ndarray]:
        """Ours is theirs times the gain, plus the offset."""
        width, height = image.size or (0, 0)
        x_gain, y_gain = (width / self.span, height / self.span) if self.span else (1.0, 1.0)
        return (
            np.array((x_gain, -y_gain if self.y_up else y_gain)),
            np.array((-self.first, height if self.y_up else -self.first)),
        )


PIXELS = Convention()
ONE_BASED = Convention(first=1.0)
Y_UP = Convention(y_up=True)
FRACTIONS = Convention(span=1.0)
PERCENTAGES = Convention(span=100.0)


def _moved(image: LabelledImage, gain: np.ndarray, offset: np.ndarray) -> LabelledImage:
    def move(instance: Instance) -> Instance:
        box = instance.box
        if box is not None:
            (x_gain, y_gain), (x_offset, y_offset) = gain.tolist(), offset.tolist()
            left, top, width, height = box
            top = min(top * y_gain, (top + height) * y_gain) + y_offset
            box = (left * x_gain + x_offset, top, width * x_gain, height * abs(y_gain))
        return replace(instance, xy=instance.xy * gain + offset, box=box)

    return replace(image, instances=[move(instance) for instance in image.instances])
