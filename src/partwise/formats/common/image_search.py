"""Finding the images that a label file names, after the project has moved.

A name is first followed as a path, ignoring letter case and extension. Only if that fails is its
file searched for, and then the match has to be beyond doubt: labels must never land on another
image that happens to share a name, as the frames of different videos and projects do. So all paths
start from one root, which the working folder has no say in unless the label file lies within it.
"""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from partwise.media.folders import IMAGE_SUFFIXES, VIDEO_SUFFIXES, walk_files

#: How far above a label file its project's root may be.
_ANCESTORS = 3
#: A label file may lie in a home folder, so the search that nobody asked for is bounded.
_NEARBY_DEPTH = 3
_NEARBY_FOLDERS = 2_000
_LABEL_FOLDERS = {
    "annotations",
    "annotation",
    "labels",
    "json",
    "landmarks",
    "tps",
    "xml",
    "shapes",
}
_IMAGE_FOLDERS = {"images", "image", "imgs", "img", "photos", "pictures", "frames", "videos"}
#: A folder with one of these may be a project of its own.
_LABEL_SUFFIXES = (".json", ".csv", ".h5", ".slp", ".tps", ".xml", ".yaml")
#: The rank of a match that followed the whole path, above any that shares only its end.
_WHOLE_PATH = 1_000


class _Name(NamedTuple):
    folders: tuple[str, ...]
    file: str
    stem: str
    suffix: str


#: A folder and a name in it. Making a ``Path`` of each of 100,000 files is slow.
_File = tuple[Path, str]
#: How well a file fits a name: the folders they share, then the fit of the file's own name.
_Match = tuple[tuple[int, int], _File]


def folded(text: str) -> str:
    """``text`` in one letter case and Unicode form, for comparing file names across systems."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def split_suffix(file: str) -> tuple[str, str]:
    """A name without its image or video extension, and that extension in lower case."""
    stem, dot, ending = file.rpartition(".")
    suffix = dot + ending.lower()
    return (stem, suffix) if suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES else (file, "")


class ImageFinder:
    """Looks under ``images`` first, then from ``base``, the folder that names start from."""

    def __init__(self, base: Path, images: Path | None) -> None:
        self._base = self._root = base.resolve()
        self._images = images = None if images is None else images.resolve()
        self._named_folders: set[str] = set()
        self._entries = cache(_entries)
        self._listing = cache(lambda folder: _by_stem(self._files(folder)))
        self._follow = cache(self._follow_folders)
        self._place = cache(self._named_folder)
        self._project = cache(self._other_project)
        self._first_place = cache(self._files_in_first_place)
        self._under_images = cache(
            lambda: _by_stem((path.parent, path.name) for path in walk_files(images or ""))
        )
        self._nearby = cache(lambda: _by_stem(self._nearby_files()))

    def locate(self, names: Iterable[str], aliases: dict[str, str]) -> dict[str, list[Path]]:
        """For each name: its file, nothing if it is missing, or the files it may equally be."""
        names = list(names)
        exact = list(takewhile(bool, map(self._exactly, names)))
        if len(exact) == len(names):
            return dict(zip(names, exact, strict=True))
        parsed = {name: _parse(name) for name in names}
        self._root = self._find_root(list(parsed.values()))
        self._named_folders = {folded(name.folders[-1]) for name in parsed.values() if name.folders}
        matches = {parts: self._matches(parts, self._root) for parts in parsed.values()}
        self._drop_strays(matches)
        seconds = {
            parts: _parse(aliases[name])
            for name, parts in parsed.items()
            if name in aliases and len(matches[parts]) != 1
        }
        tried = matches | {second: self._matches(second, self._base) for second in seconds.values()}
        if seconds:
            self._drop_strays(tried)
        for parts, second in seconds.items():
            if len(tried[second]) == 1:
                matches[parts] = [((0, 0), tried[second][0][1])]
        _resolve_conflicts(matches)
        return {
            name: [folder / file for _, (folder, file) in matches[parts]]
            for name, parts in parsed.items()
        }

    def _exactly(self, name: str) -> list[Path]:
        """The file of just this name in the first place to look, as in a project that is whole."""
        route, slash, file = name.replace("\\", "/").rpartition("/")
        folder, files = self._first_place(route + slash)
        return [folder / file] if file in files else []

    def _files_in_first_place(self, route: str) -> tuple[Path, set[str]]:
        folders = _parse(route).folders
        first = (
            self._follow(self._images, folders)
            if self._images
            else self._place(self._base, folders)
        )
        return (first, set(self._entries(first)[1])) if first else (self._base, set())

    def _find_root(self, names: list[_Name]) -> Path:
        """The nearest folder, from the label file's upwards, that relative paths lead from."""
        relative = [name for name in names if name.folders and not _is_anchored(name.folders)]
        firsts = {folded(name.folders[0]) for name in relative}
        sample = relative[:: len(relative) // 1000 + 1]
        here = Path.cwd().resolve()
        above = [up for n, up in enumerate(self._base.parents) if n < _ANCESTORS or up == here]
        for start in (self._base, *above):
            found = sum(bool(self._in_folder(self._place(start, n.folders), n)) for n in sample)
            # A project further up that has only a few of the names shares them by chance.
            by_chance = 2 * found < len(sample) and self._has_labels(start)
            if found and not by_chance:
                return start
            if firsts & self._entries(start)[0].keys() and folded(start.name) not in _LABEL_FOLDERS:
                break  # The named folder is here, even though its images are not.
        return self._base

    def _named_folder(self, root: Path, folders: tuple[str, ...]) -> Path | None:
        """The folder that a name's path leads to, if there is one."""
        if not folders or folders[0] == "..":
            return self._follow(self._base, folders)
        if not _is_anchored(folders):
            return self._follow(root, folders)
        absolute = Path("/".join(folders) + "/")
        # On Windows, merely listing a share offers the user's credentials to its server.
        known = {folded(place.drive) for place in (self._base, self._images) if place}
        if absolute.drive.startswith("\\") and folded(absolute.drive) not in known:
            return None
        return absolute if absolute.is_absolute() and self._entries(absolute)[1] else None

    def _matches(self, name: _Name, root: Path) -> list[_Match]:
        if self._images is not None and (
            found := self._in_folder(self._follow(self._images, name.folders), name)
            or self._search(self._under_images(), name, asked=True)
        ):
            return found
        place = self._place(root, name.folders)
        # If its folder is here without it, a file of that name elsewhere is another.
        if (found := self._in_folder(place, name)) or (place and name.folders):
            return found
        return self._search(self._nearby(), name, asked=False)

    def _drop_strays(self, matches: dict[_Name, list[_Match]]) -> None:
        """Drop matches that a search found in another project, or away from the other images."""
        if all(found[0][0][0] == _WHOLE_PATH for found in matches.values() if found):
            return
        sure = [(name, *found[0]) for name, found in matches.items() if len(found) == 1]
        followed = {name.folders for name, (shared, _), _ in sure if shared == _WHOLE_PATH}
        searched = {name: file[0] for name, (shared, _), file in sure if shared != _WHOLE_PATH}
        foreign = {name for name, folder in searched.items() if self._is_foreign(name, folder)}
        for name, folder in searched.items():
            if (name in foreign and len(foreign) < len(sure)) or (
                name.folders in followed and not self._was_asked_for(folder)
            ):
                matches[name] = []

    def _is_foreign(self, name: _Name, folder: Path) -> bool:
        """Whether ``folder`` lies in another project than ours, which the name does not mention."""
        project = self._project(folder)
        return project is not None and folded(project.name) not in map(folded, name.folders)

    def _other_project(self, folder: Path) -> Path | None:
        # The user vouches for the given folder, unless it holds many projects, ours among them.
        if self._was_asked_for(folder) and (
            folder.is_relative_to(self._base) or self._images not in self._base.parents
        ):
            return None
        others = takewhile(lambda up: not self._base.is_relative_to(up), (folder, *folder.parents))
        return next(filter(self._has_labels, others), None)

    def _has_labels(self, folder: Path) -> bool:
        below, files = self._entries(folder)
        return folded(folder.name) not in _IMAGE_FOLDERS and (
            not _LABEL_FOLDERS.isdisjoint(below)
            or any(file.lower().endswith(_LABEL_SUFFIXES) for file in files)
        )

    def _was_asked_for(self, folder: Path) -> bool:
        return self._images is not None and folder.is_relative_to(self._images)

    def _follow_folders(self, start: Path, folders: tuple[str, ...]) -> Path | None:
        for name in folders:
            if name == "..":
                start = start.parent
                continue
            present = self._entries(start)[0].get(folded(name), [])
            if name not in present and len(present) != 1:
                return None
            start /= name if name in present else present[0]
        return start

    def _files(self, folder: Path) -> Iterator[_File]:
        return ((folder, file) for file in self._entries(folder)[1])

    def _in_folder(self, folder: Path | None, name: _Name) -> list[_Match]:
        files = self._listing(folder).get(name.stem, ()) if folder else ()
        return _best([((_WHOLE_PATH, fit), file) for file in files if (fit := _fit(name, file[1]))])

    def _search(self, index: dict[str, list[_File]], name: _Name, asked: bool) -> list[_Match]:
        matches = []
        for folder, file in index.get(name.stem, ()):
            fit, shared = _fit(name, file), _shared_folders(name, folder)
            if not fit or (shared and not asked and self._is_foreign(name, folder)):
                continue
            if shared or self._is_plausible(name, folder, fit, asked):
                matches.append(((shared, fit), (folder, file)))
        return _best(matches)

    def _is_plausible(self, name: _Name, parent: Path, fit: int, asked: bool) -> bool:
        """Whether a file in a folder of another name can be the one that is meant."""
        folder = folded(parent.name)
        if name.folders and folder in self._named_folders:
            return False
        if parent in (self._base, self._images):
            return True
        if name.folders and (
            folded(name.folders[-1]) in self._entries(parent.parent)[0]
            or folded(parent.parent.name) in map(folded, name.folders[-2:-1])
        ):
            return False  # A sibling of the named folder, such as another video's frames.
        # Elsewhere, a file with another extension is as likely to be a mask or a preview.
        return asked or fit > 1 or folder in _IMAGE_FOLDERS

    def _nearby_files(self) -> Iterator[_File]:
        level = [self._base.parent if folded(self._base.name) in _LABEL_FOLDERS else self._base]
        for _ in range(_NEARBY_DEPTH + 1):
            for folder in level:
                yield from self._files(folder)
            below = (
                folder / name
                for folder in level
                for names in self._entries(folder)[0].values()
                for name in names
                if not name.startswith(".")
            )
            level = list(islice(below, _NEARBY_FOLDERS + 1))
            if len(level) > _NEARBY_FOLDERS:
                return  # Searching only some of them could hide a second match.


def _parse(name: str) -> _Name:
    *folders, file = name.replace("\\", "/").split("/")
    stem, suffix = split_suffix(file)
    kept = [part for index, part in enumerate(folders) if part != "." and (part or index < 2)]
    return _Name(tuple(kept), file, folded(stem), suffix)


def _is_anchored(folders: tuple[str, ...]) -> bool:
    """Whether a path says where it starts: at a drive, at the top, or above the label file."""
    return folders[0] in ("", "..") or folders[0].endswith(":")


def _entries(folder: Path) -> tuple[dict[str, list[str]], list[str]]:
    """A folder's subfolders by their folded names, and its files."""
    folders, files = defaultdict(list), []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir():
                    folders[folded(entry.name)].append(entry.name)
                else:
                    files.append(entry.name)
    except (OSError, ValueError):
        pass  # A place that cannot be listed holds nothing for us.
    return folders, files


def _by_stem(files: Iterable[_File]) -> dict[str, list[_File]]:
    index = defaultdict(list)
    for file in files:
        index[folded(split_suffix(file[1])[0])].append(file)
    return index


def _fit(name: _Name, file: str) -> int:
    """3 for the same file name, 2 for another case, 1 for another extension, 0 for no match."""
    if file == name.file:
        return 3
    suffix = split_suffix(file)[1]
    if suffix == name.suffix:
        return 2
    return int(suffix in (VIDEO_SUFFIXES if name.suffix in VIDEO_SUFFIXES else IMAGE_SUFFIXES))


def _shared_folders(name: _Name, folder: Path) -> int:
    """How many of the innermost folders agree."""
    count = 0
    for named, actual in zip(reversed(name.folders), reversed(folder.parts), strict=False):
        if folded(named) != folded(actual):
            break
        count += 1
    return count


def _best(matches: list[_Match]) -> list[_Match]:
    if len(matches) < 2:
        return matches
    top = max(rank for rank, _ in matches)
    return sorted(match for match in matches if match[0] == top)


def _resolve_conflicts(matches: dict[_Name, list[_Match]]) -> None:
    """Give a file that several names led to only to the one that fits it best, if one does."""
    claims = defaultdict(list)
    for name, found in matches.items():
        if len(found) == 1:
            ((rank, file),) = found
            claims[file].append((rank, name))
    for rivals in claims.values():
        if len(rivals) > 1:
            rivals.sort(reverse=True)
            top = rivals[0][0]
            certain = top == (_WHOLE_PATH, 3) or top > rivals[1][0]
            for rank, name in rivals:
                if rank < top or not certain:
                    matches[name] = []
