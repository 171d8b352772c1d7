"""Where each labelled picture lies in a project: ``labeled-data/<video>/<file>``."""

import filecmp
import math
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path, PureWindowsPath

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage
from partwise.formats.common.image_files import safe_name, unique_stems
from partwise.formats.common.image_search import split_suffix
from partwise.formats.deeplabcut.config import FRAMES
from partwise.media.folders import video_file
from partwise.support.errors import InputError
from partwise.support.files import atomic_path, file_identity

#: What DeepLabCut's labelling window lists.
_SHOWN = (".png", ".jpg", ".jpeg")
_NUMBERED = re.compile(r"img([0-9]+)\.png")
#: By how many grey levels two decoders may differ on one frame.
_DECODING_NOISE = 8


@dataclass
class Picture:
    """A labelled image and its file in the project, which ``is_new`` if it has yet to be saved."""

    image: LabelledImage
    file: Path
    is_new: bool = False

    @property
    def row(self) -> str:
        return "/".join(self.file.parts[-3:])


def placed(root: Path, images: list[LabelledImage], problems: list[str]) -> list[Picture]:
    """Each image's file. None that is there is replaced, and none is added twice."""
    from partwise.media.images import read_images

    pictures, outside = [], []
    for image in images:
        file = _in_project(root, image.source)
        if file is None:
            outside.append(image)
        else:
            pictures.append(Picture(image, file))
    for image in outside:
        if not image.source.found:
            problems.append(
                f"Cannot find {image.source.name}, and a DeepLabCut project needs a copy of it. "
                "Name the folder that holds it with --images."
            )
    found = [image for image in outside if image.source.found]
    found.sort(key=lambda image: (str(image.source.path), image.source.frame or 0))
    sources = [image.source for image in found]
    wanted = list(_wanted_files(root, sources))
    # Only a picture whose name is taken has to be looked at.
    pixels = read_images(one for one, file in zip(sources, wanted, strict=True) if file.exists())
    taken = {str(picture.file).casefold() for picture in pictures}
    for image, first in zip(found, wanted, strict=True):
        own = next(pixels) if first.exists() else None
        others = (first.with_stem(f"{first.stem}_{number}") for number in count(2))
        file = first
        while str(file).casefold() in taken or (file.exists() and not _shows(file, image, own)):
            file = next(others)
        taken.add(str(file).casefold())
        pictures.append(Picture(image, file, not file.exists()))
    return pictures


def save(pictures: list[Picture]) -> None:
    """Put the new pictures in their places."""
    from partwise.media.images import read_images, write_image

    decoded = []
    for picture in (one for one in pictures if one.is_new):
        if (original := _copyable(picture.image.source)) is None:
            decoded.append(picture)
            continue
        with atomic_path(picture.file) as temporary:
            shutil.copyfile(original, temporary)
    sources = (picture.image.source for picture in decoded)
    for picture, pixels in zip(decoded, read_images(sources), strict=True):
        write_image(picture.file, pixels)


def _in_project(root: Path, source: ImageSource) -> Path | None:
    """The file, if it is one of the project's own; or, if it was not found, is named as one."""
    steps = (source.path or PureWindowsPath(source.name)).parts[-3:]
    if len(steps) < 3 or ".." in steps or source.frame is not None or source.data is not None:
        return None
    file = root.joinpath(FRAMES, *steps[1:])
    if source.path is None:
        return file if steps[0] == FRAMES and file.is_file() else None
    return file if file.is_file() and file_identity(file) == file_identity(source.path) else None


def _wanted_files(root: Path, sources: list[ImageSource]) -> Iterator[Path]:
    """Stills go in a folder named as their own; frames in one named after their video."""
    from partwise.media.video import Video

    def origin(source: ImageSource) -> ImageSource:
        if source.frame is not None:
            return ImageSource(source.name, source.path)
        folder = source.path.absolute().parent if source.path else Path("images")
        return ImageSource(folder.name, folder)

    @cache
    def extracted(folder: Path) -> dict[int, str]:
        matches = (_NUMBERED.fullmatch(file.name) for file in sorted(folder.glob("img*.png")))
        return {int(match[1]): match[0] for match in matches if match}

    @cache
    def digits(folder: Path, video: Path | None) -> int:
        """As many as the frames there have; else as DeepLabCut would give them."""
        if names := extracted(folder).values():
            return min(map(len, names)) - len("img.png")
        return math.ceil(math.log10((video and Video(video).estimated_frames) or 1000))

    origins = list(dict.fromkeys(map(origin, sources)))
    folders = dict(zip(origins, unique_stems(origins), strict=True))
    for source in sources:
        folder = root / FRAMES / folders[origin(source)]
        if source.frame is None:
            stem = safe_name(split_suffix((source.path or PureWindowsPath(source.name)).name)[0])
            original = _copyable(source)
            yield folder / (stem + (original.suffix.lower() if original else ".png"))
        else:
            name = f"img{source.frame:0{digits(folder, video_file(source))}d}.png"
            yield folder / extracted(folder).get(source.frame, name)


def _copyable(source: ImageSource) -> Path | None:
    """The file, if DeepLabCut sees in it what we do. It labels without EXIF rotation."""
    from partwise.media.images import exif_orientation

    path = source.path
    plain = source.data is None and source.frame is None and path and path.suffix.lower() in _SHOWN
    return path if plain and exif_orientation(source) == 1 else None


def _shows(file: Path, image: LabelledImage, pixels: np.ndarray | None) -> bool:
    """Whether ``file`` is the image, perhaps as another program decoded it."""
    from partwise.media.images import read_image

    source = image.source
    if (original := _copyable(source)) and filecmp.cmp(original, file, shallow=False):
        return True
    try:
        theirs = read_image(file, colour=True)
    except InputError:
        return False
    ours = read_image(source if pixels is None else pixels, colour=True)
    noise = _DECODING_NOISE if video_file(source) else 0
    return theirs.shape == ours.shape and np.abs(theirs - ours.astype(np.int16)).max() <= noise
