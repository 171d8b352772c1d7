"""The PCK curve and the reliability diagram of an evaluation."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from partwise.data.pose import TOLERANCE
from partwise.evaluation.metrics import Evaluation
from partwise.support.palette import colour

_BINS = 10
_FARTHEST_PERCENT = 25
_INK = "#1f5fa8"


class Reliability(NamedTuple):
    """For each band of confidence that holds points: its mean, the share right, and the count."""

    stated: np.ndarray
    observed: np.ndarray
    counts: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.abs(self.stated - self.observed) @ self.counts / max(self.counts.sum(), 1))


def reliability(evaluation: Evaluation) -> Reliability:
    """A labelled point is right if it is visible and within the tolerance of its prediction."""
    stated, right = [np.zeros(0)], [np.zeros(0)]
    for match in evaluation.matches:
        if match.pose is not None:
            truth = match.truth
            near = match.errors <= TOLERANCE * match.object_size
            stated.append(match.pose.confidence[truth.located])
            right.append((near & truth.visible)[truth.located])
    confidence = np.concatenate(stated)
    bands = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    counts = np.bincount(bands)
    used = counts > 0
    means = (
        np.bincount(bands, v)[used] / counts[used] for v in (confidence, np.concatenate(right))
    )
    return Reliability(next(means), next(means), counts[used])


def pck_chart(evaluation: Evaluation) -> Figure:
    figure, ax = _chart("Distance, % of the object's size", "% of points within it")
    percents = np.linspace(0, _FARTHEST_PERCENT, 251)

    def curve(errors: np.ndarray) -> np.ndarray:
        ranked = np.sort(errors[np.isfinite(errors)])
        return 100 * np.searchsorted(ranked, percents / 100, "right") / max(len(ranked), 1)

    for point, errors in enumerate(evaluation.relative_errors.T):
        if np.isfinite(errors).any():
            ax.plot(percents, curve(errors), color=colour(point), linewidth=0.9, alpha=0.7)
    ax.plot(percents, curve(evaluation.relative_errors), "k", linewidth=2.2, label="all points")
    ax.set(xlim=(0, _FARTHEST_PERCENT), ylim=(0, 102))
    ax.legend(loc="lower right", frameon=False)
    return figure


def calibration_chart(bands: Reliability) -> Figure:
    figure, ax = _chart("Stated confidence", "Share of points that were right")
    ax.plot([0, 1], [0, 1], color="0.6", linestyle="--", linewidth=1)
    sizes = 15 + 250 * bands.counts / bands.counts.max(initial=1)
    ax.scatter(bands.stated, bands.observed, sizes, _INK, alpha=0.75, linewidths=0, clip_on=False)
    for stated, observed, count in zip(*bands, strict=True):
        place = stated, observed
        ax.annotate(f"{count:,}", place, (0, 10), textcoords="offset points", ha="center", size=8)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.1))
    return figure


def _chart(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((4.8, 3.5), dpi=150, layout="constrained")
    ax = figure.subplots()
    ax.set(xlabel=across, ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    return figure, ax
