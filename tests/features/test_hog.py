import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.features.fourier import Fourier
from partwise.features.hog import BINS, BLOCKS, CHANNELS, TURNS, Lattice, describe_cells
from partwise.features.skin import Skin, chromaticity


def smooth_noise(seed=0, side=96):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(side, side)), (0, 0), 2.5)
    return np.clip(128 + noise * 400, 0, 255).astype(np.uint8)


def cells(pixels, turn=0, mask=None):
    """A 5x5 lattice of 8-pixel cells round the middle of a 96-pixel image."""
    step = 8 * np.exp(2j * np.pi * turn / TURNS)
    lattice = Lattice(47.5 + 47.5j - (2 + 2j) * step, step, turn, 5, 5, 0)
    mask = np.zeros(pixels.shape[:2], bool) if mask is None else mask
    values, covered = describe_cells(pixels, mask, 0.0, [lattice])
    return values.reshape(5, 5, BLOCKS, BINS).astype(float), covered.reshape(5, 5)


def test_cells_match_a_direct_sum_over_pixels():
    pixels = smooth_noise()
    dy, dx = np.gradient(pixels.astype(float))
    bins = np.arctan2(dy, dx)[..., None] * BINS / np.pi - np.arange(BINS)
    votes = 2 * np.hypot(dx, dy)[..., None] * np.maximum(1 - abs((bins + 4.5) % BINS - 4.5), 0)
    tents = np.maximum(1 - abs(np.arange(96) - (31.5 + 8 * np.arange(5))[:, None]) / 8, 0) / 8
    sums = np.einsum("ry,cx,yxk->rck", tents, tents, votes, optimize=True)
    energy = (sums**2).sum(axis=2)
    norms = [energy[r : r + 2, c : c + 2].sum() ** 0.5 for r in (1, 2) for c in (1, 2)]
    expected = np.minimum(sums[2, 2] / np.array(norms)[:, None], 0.2) * 127 / 0.2
    assert_allclose(cells(pixels)[0][2, 2], expected, atol=10)


@pytest.mark.parametrize("turn", [1, 4, 8])
def test_turning_the_image_and_the_lattice_together_changes_little(turn):
    pixels = smooth_noise()
    matrix = cv2.getRotationMatrix2D((47.5, 47.5), -360 * turn / TURNS, 1)
    turned = cv2.warpAffine(pixels, matrix, (96, 96), flags=cv2.INTER_CUBIC)
    upright = cells(pixels)[0]
    assert np.abs(cells(turned, turn)[0] - upright).mean() < 7
    assert np.abs(cells(turned)[0] - upright).mean() > 15


def test_contrast_and_polarity_do_not_matter_and_blank_images_are_zero():
    pixels = smooth_noise()
    assert np.abs(cells(200 - pixels // 2)[0] - cells(pixels)[0]).mean() < 3
    assert not cells(np.full((96, 96, 3), 9, np.uint8))[0].any()


def test_a_mask_gives_each_cell_its_share():
    mask = np.zeros((96, 96), bool)
    mask[:, 48:] = True
    assert_allclose(cells(smooth_noise(), mask=mask)[1][2], [0, 0, 0.5, 1, 1], atol=0.02)


def test_the_skin_mask_is_the_sign_of_the_classifier():
    pixels = np.random.default_rng(0).integers(1, 256, (9, 7, 3), dtype=np.uint8)
    skin = Skin(np.array([3.1, -4.3, 0.7], np.float32))
    assert (skin.mask(pixels) == (chromaticity(pixels) @ skin.weights > 0)).all()


def test_the_feature_map_approximates_the_rbf_kernel_and_commutes_with_half_a_turn():
    rng = np.random.default_rng(0)
    lift, values = (
        Fourier.draw(8000, 250, rng),
        rng.integers(128, size=(6, CHANNELS), dtype=np.int8),
    )
    mapped = lift.apply(values) * lift.unit
    gaps = ((values[:, None].astype(float) - values) ** 2).sum(axis=2)
    assert_allclose(mapped @ mapped.T, np.exp(-gaps / (2 * 250**2)), atol=0.05)

    def reverse(cells):
        return cells.reshape(len(cells), BLOCKS, -1)[:, ::-1].reshape(len(cells), -1)

    assert_allclose(lift.apply(reverse(values)), reverse(lift.apply(values)), atol=1)
