"""Scene cut detection, from a thumbnail of each frame."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

#: A change must hold for this many frames on each side, so that a flash is no cut.
_LASTING = 3
#: It must be this many times the usual change between the frames near it.
_RATIO = 3.0
_NEAR = 4
#: Root mean square grey levels that noise and compression alone can give.
_NOISE = 0.5


def find_scene_cuts(thumbnails: Sequence[np.ndarray | None]) -> np.ndarray:
    """For each frame, whether the image changes for good just before it. None is a lost frame."""
    cuts = np.zeros(len(thumbnails), bool)
    kept = [frame for frame, thumbnail in enumerate(thumbnails) if thumbnail is not None]
    if len(kept) < 2:
        return cuts
    pixels = np.array([np.ravel(thumbnails[frame]) for frame in kept], np.float32)  # type: ignore[arg-type]
    steps = np.sqrt((np.diff(pixels, axis=0) ** 2).mean(axis=1))
    around = sliding_window_view(np.pad(steps, _NEAR, constant_values=np.nan), 2 * _NEAR + 1)
    neighbours = np.delete(around, _NEAR, axis=1) if len(steps) > 1 else np.zeros((1, 1))
    bars = _RATIO * (np.nanmedian(neighbours, axis=1) + _NOISE)
    for step in np.flatnonzero(steps > bars):
        before, after = pixels[: step + 1][-_LASTING:], pixels[step + 1 :][:_LASTING]
        least = np.sqrt(((before[:, None] - after) ** 2).mean(axis=2).min())
        cuts[kept[step + 1]] = least > max(bars[step], 0.7 * steps[step])
    return cuts
