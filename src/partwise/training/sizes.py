"""How large the labelled objects are, and the scales at which to search for others."""

from dataclasses import dataclass

import numpy as np

from partwise.detector.scales import SearchScales

#: A lone point has no size, so training takes this share of its image's side for one.
_LONE_POINT = 0.2
_MOST_LEVELS = 9


@dataclass(frozen=True, eq=False)
class ObjectSizes:
    """Each object's size in ``pixels``, and the geometric mean of its image's ``sides``.

    Attributes
    ----------
    usual
        The typical size in an image of the typical `side`.
    relative
        Whether objects grow with the image.
    """

    pixels: np.ndarray
    sides: np.ndarray
    usual: float
    relative: bool

    @staticmethod
    def of(pixels: np.ndarray, sides: np.ndarray, prefer_relative: bool = False) -> "ObjectSizes":
        """``prefer_relative`` decides where the labels cannot, as when all images have one size."""
        logs, bar = np.log(pixels), 1 + 1e-6 if prefer_relative else 0.9
        relative = spread(logs - np.log(sides)) < bar * spread(logs) + 1e-9 * prefer_relative
        growth = np.log(sides / np.median(sides)) if relative else 0
        return ObjectSizes(pixels, sides, float(np.exp(np.median(logs - growth))), relative)

    @property
    def side(self) -> float:
        return float(np.median(self.sides))

    @property
    def expected(self) -> np.ndarray:
        """The usual size for each object's image."""
        return (self.sides / self.side if self.relative else np.ones(len(self.sides))) * self.usual

    def scales(
        self, zoom: float, step: float, margin: float = 0.0, rarest: float = 0.03
    ) -> SearchScales:
        """Levels that show nearly every labelled object about ``zoom`` pixels across.

        They are about ``step`` apart in log size, and reach a ``margin`` beyond all but the
        ``rarest`` share of the labels at each end.
        """
        low, high = np.quantile(np.log(self.pixels / self.expected), [rarest, 1 - rarest])
        low, high = low - margin, high + margin
        count = int(np.clip(np.ceil((high - low) / step - 0.4), 1, _MOST_LEVELS))
        levels = low + (high - low) * (np.arange(count) + 0.5) / count
        zooms = zoom / self.usual / np.exp(levels)
        return SearchScales(tuple(zooms.tolist()), self.side, self.relative)


def spread(values: np.ndarray) -> float:
    """A standard deviation that is little moved by a few outliers."""
    return float(np.abs(values - np.median(values)).mean() * 1.25)


def box_sides(xy: np.ndarray) -> np.ndarray:
    """The longer side of the box around each of ``(objects, points, 2)``; 0 for a lone point."""
    return (np.nanmax(xy, axis=1) - np.nanmin(xy, axis=1)).max(axis=1)


def with_lone_points(sizes: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """``sizes`` with each 0 replaced by the others' median or, failing that, by `_LONE_POINT`."""
    known = sizes > 0
    return np.where(known, sizes, np.median(sizes[known]) if known.any() else sides * _LONE_POINT)


def limb_sizes(xy: np.ndarray, limbs: np.ndarray) -> np.ndarray:
    """Each object's size from the distances between ``(n, 2)`` pairs of points; 0 if it has none.

    Unlike `box_sides`, whose median they share, these change little with pose or missing points.
    """
    lengths = np.nan_to_num(np.linalg.norm(xy[:, limbs[:, 0]] - xy[:, limbs[:, 1]], axis=2))
    sizes, measured = np.zeros(len(xy)), lengths.any(axis=1)
    if measured.any():
        lengths, ratios = lengths[measured], np.ones(measured.sum())
        for _ in range(3):
            usual = lengths.sum(axis=0) / np.maximum(ratios @ (lengths > 0), 1e-9)
            ratios = lengths.sum(axis=1) / ((lengths > 0) @ usual)
        sizes[measured] = ratios * np.median(box_sides(xy[measured]) / ratios)
    return sizes
