"""Telling files apart, and writing them so that a crash or a full disk leaves the old one whole."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from partwise.support.errors import InputError

_TEMPORARY = re.compile(r"\.partwise-[0-9a-f]{12}(\.|$)")
#: On Windows, virus scanners and cloud folders open each new file for a moment, which blocks this.
_REPLACING_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same extension. If it is written, it replaces ``path``.

    Such a temporary path is yielded as it is, so that calls nest and errors name the real file.
    """
    target = Path(path)
    if _TEMPORARY.match(target.name):
        yield target
        return
    temporary = temporary_path(target.parent, target.suffix)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            if temporary.exists():
                with temporary.open("rb+") as written:
                    os.fsync(written.fileno())
                replace_file(temporary, target)
        finally:
            with suppress(OSError):
                temporary.unlink()
    except OSError as error:
        locked = isinstance(error, PermissionError) and os.path.exists(target)  # noqa: PTH110
        remedy = "close the program that has it open" if locked else "free space"
        raise InputError(
            f"Cannot write {target}: {error.strerror or error}. Choose another place or {remedy}."
        ) from error


@contextmanager
def text_file(path: Path) -> Iterator[IO[str]]:
    """Open a UTF-8 file for writing, atomically."""
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def replace_file(new: Path, old: Path) -> None:
    """Rename ``new`` to ``old``, waiting up to 2 s for another program to let go of either."""
    for pause in _REPLACING_PAUSES:
        with suppress(PermissionError):
            new.replace(old)
            return
        time.sleep(pause)
    new.replace(old)


def temporary_path(folder: Path, suffix: str = "") -> Path:
    """An unused, hidden name in ``folder``."""
    return folder / f".partwise-{secrets.token_hex(6)}{suffix}"


def scratch_file(folder: Path) -> IO[str]:
    """A text file in ``folder`` to write and read back, which goes when it is closed.

    On Windows, `tempfile` takes an unwritable folder for a clash of names and retries for hours.
    """

    def opener(path: str, flags: int) -> int:
        descriptor = os.open(path, flags | getattr(os, "O_TEMPORARY", 0), 0o600)
        if os.name != "nt":
            Path(path).unlink()
        return descriptor

    return open(temporary_path(folder), "x+", encoding="utf-8", opener=opener)


def file_identity(path: Path) -> object:
    """A key that is equal for every path to one file; None if there is no such file."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    # Some network drives give every file the number 0.
    if not status.st_ino:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    """A file's size and times, which change when it is rewritten; None if it is not there."""
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
