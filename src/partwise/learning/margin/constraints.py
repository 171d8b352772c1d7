"""From labelled examples to positives, and to the poses that count as negatives."""

from collections.abc import Sequence

import numpy as np

from partwise.inference.semiring import FORBIDDEN
from partwise.learning.examples import Example
from partwise.learning.margin.problem import Negative, Positive
from partwise.model.parts import PartModel
from partwise.model.states import States

#: Unless an example says otherwise, a state is right within this many strides of the label, both
#: at its position and this far along it.
_NEAR, _ALONG = 3.0, 6.0


def positive(model: PartModel, example: Example) -> Positive:
    """The labelled pose. Parts with no target take their best states under the model's weights."""
    targets, encoded = example.targets, example.encoded
    pose = np.array([-1 if m is None else m.states[m.shares.argmax()] for m in targets])
    if (pose < 0).any():
        unaries = model.unaries(encoded)
        for part, (unary, states) in enumerate(zip(unaries, encoded.states, strict=True)):
            if pose[part] >= 0:
                unary[:] = FORBIDDEN
                unary.flat[pose[part]] = 0
            elif part in example.hidden and states.hidden.any():
                unaries[part] = np.where(states.hidden, unary, FORBIDDEN)
        pose = model.beliefs(encoded, unaries, soft=False).decode()
    return Positive(encoded, pose)


def negatives(examples: Sequence[Example], every_part: bool = False) -> list[Negative]:
    """The examples' poses that have a wrong part or, with ``every_part``, no part in its place.

    The true pose is never among them, or zero weights would be optimal.
    """
    found = [_negative(example, every_part) for example in examples]
    return [one for one in found if one is not None and one.copies]


def _negative(example: Example, every_part: bool) -> Negative | None:
    wrong, barred, moved = {}, dict(example.excluded), False
    for part, (states, target) in enumerate(
        zip(example.encoded.states, example.targets, strict=True)
    ):
        if target is None:
            continue
        right = example.right.get(part)
        if right is None:
            right = _near(states, target.states[[target.shares.argmax()]])
        wrong[part] = np.ones(np.prod(states.shape), bool)
        wrong[part][right] = wrong[part][target.states] = False
        if every_part:
            placed = ~wrong[part] & ~_flat(states.hidden, states)
            placed[barred.get(part, [])] = True
            # A part whose few candidates are all right has to keep them.
            if not placed.all():
                barred[part], moved = np.flatnonzero(placed), True
    if not (moved if every_part else wrong):
        return None
    return Negative(example.encoded, None if every_part else wrong, barred)


def _near(states: States, truth: np.ndarray) -> np.ndarray:
    hidden = _flat(states.hidden, states)
    near = hidden == hidden[truth]
    for reach in (0.0, _ALONG * states.stride):
        gaps = states.squared_gaps(states.place(truth, reach)[0], reach)
        near &= ~(_flat(gaps, states) > (_NEAR * states.stride) ** 2)
    return np.flatnonzero(near)


def _flat(values: np.ndarray, states: States) -> np.ndarray:
    return np.broadcast_to(values, states.shape).ravel()
