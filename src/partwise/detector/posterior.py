"""The distribution over one object's poses."""

from typing import TYPE_CHECKING

import numpy as np

from partwise.data.pose import TOLERANCE, object_size
from partwise.data.skeleton import Skeleton
from partwise.detector.detection import Detection, decode
from partwise.detector.nbest import distinct_poses
from partwise.detector.stage import Marginal
from partwise.support.lazy import cached_property

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Posterior:
    """Exact marginals, samples and best poses. All positions are ``(x, y)`` image pixels.

    These are the model's own probabilities. A `Pose`'s confidence is calibrated as well.
    """

    def __init__(
        self, skeleton: Skeleton, detection: Detection, image_size: tuple[int, int]
    ) -> None:
        self.skeleton = skeleton
        self.image_size = image_size
        self._detection = detection
        self._heatmaps = detection.heatmaps
        self._beliefs = detection.heatmaps.beliefs(detection.hints, soft=True)

    @property
    def log_z(self) -> float:
        return self._beliefs.total

    @property
    def stride(self) -> float:
        """The spacing of the positions that the marginals and samples use."""
        return self._heatmaps.stride

    @cached_property
    def mean(self) -> np.ndarray:
        """``(points, 2)``: the posterior mean pose."""
        return decode(self._heatmaps, self._detection.hints, "mean").xy

    @property
    def marginals(self) -> dict[str, Marginal]:
        """By point name: its possible positions, their probabilities, and which mean hidden."""
        pairs = zip(self.skeleton.names, self._detection.marginals, strict=True)
        return {name: marginal for name, marginal in pairs if marginal is not None}

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """``(count, points, 2)``: independent draws of whole poses."""
        return self._heatmaps.points(self._beliefs.sample(count, np.random.default_rng(seed)))

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to ``count`` best poses as ``(n, points, 2)``, with their log-probabilities.

        Each has a part more than 5% of the object's size from its place in all the earlier ones.
        """
        radius = TOLERANCE * object_size(self._detection.xy, self.image_size)
        poses, scores = distinct_poses(self._detection, count, max(radius, self.stride))
        return poses, scores - self.log_z

    def plot(
        self, ax: "Axes | None" = None, image: np.ndarray | None = None, *, names: bool = True
    ) -> "Axes":
        """Draw the marginals on a Matplotlib axis, over ``image`` if given."""
        from partwise.support import drawing

        ax = drawing.image_axes(ax, image)
        weighted = {self.skeleton.index(name): one[:2] for name, one in self.marginals.items()}
        drawing.draw_densities(ax, weighted, self.image_size, self.stride)
        x, y = self.mean.T
        ax.scatter(x, y, s=14, marker="+", color="black", linewidths=0.7)
        if names:
            drawing.name_points(ax, self.skeleton.names, self.mean)
        return ax

    def _repr_png_(self) -> bytes:
        from partwise.support.drawing import Figure, png_of

        figure = Figure()
        self.plot(figure.subplots())
        return png_of(figure)
