"""From an image to poses: the search, refiners, n-best, NMS, calibration and the posterior."""
