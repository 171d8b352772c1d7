"""Leaving out the points that another tool would take for more than they are."""

from dataclasses import replace

import numpy as np

from partwise.data.labels import Instance, LabelledImage
from partwise.data.pose import DOUBTFUL
from partwise.formats.common.registry import FORMATS, Holds
from partwise.formats.common.requests import WriteRequest


def as_held(image: LabelledImage, output: WriteRequest) -> LabelledImage:
    """``image`` with the same instances, less the points that the output must not be given."""
    instances = [_held(one, image, output) for one in image.instances]
    return image if instances == image.instances else replace(image, instances=instances)


def _held(one: Instance, image: LabelledImage, output: WriteRequest) -> Instance:
    format, predicted, kept = FORMATS[output.format], output.predicted, np.ones(len(one.xy), bool)
    final = predicted and not output.drafts
    if final and one.confidence is not None and Holds.PREDICTED not in format.holds:
        kept &= one.visible & (one.confidence >= DOUBTFUL)
    if not predicted and format.module_name == "deeplabcut":
        kept &= one.visible  # It trains on every position as on something to be seen.
    if Holds.OUTSIDE not in format.holds and image.size:
        kept &= ((one.xy >= -0.5) & (one.xy <= image.size)).all(axis=1)
    if kept.all():
        return one
    return replace(one, xy=np.where(kept[:, None], one.xy, np.nan), visible=one.visible & kept)
