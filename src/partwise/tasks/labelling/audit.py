"""Finding label errors: points that a cross-validated model confidently puts elsewhere."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from partwise.data.labels import ImageSource, Labels
from partwise.evaluation.duplicates import duplicate_pairs, preview
from partwise.evaluation.evaluate import evaluate
from partwise.evaluation.metrics import Evaluation, Match
from partwise.evaluation.splits import folds
from partwise.recipes import fit
from partwise.support.errors import InputError, listing
from partwise.support.progress import Progress, silent
from partwise.training.options import Options
from partwise.training.samples import read_pyramids

log = logging.getLogger(__name__)

_LEAST_IMAGES = 4
#: A score is the model's confidence times log2 of the error over its usual size, summed over the
#: points involved. A sure point must be about five times its usual error off to be listed.
_LISTED = 2.2
#: Two labels are swapped if exchanging them leaves less than this share of both errors.
_EXPLAINED = 0.4
#: No label is expected to be more exact than this share of the object's size.
_LEAST_ERROR = 0.004
_DUPLICATE_SCORE = 3.0
_OUTSIDE_SCORE = 4.0


@dataclass(frozen=True)
class Suspect:
    """A label that deserves a second look.

    Attributes
    ----------
    index
        The image's place in the labels.
    parts
        The points concerned, the worst first; none for a duplicate.
    score
        Higher for a surer and larger mistake.
    instance
        Which of the image's objects, from 0; None if it has only one, or for a duplicate.
    swaps
        The pairs of points that seem to be exchanged.
    """

    image: ImageSource
    index: int
    kind: Literal["swapped", "misplaced", "outside", "duplicate"]
    parts: tuple[str, ...]
    reason: str
    score: float
    instance: int | None = None
    swaps: tuple[tuple[str, str], ...] = ()

    @property
    def part(self) -> str | None:
        return self.parts[0] if self.parts else None

    def as_dict(self) -> dict[str, Any]:
        frame = {} if self.image.frame is None else {"frame": self.image.frame}
        which = {} if self.instance is None else {"object": self.instance + 1}
        facts = {"image": self.image.name, **frame, **which, "part": self.part}
        facts["reason"] = self.reason
        return facts | {"kind": self.kind, "parts": self.parts, "score": round(self.score, 2)}

    def __str__(self) -> str:
        which = "" if self.instance is None else f", object {self.instance + 1}"
        return f"{self.image}{which}: {self.reason}"


def audit(
    labels: Labels, options: Options, fold_count: int, progress: Progress = silent
) -> list[Suspect]:
    """Train on all but each fold in turn, and list what is suspect, the worst first."""
    if fold_count < 2:
        raise InputError(f"Cannot audit with {fold_count} folds. Ask for 2 or more.")
    usable = labels.labelled()
    if len(usable) < _LEAST_IMAGES:
        raise InputError(
            f"{labels.origin} has {len(usable)} labelled images, too few to check against each "
            f"other. Label at least {_LEAST_IMAGES}."
        )
    previews = read_pyramids(usable, range(len(usable)), False, lambda _, one: preview(one))
    pairs = duplicate_pairs(usable, list(previews))
    # Only copies stay together: other frames of one video are the best evidence.
    numbers = np.arange(len(usable))
    for earlier, later in pairs:
        numbers[later] = numbers[earlier]
    matches: list[Match] = []
    split = folds(numbers, fold_count, np.random.default_rng(options.seed))
    for number, fold in enumerate(split, 1):
        if held := _can_hold_out(usable, fold):
            rest = usable.subset(sorted(set(range(len(usable))) - set(held)))
            report = partial(_in_fold, progress, f"Fold {number} of {len(split)}")
            detector = fit(rest, replace(options, accept_predictions=True), report)
            matches += evaluate(detector, usable.subset(held), report).matches
    found = suspects(labels, Evaluation(labels.skeleton, matches)) if matches else []
    places = _places(labels)
    for earlier, later in pairs:
        first, copy = usable.images[earlier].source, usable.images[later]
        reason = f"duplicate of {first}"
        found.append(
            Suspect(copy.source, places[id(copy)], "duplicate", (), reason, _DUPLICATE_SCORE)
        )
    return sorted(found, key=lambda suspect: -suspect.score)


def suspects(labels: Labels, evaluation: Evaluation) -> list[Suspect]:
    """At most one suspect for each object, from any model's evaluation on these labels."""
    errors = np.ma.masked_invalid(evaluation.errors)
    overall = float(np.ma.median(errors))
    # Half-way to the overall figure, since a point's own comes from few labels, some of them wrong.
    usual = np.sqrt(np.ma.median(errors, axis=0).filled(overall) * overall)
    places, names = _places(labels), labels.skeleton.names
    found = []
    for match in evaluation.matches:
        mistakes = sorted(_mistakes(match, usual, names), key=lambda mistake: -mistake[0])
        if mistakes:
            score, kind = mistakes[0][:2]
            parts = tuple(
                dict.fromkeys(names[point] for mistake in mistakes for point in mistake[2])
            )
            reason = "; ".join(mistake[3] for mistake in mistakes)
            source, place, objects = (
                match.image.source,
                places[id(match.image)],
                match.image.objects,
            )
            instance = objects.index(match.truth) if len(objects) > 1 else None
            swapped = [names[p] for one in mistakes if one[1] == "swapped" for p in one[2]]
            swaps = tuple(zip(swapped[::2], swapped[1::2], strict=True))
            found.append(Suspect(source, place, kind, parts, reason, score, instance, swaps))
    return sorted(found, key=lambda suspect: -suspect.score)


def _mistakes(
    match: Match, usual: np.ndarray, names: Sequence[str]
) -> Iterator[tuple[float, Any, list[int], str]]:
    """Each kind of mistake in one object: its score, kind, points and a sentence."""
    truth, pose = match.truth, match.pose
    beyond = (truth.xy < -1.5) | (truth.xy > np.add(match.size, 0.5))
    if outside := np.flatnonzero(truth.visible & beyond.any(axis=1)).tolist():
        named = listing([names[point] for point in outside])
        yield _OUTSIDE_SCORE, "outside", outside, f"{named} outside the image"
    if pose is None:
        return
    spread = np.sqrt(np.trace(pose.covariance, axis1=1, axis2=2)) / 2
    floor = _LEAST_ERROR * match.object_size
    scale = np.sqrt(usual**2 + spread**2 + floor**2)
    gaps = np.linalg.norm(truth.xy[:, None] - pose.xy, axis=2)  # [label, prediction]
    own = gaps.diagonal()
    scores = np.nan_to_num(pose.confidence * np.log2(np.maximum(own / scale, 1))) * truth.visible
    scores[outside] = 0

    exchanged = (gaps < _EXPLAINED * own) & (_EXPLAINED * own[:, None] > gaps.T)
    pair_scores = np.triu(exchanged * (scores[:, None] + scores), 1)
    swaps: list[tuple[int, int]] = []
    strongest = float(pair_scores.max())
    while pair_scores.max() > _LISTED * (0.5 if swaps else 1.2):
        a, b = divmod(int(pair_scores.argmax()), len(names))
        swaps.append((a, b))
        pair_scores[[a, b]] = pair_scores[:, [a, b]] = scores[[a, b]] = 0
    if swaps:
        named = listing([f"{names[a]} with {names[b]}" for a, b in swaps])
        yield strongest, "swapped", [point for pair in swaps for point in pair], f"swapped {named}"
    if far := [int(point) for point in np.argsort(-scores) if scores[point] > _LISTED]:
        named = listing([f"{names[point]} by {own[point]:.0f} px" for point in far])
        yield float(scores[far[0]]), "misplaced", far, f"misplaced {named}"


def _places(labels: Labels) -> dict[int, int]:
    return {id(image): index for index, image in enumerate(labels)}


def _in_fold(progress: Progress, fold: str, stage: str, done: float, total: float | None) -> None:
    progress(f"{fold}. {stage}", done, total)


def _can_hold_out(labels: Labels, fold: np.ndarray) -> list[int]:
    """Those of a fold that can be held out while the rest still label every point."""
    located = np.array([np.any([one.located for one in image.objects], axis=0) for image in labels])
    left, held = located.sum(axis=0), []
    for index in fold.tolist():
        if (left > located[index]).all() or not left.all():
            left -= located[index]
            held.append(index)
        else:
            log.warning(
                "%s was not checked: it alone teaches a point.", labels.images[index].source
            )
    return held
