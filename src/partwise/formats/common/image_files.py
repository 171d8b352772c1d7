"""Naming images for an output, and putting them on disk where its format needs files."""

import filecmp
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path, PureWindowsPath

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage
from partwise.data.provenance import sources_of
from partwise.formats.common.image_search import folded, split_suffix
from partwise.media.folders import HEIC_SUFFIXES, is_dicom, is_image
from partwise.support.errors import InputError
from partwise.support.outputs import COPY, Guard, OccupiedError, OutputFile

#: Windows takes these names for devices, and drops a last dot or space.
_RESERVED = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)|[. ]$", re.IGNORECASE)


def named_from(folder: Path | None, images: Iterable[LabelledImage]) -> Iterator[LabelledImage]:
    """The images, those that were found being named by their path from ``folder``, or in full."""

    @cache
    def route(parent: Path) -> str:
        steps = plain = Path(os.path.abspath(parent))  # noqa: PTH100  (this keeps links)
        if folder is not None and plain.is_relative_to(folder.absolute()):
            steps = plain.relative_to(folder.absolute())
        elif folder is not None:
            with suppress(ValueError):  # No path leads from one drive to another.
                steps = Path(os.path.relpath(parent.resolve(), folder.resolve()))
        return f"{steps.as_posix()}/" if steps.parts else ""

    for image in images:
        source = image.source
        if source.path is None:
            name = source.name.replace("\\", "/")
        else:
            name = route(source.path.parent) + source.path.name
        yield replace(image, source=ImageSource(name, source.path, source.frame, source.data))


def named_in_project(output: Path, images: Iterable[LabelledImage]) -> Iterator[LabelledImage]:
    """Below a project's labeled-data folder, DeepLabCut expects paths from the project's root."""
    for image in images:
        path = image.source.path
        in_project = path is not None and path.parts[-3:-2] == ("labeled-data",)
        if path and in_project and output.absolute().is_relative_to(path.absolute().parents[1]):
            image = replace(image, source=replace(image.source, name="/".join(path.parts[-3:])))
        yield image


def with_frames_saved(
    images: list[LabelledImage], folder: Path, *, embedded_only: bool, rename_absent: bool
) -> list[LabelledImage]:
    """The images, with frames, pages and embedded images saved as files in ``folder``.

    With ``rename_absent``, frames of an absent video get the names that their files would have.
    """

    def needs_file(source: ImageSource) -> bool:
        if source.data is not None:
            return True
        present = source.path is not None
        return source.frame is not None and not embedded_only and (present or rename_absent)

    return with_saved(images, folder, needs_file)


def with_saved(
    images: list[LabelledImage], folder: Path, needs_file: Callable[[ImageSource], bool]
) -> list[LabelledImage]:
    """The images, with those that need it saved as files in ``folder``."""
    chosen = [index for index, image in enumerate(images) if needs_file(image.source)]
    placed = list(images)
    for index, image in zip(chosen, copied([images[i] for i in chosen], folder), strict=True):
        placed[index] = image
    return placed


def copied(
    images: list[LabelledImage], folder: Path, stems: list[str] | None = None
) -> list[LabelledImage]:
    """The images as files in ``folder``, each under its own stem. No other file is replaced."""
    from partwise.media.images import read_images, write_image

    sources = [image.source for image in images]
    stems = stems or unique_stems(sources)
    placed, to_decode = [], []
    for image, source, stem in zip(images, sources, stems, strict=True):
        if not source.found:
            ending = split_suffix(source.name)[1] if source.frame is None else ".png"
            placed.append(replace(image, source=ImageSource(stem + ending)))
            continue
        if (
            source.data is None
            and source.frame is None
            and source.path
            and is_common_image(source.path)
        ):
            target = folder / (stem + source.path.suffix)
            _copy(source, source.path, target)
        else:
            target = folder / f"{stem}.png"
            to_decode.append((source, target))
        placed.append(replace(image, source=ImageSource(target.name, target)))
    to_decode.sort(key=lambda pair: (str(pair[0].path), pair[0].frame or 0))
    pictures = read_images(source for source, _ in to_decode)
    for (source, target), pixels in zip(to_decode, pictures, strict=True):
        if not is_saved(pixels, target):
            with _saving(source, target) as temporary:
                write_image(temporary, pixels)
    return placed


def is_saved(pixels: np.ndarray, path: Path) -> bool:
    """Whether ``path`` exists. Raises ``InputError`` if it holds other pixels than these."""
    from partwise.media.images import read_image

    if path.exists() and not np.array_equal(read_image(path), pixels):
        raise _in_the_way(path)
    return path.exists()


def safe_name(text: str) -> str:
    """``text`` as part of a file's name on any system."""
    text = re.sub(r'[\x00-\x1f<>:"/\\|?*\ud800-\udfff]|^\.', "_", text[:100]) or "image"
    return _RESERVED.sub(r"\g<0>_", text)


def unique_stems(sources: list[ImageSource]) -> list[str]:
    """A safe file stem for each source: its own, with its folder or a number where two collide."""

    def stem(source: ImageSource, with_folder: bool) -> str:
        path = source.path or PureWindowsPath(source.name)
        text = split_suffix(path.name)[0]
        text = f"{path.parent.name}_{text}" if with_folder and path.parent.name else text
        return safe_name(text) + ("" if source.frame is None else f"_{source.frame:06d}")

    folders: dict[str, set[object]] = {}
    for source in sources:
        folders.setdefault(folded(stem(source, False)), set()).add(source.path or source.name)
    uses: dict[str, int] = {}
    stems = []
    for source in sources:
        first = chosen = stem(source, len(folders[folded(stem(source, False))]) > 1)
        while folded(chosen) in uses:
            uses[folded(first)] += 1
            chosen = f"{first}_{uses[folded(first)]}"
        uses[folded(chosen)] = 1
        stems.append(chosen)
    return stems


def other_labels(file: Path) -> InputError:
    """The error for an output folder that already holds labels of other images."""
    return OccupiedError(
        f"{file.parent} holds other labels, such as {file.name}. Use a new folder."
    )


def is_common_image(path: Path) -> bool:
    """Whether other tools open such a file. A DICOM file would also carry its patient's details."""
    return is_image(path) and not is_dicom(path) and path.suffix.lower() not in HEIC_SUFFIXES


def _copy(source: ImageSource, original: Path, target: Path) -> None:
    if not target.exists():
        with _saving(source, target) as temporary:
            shutil.copyfile(original, temporary)
    elif not filecmp.cmp(original, target, shallow=False):
        raise _in_the_way(target)


def _saving(source: ImageSource, target: Path) -> AbstractContextManager[Path]:
    return Guard().writing(OutputFile(target, COPY, sources_of([source], content=False)))


def _in_the_way(target: Path) -> InputError:
    return OccupiedError(f"{target} exists and is a different picture. Write to a new folder.")
