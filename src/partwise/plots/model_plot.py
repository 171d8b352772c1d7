"""A picture of a model, like Figures 1 and 4 of Ramanan and Sminchisescu."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Wedge

from partwise.detector.detector import Detector
from partwise.model.candidates import as_xy
from partwise.plots.rest_pose import Part, RestPose, rest_pose
from partwise.support.palette import colour

_MOST_TEMPLATES = 100


def draw_model(detector: Detector) -> Figure:
    """The rest pose with its springs, beside each part's template."""
    body, summary = rest_pose(detector), detector.summary
    figure = Figure((13, 6.5), layout="constrained")
    figure.suptitle(
        f"{detector.skeleton.category}: {summary.recipe}, {summary.learner}", parse_math=False
    )
    halves = figure.add_gridspec(1, 2)
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    _draw_rest_pose(left.subplots(), body)
    left.suptitle(
        "Rest pose, in the model's own pixels. Springs at one standard deviation: solid as\n"
        "learned, dashed as the labels vary. Wedges show the same for angles.",
        size=9,
    )
    shown = body.parts[:_MOST_TEMPLATES]
    columns = int(np.ceil(np.sqrt(len(shown))))
    which = "" if len(shown) == len(body.parts) else f" of the first {len(shown)} parts"
    right.suptitle(
        f"Templates{which}, framed in their parts' colours. Brighter edges count more.", size=9
    )
    strongest = max(part.strengths.max(initial=1e-9) for part in shown)
    for index, part in enumerate(shown):
        ax = right.add_subplot(-(-len(shown) // columns), columns, index + 1)
        # A bar has one weight, which means something only beside the other parts'.
        _draw_template(
            ax, part, part.strengths.max(initial=1e-9) if part.swing is None else strongest
        )
        ax.spines[:].set(color=_paint(index), linewidth=3)
    return figure


def _draw_rest_pose(ax: Axes, body: RestPose) -> None:
    """Parts, the tree that joins them, and each spring's ellipse."""
    for index, (part, parent) in enumerate(zip(body.parts, body.parents, strict=True)):
        paint, corners = _paint(index), _corners(part)
        if body.oriented:
            ax.add_patch(Polygon(corners, facecolor=(*paint, 0.25), edgecolor=paint))
        if part.swing is not None:
            angle, swing = np.angle(part.direction, deg=True), np.degrees(part.swing)
            centre = part.place.real, part.place.imag
            radius = part.box[1].real / 2
            ax.add_patch(
                Wedge(centre, radius, angle - swing, angle + swing, color=paint, alpha=0.2)
            )
        if part.joint is not None:
            joint = as_xy(np.array(part.joint))
            start = _corners(body.parts[parent]).mean(axis=0)
            ax.plot(*np.transpose([start, joint]), color="0.6", linewidth=1, zorder=1)
            for covariance, style in ((part.covariance, "-"), (part.labelled, "--")):
                if covariance is not None:
                    ax.plot(*(joint + _ellipse(covariance)).T, style, color=paint, linewidth=1.2)
    ax.scatter(body.xy[:, 0], body.xy[:, 1], s=10, color="black", zorder=3)
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)


def _draw_template(ax: Axes, part: Part, full_strength: float) -> None:
    corners = _corners(part)
    ax.add_patch(Polygon(corners, color="black"))
    order = np.argsort(part.strengths)
    order = order[part.strengths[order] > 0]
    greys = np.repeat(part.strengths[order, None] / full_strength, 3, axis=1)
    ends = part.in_view(part.strokes[order])
    width = 1.2 if part.swing is None else 3
    ax.add_collection(LineCollection(list(ends), colors=greys, linewidths=width))
    (x, y), half = corners.mean(axis=0), max(np.ptp(corners, axis=0).max() * 0.55, 1)
    ax.set(xlim=(x - half, x + half), ylim=(y + half, y - half), aspect="equal")
    ax.set(facecolor="black", xticks=[], yticks=[])
    weight = "" if part.swing is None else f"\nweight {part.strengths[0]:.2f}"
    ax.set_title(part.name + weight, size=7, pad=2, parse_math=False)


def _paint(index: int) -> tuple[float, float, float]:
    red, green, blue = colour(index)
    return 0.85 * red, 0.85 * green, 0.85 * blue


def _corners(part: Part) -> np.ndarray:
    low, high = part.box
    own = [low, complex(high.real, low.imag), high, complex(low.real, high.imag)]
    return part.in_view(np.array(own))


def _ellipse(covariance: np.ndarray) -> np.ndarray:
    """Points one standard deviation from the origin."""
    variances, axes = np.linalg.eigh(covariance)
    circle = as_xy(np.exp(1j * np.linspace(0, 2 * np.pi, 49)))
    return circle * np.sqrt(np.maximum(variances, 0)) @ axes.T
