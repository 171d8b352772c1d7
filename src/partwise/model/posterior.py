"""The distribution over one object's poses."""

from typing import TYPE_CHECKING

import numpy as np

from partwise.data.lazy import cached_property
from partwise.data.pose import TOLERANCE, object_size
from partwise.data.skeleton import Skeleton
from partwise.model.alternatives import distinct_poses
from partwise.model.finding import Finding, find
from partwise.model.stage import Cloud

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Posterior:
    """Exact marginals, samples and best poses. All positions are ``(x, y)`` image pixels.

    These are the model's own probabilities. A `Pose`'s confidence is calibrated as well.
    """

    def __init__(self, skeleton: Skeleton, finding: Finding, image_size: tuple[int, int]) -> None:
        self.skeleton = skeleton
        self.image_size = image_size
        self._finding = finding
        self._sight = finding.sight
        self._beliefs = finding.sight.beliefs(finding.hints, soft=True)

    @property
    def log_z(self) -> float:
        return self._beliefs.total

    @property
    def stride(self) -> float:
        """The spacing of the positions that the marginals and samples use."""
        return self._sight.stride

    @cached_property
    def mean(self) -> np.ndarray:
        """``(points, 2)``: the posterior mean pose."""
        return find(self._sight, self._finding.hints, "mean").xy

    @property
    def marginals(self) -> dict[str, Cloud]:
        """By point name: its possible positions, their probabilities, and which mean hidden."""
        pairs = zip(self.skeleton.names, self._finding.clouds, strict=True)
        return {name: cloud for name, cloud in pairs if cloud is not None}

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """``(count, points, 2)``: independent draws of whole poses."""
        return self._sight.points(self._beliefs.sample(count, np.random.default_rng(seed)))

    def best(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Up to ``count`` best poses as ``(n, points, 2)``, with their log-probabilities.

        Each has a part more than 5% of the object's size from its place in all the earlier ones.
        """
        radius = TOLERANCE * object_size(self._finding.xy, self.image_size)
        poses, scores = distinct_poses(self._finding, count, max(radius, self.stride))
        return poses, scores - self.log_z

    def plot(
        self, ax: "Axes | None" = None, image: np.ndarray | None = None, *, names: bool = True
    ) -> "Axes":
        """Draw the marginals on a Matplotlib axis, over ``image`` if given."""
        from partwise.data.drawing import image_axes
        from partwise.model.drawing import draw_marginals

        ax = image_axes(ax, image)
        draw_marginals(ax, self, names)
        return ax

    def _repr_png_(self) -> bytes:
        from partwise.data.drawing import Figure, png_of

        figure = Figure()
        self.plot(figure.subplots())
        return png_of(figure)
