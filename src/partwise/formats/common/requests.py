"""The arguments of every format's reader and writer, and the errors for malformed files."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from partwise.data.labels import LabelledImage
from partwise.data.skeleton import Skeleton
from partwise.support.errors import InputError, first_of, listing
from partwise.support.files import text_file

#: What Python raises when a parsed file does not have the structure that its format prescribes.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


@dataclass
class ReadRequest:
    """What a format's ``read`` is given.

    Attributes
    ----------
    path
        The file or folder that the user named.
    files
        The label files to read.
    base
        The folder that image names start from. A reader may move it before naming any.
    curve_points
        How many equally spaced points to read from each curve, if the user chose.
    aliases
        A second name to look for where an image's own is not found.
    problems
        One message for each record that was left out.
    """

    path: Path
    files: list[Path]
    base: Path
    images: Path | None = None
    category: str | None = None
    curve_points: int | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    _routes: dict[str, str] = field(default_factory=dict)

    def choose(self, categories: Sequence[str]) -> str:
        """The class of object to read, from those that the file holds."""
        if not categories:
            raise self.no_points()
        if self.category is None and len(categories) == 1:
            return categories[0]
        if self.category is None:
            raise InputError(
                f"{self.path} labels several classes ({listing(categories)}). "
                "Pick one with --category."
            )
        matches = [name for name in categories if name == self.category] or [
            name for name in categories if name.casefold() == self.category.casefold()
        ]
        if len(matches) != 1:
            raise InputError(
                f"{self.path} has no points of class {self.category!r}. "
                f"Give --category one of: {listing(categories)}."
            )
        return matches[0]

    def no_points(self) -> InputError:
        """The error for a file that gave nothing to work with."""
        if self.problems:
            return first_of(self.problems)
        return InputError(f"{self.path} holds no labelled points. Label some and export it again.")

    def name_beside(self, file: Path, name: str) -> str:
        """An image's name as given in one of ``files``, restated from ``base``."""
        name = name.replace("\\", "/")
        if name.startswith("/") or name[1:2] == ":":
            return name
        folder = str(file).removesuffix(file.name)
        if folder not in self._routes:
            try:
                self._routes[folder] = os.path.relpath(file.parent, self.base)
            except ValueError:  # It is on another drive.
                self._routes[folder] = str(file.parent.absolute())
        return os.path.normpath(f"{self._routes[folder]}/{name}").replace("\\", "/")

    @contextmanager
    def record(self, file: object) -> Iterator[None]:
        """Read one record or file of many: if it is at fault, note that and carry on."""
        try:
            yield
        except InputError as error:
            self.problems.append(str(error))
        except (OSError, *_MALFORMED) as error:
            self.problems.append(str(_read_error(error, file, "labels")))


@dataclass
class WriteRequest:
    """What a format's ``write`` is given.

    Attributes
    ----------
    images
        In the format's own coordinates, each source's ``name`` being what to write. One pass only.
    individuals
        The names to make room for, in order, whether or not any object has them.
    provenance
        Which model made predictions, and from which video.
    drafts
        Whether a person will correct the predictions, and so needs even the doubtful points.
    stage
        Gives the path to write in place of each file, so that all of them appear together.
    discard
        Deletes a file of an earlier output once the new one is in place.
    """

    path: Path
    format: str
    skeleton: Skeleton
    images: Iterable[LabelledImage]
    predicted: bool
    individuals: Sequence[str] = ()
    provenance: dict[str, str] = field(default_factory=dict)
    flip_indices: tuple[int, ...] = ()
    drafts: bool = False
    stage: Callable[[Path], Path] = Path
    discard: Callable[[Path], None] = Path.unlink

    def open(self, path: Path | None = None) -> AbstractContextManager[IO[str]]:
        """The output as a text file, or another of its files."""
        return text_file(self.stage(path or self.path))


@contextmanager
def well_formed(file: object, kind: str) -> Iterator[None]:
    """Report a file that cannot be opened, or lacks its format's structure, as bad input."""
    try:
        yield
    except InputError:
        raise
    except (OSError, *_MALFORMED) as error:
        raise _read_error(error, file, kind) from error


def _read_error(error: BaseException, file: object, kind: str) -> InputError:
    if isinstance(error, OSError):
        return InputError(f"Cannot read {file}: {error.strerror or error}. Check it.")
    cause = f"an entry lacks {error}" if isinstance(error, KeyError) else str(error)
    return InputError(
        f"Cannot read {file} as {kind}: {' '.join(cause.split())[:150]}. Export it again."
    )
