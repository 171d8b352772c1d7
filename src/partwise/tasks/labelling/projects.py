"""A folder's own labels: finding them, and giving each set a file of its own to be edited in."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from partwise.data.labels import Labels
from partwise.formats import is_label_file
from partwise.formats.common.detection import detect_format
from partwise.formats.common.image_files import safe_name
from partwise.formats.deeplabcut.config import CONFIG, read_config
from partwise.support.errors import InputError
from partwise.tasks.labelling.origin import is_same_origin, origin_of
from partwise.tasks.labelling.saved_state import SavedState
from partwise.tasks.labelling.store import FILE_NAME, LabelStore

_STEM = Path(FILE_NAME).stem
#: A DeepLabCut project's pictures with points drawn on them, and its other outputs.
_DRAWN = re.compile(
    r"labeled-data/[^/]+_labeled/|evaluation-results|dlc-models|training-datasets"
    r"|videos/(plot-poses/|.*_(labeled|full)\.\w+$)"
)


def is_own_file(path: Path) -> bool:
    """Whether ``path`` is named like a file that the page saves labels in."""
    return path.name.startswith(_STEM) and path.suffix == ".json"


def labels_in(folder: Path, out: Path, loose: bool) -> list[Path]:
    """What to read for the labels in ``folder``: a project or, with ``loose``, any label files."""
    if origin := SavedState(out / FILE_NAME).origin:
        earlier = out / origin.path
        if earlier.exists() and earlier.resolve().is_relative_to(folder.resolve()):
            return [earlier]
    files = [one for one in sorted(folder.iterdir()) if is_label_file(one) and not is_own_file(one)]
    if projects := [one for one in files if one.suffix in (".yaml", ".yml") and _label_files(one)]:
        return projects
    if not loose:
        return []
    inside = [one for one in _label_files(folder) if not is_own_file(one)]
    if inside:
        return inside if len(inside) == 1 else [folder]
    return [one for one in files if _label_files(one)]


def is_drawn_on(path: Path, folder: Path) -> bool:
    """Whether a picture that was found in ``folder`` is an output of the project there."""
    return bool(_DRAWN.match(path.relative_to(folder).as_posix())) and (folder / CONFIG).is_file()


def individuals(*places: Path) -> list[str]:
    """The names of the animals in a DeepLabCut project that one of ``places`` lies in."""
    for place in places:
        for folder in [place, *place.absolute().parents[:3]]:
            with suppress(InputError):
                if names := read_config(folder).individuals:
                    return names
    return []


def started_from(path: Path, original: Labels) -> bool:
    """Whether the labels at ``path`` are edits of the file that ``original`` was read from."""
    earlier = SavedState(path).origin
    return earlier is not None and is_same_origin(earlier, origin_of(original, path.parent))


def labels_path(folder: Path, original: Labels) -> Path:
    """Where edits of the labels ``original`` go. Two label files never share one place."""
    main = folder / FILE_NAME
    return _first(folder, lambda path: started_from(path, original)) or (
        main if SavedState(main).origin is None else _unused(folder, original)
    )


def corrections_path(folder: Path, predictions: Labels, exactly: bool) -> Path:
    """Where corrected predictions go: with any labels of the same points.

    Unless ``exactly``, those may since have been renamed, added to or reordered.
    """
    names = predictions.skeleton.names

    def has_the_points(path: Path) -> bool:
        ours = LabelStore(path).labels.skeleton.names
        return ours == names or (not exactly and set(names) <= {*ours, *SavedState(path).renamed})

    main = folder / FILE_NAME
    return _first(folder, has_the_points) or (
        _unused(folder, predictions) if main.exists() else main
    )


def _first(folder: Path, fits: Callable[[Path], bool]) -> Path | None:
    return next(filter(fits, sorted(folder.glob(f"{_STEM}*.json"), key=lambda p: p.stem)), None)


def _unused(folder: Path, original: Labels) -> Path:
    def choices() -> Iterator[Path]:
        stem = f"{_STEM}-{safe_name(Path(original.origin).stem)}"
        yield folder / f"{stem}.json"
        yield from (folder / f"{stem}-{number}.json" for number in count(2))

    return next(path for path in choices() if not path.exists())


def _label_files(path: Path) -> list[Path]:
    with suppress(InputError, OSError):
        return detect_format(path)[1]
    return []
