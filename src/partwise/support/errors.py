"""`InputError`, which means "fix the input", and helpers that word or raise it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

_LISTED = 12


class InputError(ValueError):
    """Bad input. The message is one line that names the file, the cause and the remedy."""


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for a job that needs an optional dependency."""
    return InputError(
        f"{purpose} needs the '{extra}' extra. In the partwise folder, run: "
        f'pip install ".[{extra}]"'
    )


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or raise `missing_extra`."""
    try:
        return import_module(module)
    except ImportError:
        raise missing_extra(extra, purpose) from None


@contextmanager
def as_input_error(message: str) -> Iterator[None]:
    """Report whatever a file-reading library raises on damaged data as ``message``."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(message) from error


def first_of(problems: Sequence[str]) -> InputError:
    """An error that gives the first problem and counts the rest."""
    others = f" ({len(problems) - 1} more records have problems.)" if len(problems) > 1 else ""
    return InputError(problems[0] + others)


def listing(names: Sequence[object]) -> str:
    """Names joined by commas for a message, cut short if there are many."""
    return ", ".join(map(str, names[:_LISTED])) + (", ..." if len(names) > _LISTED else "")
