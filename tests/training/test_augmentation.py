import cv2
import numpy as np

from partwise.training.augmentation import with_rare_repeated
from partwise.training.elastic import Deformation
from partwise.training.samples import Sample


def test_an_elastic_deformation_moves_the_points_with_their_pixels():
    xy, pixels = np.array([[20.0, 24], [44, 30], [70, 44]]), np.zeros((64, 96), np.float32)
    pixels[xy[:, 1].astype(int), xy[:, 0].astype(int)] = 1
    deformation = Deformation(xy, np.array([[3.0, -2], [-3, 1], [0, 4]]), 14)
    warped, moved = deformation.warp(cv2.GaussianBlur(pixels, (0, 0), 1.5)), deformation.move(xy)
    peaks = np.argwhere((warped == cv2.dilate(warped, np.ones((9, 9)))) & (warped > 0.03))[:, ::-1]
    assert np.abs(moved - xy).max(axis=1).min() > 1.5
    assert np.linalg.norm(peaks[:, None] - moved, axis=2).min(axis=0).max() < 1


def test_a_rare_pose_is_repeated_under_numbers_of_its_own():
    shapes = np.random.default_rng(0).normal(0, 0.02, (50, 8, 2))
    shapes[7] += 0.3
    samples = [Sample(number, *[None] * 8) for number in range(50)]
    numbers = [sample.number for sample in with_rare_repeated(samples, shapes)]
    assert sorted(numbers) == [*range(50), 57, 107, 157]
