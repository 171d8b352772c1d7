"""A project's config.yaml: what it lists, which label files count, and adding to it."""

import json
import logging
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path, PureWindowsPath
from typing import Any

from partwise.data.skeleton import Skeleton
from partwise.formats.common.documents import read_yaml, text_of
from partwise.formats.deeplabcut.tables import HDF_SUFFIXES, SCORER, SINGLE, Column
from partwise.media.folders import walk_files
from partwise.support.errors import InputError, listing

log = logging.getLogger(__name__)

CONFIG, FRAMES = "config.yaml", "labeled-data"
_VIDEO_SETS = re.compile(
    rb"^video_sets *: *(\{ *\}|null|~|''|(?P<flow>\{))?(?P<rest>[^\r\n]*)", re.M
)
#: What DeepLabCut gives a new project.
_DEFAULTS = {
    "engine": "pytorch",
    "start": 0,
    "stop": 1,
    "numframes2pick": 20,
    "skeleton_color": "black",
    "pcutoff": 0.6,
    "dotsize": 12,
    "alphavalue": 0.7,
    "colormap": "rainbow",
    "TrainingFraction": [0.95],
    "iteration": 0,
    "default_net_type": "resnet_50",
    "default_augmenter": "default",
    "snapshotindex": -1,
    "detector_snapshotindex": -1,
    "batch_size": 8,
    "detector_batch_size": 1,
    "cropping": False,
    "x1": 0,
    "x2": 640,
    "y1": 277,
    "y2": 624,
    "corner2move2": [50, 50],
    "move2corner": True,
}


@dataclass
class Config:
    """The entries of a config.yaml, any of which may be absent."""

    entries: dict[Any, Any]

    @property
    def scorer(self) -> str:
        return text_of(self.entries.get("scorer") or "")

    @property
    def individuals(self) -> list[str]:
        """Empty for a project of one animal."""
        return self._names("individuals") if self.entries.get("multianimalproject") else []

    @property
    def parts(self) -> list[str]:
        return self._names("multianimalbodyparts" if self.individuals else "bodyparts")

    @property
    def unique_parts(self) -> list[str]:
        return self._names("uniquebodyparts") if self.individuals else []

    @property
    def columns(self) -> list[Column]:
        owned = [(owner, part) for owner in self.individuals or [""] for part in self.parts]
        owned += [(SINGLE, part) for part in self.unique_parts]
        return [(owner, part, axis) for owner, part in owned for axis in "xy"]

    @property
    def edges(self) -> list[tuple[str, str]]:
        pairs = (pair for pair in self.entries.get("skeleton") or () if len(pair) == 2)
        return [(text_of(start), text_of(end)) for start, end in pairs]

    @property
    def videos(self) -> dict[str, str]:
        """Each listed video, by the name of its folder of frames."""
        listed = self.entries.get("video_sets") or ()
        return {PureWindowsPath(text_of(video)).stem: text_of(video) for video in listed}

    def holds_as_unique(self, skeleton: Skeleton) -> bool:
        """Whether labels with this skeleton are of the parts that belong to no animal."""
        return set(skeleton.names) <= set(self.unique_parts)

    def _names(self, key: str) -> list[str]:
        names = self.entries.get(key)
        return list(map(text_of, names)) if isinstance(names, list) else []


def read_config(path: Path) -> Config:
    """The configuration of a project given as its YAML file or its folder; else an empty one."""
    file = path if path.suffix.lower() in (".yaml", ".yml") else path / CONFIG
    return Config(read_yaml(file) if file.is_file() else {})


def is_collected(name: str) -> bool:
    """Whether a file is named as those of a person's labels are."""
    return name.lower().startswith("collecteddata")


def project_files(root: Path) -> list[Path]:
    """The label files of a project, or of one of its folders: one for each scorer and folder."""
    if (root / FRAMES).is_dir():
        beside = [path for path in sorted(root.iterdir()) if is_collected(path.name)]
        candidates = [*beside, *walk_files(root / FRAMES, is_collected)]
    else:
        candidates = list(walk_files(root, is_collected))
    tables = (path for path in candidates if path.suffix.lower() in (".csv", *HDF_SUFFIXES))
    return list({path.with_suffix(""): path for path in tables}.values())


def used_files(config: Config, files: list[Path]) -> list[Path]:
    """The files that DeepLabCut trains on: its scorer's, in the folders of the listed videos.

    Like DeepLabCut, it takes every folder if no listed one has labels.
    """
    own = [file for file in files if file.stem == f"CollectedData_{config.scorer}"] or files
    videos = config.videos
    used = [file for file in own if file.parent.name in videos] or own
    folders = {file.parent for file in used}
    if others := [file.parent.name for file in files if file.parent not in folders]:
        log.warning(
            "Left out %s, as DeepLabCut does: config.yaml names another scorer, or no such video.",
            listing(others),
        )
    return used


def project_of(output: Path) -> Path | None:
    """The folder of the project that ``output`` stands for; None if it is only a table."""
    place = Path(os.path.abspath(output))  # noqa: PTH100
    if place.name == CONFIG:
        return output.parent
    named_so = place.suffix.lower() in (".csv", ".tsv", ".txt", *HDF_SUFFIXES)
    is_table = place.is_file() or (named_so and not place.is_dir())
    folder = place.parent if is_table else place
    if folder.parent.name == FRAMES and (root := folder.parents[1]).joinpath(CONFIG).is_file():
        own = f"CollectedData_{read_config(root).scorer}"
        return root if not is_table or place.stem == own else None
    return None if is_table else output


def new_config(
    root: Path,
    parts: list[str],
    edges: list[list[str]],
    individuals: list[str],
    unique_parts: list[str],
) -> Config:
    """The configuration of a new project, with no videos yet."""
    today = date.today()
    animals = {
        "identity": False,
        "individuals": individuals,
        "uniquebodyparts": unique_parts,
        "multianimalbodyparts": parts,
        "bodyparts": "MULTI!",
        "default_augmenter": "albumentations",
        "default_track_method": "ellipse",
    }
    entries = {
        "Task": re.sub(r"\W", "_", root.name),
        "scorer": SCORER,
        "date": f"{today:%b}{today.day}",
        "multianimalproject": bool(individuals),
        "project_path": str(root),
        "video_sets": {},
        "bodyparts": parts,
        "skeleton": edges,
    }
    return Config(entries | _DEFAULTS | (animals if individuals else {}))


def with_videos(file: Path, content: bytes, sizes: dict[str, tuple[int, int]]) -> bytes:
    """The ``content`` of a config.yaml with more videos listed, and no other line touched."""
    import yaml

    crops = {video: f"0, {width}, 0, {height}" for video, (width, height) in sizes.items()}
    added = [f"{json.dumps(v)}: {{crop: '{crop}'}}" for v, crop in crops.items()]
    ending = "\r\n" if b"\r\n" in content else "\n"
    if not _VIDEO_SETS.search(content):
        content += f"{ending}video_sets:{ending}".encode()
    *_, match = _VIDEO_SETS.finditer(content)
    if match["flow"]:
        start = end = match.end("flow")
        text = "".join(f"{entry}, " for entry in added).encode()
    else:
        below = re.compile(rb"^( *)[^#\s]", re.M).search(content, match.end())
        indent = " " * ((below and len(below[1])) or 2)
        lines = "".join(ending + indent + entry for entry in added)
        start, end = match.start(), match.end("rest")
        text = (b"video_sets: " + match["rest"]).rstrip() + lines.encode()
    edited = content[:start] + text + content[end:]
    with suppress(yaml.YAMLError, TypeError):
        if (
            crops.keys()
            <= yaml.safe_load(edited.decode("utf-8-sig", "replace"))["video_sets"].keys()
        ):
            return edited
    raise InputError(f"Cannot add to {file}. List {listing(list(crops))} under its video_sets.")
