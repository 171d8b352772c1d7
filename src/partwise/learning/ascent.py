"""The 2006 paper's own optimiser: fixed gradient steps in two stages.

The first moves the springs' means and the appearance weights; the second, the springs' stiffness
alone. The likelihood is not concave in those parameters, and the stages never return to each
other, so this stops short of what `fit_conditional` reaches. It is kept for comparison.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partwise.learning.conditional import penalised_loss
from partwise.learning.examples import Example
from partwise.learning.generative import Coordinates
from partwise.model.pairwise.joints import Joint
from partwise.model.pairwise.springs import Springs
from partwise.model.parts import PartModel
from partwise.model.priors import Heading
from partwise.support.progress import Progress, silent
from partwise.support.threads import Mapper

#: Keeps a precision invertible, in float32, when a step takes C through zero.
_LOOSEST = 1e-5


@dataclass(eq=False)
class _Gaussian:
    """A spring as its mean and C, where ``C'C`` is the precision.

    ``pull`` (d,) and ``stiffness`` (d, d) are the indices of its natural parameters.
    """

    pull: np.ndarray
    stiffness: np.ndarray

    def step(self, weights: np.ndarray, ascent: np.ndarray, stiffen: bool) -> None:
        precision, pull = weights[self.stiffness], ascent[self.pull]
        mean = np.linalg.solve(precision, weights[self.pull])
        if stiffen:
            # Equation (13), whose printed sign is reversed. One weight fills both corners.
            slope = ascent[self.stiffness] * (1 + np.eye(len(mean))) / 2
            slope += (np.outer(pull, mean) + np.outer(mean, pull)) / 2
            root = np.linalg.cholesky(precision).T
            root += 2 * root @ slope
            precision = root.T @ root + _LOOSEST * np.eye(len(mean))
        else:
            mean += precision @ pull  # Equation (12).
        weights[self.pull], weights[self.stiffness] = precision @ mean, precision


@dataclass(eq=False)
class _VonMises:
    """An angle as a unit vector and kappa. ``weights[at] * scales`` is their product."""

    at: np.ndarray
    scales: np.ndarray

    def step(self, weights: np.ndarray, ascent: np.ndarray, stiffen: bool) -> None:
        vector, slope = weights[self.at] * self.scales, ascent[self.at] / self.scales
        kappa = max(float(np.hypot(*vector)), 1e-9)
        mean = vector / kappa
        # Steps are in the labels' own spread, as the Gaussians' are.
        if stiffen:
            kappa = max(kappa + self.scales[0] ** 2 * (mean @ slope), 1e-9)  # Equation (23).
        else:
            slope -= (mean @ slope) * mean
            mean += kappa * slope / self.scales[0]  # Equation (22).
        weights[self.at] = kappa * mean / max(float(np.hypot(*mean)), 1e-9) / self.scales


def springs_of(model: PartModel) -> list[_Gaussian | _VonMises]:
    """Each distribution over offsets or angles, which knows how to take the paper's steps."""
    springs: list[_Gaussian | _VonMises] = [
        _VonMises(np.arange(span.start, span.stop), prior.bend.scales)
        for prior, span in model.unary_terms
        if isinstance(prior, Heading)
    ]
    for pair, span in model.pair_terms.values():
        at = np.arange(span.start, span.stop)
        if isinstance(pair, Joint):
            if pair.full:
                springs.append(_Gaussian(at[:2], at[[[2, 4], [4, 3]]]))
            else:
                springs += [_Gaussian(at[[axis]], at[[[axis + 2]]]) for axis in range(2)]
            if pair.bend is not None:
                springs.append(_VonMises(at[-2:], pair.bend.scales))
        elif isinstance(pair, Springs) and not pair.heavy:
            axes = at[: 2 * pair.rest.size].reshape(-1, 2)
            springs += [_Gaussian(axis[:1], axis[1:, None]) for axis in axes]
        else:
            raise ValueError("The two-stage ascent needs Gaussian springs.")
    return springs


def fit_two_stage(
    model: PartModel,
    examples: Sequence[Example],
    coordinates: Coordinates,
    *,
    ridge: float,
    steps: int,
    rates: tuple[float, float],
    mapper: Mapper = map,
    progress: Progress = silent,
) -> tuple[PartModel, float]:
    """Lower `fit_conditional`'s objective by ``steps`` steps at each of the stages' ``rates``.

    Returns the best model seen and its objective; the second stage starts from the first's best.
    Appearance weights move in their whitened coordinates.
    """
    springs = springs_of(model)
    unary = model.unary_terms[0][1]
    z = coordinates.from_weights(model.weights).astype(float)
    best = (*penalised_loss(model, examples, coordinates, z, ridge, mapper), z)
    for stage, rate in enumerate(rates):
        _, gradient, z = best
        for step in range(steps):
            ascent = -rate * gradient
            weights = coordinates.to_weights(z).astype(float)
            for spring in springs:
                spring.step(weights, ascent, stiffen=stage == 1)
            moved = coordinates.from_weights(weights)
            moved[unary] = z[unary] + (ascent[unary] if stage == 0 else 0)
            z = moved
            loss, gradient = penalised_loss(model, examples, coordinates, z, ridge, mapper)
            progress("Fitting", stage * steps + step + 1, 2 * steps)
            if loss < best[0]:
                best = loss, gradient, z
            elif not loss < 2 * best[0]:
                break
    return model.with_weights(coordinates.to_weights(best[2])), best[0]
