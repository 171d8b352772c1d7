"""The individuals in the labels, whose names tracks will carry."""

import numpy as np

from partwise.detector.individuals import Individuals, describe, precision_of
from partwise.training.samples import Dataset


def labelled_individuals(dataset: Dataset) -> Individuals | None:
    """None unless the same few animals seem to be in every image."""
    objects = [one for image in dataset.labels for one in image.objects]
    counts = np.array([len(image.objects) for image in dataset.labels])
    names = list(dict.fromkeys(one.identity for one in objects if one.identity))
    if counts.max() < 2:
        return None
    # Bare numbers, and more names than are ever seen together, are one recording's tracks.
    if len(names) == counts.max() and not all(name.isdigit() for name in names):
        descriptors = np.array([describe(one.pyramid, one.xy) for one in dataset.samples])
        own = [descriptors[[one.identity == name for one in objects]] for name in names]
        means = np.array([some.mean(axis=0) for some in own])
        residuals = np.concatenate([some - mean for some, mean in zip(own, means, strict=True)])
        return Individuals(
            tuple(names), means, precision_of(residuals.T @ residuals / len(objects))
        )
    if np.mean(counts == counts.max()) < 0.8:
        return None
    numbered = tuple(f"individual{number + 1}" for number in range(counts.max()))
    return Individuals(numbered, np.zeros(0), np.zeros(0))
