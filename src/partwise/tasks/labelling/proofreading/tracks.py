"""A video's objects as one table, in which identities can be exchanged quickly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import count

import numpy as np

from partwise.data.labels import Instance, Labels


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each object in each frame, in order of frame. Changes make a new table.

    Attributes
    ----------
    names
        Of each track. A lone object may have none.
    frame, track : (rows,) int arrays
    instance : (rows,) array of Instance
        As read or corrected; ``track`` overrides its identity.
    xy : (rows, points, 2) float32 array
        NaN where a point is not visible.
    confidence : (rows, points) float32 array
    identity_confidence : (rows,) float32 array
        Both are NaN where the file has none, and the first where a point is not visible.
    """

    names: list[str | None]
    frame: np.ndarray
    track: np.ndarray
    instance: np.ndarray
    xy: np.ndarray
    confidence: np.ndarray
    identity_confidence: np.ndarray

    @staticmethod
    def of(labels: Labels) -> "Tracks":
        """From frames in order. Objects without names are linked by their nearness."""
        rows = [(image.source.frame or 0, one) for image in labels for one in image.objects]
        instances = [one for _, one in rows]
        names = list(dict.fromkeys(one.identity for one in instances if one.identity))
        numbers = {name: number for number, name in enumerate(names)}
        track = [numbers.get(one.identity or "", -1) for one in instances]
        table = _table(
            [*names], [frame for frame, _ in rows], track, instances, len(labels.skeleton)
        )
        return table._linked() if -1 in track else table

    def rows(self, start: int, stop: int) -> slice:
        """Those of the frames ``start`` to ``stop - 1``."""
        return slice(*np.searchsorted(self.frame, (start, stop)).tolist())

    def objects(self, frame: int) -> list[Instance]:
        """One frame's, in the order of their tracks and under those names."""
        rows = self.rows(frame, frame + 1)
        pairs = sorted(zip(self.track[rows].tolist(), count(), self.instance[rows]))
        return [
            one if one.identity == self.names[track] else replace(one, identity=self.names[track])
            for track, _, one in pairs
        ]

    def swapped(self, frame: int, first: str, second: str) -> "Tracks":
        """With two names exchanged from ``frame`` on. Either may be absent there, or new."""
        names = list(dict.fromkeys([*self.names, first, second]))
        a, b = names.index(first), names.index(second)
        becomes = np.arange(len(names))
        becomes[[a, b]] = b, a
        track = np.where(self.frame >= frame, becomes[self.track], self.track)
        return replace(self, names=names, track=track)

    def renamed(self, old: str | None, new: str) -> "Tracks":
        return replace(self, names=[new if name == old else name for name in self.names])

    def corrected(self, frame: int, objects: Sequence[Instance]) -> "Tracks":
        """With ``objects`` in the place of one frame's."""
        names = list(dict.fromkeys([*self.names, *(one.identity for one in objects)]))
        track = [names.index(one.identity) for one in objects]
        new = _table(names, [frame] * len(objects), track, objects, self.xy.shape[1])
        rows, columns = self.rows(frame, frame + 1), {}
        for column in (field.name for field in fields(self) if field.name != "names"):
            old = getattr(self, column)
            pieces = old[: rows.start], getattr(new, column), old[rows.stop :]
            columns[column] = np.concatenate(pieces)
        return Tracks(names, **columns)

    def centres(self, rows: slice = slice(None)) -> np.ndarray:
        """(rows, 2): the mean of each object's visible points."""
        return finite_mean(self.xy[rows])

    def unused_names(self) -> Iterator[str]:
        names = (f"individual{number}" for number in count(1))
        return (name for name in names if name not in self.names)

    def _linked(self) -> "Tracks":
        """Give each row without a track the one whose last unnamed object was nearest."""
        from scipy.optimize import linear_sum_assignment

        unnamed, track = np.flatnonzero(self.track < 0), self.track.copy()
        groups = np.split(unnamed, np.flatnonzero(np.diff(self.frame[unnamed])) + 1)
        most, centres = max(map(len, groups)), np.nan_to_num(self.centres())
        if most == 1 and not self.names:
            return replace(self, names=[None], track=np.zeros_like(track))
        last = np.full((most, 2), np.nan)
        for rows in groups:
            gaps = np.linalg.norm(centres[rows, None] - last, axis=2)
            chosen = linear_sum_assignment(np.nan_to_num(gaps, nan=1e9))[1]
            track[rows], last[chosen] = len(self.names) + chosen, centres[rows]
        spare = self.unused_names()
        return replace(self, names=[*self.names, *(next(spare) for _ in last)], track=track)


def finite_mean(values: np.ndarray) -> np.ndarray:
    """The mean over axis 1 of what is not NaN; NaN, with no warning, where all is."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        # Over a short middle axis, einsum is several times quicker than sum.
        total = np.einsum("ij...->i...", np.where(known, values, 0))
        return total / np.einsum("ij...->i...", known.astype(values.dtype))


def _table(
    names: list[str | None],
    frame: list[int],
    track: list[int],
    instances: Sequence[Instance],
    points: int,
) -> Tracks:
    shape, unknown = (len(instances), points), np.full(points, np.nan)
    xy = np.array([one.xy for one in instances], np.float32).reshape(*shape, 2)
    visible = np.array([one.visible for one in instances], bool).reshape(shape)
    # An object that is wholly hidden still has its best guess.
    shown = visible | ~visible.any(axis=1, keepdims=True)
    scores = [unknown if one.confidence is None else one.confidence for one in instances]
    confidence = np.array(scores, np.float32).reshape(shape)
    xy[~shown] = np.nan
    confidence[np.isnan(xy[..., 0])] = np.nan
    return Tracks(
        names,
        np.array(frame, int),
        np.array(track, int),
        np.fromiter(instances, object, len(instances)),
        xy,
        confidence,
        np.array([one.identity_confidence for one in instances], np.float32),
    )
