"""Leaving out the points that another tool would take for more than they are."""

from dataclasses import replace

import numpy as np

from partwise.data.labels import Instance, LabelledImage
from partwise.data.pose import DOUBTFUL
from partwise.formats.common.registry import FORMATS, Holds
from partwise.formats.common.requests import WriteRequest


def as_held(image: LabelledImage, output: WriteRequest) -> LabelledImage:
    """``image`` with the same instances, less the points that the output must not be given."""
    format, predicted = FORMATS[output.format], output.predicted
    no_doubtful = predicted and not output.drafts and Holds.PREDICTED not in format.holds
    # DeepLabCut trains on every position as on something to be seen.
    no_hidden = not predicted and output.format == "deeplabcut"
    bounds = None if Holds.OUTSIDE in format.holds else image.size
    if not (no_doubtful or no_hidden or bounds):
        return image
    instances = [_held(one, no_doubtful, no_hidden, bounds) for one in image.instances]
    return image if instances == image.instances else replace(image, instances=instances)


def _held(
    one: Instance, no_doubtful: bool, no_hidden: bool, bounds: tuple[int, int] | None
) -> Instance:
    kept = one.visible if no_hidden else np.ones(len(one.xy), bool)
    if no_doubtful and one.confidence is not None:
        kept = one.visible & (one.confidence >= DOUBTFUL)
    if bounds:
        kept = kept & ((one.xy >= -0.5) & (one.xy <= bounds)).all(axis=1)
    if kept.all():
        return one
    return replace(one, xy=np.where(kept[:, None], one.xy, np.nan), visible=one.visible & kept)
