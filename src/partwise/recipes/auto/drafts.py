"""Locators trained with some images held out, on which every choice and estimate rests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from partwise.data.lazy import cached_property
from partwise.data.workers import Mapper
from partwise.evaluation.calibrate import Trial, run_trials
from partwise.model.locator import Locator
from partwise.recipes.auto.subjects import Collection, Subject

#: Held-out images tried for each draft, at most.
_MOST_TRIED = 50
#: An error counts as no more than this share of the object's size when drafts are compared, so
#: that one lost object does not decide between them.
_WORST = 0.3


@dataclass(frozen=True, eq=False)
class Draft:
    """A locator that has seen only ``subjects``, and how it does on the images ``held``."""

    locator: Locator
    subjects: Sequence[Subject]
    held: Sequence[int]
    collection: Collection
    mapper: Mapper

    @staticmethod
    def holding_out(
        fold: np.ndarray,
        train: Callable[[Sequence[Subject]], Locator],
        collection: Collection,
        mapper: Mapper,
    ) -> "Draft":
        subjects = [subject for subject in collection.subjects if subject.image not in fold]
        held = fold[:: (len(fold) - 1) // _MOST_TRIED + 1].tolist()
        return Draft(train(subjects), subjects, held, collection, mapper)

    def having(self, locator: Locator) -> "Draft":
        return replace(self, locator=locator)

    @cached_property
    def trials(self) -> list[Trial]:
        return run_trials(self.locator, self.collection.whole(self.held), self.mapper, False)


def trials_of(drafts: Sequence[Draft]) -> list[Trial]:
    return [trial for draft in drafts for trial in draft.trials]


def misses(drafts: Sequence[Draft], after: int = -1) -> np.ndarray:
    """``(n, 2)``: where a pass left each labelled point, from its label, in object sizes."""
    return np.concatenate([_misses(trial, after) for trial in trials_of(drafts)])


def error(offsets: np.ndarray) -> float:
    """The measure by which drafts are compared. A point that was not placed counts as lost."""
    return float(np.fmin(np.hypot(*offsets.T), _WORST).mean())


def gain(before: Sequence[Draft], after: Sequence[Draft]) -> tuple[float, float]:
    """The share of the error that a change removes, and its standard error over the objects."""
    old, new = (np.array([error(_misses(t)) for t in trials_of(some)]) for some in (before, after))
    shares = (old - new) / old.mean()
    return shares.mean(), shares.std() / np.sqrt(len(shares) - 1) if len(shares) > 1 else np.inf


def _misses(trial: Trial, after: int = -1) -> np.ndarray:
    return (trial.path[after] - trial.truth.xy)[trial.truth.located] / trial.size
