"""The progress callback that long jobs take. Only the command line prints."""

from collections.abc import Callable

#: Called with a stage's description, the work done, and the total if known.
Progress = Callable[[str, float, float | None], None]


def silent(stage: str, done: float, total: float | None) -> None:
    """Ignore progress."""


def retitled(progress: Progress, title: str) -> Progress:
    """Progress under another title. What follows a colon, such as a solver's bounds, is kept."""
    return lambda stage, *counts: progress(title + "".join(stage.partition(":")[1:]), *counts)
