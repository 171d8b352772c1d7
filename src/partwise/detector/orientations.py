"""The ways in which a specimen may lie when no labelled one did."""

from dataclasses import dataclass

import numpy as np

from partwise.data.pose import ORIENTATIONS
from partwise.data.transforms import View, similarity


def orientation_of(view: View) -> str:
    """How an object lies in the image, if it is upright in a view that is turned by quarters."""
    across, down = view.inverse @ [0, -1]
    quarters = round(np.arctan2(across, -down) / (np.pi / 2)) % 4
    return ORIENTATIONS[4 * view.mirrored + quarters]


@dataclass(frozen=True)
class OtherOrientations:
    """When and how a search tries them.

    Attributes
    ----------
    mirror
        Whether mirror images are tried as well as the quarter turns.
    below
        The score under which the usual answer is in doubt.
    cost
        What another answer must gain over it, per part.
    """

    mirror: bool
    below: float = np.inf
    cost: float = 1.2

    def views(self, usual: View, image_size: tuple[int, int], multiple: int) -> list[View]:
        ways = [(n, way) for way in (False, True)[: 1 + self.mirror] for n in range(4)][1:]
        turns = (similarity(1, quarters * np.pi / 2, way).round() for quarters, way in ways)
        return [View.whole(image_size, turn @ usual.linear, multiple) for turn in turns]
