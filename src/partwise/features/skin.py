"""Skin, or any other telling colour, as a half-plane of chromaticity."""

from dataclasses import dataclass

import cv2
import numpy as np


def chromaticity(rgb: np.ndarray) -> np.ndarray:
    """``(..., 3)`` colours divided by their sum; black counts as grey."""
    return (rgb + 1e-3) / (rgb + 1e-3).sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Skin:
    """A pixel is skin where ``weights @ chromaticity`` is positive.

    The three shares sum to one, so the weights hold the classifier's bias too.
    """

    weights: np.ndarray

    def mask(self, pixels: np.ndarray) -> np.ndarray:
        """``(rows, columns)`` bool for uint8 RGB pixels."""
        # Dividing by the sum cannot change the sign.
        return cv2.transform(pixels.astype(np.float32), self.weights[None]) > 0
