"""Reading the labelled images on every core, keeping of each only what training needs."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from partwise.data.labels import Labels
from partwise.data.progress import Progress
from partwise.data.workers import threads
from partwise.features.picture import Picture
from partwise.media.shots import Shot, still_shots

Kept = TypeVar("Kept")


def read_pictures(
    labels: Labels, indices: Sequence[int], colour: bool, keep: Callable[[int, Picture], Kept]
) -> Iterator[Kept]:
    """``keep(index, picture)`` for some of the images, in order."""

    def read(job: tuple[int, Shot]) -> Kept:
        return keep(job[0], Picture(job[1].read()))

    shots = still_shots((labels.images[index].source for index in indices), colour)
    with threads() as mapper:
        yield from mapper(read, zip(indices, shots, strict=True))


def read_within(
    budget: float,
    labels: Labels,
    colour: bool,
    keep: Callable[[int, Picture], tuple[Kept, float]],
    progress: Progress,
) -> dict[int, Kept]:
    """What is kept of each image by index, until the bytes that ``keep`` reports pass a budget."""
    kept: dict[int, Kept] = {}
    order, spent = _reading_order(len(labels)), 0.0
    for index, (one, cost) in zip(order, read_pictures(labels, order, colour, keep), strict=True):
        kept[index], spent = one, spent + cost
        progress("Reading images", len(kept), len(labels))
        if spent > budget:
            break
    return kept


def _reading_order(count: int) -> list[int]:
    """Interleaved sweeps, so that stopping early still leaves images from the whole file."""
    sweeps = min(count // 100 + 1, 8)
    return [index for start in range(sweeps) for index in range(start, count, sweeps)]


def budget_note(used: int, labels: Labels) -> list[str]:
    """A sentence for the model's summary, if images were left out."""
    return [f"Only {used} of the images fit in the memory budget."] * (used < len(labels))
