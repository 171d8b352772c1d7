"""Telling media files by their names, and listing a folder's files in the order people expect."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from partwise.data.labels import ImageSource

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".jp2", ".pgm", ".ppm", ".pbm", ".pnm", ".tga"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".mxf", ".h264", ".h265", ".hevc", ".mjpeg", ".mj2"}
)
#: Images and recordings that are not read, by the extensions of each kind.
_UNREAD = {
    "DICOM": ".dcm .dicom .ima",
    "HEIC": ".heic .heif .hif",
    "camera raw": ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .mrw .nef .nrw .orf .pef .raf .raw .rw2 "
    ".rwl .sr2 .srf .srw .x3f",
    "microscope": ".czi .lsm .zvi .nd2 .lif .lof .oib .oif .oir .vsi .ims .dv .stk .svs .ndpi .scn "
    ".mrxs .bif .dm3 .dm4 .mrc .ics .btf .tf8",
    "volume": ".nii .nrrd .mha .mhd",
    "scientific camera": ".seq .cine .fmf .ufmf .ser .mraw .dcimg .fits .fit .fts",
    "graphics": ".psd .xcf .exr .hdr .jxl .jxr .j2k .jpx .pcx",
}
_UNREAD_KINDS = {suffix: kind for kind, suffixes in _UNREAD.items() for suffix in suffixes.split()}
#: Where Windows, macOS and file servers keep deleted files and thumbnails.
_SYSTEM = {"$recycle.bin", "system volume information", "__macosx", "@eadir", "#recycle"}
_DIGITS = re.compile(r"0*([0-9]+)")


def is_image(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like an image, in any letter case."""
    return _suffix(path) in IMAGE_SUFFIXES


def is_video(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like a video, in any letter case."""
    return _suffix(path) in VIDEO_SUFFIXES


def video_file(source: ImageSource) -> Path | None:
    """The video that ``source`` is read from, whole or one frame of it; None for any other."""
    return source.path if source.data is None and is_video(source.path or "") else None


def is_tiff(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like a TIFF, the one kind of image with several pages."""
    return _suffix(path) in (".tif", ".tiff")


def may_have_frames(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like a video or a stack."""
    return is_video(path) or is_tiff(path)


def unread_kind(path: Path) -> str | None:
    """The kind of image, such as "DICOM", if ``path`` is one in a format that is not read."""
    suffix = _suffix(path.name.lower().replace(".nii.gz", ".nii"))
    # Scanners often give DICOM files no extension, or a name of numbers and dots.
    if (not path.suffix or suffix[1:].isdecimal()) and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return "DICOM" if file.read(132)[128:] == b"DICM" else None
    return _UNREAD_KINDS.get(suffix)


def natural_key(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """Sort so that "img2" comes before "img10", whatever the letter case."""
    pieces = _DIGITS.split(name.casefold())
    return [(len(piece), piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def walk_files(
    folder: str | os.PathLike[str], wanted: Callable[[str], bool] = bool
) -> Iterator[Path]:
    """Every file that is not hidden: a folder's own in natural order, then its subfolders'.

    Links to folders are followed, each folder once. ``wanted`` picks files by their names, which
    is much quicker than picking from the paths.
    """
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = _shown(folders)
        base = Path(parent)
        yield from (base / name for name in _shown(list(filter(wanted, files))))


def find_media(folder: str | os.PathLike[str]) -> list[Path]:
    """The images and videos in ``folder`` and below it, in the order of ``walk_files``."""
    return list(walk_files(folder, lambda name: is_image(name) or is_video(name)))


def _suffix(path: str | os.PathLike[str]) -> str:
    _, dot, ending = os.fspath(path).rpartition(".")  # Far quicker than making a Path.
    return dot + ending.lower()


def _shown(names: list[str]) -> list[str]:
    shown = (name for name in names if not name.startswith(".") and name.lower() not in _SYSTEM)
    return sorted(shown, key=natural_key)
