"""Telling media files by their names, and listing a folder's files in the order people expect."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from partwise.data.labels import ImageSource

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
_DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif"}
    | {".jp2", ".pgm", ".ppm", ".pbm", ".pnm", ".tga", *HEIC_SUFFIXES, *_DICOM_SUFFIXES}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".3gp"}
    | {".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".mxf", ".h264", ".h265", ".hevc", ".mjpeg", ".mj2"}
)
#: Images and recordings that are not read, by the extensions of each kind.
_UNREAD = {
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


def is_dicom(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is a DICOM file. Scanners often give them no extension, or only numbers."""
    file = Path(path)
    unnamed = not file.suffix or file.suffix[1:].isdecimal()
    if unnamed and file.name.upper() != "DICOMDIR":
        with suppress(OSError, ValueError):
            if file.is_file():
                with file.open("rb") as opened:
                    return opened.read(132)[128:] == b"DICM"
    return file.suffix.lower() in _DICOM_SUFFIXES


def is_media(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is an image or a video that can be read."""
    return is_image(path) or is_video(path) or is_dicom(path)


def is_video(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like a video, in any letter case."""
    return _suffix(path) in VIDEO_SUFFIXES


def video_file(source: ImageSource) -> Path | None:
    """The video that ``source`` is read from, whole or one frame of it; None for any other."""
    return source.path if source.data is None and is_video(source.path or "") else None


def is_tiff(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is named like a TIFF."""
    return _suffix(path) in (".tif", ".tiff")


def may_have_pages(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` is a kind of image that can be a stack: TIFF or DICOM."""
    suffix = _suffix(path)
    if suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
        return is_tiff(path) or suffix in _DICOM_SUFFIXES
    return is_dicom(path)


def may_have_frames(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` can be a video or a stack."""
    return is_video(path) or may_have_pages(path)


def unread_kind(path: Path) -> str | None:
    """The kind of image, such as "camera raw", if ``path`` is one in a format that is not read."""
    return _UNREAD_KINDS.get(_suffix(path.name.lower().replace(".nii.gz", ".nii")))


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
    return list(filter(is_media, walk_files(folder)))


def _suffix(path: str | os.PathLike[str]) -> str:
    _, dot, ending = os.fspath(path).rpartition(".")  # Far quicker than making a Path.
    return dot + ending.lower()


def _shown(names: list[str]) -> list[str]:
    shown = (name for name in names if not name.startswith(".") and name.lower() not in _SYSTEM)
    return sorted(shown, key=natural_key)
