"""Cluttered images of a jointed figure whose points are known, for the demo and for tests."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import write_labels
from partwise.media.images import read_image, write_image

Size = tuple[int, int]

#: Each bone's name, end point, start point, length and thickness in pixels, its angle from straight
#: down towards the right of the image, how far that swings, and its colour.
_BONES = (
    ("torso", "neck", "hip", 34, 13, 180, 8, (235, 190, 40)),
    ("head", "head", "neck", 15, 5, 180, 18, (240, 200, 170)),
    ("left_upper_arm", "left_elbow", "neck", 22, 6, -70, 35, (215, 50, 50)),
    ("left_forearm", "left_hand", "left_elbow", 19, 5, -80, 55, (245, 130, 110)),
    ("right_upper_arm", "right_elbow", "neck", 22, 6, 70, 35, (40, 90, 215)),
    ("right_forearm", "right_hand", "right_elbow", 19, 5, 80, 55, (110, 180, 245)),
    ("left_thigh", "left_knee", "hip", 24, 8, -28, 18, (150, 40, 150)),
    ("left_shin", "left_foot", "left_knee", 22, 6, -15, 25, (225, 110, 215)),
    ("right_thigh", "right_knee", "hip", 24, 8, 28, 18, (20, 130, 70)),
    ("right_shin", "right_foot", "right_knee", 22, 6, 15, 25, (110, 215, 120)),
)
_NAMES = ("hip", *(bone[1] for bone in _BONES))
_STICKS = tuple((name, _NAMES.index(start), _NAMES.index(end)) for name, end, start, *_ in _BONES)
SKELETON = Skeleton(_NAMES, tuple(stick[1:] for stick in _STICKS), _STICKS, "figure")

_SUBPIXEL_BITS = 4
_REACH = np.array([50, 58])  # from the hip, so that every point stays in the image
#: A figure's free numbers: one swing per bone, then its lean, size, x and y.
_PARAMETERS = len(_BONES) + 4


def draw_figures(count: int, seed: int = 0, *, objects: int = 1) -> Labels:
    """Labelled images, embedded in memory, each with ``objects`` figures (which may be 0)."""
    rng = np.random.default_rng(seed)
    size = _size(objects)
    images = []
    for number in range(count):
        poses = _poses(rng.uniform(-1, 1, (objects, _PARAMETERS)), size)
        pixels = _render(_clutter(size, rng), poses, rng)
        encoded = cv2.imencode(".png", pixels[..., ::-1])[1].tobytes()
        instances = [Instance(xy, np.ones(len(xy), bool)) for xy in poses]
        source = ImageSource(f"figure_{seed}_{number:03d}.png", data=encoded)
        images.append(LabelledImage(source, instances, size))
    return Labels(SKELETON, images)


def write_figures(
    folder: str | os.PathLike[str], count: int, seed: int = 0, *, objects: int = 1
) -> Labels:
    """`draw_figures` as image files in ``folder``, with their COCO labels in ``labels.json``."""
    labels = draw_figures(count, seed, objects=objects)
    for image in labels:
        path = Path(folder, image.source.name)
        write_image(path, read_image(image.source))
        image.source = ImageSource(path.name, path)
    write_labels(labels, Path(folder, "labels.json"))
    return replace(labels, path=Path(folder, "labels.json"))


def moving_figures(
    frames: int, seed: int = 0, *, objects: int = 1
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """RGB frames of figures in smooth motion, each with its ``(objects, points, 2)`` truth."""
    rng = np.random.default_rng(seed)
    size = _size(objects)
    backdrop = _clutter(size, rng)
    phases = rng.uniform(0, 2 * np.pi, (objects, _PARAMETERS))
    speeds = rng.uniform(0.03, 0.09, (objects, _PARAMETERS))
    for frame in range(frames):
        poses = _poses(np.sin(phases + speeds * frame), size)
        yield _render(backdrop, poses, rng), poses


def _size(objects: int) -> Size:
    return 64 + 128 * max(objects, 1), 160


def _poses(parameters: np.ndarray, size: Size) -> np.ndarray:
    """Points for numbers between -1 and 1, each figure within its own strip of the image."""
    poses = np.zeros((len(parameters), len(SKELETON), 2))
    for strip, (xy, (*swings, lean, growth, x, y)) in enumerate(
        zip(poses, parameters, strict=True)
    ):
        cell = np.array([size[0] / len(parameters), size[1]])
        xy[0] = cell * (strip + 0.5, 0.5) + (cell / 2 - _REACH) * (x, y)
        for bone, (_, start, end), swing in zip(_BONES, _STICKS, swings, strict=True):
            length, _, rest, freedom = bone[3:7]
            angle = np.radians(rest + freedom * swing + 12 * lean)
            step = length * (1 + 0.08 * growth) * np.array([np.sin(angle), np.cos(angle)])
            xy[end] = xy[start] + step
    return poses


def _clutter(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Soft patches of colour under sticks and discs that could pass for parts."""
    patches = rng.integers(70, 190, (4, 5, 3), dtype=np.uint8)
    canvas = cv2.resize(patches, size, interpolation=cv2.INTER_CUBIC)
    for _ in range(size[0] * size[1] // 1200):
        start, colour = rng.uniform((0, 0), size), rng.integers(30, 230, 3)
        end = start + rng.normal(0, 14, 2) * (rng.random() < 0.7)
        _stroke(canvas, start, end, colour, int(rng.integers(2, 9)))
    return canvas


def _render(backdrop: np.ndarray, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    canvas = backdrop.copy()
    for xy in poses:
        for bone, (name, start, end) in zip(_BONES, _STICKS, strict=True):
            thickness, colour = bone[4], np.array(bone[7])
            strokes = [(xy[start], thickness), (xy[end], 15 if name == "head" else thickness + 2)]
            for outline, paint in ((2, colour // 4), (0, colour)):
                for origin, width in strokes:
                    _stroke(canvas, origin, xy[end], paint, width + outline)
    noise = rng.standard_normal(canvas.shape, np.float32) * 4
    return np.clip(canvas + noise, 0, 255).astype(np.uint8)


def _stroke(
    canvas: np.ndarray, start: np.ndarray, end: np.ndarray, colour: np.ndarray, width: int
) -> None:
    ends = np.rint(np.array([start, end]) * 2**_SUBPIXEL_BITS).astype(int).tolist()
    cv2.line(canvas, *ends, colour.tolist(), width, cv2.LINE_AA, _SUBPIXEL_BITS)
