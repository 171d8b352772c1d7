"""Points on a Matplotlib axis, and figures as images for a notebook or a page."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from partwise.support.palette import colour

#: A two-dimensional Gaussian holds 95% of its mass within this many standard deviations.
_NINETY_FIVE = 2.448
_MOST_NAMED = 20
_LONGEST_SIDE = 640
#: Opacity follows this power of the density, so that faint second modes can still be seen.
_CONTRAST = 0.4


def ellipse_of(covariance: np.ndarray) -> tuple[float, float, float]:
    """The 95% ellipse's two radii, and the first one's angle in degrees from x towards y."""
    variances, directions = np.linalg.eigh(covariance)
    minor, major = _NINETY_FIVE * np.sqrt(np.maximum(variances, 0))
    return float(major), float(minor), float(np.degrees(np.arctan2(*directions[::-1, 1])))


def image_axes(ax: Axes | None, image: np.ndarray | None) -> Axes:
    """``ax`` or pyplot's current one, in pixel coordinates with y down, showing any ``image``."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    if image is not None:
        ax.imshow(image, cmap="gray")
    ax.set_aspect("equal")
    ax.yaxis.set_inverted(True)
    return ax


def draw_points(
    ax: Axes,
    xy: np.ndarray,
    covariance: np.ndarray,
    visible: np.ndarray,
    edges: Iterable[tuple[int, int]],
) -> None:
    """Edges, points (hollow if hidden) and each point's 95% ellipse."""
    for edge in edges:
        ax.plot(*xy[list(edge)].T, color="0.6", linewidth=1, zorder=2)
    colours = [colour(point) for point in range(len(xy))]
    for point in np.flatnonzero(np.isfinite(xy).all(axis=1)):
        major, minor, angle = ellipse_of(covariance[point])
        outline = Ellipse(tuple(xy[point]), 2 * major, 2 * minor, angle=angle, color=colours[point])
        ax.add_patch(outline).set_fill(False)
    fills = [paint if shown else "none" for paint, shown in zip(colours, visible, strict=True)]
    ax.scatter(xy[:, 0], xy[:, 1], s=18, facecolors=fills, edgecolors=colours, zorder=3)


def draw_densities(
    ax: Axes, weighted: Mapping[int, Sequence[np.ndarray]], size: tuple[int, int], stride: float
) -> None:
    """A heatmap in each point's colour, from its positions ``stride`` apart and their weights."""
    import cv2

    width, height = size
    zoom = min(_LONGEST_SIDE / max(width, height), 2 / stride)
    shape = max(round(height * zoom), 1), max(round(width * zoom), 1)
    span = (-0.5, height - 0.5), (-0.5, width - 0.5)
    layer = np.zeros((*shape, 4), np.float32)
    for point, (xy, weights) in weighted.items():
        placed = np.isfinite(xy).all(axis=1)
        x, y = xy[placed].T
        counts = np.histogram2d(y, x, shape, span, weights=weights[placed])[0]
        density = cv2.GaussianBlur(counts, (0, 0), max(0.6 * stride * zoom, 0.6))
        opacity = (density / (density.max() or 1)) ** _CONTRAST
        stronger = opacity > layer[..., 3]
        layer[stronger, :3] = colour(point)
        layer[stronger, 3] = opacity[stronger]
    ax.imshow(layer, extent=(*span[1], *span[0][::-1]), interpolation="bilinear")


def name_points(ax: Axes, names: tuple[str, ...], xy: np.ndarray) -> None:
    """Write the names beside the points, unless there are too many to read."""
    plate = {"boxstyle": "square,pad=0.1", "color": "white", "alpha": 0.6, "linewidth": 0}
    for name, point in zip(names, xy, strict=True) if len(names) <= _MOST_NAMED else ():
        ax.annotate(
            name, point, (5, 4), textcoords="offset points", size=7, bbox=plate, parse_math=False
        )


def png_of(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", bbox_inches="tight")
    return content.getvalue()


def data_url(content: bytes, kind: str) -> str:
    """An address that holds its own image, of a ``kind`` such as "png"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def figure_with_table(figure: Figure, rows: Iterable[Sequence[str]]) -> str:
    """HTML for a notebook: a figure beside a table of text."""
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return (
        '<div style="display:flex;gap:1em;align-items:start">'
        f'<img alt="The pose" src="{data_url(png_of(figure), "png")}">'
        f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table></div>"
    )
