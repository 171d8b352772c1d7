"""Poses on a Matplotlib axis, and figures as pictures for a notebook or a page."""

from __future__ import annotations

import base64
import io
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from partwise.data.palette import colour

if TYPE_CHECKING:
    from partwise.data.pose import Pose

#: A two-dimensional Gaussian holds 95% of its mass within this many standard deviations.
_NINETY_FIVE = 2.448
_MOST_NAMED = 20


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


def draw_pose(ax: Axes, pose: Pose, names: bool) -> None:
    """Edges, points (hollow if hidden) and each point's 95% ellipse."""
    for edge in pose.skeleton.edges:
        ax.plot(*pose.xy[list(edge)].T, color="0.6", linewidth=1, zorder=2)
    for point in np.flatnonzero(np.isfinite(pose.xy).all(axis=1)):
        major, minor, angle = ellipse_of(pose.covariance[point])
        centre = tuple(pose.xy[point])
        ax.add_patch(
            Ellipse(centre, 2 * major, 2 * minor, angle=angle, fill=False, color=colour(point))
        )
    colours = [colour(point) for point in range(len(pose.xy))]
    fills = [paint if seen else "none" for paint, seen in zip(colours, pose.visible, strict=True)]
    ax.scatter(pose.xy[:, 0], pose.xy[:, 1], s=18, facecolors=fills, edgecolors=colours, zorder=3)
    if names:
        name_points(ax, pose.skeleton.names, pose.xy)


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
    """An address that holds its own picture, of a ``kind`` such as "png"."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def pose_html(pose: Pose) -> str:
    """A small drawing beside a table of the points."""
    figure = Figure((3.2, 3.2))
    pose.plot(figure.subplots())
    rows = "".join(
        f"<tr><th>{escape(name)}</th><td>{x:.1f}</td><td>{y:.1f}</td><td>{confidence:.2f}</td>"
        f"<td>{'' if seen else 'hidden'}</td></tr>"
        for name, (x, y), confidence, seen in zip(
            pose.skeleton.names, pose.xy, pose.confidence, pose.visible, strict=True
        )
    )
    return (
        '<div style="display:flex;gap:1em;align-items:start">'
        f'<img alt="The pose" src="{data_url(png_of(figure), "png")}"><table>'
        f"<tr><th></th><th>x</th><th>y</th><th>confidence</th><th></th></tr>{rows}</table></div>"
    )
