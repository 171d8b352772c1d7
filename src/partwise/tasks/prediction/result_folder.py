"""Results in a folder: one for each video, named after it, in the inputs' own tree."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from partwise.data.provenance import sources_of
from partwise.formats import output_format
from partwise.formats.common.image_search import folded
from partwise.formats.common.registry import FORMATS
from partwise.media.folders import is_image, is_tiff, is_video
from partwise.support.errors import InputError, listing
from partwise.support.outputs import Guard, read_record
from partwise.tasks.prediction.destinations import (
    Destinations,
    beside,
    plan_destinations,
    times_file,
)
from partwise.tasks.prediction.inputs import Clip, GatheredInputs, PathLike

#: keypoint-MoSeq and SimBA take every .csv file in a folder for a video's points.
_TIMES_SUFFIX = ".txt"
_STILLS = Path("images")
_SUFFIXES = {suffix: name for name in FORMATS for suffix in FORMATS[name].suffixes or ()}

log = logging.getLogger(__name__)


class FolderPlan(NamedTuple):
    """The ``parts`` to predict, each of which resumes on its own, and results that are ``done``."""

    parts: list[Destinations]
    done: list[Path]


def names_a_folder(out: PathLike) -> bool:
    """Whether it ends in a slash, or is a folder that is not named like a file of results."""
    text = os.fspath(out)
    if text.endswith(("/", os.sep)):
        return True
    return Path(text).suffix.lower() not in _SUFFIXES and os.path.isdir(text)  # noqa: PTH112


def folder_format(folder: PathLike, format: str | None) -> tuple[str, str]:
    """The format that a name or an extension stands for, and the extension of its files."""
    if (suffix := f".{(format or 'csv').lower().lstrip('.')}") in _SUFFIXES:
        return _SUFFIXES[suffix], suffix
    name = output_format(folder, format)
    return name, (FORMATS[name].suffixes or (".tsv",))[0]


def plan_folder(
    gathered: GatheredInputs, folder: Path, format: str | None, overlay: Path | None, guard: Guard
) -> FolderPlan:
    """A prediction for each video or stack that is not done, and one for all other images.

    Raises ``InputError`` unless all that is left to do may be written.
    """
    name, suffix = folder_format(folder, format)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the results.")
    videos = [clip for clip in gathered.clips if _is_video_or_stack(clip)]
    if FORMATS[name].folder and (gathered.alone or not videos):
        # The labels of such a format are themselves a folder.
        return FolderPlan([plan_destinations(gathered, folder, name, overlay, guard)], [])

    def result(place: Path) -> Path:
        if FORMATS[name].folder:
            return folder / place / "data.yaml" if name == "yolo" else folder / place
        return folder / f"{place}{suffix}"

    jobs = [
        ([clip], result(place), _overlay_of(place, overlay, gathered.alone))
        for clip, place in zip(videos, _places(videos, gathered.roots, result), strict=True)
    ]
    done = [out for clips, out, drawn in jobs if _is_done(clips[0], out, drawn, guard)]
    if stills := [clip for clip in gathered.clips if not _is_video_or_stack(clip)]:
        jobs.append((stills, result(_STILLS), overlay))
    plans, finished = [], set(done)
    for clips, out, drawn in jobs:
        if out not in finished:
            part = replace(gathered, clips=clips, alone=True)
            plans.append(plan_destinations(part, out, name, drawn, guard, _TIMES_SUFFIX))
    if edited := [out for out in done if (record := read_record(out)) and not record.unchanged]:
        log.warning("Kept results that were edited since: %s.", listing(edited))
    return FolderPlan(plans, done)


def _is_video_or_stack(clip: Clip) -> bool:
    stack = clip.sources[0].container
    return clip.video or (stack is not None and is_tiff(stack) and clip.is_sequence)


def _places(
    videos: Sequence[Clip], roots: dict[Path, Path], result: Callable[[Path], Path]
) -> list[Path]:
    """Each video's path without its extension, from the folder that holds all the inputs.

    One that has a result under a longer or shorter path keeps it, so that it is never there twice.
    """
    files = [clip.sources[0].path or Path() for clip in videos]
    # Links are not followed: the tree is the one that the user sees.
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    tops = [Path(os.path.abspath(roots.get(file, file.parent))).parts for file in files]  # noqa: PTH100
    alike = takewhile(lambda names: len(set(names)) == 1, zip(*tops, strict=False))
    shared = max(len(list(alike)), 1)

    def choices(path: Path, depth: int) -> list[Path]:
        place = Path(*path.parts[depth:-1], path.stem)
        return [place, place.with_name(f"{path.stem}_{path.suffix[1:]}")]

    def existing(clip: Clip, path: Path) -> Path | None:
        (source,) = sources_of([replace(clip.sources[0], frame=None)], content=False)
        for depth in (shared, *range(1, len(path.parts))):
            for place in choices(path, depth):
                record = read_record(result(place)) if result(place).exists() else None
                if record and any(source.path in record.places(old) for old in record.sources[:1]):
                    return place
        return None

    kept = list(map(existing, videos, paths))
    wanted = [place or choices(path, shared)[0] for place, path in zip(kept, paths, strict=True)]
    uses = Counter(folded(str(place)) for place in (*wanted, _STILLS))
    places = [
        old or (place if uses[folded(str(place))] == 1 else choices(path, shared)[1])
        for old, place, path in zip(kept, wanted, paths, strict=True)
    ]
    for twice, count in Counter(folded(str(place)) for place in places).most_common(1):
        if count > 1:
            raise InputError(f"Two videos would both give {result(Path(twice))}. Rename one.")
    return places


def _overlay_of(place: Path, overlay: Path | None, alone: bool) -> Path | None:
    if overlay is None or is_image(overlay):
        return overlay
    if is_video(overlay):
        return overlay if alone else beside(overlay, "_".join(place.parts))
    return overlay / f"{place}_overlay.mp4"


def _is_done(clip: Clip, out: Path, overlay: Path | None, guard: Guard) -> bool:
    """Whether its files are there, made from these pictures by the same model and settings."""
    sources = sources_of(clip.sources)

    def is_current(path: Path, settings: bool = True) -> bool:
        if (record := read_record(path)) is None or not (path.is_file() and path.stat().st_size):
            return False
        extent = {axis: tuple(ends) for axis, ends in record.extent.items()}
        same = extent == guard.extent and (record.settings == guard.settings or not settings)
        return same and len(record.sources) == len(sources) and not record.lacking(sources)

    if guard.overwrite or (overlay is not None and not is_current(overlay)):
        return False
    times = times_file(out, _TIMES_SUFFIX)
    if out.is_dir():
        return is_current(times)  # It is written last, and stands for a folder of files.
    # Results in several formats share their timestamps.
    return is_current(out) and (not clip.video or is_current(times, settings=False))
