"""The PCK curve and the reliability diagram of an evaluation."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from partwise.evaluation.metrics import Evaluation
from partwise.evaluation.reliability import Reliability
from partwise.evaluation.shapes import ShapeAgreement
from partwise.support.palette import colour

_FARTHEST_PERCENT = 25
_INK = "#1f5fa8"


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


def bias_chart(shape: ShapeAgreement) -> Figure:
    """An arrow for each point's bias on the mean shape, enlarged so that it can be seen."""
    known = np.flatnonzero(np.isfinite(shape.bias[:, 0]))
    mean, bias = shape.mean[known], shape.bias[known]
    longest = max(np.hypot(*bias.T).max(), 1e-9)
    zoom = int(np.clip(0.12 * np.ptp(mean, axis=0).max() / longest, 1, 20))
    figure, ax = _chart(f"Pixels; arrows are {zoom} times the bias", "")
    ax.quiver(*mean.T, *(zoom * bias).T, angles="xy", scale_units="xy", scale=1, width=0.005)
    colours = [colour(point) for point in known.tolist()]
    ax.scatter(mean[:, 0], mean[:, 1], 28, colours, edgecolors="k", zorder=3)
    ax.update_datalim(mean + zoom * bias)
    ax.set_aspect("equal", "datalim")
    ax.margins(0.08)
    ax.invert_yaxis()
    return figure


def _chart(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((4.8, 3.5), dpi=150, layout="constrained")
    ax = figure.subplots()
    ax.set(xlabel=across, ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92")
    ax.set_axisbelow(True)
    return figure, ax
