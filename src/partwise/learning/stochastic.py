"""Conditional likelihood by stochastic steps, for an endless supply of jittered examples.

In the time that L-BFGS needs for a hundred examples, this sees thousands, in flat memory.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from partwise.learning.conditional import average, example_loss
from partwise.learning.examples import Example
from partwise.learning.generative import Coordinates
from partwise.model.parts import PartModel
from partwise.support.progress import Progress, silent
from partwise.support.threads import Mapper

#: Makes the example with a given number, always the same one.
Supply = Callable[[int], Example]

_BATCH = 6
#: The length of a first step: of a whole whitened template, and of each other weight.
_TEMPLATE_STEP, _OTHER_STEP = 0.25, 0.02


def fit_stochastic(
    model: PartModel,
    supply: Supply,
    coordinates: Coordinates,
    *,
    ridge: float,
    examples: int,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> tuple[PartModel, float]:
    """Minimise the mean loss plus ``ridge |z|^2 / 2`` by Adam, from the model's weights.

    Steps shrink to nothing over ``examples`` examples, and the last of them are averaged. Returns
    the fitted model and an estimate of that objective from examples not yet learned from.
    """
    steps = max(examples // _BATCH, 4)
    widths = coordinates.widths
    rates = np.where(widths > 1, _TEMPLATE_STEP / np.sqrt(widths), np.float32(_OTHER_STEP))
    z = coordinates.from_weights(model.weights)
    mean_z, momentum, power, mean_loss = z.copy(), np.zeros_like(z), np.zeros_like(z), 0.0
    for step in range(1, steps + 1):
        job = partial(_supplied_loss, model.with_weights(coordinates.to_weights(z)), supply)
        loss, gradient = average(mapper(job, range((step - 1) * _BATCH, step * _BATCH)))
        gradient = coordinates.pull_back(gradient) + np.float32(ridge) * z
        momentum += 0.2 * (gradient - momentum)
        power += max(0.02, 1 / step) * (gradient**2 - power)
        pace = min(step / 5, 1, 1.5 * (1 - (step - 1) / steps))
        z -= pace * rates * momentum / (np.sqrt(power) + 1e-3)
        np.clip(z, coordinates.lower, coordinates.upper, out=z)
        recent = min(8 / step, 1)
        mean_z += recent * (z - mean_z)
        mean_loss += recent * (loss - mean_loss)
        progress("Fitting", step, steps)
    objective = mean_loss + ridge * float(mean_z @ mean_z) / 2
    return model.with_weights(coordinates.to_weights(mean_z)), objective


def _supplied_loss(model: PartModel, supply: Supply, number: int) -> tuple[float, np.ndarray]:
    return example_loss(model, supply(number))
