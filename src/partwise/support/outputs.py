"""Overwrite protection: the one rule for every output file.

A file that exists is replaced only with ``overwrite``, or when partwise wrote exactly those bytes
and is making the same thing anew. An input is never replaced, nor a file of another kind.

What was written is known from a record of each file, in a hidden folder beside it.
"""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from partwise.support.errors import InputError
from partwise.support.files import (
    atomic_path,
    file_identity,
    replace_file,
    scratch_file,
    temporary_path,
)

RECORDS_FOLDER = ".partwise-outputs"
#: The kinds of output that could be taken for images to work on.
OVERLAY, PLOT, COPY = "an overlay", "a plot", "a copied picture"
#: The part of its inputs that a command uses: by axis, the first index and the one after the last.
#: An axis that is not named is used whole.
Extent = Mapping[str, Sequence[float]]


class OccupiedError(InputError):
    """Something that must be kept is where an output would go."""


class Source(NamedTuple):
    """An input that an output was made from: one entry of its provenance.

    Attributes
    ----------
    path
        In full, or the name of what has no file.
    frame
        None for the whole file.
    content
        A digest, to tell it from a later file of the same name. May be empty.
    """

    path: str
    frame: int | None = None
    content: str = ""


@dataclass(frozen=True)
class OutputFile:
    """A file to write.

    Attributes
    ----------
    kind
        What it is, as messages say it: "a model".
    sources
        An earlier file is the same thing if it is of this kind and made from none but these.
    is_kind
        Whether a file's content is of this kind; None if that cannot be told. By default the
        extension settles it.
    is_intact
        For files that carry their own checksum, and so need no record.
    """

    path: Path
    kind: str
    sources: frozenset[Source] = frozenset()
    is_kind: Callable[[Path], bool | None] = lambda _: True
    is_intact: Callable[[Path], bool] | None = None


@dataclass(frozen=True)
class OutputRecord:
    """What partwise last wrote at ``path``, which was then in ``folder``."""

    path: Path
    kind: str
    sha256: str
    folder: str
    sources: list[Source]
    extent: Extent = field(default_factory=dict)
    settings: str = ""

    @property
    def unchanged(self) -> bool:
        """Whether the file still has the bytes that were written."""
        with suppress(OSError):
            return _digest(self.path) == self.sha256
        return False

    def places(self, source: Source) -> list[str]:
        """Where a source was, and where it is if it has moved together with the output."""
        if (folder := os.path.realpath(self.path.parent)) != self.folder:
            with suppress(ValueError):  # No path leads from one drive to another.
                route = os.path.relpath(source.path, self.folder)
                return [source.path, os.path.normpath(Path(folder, route))]
        return [source.path]

    def lacking(self, sources: frozenset[Source]) -> Source | None:
        """The first of the recorded sources that ``sources`` does not include."""
        for old in self.sources:
            if old not in sources and sources.isdisjoint(
                (place, frame, old.content)
                for place in self.places(old)
                for frame in (old.frame, None)
            ):
                return old
        return None

    def exceeds(self, extent: Extent) -> bool:
        """Whether it was made from some part of its sources that ``extent`` leaves out."""
        for axis, (low, high) in extent.items():
            old_low, old_high = self.extent.get(axis, (0, math.inf))
            if old_low < low or old_high > high:
                return True
        return False


class Guard:
    """Applies the rule to the outputs of one command that reads the files ``inputs``.

    Its ``extent`` and ``settings``, which are all else that decides the outputs, are recorded.
    """

    def __init__(
        self,
        overwrite: bool = False,
        inputs: Iterable[Path | None] = (),
        extent: Extent | None = None,
        settings: str = "",
    ) -> None:
        self.overwrite, self.extent, self.settings = overwrite, dict(extent or {}), settings
        self._inputs = list(filter(None, inputs))
        self._identities: set[object] | None = None

    def check(self, *targets: OutputFile) -> None:
        """Raise ``InputError`` now, before any long work, unless all can be written."""
        for target in targets:
            self._require_replaceable(target)
        for path in {target.path.parent: target.path for target in targets}.values():
            require_writable(path)

    @contextmanager
    def writing(self, target: OutputFile) -> Iterator[Path]:
        """Yield a temporary path, which takes the target's place if the rule still allows that."""
        path = _record_path(target.path)
        record = temporary_path(path.parent)
        try:
            with atomic_path(target.path) as temporary:
                yield temporary
                if not temporary.exists():
                    return
                self._require_replaceable(target)
                if target.is_intact is not None:
                    return
                # The record waits until the file is in place, but takes its space first.
                path.parent.mkdir(exist_ok=True)
                content = {
                    "kind": target.kind,
                    "sha256": _digest(temporary),
                    "folder": os.path.realpath(target.path.parent),
                    "sources": sorted(target.sources, key=str),
                    "extent": self.extent,
                    "settings": self.settings,
                }
                record.write_text(json.dumps(content), "ascii")
            replace_file(record, path)
        finally:
            with suppress(OSError):
                record.unlink()

    def remove(self, target: OutputFile) -> None:
        """Delete what is left of an earlier output, if the rule would allow replacing it."""
        if target.path.exists():
            self._require_replaceable(target)
            target.path.unlink()
            _record_path(target.path).unlink(missing_ok=True)

    def _require_replaceable(self, target: OutputFile) -> None:
        path = target.path
        if (identity := file_identity(path)) is None:
            return
        if self._identities is None:
            self._identities = set(map(file_identity, self._inputs))
        if identity in self._identities:
            raise OccupiedError(f"{path} is one of the inputs. Choose another name for the output.")
        if not path.is_file():
            what = "a folder" if path.is_dir() else "a device"
            raise OccupiedError(f"{path} is {what}. Name a file for {target.kind}.")
        objection = path.stat().st_size and _objection(target, self.extent)
        if objection and not self.overwrite:
            raise OccupiedError(f"{path} {objection}. Choose another name, or give --overwrite.")
        try:
            path.open("rb+").close()
        except OSError as error:
            raise OccupiedError(
                f"Cannot replace {path}: {error.strerror}. It is read-only, or open in another "
                "program. Close it, or choose another name."
            ) from None


def require_writable(path: Path) -> None:
    """Raise ``InputError`` if no file can be made beside ``path``."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch_file(path.parent).close()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def read_record(path: Path) -> OutputRecord | None:
    """The record of the output at ``path``; None if there is none that can be read."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        content = json.loads(_record_path(path).read_bytes())
        return OutputRecord(
            path, **content | {"sources": [Source(*one) for one in content["sources"]]}
        )
    return None


def _objection(target: OutputFile, extent: Extent) -> str | None:
    """Why the file that is there needs ``overwrite``, if it does. Another kind of file raises."""
    path, record = target.path, read_record(target.path)
    if target.is_intact is not None and target.is_intact(path):
        return None
    recorded = record is not None and record.kind == target.kind
    if record is not None and record.unchanged:
        if recorded:
            if lost := record.lacking(target.sources):
                return f"was made from {lost.path}, and not from what is given now"
            return "holds what --frames or --crop leaves out" if record.exceeds(extent) else None
        objection = f"is {record.kind}"
    elif record is not None:
        objection = "has been changed since partwise wrote it"
    else:
        objection = "exists, and partwise has no record of writing it"
    is_kind = target.is_kind(path)
    if not (recorded if is_kind is None else is_kind):
        raise OccupiedError(
            f"{path} exists and is not {target.kind}, so it is never replaced. "
            "Choose another name, or move it away."
        )
    return objection


def _record_path(path: Path) -> Path:
    return path.parent / RECORDS_FOLDER / f"{path.name}.record"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
