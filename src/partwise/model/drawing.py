"""A posterior's marginals on a Matplotlib axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from partwise.data.palette import colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from partwise.model.posterior import Posterior

_LONGEST_SIDE = 640
#: Opacity follows this power of the density, so that faint rival modes can still be seen.
_CONTRAST = 0.4


def draw_marginals(ax: Axes, posterior: Posterior, names: bool) -> None:
    """Each point's marginal as a cloud of its own colour, with a cross at its mean."""
    import cv2

    from partwise.data.drawing import name_points

    width, height = posterior.image_size
    zoom = min(_LONGEST_SIDE / max(width, height), 2 / posterior.stride)
    shape = max(round(height * zoom), 1), max(round(width * zoom), 1)
    span = (-0.5, height - 0.5), (-0.5, width - 0.5)
    layer = np.zeros((*shape, 4), np.float32)
    for name, cloud in posterior.marginals.items():
        placed = np.isfinite(cloud.xy).all(axis=1)
        x, y = cloud.xy[placed].T
        counts = np.histogram2d(y, x, shape, span, weights=cloud.shares[placed])[0]
        density = cv2.GaussianBlur(counts, (0, 0), max(0.6 * posterior.stride * zoom, 0.6))
        opacity = (density / (density.max() or 1)) ** _CONTRAST
        stronger = opacity > layer[..., 3]
        layer[stronger, :3] = colour(posterior.skeleton.index(name))
        layer[stronger, 3] = opacity[stronger]
    ax.imshow(layer, extent=(*span[1], *span[0][::-1]), interpolation="bilinear")
    x, y = posterior.mean.T
    ax.scatter(x, y, s=14, marker="+", color="black", linewidths=0.7)
    if names:
        name_points(ax, posterior.skeleton.names, posterior.mean)
