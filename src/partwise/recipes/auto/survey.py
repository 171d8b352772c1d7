"""What the labels alone say about an object: its shape, sizes, angles and symmetry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from partwise.data.labels import Labels
from partwise.media.images import image_size
from partwise.model.frame import FREE, Frame, Placement
from partwise.recipes.auto.twins import twins_by_name, twins_by_symmetry

#: No point is taken to be steadier than this share of the object's size.
_STEADIEST = 0.015
_ORIGIN = np.zeros(2)


@dataclass(frozen=True, eq=False)
class Survey:
    """The labelled objects seen as one shape, moved about.

    Attributes
    ----------
    placements
        Where the frame lies on each object.
    shapes : (objects, points, 2) array
        Each object in the frame, with its unlabelled points filled in from the others.
    size, side, relative
        The usual size in pixels of an object in an image whose geometric mean side is ``side``,
        and whether it grows with the image.
    log_sizes
        Each object's size against the usual one for its image.
    any_angle
        The object has no usual way up.
    symmetry
        Each point's twin, if an object's mirror image is as likely as the object itself.
    """

    frame: Frame
    placements: Sequence[Placement]
    shapes: np.ndarray
    size: float
    side: float
    relative: bool
    image_size: np.ndarray
    log_sizes: np.ndarray
    any_angle: bool
    symmetry: tuple[int, ...]


def survey_labels(labels: Labels, mirror: bool | None = None) -> Survey:
    """Study the labelled objects. ``mirror`` overrules the test of whether they are symmetric."""
    xy = np.array([instance.xy for image in labels for instance in image.objects])
    counts = [len(image.objects) for image in labels]
    image_sizes = np.repeat([i.size or image_size(i.source) for i in labels], counts, axis=0)
    names = labels.skeleton.names
    sides = np.sqrt(image_sizes.prod(axis=1))
    named = twins_by_name(names)
    frame, placements = _procrustes(xy, sides, ())
    either_way = _procrustes(xy, sides, named or tuple(range(len(names))))
    if _faces_either_way(xy, (frame, placements), either_way):
        frame, placements = either_way

    sizes = np.log([placement.size for placement in placements])
    side = float(np.median(sides))
    relative = bool(_spread(sizes - np.log(sides)) < 0.9 * _spread(sizes))
    expected = sides / side if relative else np.ones(len(xy))
    size = float(np.exp(np.median(sizes - np.log(expected))))
    expected = expected * size

    angles = np.array([placement.angle for placement in placements])
    # Parts that move independently also turn the best fit, but they leave it a poor one.
    any_angle = _spread(angles) > max(0.35, 4 * np.sqrt(np.median(frame.variances)))
    frame = replace(
        frame,
        size_spread=float(np.hypot(_typical(sizes - np.log(expected)), 0.05)),
        angle_spread=FREE if any_angle else float(np.hypot(_typical(angles), 0.05)),
    )
    for _ in range(2):
        frame, placements = _realign(frame, xy, expected, [p.mirrored for p in placements])
    frame, placements = _realign(frame, xy, expected, [p.mirrored for p in placements])
    shapes = _in_frame(frame, xy, placements)
    symmetry = () if frame.twins or mirror is False else _symmetry(frame, shapes, named)
    if mirror and not (symmetry or frame.twins):
        symmetry = named or twins_by_symmetry(frame.shape)
    log_sizes = np.log([placement.size for placement in placements] / expected)
    return Survey(
        frame,
        placements,
        _filled(shapes, frame),
        size,
        side,
        relative,
        np.median(image_sizes, axis=0),
        log_sizes,
        any_angle,
        symmetry,
    )


def _procrustes(
    xy: np.ndarray, sides: np.ndarray, twins: tuple[int, ...]
) -> tuple[Frame, list[Placement]]:
    """The mean shape under any similarity, and with ``twins`` under reflection too."""
    known = np.isfinite(xy).all(axis=2)
    extents = (np.nanmax(xy, axis=1) - np.nanmin(xy, axis=1)).max(axis=1)
    # A lone point has no size of its own; its surroundings stand in for it.
    expected = np.where(
        extents > 0, extents, np.median(extents[extents > 0]) if extents.any() else sides / 5
    )
    fullest = np.flatnonzero(known.sum(axis=1) == known.sum(axis=1).max())
    seed = fullest[np.argsort(expected[fullest])[len(fullest) // 2]]
    start = np.nan_to_num((xy[seed] - np.nanmean(xy[seed], axis=0)) / expected[seed])
    frame = Frame(start, np.where(known[seed], 0.01, 1e3), twins=twins)
    mirrored = [False] * len(xy)
    for _ in range(6):
        if twins:
            misfits = [_misfits(frame, xy, expected, way) for way in (False, True)]
            mirrored = (misfits[1] < misfits[0]).tolist()
        frame, placements = _realign(frame, xy, expected, mirrored)
        # Keep the frame one unit across, and the way up that most objects are.
        turn = sum(np.exp(1j * (-p.angle if p.mirrored else p.angle)) for p in placements)
        points = (frame.shape - frame.shape.mean(axis=0)) @ [1, 1j] * np.exp(1j * np.angle(turn))
        shape = np.column_stack([points.real, points.imag])
        frame = replace(
            frame, shape=shape / (np.median(extents / [p.size for p in placements]) or 1)
        )
    return _realign(frame, xy, expected, mirrored)


def _realign(
    frame: Frame, xy: np.ndarray, expected: np.ndarray, mirrored: Sequence[bool]
) -> tuple[Frame, list[Placement]]:
    placements = [frame.place(*one) for one in zip(xy, expected, mirrored, strict=True)]
    shapes = _in_frame(frame, xy, placements)
    counts = np.isfinite(shapes[..., 0]).sum(axis=0)
    shape = (np.nansum(shapes, axis=0) + 1e-9 * frame.shape) / (counts[:, None] + 1e-9)
    squares = np.nansum((shapes - shape) ** 2, axis=(0, 2))
    # Weighting by variance feeds on itself until two points decide everything; pooling stops it.
    pooled = np.median(squares / np.maximum(counts, 1))
    variances = (squares + 2 * squares.max() / len(xy)) / (counts + 1) + pooled / 2 + _STEADIEST**2
    return replace(frame, shape=shape, variances=variances), placements


def _in_frame(frame: Frame, xy: np.ndarray, placements: Sequence[Placement]) -> np.ndarray:
    views = (placement.view(1, (1, 1), _ORIGIN) for placement in placements)
    return np.array([frame.upright(one, view) for one, view in zip(xy, views, strict=True)])


def _misfits(frame: Frame, xy: np.ndarray, expected: np.ndarray, mirrored: bool) -> np.ndarray:
    """How far each object is from the mean shape, counting a large turn against it."""
    placements = [frame.place(*one, mirrored) for one in zip(xy, expected, strict=True)]
    gaps = np.linalg.norm(_in_frame(frame, xy, placements) - frame.shape, axis=2)
    return np.nanmean(gaps, axis=1) + 0.02 * np.abs([placement.angle for placement in placements])


def _faces_either_way(
    xy: np.ndarray,
    one_way: tuple[Frame, list[Placement]],
    either_way: tuple[Frame, list[Placement]],
) -> bool:
    """Whether some objects fit far better mirrored, as side views of animals do."""
    before, after = (
        np.nanmean(np.linalg.norm(_in_frame(frame, xy, placements) - frame.shape, axis=2), axis=1)
        for frame, placements in (one_way, either_way)
    )
    flipped = np.mean([placement.mirrored for placement in either_way[1]])
    return bool(min(flipped, 1 - flipped) >= 0.05 and after.mean() + 0.01 < 0.75 * before.mean())


def _spread(values: np.ndarray) -> float:
    return float(np.abs(values - np.median(values)).mean() * 1.25)


def _typical(values: np.ndarray) -> float:
    """A standard deviation that ignores the odd ones out."""
    return float(np.median(np.abs(values - np.median(values))) * 1.48)


def _symmetry(frame: Frame, shapes: np.ndarray, named: tuple[int, ...] | None) -> tuple[int, ...]:
    """The twins, if mirrored objects lie as near the labelled ones as those do to each other."""
    few = shapes[:: len(shapes) // 200 + 1]
    unpaired = tuple(range(len(frame.shape)))
    for twins in [named] if named else [unpaired, twins_by_symmetry(frame.shape)]:
        mirror = replace(frame, twins=twins)
        reflected = _in_frame(mirror, few, [mirror.place(one, 1.0, True) for one in few])
        # Without names to vouch for it, a pairing must be plain from the mean shape too.
        lopsided = np.nanmean(np.linalg.norm(np.nanmean(reflected, axis=0) - frame.shape, axis=1))
        as_likely = _nearest(reflected, few) < 1.3 * _nearest(few, few) + 0.02
        if lopsided < 0.025 or (named and (as_likely or lopsided < 0.08)):
            return twins
    return ()


def _nearest(shapes: np.ndarray, others: np.ndarray) -> float:
    """The typical distance from a shape to the nearest of the others but its own."""
    gaps = np.linalg.norm(shapes[:, None] - others, axis=3)
    shared = np.isfinite(gaps).sum(axis=2)
    means = np.where(shared, np.nansum(gaps, axis=2) / np.maximum(shared, 1), 1.0)
    if len(shapes) > 1:
        np.fill_diagonal(means, np.inf)
    return float(np.median(means.min(axis=1)))


def _filled(shapes: np.ndarray, frame: Frame) -> np.ndarray:
    """Unlabelled points at their most likely places under a Gaussian over whole shapes."""
    flat = (shapes - frame.shape).reshape(len(shapes), -1)
    known, filled = np.isfinite(flat), np.nan_to_num(flat)
    covariance = filled.T @ filled / len(flat)
    noise = 0.2 * np.diag(np.repeat(frame.variances, 2))
    for row, have in zip(filled, known, strict=True):
        if not have.all():
            solved = np.linalg.solve((covariance + noise)[np.ix_(have, have)], row[have])
            row[~have] = covariance[np.ix_(~have, have)] @ solved
    return filled.reshape(shapes.shape) + frame.shape
