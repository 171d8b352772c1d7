"""Conditional likelihood by stochastic steps, for an endless supply of jittered examples.

In the time that L-BFGS needs for a hundred examples, this sees thousands, in flat memory.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from partwise.data.workers import Mapper
from partwise.learning.conditional import average, example_loss
from partwise.learning.examples import Example
from partwise.learning.generative import Coordinates
from partwise.model.parts import PartModel
from partwise.recipes.auto.tune import T

#: Makes the example with a given number, always the same one.
Supply = Callable[[int], Example]


class Descent:
    """Adam on the mean loss plus ``ridge |z|^2 / 2``, with steps that shrink to nothing at the end.

    It can be paused to look at the model, and go on with another supply.
    """

    def __init__(
        self, model: PartModel, coordinates: Coordinates, *, ridge: float, examples: int
    ) -> None:
        self._model, self._coordinates, self._ridge = model, coordinates, ridge
        self._batch = T("batch", 6)
        self._steps, self._step = max(examples // self._batch, 4), 0
        self._z = coordinates.from_weights(model.weights)
        self._mean_z = self._z.copy()
        self._momentum, self._power = np.zeros_like(self._z), np.zeros_like(self._z)
        self._rates = np.where(coordinates.widths > 1, T("lr", 0.25) / np.sqrt(coordinates.widths), T("lr2", 0.02)).astype(np.float32)
        self._loss = 0.0

    @property
    def model(self) -> PartModel:
        """The model at the running mean of the latest steps, which is steadier than the last."""
        return self._model.with_weights(self._coordinates.to_weights(self._mean_z))

    @property
    def objective(self) -> float:
        """A running estimate, from examples not yet learned from."""
        return self._loss + self._ridge * float(self._mean_z @ self._mean_z) / 2

    def run(self, supply: Supply, until: float, mapper: Mapper, tick: Callable[[int], None]) -> None:
        """Step until the share ``until`` of the examples is used, calling ``tick`` with each few."""
        coordinates = self._coordinates
        while self._step < until * self._steps:
            model = self._model.with_weights(coordinates.to_weights(self._z))
            numbers = range(self._step * self._batch, (self._step + 1) * self._batch)
            loss, gradient = average(mapper(partial(_supplied_loss, model, supply), numbers))
            self._advance(loss, coordinates.pull_back(gradient) + np.float32(self._ridge) * self._z)
            tick(self._batch)

    def _advance(self, loss: float, gradient: np.ndarray) -> None:
        self._step += 1
        step = self._step
        self._momentum += 0.2 * (gradient - self._momentum)
        self._power += max(0.02, 1 / step) * (gradient**2 - self._power)
        pace = min(step / 5, 1, 1.5 * (1 - (step - 1) / self._steps))
        self._z -= pace * self._rates * self._momentum / (np.sqrt(self._power) + 1e-3)
        np.clip(self._z, self._coordinates.lower, self._coordinates.upper, out=self._z)
        recent = min(8 / step, 1)
        self._mean_z += recent * (self._z - self._mean_z)
        self._loss += recent * (loss - self._loss)


def _supplied_loss(model: PartModel, supply: Supply, number: int) -> tuple[float, np.ndarray]:
    return example_loss(model, supply(number))
