"""Generated upper bodies with hands and real occlusions, in place of the sign-language frames.

Arms pass behind the torso and panels stand in front. A part is labelled hidden when less than a
third of its pixels are left in view.
"""

import cv2
import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton

SIZE = 320, 240
PARTS = (
    "torso",
    "head",
    *(f"{side}_{limb}" for side in ("left", "right") for limb in ("upper_arm", "forearm", "hand")),
)
_WIDTHS = np.array([46, 24, 14, 12, 13, 14, 12, 13])
_STICKS = tuple((name, 2 * part, 2 * part + 1) for part, name in enumerate(PARTS))
SKELETON = Skeleton(
    tuple(f"{name}_{end}" for name in PARTS for end in ("start", "end")),
    tuple(stick[1:] for stick in _STICKS),
    _STICKS,
    "signer",
)


def draw_signers(count: int, seed: int) -> Labels:
    rng = np.random.default_rng(seed)
    images = []
    for number in range(count):
        sticks = _pose(rng)
        pixels, seen = _paint(sticks, rng)
        encoded = cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
        xy = np.column_stack([sticks.real.ravel(), sticks.imag.ravel()])
        source = ImageSource(f"signer_{seed}_{number:03d}.png", data=encoded)
        images.append(LabelledImage(source, [Instance(xy, np.repeat(seen, 2))], SIZE))
    return Labels(SKELETON, images)


def _pose(rng: np.random.Generator) -> np.ndarray:
    """``(parts, 2)`` complex ends."""
    neck, down = complex(rng.uniform(125, 195), rng.uniform(70, 110)), 1j * _turn(rng, -8, 8)
    sticks = [(neck, neck + 80 * down), (neck, neck - 38 * down * _turn(rng, -15, 15))]
    for side in (1, -1):
        start, pointing = neck + down * (6 + side * 27j), down
        for length, low, high in ((44, 5, 70), (40, -150, 30), (22, -35, 35)):
            pointing = pointing * _turn(rng, low, high) ** side
            sticks.append((start, start + length * pointing))
            start = sticks[-1][1]
    return np.array(sticks)


def _turn(rng: np.random.Generator, low: float, high: float) -> complex:
    return np.exp(1j * np.radians(rng.uniform(low, high)))


def _paint(sticks: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """RGB pixels, and which parts can be seen."""
    backdrop = rng.integers(60, 190, (4, 5, 3), dtype=np.uint8)
    canvas = cv2.resize(backdrop, SIZE, interpolation=cv2.INTER_CUBIC)
    for _ in range(40):
        start = complex(*rng.uniform((0, 0), SIZE))
        ends = start, start + complex(*rng.normal(0, 25, 2))
        canvas[_stroke(ends, int(rng.integers(2, 13)))] = rng.integers(30, 230, 3)

    skin, shirt = (
        np.array([225, 165, 130]) * rng.uniform(0.6, 1.1),
        rng.uniform(20, (110, 170, 220)),
    )
    behind = [[2, 3, 4], [5, 6, 7]]
    front = [arm for arm in behind if rng.random() < 0.7]
    order = [p for arm in behind if arm not in front for p in arm]
    order += [0, 1, *(p for arm in front for p in arm)]
    owners, areas = np.full(SIZE[::-1], -1), np.zeros(len(PARTS))
    for part in order:
        start, end = sticks[part]
        inset = (end - start) / abs(end - start) * _WIDTHS[part] * 0.35
        ends, colour = (start + inset, end - inset), skin if part in (1, 4, 7) else shirt
        canvas[_stroke(ends, _WIDTHS[part] + 3)] = colour * 0.45
        mask = _stroke(ends, _WIDTHS[part])
        canvas[mask], owners[mask], areas[part] = colour * rng.uniform(0.85, 1), part, mask.sum()
    if rng.random() < 0.5:
        centre = sticks[rng.choice([3, 6]), 1] + complex(*rng.normal(0, 6, 2))
        corners = [(round(z.real), round(z.imag)) for z in (centre - 27 - 27j, centre + 27 + 27j)]
        cv2.rectangle(canvas, *corners, rng.uniform(30, (140, 220, 220)).tolist(), -1)
        panel = cv2.rectangle(np.zeros(SIZE[::-1], np.uint8), *corners, 1, -1)
        owners[panel > 0] = -1
    shown = np.bincount(owners[owners >= 0], minlength=len(PARTS))
    noisy = cv2.GaussianBlur(canvas, (0, 0), 0.8) + rng.normal(0, 4, canvas.shape)
    return np.clip(noisy, 0, 255).astype(np.uint8), shown > areas / 3


def _stroke(ends: tuple[complex, complex], width: int) -> np.ndarray:
    points = [(round(end.real), round(end.imag)) for end in ends]
    return cv2.line(np.zeros(SIZE[::-1], np.uint8), *points, 1, int(width)) > 0
