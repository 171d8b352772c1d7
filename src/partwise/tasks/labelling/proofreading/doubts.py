"""The places in a video's tracks that deserve a look.

Some come from the tracker's own confidences. Others come from the motion alone, since most tools
save no confidence in an identity. Distances are in the objects' usual size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from partwise.data.pose import DOUBTFUL
from partwise.tasks.labelling.proofreading.tracks import Tracks, finite_mean

Kind = Literal[
    "trade",
    "jump",
    "identity",
    "handover",
    "contact",
    "missing",
    "end",
    "pose",
    "confidence",
    "point",
]

#: What names a doubtful place from one search to the next: its kind and its frames.
Place = tuple[str, int, int, int]

#: The least score of each kind, which adds up to 1 to it. A swap spoils every later frame.
_RANKS: dict[Kind, float] = {
    "trade": 5,
    "jump": 4,
    "identity": 3,
    "handover": 3,
    "missing": 1,
    "end": 1,
    "pose": 1,
    "confidence": 1,
    "contact": 0.5,
    "point": 0,
}
IDENTITY_KINDS = ("trade", "jump", "identity", "handover", "contact")
#: A step is a jump if it is over this many sizes, and this many times the steps around it.
_JUMP, _SUDDEN = 0.5, 4
#: Two objects have traded places if the exchange leaves less than this share of both steps.
_EXPLAINED, _LEAST_TRADED = 0.5, 0.1
#: Centres this near could have changed identities without any jump.
_CONTACT = 0.3
#: Flagged frames of one kind are one place if they are no further apart than this.
_SAME_PLACE = 12


@dataclass(frozen=True)
class DoubtfulPlace:
    """Frames ``start`` to ``stop - 1``, of which ``frame`` is the one to look at.

    ``point`` is the one that jumps or is least sure, where the rest of its object is not in doubt.
    """

    kind: Kind
    start: int
    stop: int
    frame: int
    tracks: tuple[int, ...]
    score: float
    point: int | None = None

    @property
    def place(self) -> Place:
        return self.kind, self.start, self.stop, self.frame


class _Flags(NamedTuple):
    """Runs of frames, their two tracks or one twice, and from 0 to 1 how bad each run is."""

    start: np.ndarray
    stop: np.ndarray
    first: np.ndarray
    second: np.ndarray
    severity: np.ndarray


def find_doubts(tracks: Tracks) -> list[DoubtfulPlace]:
    """In order of time."""
    if not len(tracks.frame):
        return []
    by_kind: dict[Kind, list[_Flags]] = {}
    for kind, flags in _all_flags(tracks):
        by_kind.setdefault(kind, []).append(flags)
    found = [
        doubt
        for kind, batches in by_kind.items()
        for doubt in _places(kind, _Flags(*map(np.concatenate, zip(*batches, strict=True))))
    ]
    found = [_with_point(one, tracks) if one.kind in ("pose", "point") else one for one in found]
    return sorted(found, key=lambda doubt: (doubt.frame, -doubt.score))


def _all_flags(tracks: Tracks) -> Iterator[tuple[Kind, _Flags]]:
    frame, track, xy = tracks.frame, tracks.track, tracks.xy
    previous, following = _neighbours(tracks)
    centres, size = tracks.centres(), _usual_size(xy)
    elapsed = frame - frame[previous]
    usual = max(int(np.median(elapsed)), 1)

    def between(a: np.ndarray, b: np.ndarray, severity: np.ndarray) -> _Flags:
        return _Flags(frame[a], frame[a] + 1, track[a], track[b], severity)

    def alone(flagged: np.ndarray, severity: np.ndarray) -> _Flags:
        return between(flagged, flagged, severity[flagged])

    def is_sudden(values: np.ndarray) -> np.ndarray:
        around = np.fmin(values[previous], values[following])
        # After an absence, an object may well be further away.
        return values > np.fmax(_JUMP, _SUDDEN * around) * np.fmax(elapsed / usual, 1)

    moves = (xy - xy[previous]) / size
    step, shift = finite_mean(_length(moves)), finite_mean(moves)
    traded = np.zeros(len(frame), bool)
    knows_identities = not np.isnan(tracks.identity_confidence).all()
    for a, b in _pairs(frame):
        if not knows_identities:
            overlap = 1 - _length(centres[a] - centres[b]) / size / _CONTACT
            yield "contact", between(*(values[overlap > 0] for values in (a, b, overlap)))
        moved = np.fmin(step[a], step[b]) > _LEAST_TRADED
        a, b = a[moved], b[moved]
        exchanged = finite_mean(_length(xy[a] - xy[previous[b]]))
        exchanged += finite_mean(_length(xy[b] - xy[previous[a]]))
        share = exchanged / size / (step[a] + step[b])
        a, b, share = (values[share < _EXPLAINED] for values in (a, b, share))
        traded[a] = traded[b] = True
        yield "trade", between(a, b, 1 - share)

    # One stray point moves the mean of a few, but only a jump moves them all.
    distance = np.nan_to_num(np.fmin(_length(shift), np.fmin.reduce(_length(moves), axis=1)))
    jumped = is_sudden(distance)
    yield "jump", alone(jumped & ~traded, distance / (1 + distance))
    # What is left of a step once the whole object's is taken away: a flip, or a stray point.
    bent = np.nan_to_num(np.fmax.reduce(_length(moves - shift[:, None]), axis=1))
    yield "pose", alone(is_sudden(bent) & ~jumped & ~traded, bent / (1 + bent))
    identity, confidence = tracks.identity_confidence, finite_mean(tracks.confidence)
    yield "identity", alone(identity < DOUBTFUL, 1 - identity / DOUBTFUL)
    yield "confidence", alone(confidence < DOUBTFUL, 1 - confidence / DOUBTFUL)
    unsure = (tracks.confidence < DOUBTFUL).any(axis=1)
    yield "point", alone(unsure & (confidence >= DOUBTFUL), 1 - confidence)
    back = np.flatnonzero(elapsed > usual)
    absence = elapsed[back] / (elapsed[back] + _SAME_PLACE * usual)
    left = frame[previous[back]] + usual
    yield "missing", _Flags(left, frame[back], track[back], track[back], absence)

    rows = np.arange(len(frame))
    ends = rows[(following == rows) & (frame < frame[-1])]
    new, old = _handovers(rows[previous == rows], ends, frame, centres)
    yield "handover", between(new, old, 1 / (frame[new] - frame[old]))
    ends = np.setdiff1d(ends, old)
    gone = frame[ends] + usual
    yield "end", _Flags(gone, gone + 1, track[ends], track[ends], np.full(len(ends), 0.9))


def _handovers(
    starts: np.ndarray, ends: np.ndarray, frame: np.ndarray, centres: np.ndarray
) -> np.ndarray:
    """(2, pairs) rows: where a track starts, and the nearest end of an earlier one, each once."""
    pairs, free = [], np.ones(len(ends), bool)
    for start in starts:
        (earlier,) = np.nonzero(free & (frame[ends] < frame[start]))
        if len(earlier):
            nearest = earlier[_length(centres[ends[earlier]] - centres[start]).argmin()]
            pairs.append((start, ends[nearest]))
            free[nearest] = False
    return np.array(pairs, int).reshape(-1, 2).T


def _places(kind: Kind, flags: _Flags) -> Iterator[DoubtfulPlace]:
    low, high = np.minimum(flags.first, flags.second), np.maximum(flags.first, flags.second)
    order = np.lexsort((flags.start, high, low))
    columns = flags.start, flags.stop, low, high, flags.severity
    start, stop, low, high, severity = (column[order] for column in columns)
    # Each trade needs a swap of its own, however soon the next one comes.
    apart = start[1:] - stop[:-1] >= (0 if kind == "trade" else _SAME_PLACE)
    ends = np.flatnonzero(apart | (np.diff(low) != 0) | (np.diff(high) != 0)) + 1
    for first, end in pairwise([0, *ends.tolist(), len(start)] if len(start) else []):
        worst = first + int(severity[first:end].argmax())
        yield DoubtfulPlace(
            kind,
            int(start[first]),
            int(stop[end - 1]),
            int(start[first if kind in ("jump", "pose") else worst]),
            tuple(dict.fromkeys((int(low[first]), int(high[first])))),
            _RANKS[kind] + float(severity[worst]),
        )


def _with_point(doubt: DoubtfulPlace, tracks: Tracks) -> DoubtfulPlace:
    rows = tracks.rows(doubt.frame - _SAME_PLACE, doubt.frame + 1)
    own = tracks.track[rows] == doubt.tracks[0]
    if doubt.kind == "point":
        return replace(doubt, point=int(np.nanargmin(tracks.confidence[rows][own][-1])))
    xy = tracks.xy[rows][own][-2:]
    return replace(doubt, point=int(np.nan_to_num(_length(xy[-1] - xy[0])).argmax()))


def _neighbours(tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Each row's previous and next in its track, or itself at an end."""
    order = np.argsort(tracks.track, kind="stable")
    joined = np.diff(tracks.track[order]) == 0
    previous, following = np.arange(len(order)), np.arange(len(order))
    previous[order[1:][joined]] = order[:-1][joined]
    following[order[:-1][joined]] = order[1:][joined]
    return previous, following


def _pairs(frame: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Every two rows of one frame, in batches that are no longer than the table."""
    for apart in range(1, np.bincount(frame).max()):
        first = np.flatnonzero(frame[apart:] == frame[:-apart])
        yield first, first + apart


def _usual_size(xy: np.ndarray) -> float:
    """The median longer side of an object's box. Single points count as 20 pixels across."""
    some = xy[:: max(len(xy) // 2000, 1)]
    sides = (np.fmax.reduce(some, axis=1) - np.fmin.reduce(some, axis=1)).max(axis=1)
    return float(np.median(sides[sides > 0])) if (sides > 0).any() else 20.0


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2)
