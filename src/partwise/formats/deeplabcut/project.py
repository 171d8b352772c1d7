"""Writing labels into a DeepLabCut project, or as a new one.

Only the rows of the labelled pictures change, and in them only the labelled body parts. Other
rows, columns, folders and settings stay as they are, and a file that would not change is left.
"""

import logging
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from partwise.data.labels import ImageSource, LabelledImage
from partwise.formats.common.omissions import as_held
from partwise.formats.common.requests import WriteRequest
from partwise.formats.common.sidecar import Sidecar
from partwise.formats.deeplabcut import pictures as picture_files
from partwise.formats.deeplabcut.config import (
    CONFIG,
    FRAMES,
    Config,
    new_config,
    read_config,
    with_videos,
)
from partwise.formats.deeplabcut.hdf import writing_libraries
from partwise.formats.deeplabcut.pictures import Picture
from partwise.formats.deeplabcut.rows import FolderTable
from partwise.formats.deeplabcut.tables import SINGLE
from partwise.formats.deeplabcut.writer import Survey, individuals_in, unique_parts_of
from partwise.media.folders import video_file
from partwise.support.errors import InputError, first_of, listing
from partwise.support.files import scratch_file
from partwise.support.outputs import Guard, OutputFile

log = logging.getLogger(__name__)

_FOLDERS = ("videos", "training-datasets", "dlc-models")


def write_project(root: Path, output: WriteRequest, guard: Guard, leave_out: bool) -> list[str]:
    """Update or make the project at ``root``. Returns a message for each image left out."""
    import yaml

    if output.predicted:
        raise InputError(
            f"{root} would take these predictions for a person's labels. "
            "Accept them in 'partwise label' first, or write them as a .csv or .h5 file."
        )
    writing_libraries()
    root, problems = Path(os.path.abspath(root)), list[str]()  # noqa: PTH100
    file = root / CONFIG
    images = [image for image in output.images if image.objects or unique_parts_of(image)]
    is_new = not file.exists()
    config = _config_for(root, output, images) if is_new else read_config(root)
    _require_fit(file, config, output, images)
    pictures = picture_files.placed(root, images, problems)
    if not pictures or (problems and not leave_out):
        raise first_of(problems or [f"There are no labelled objects to write to {root}."])
    tables: dict[Path, FolderTable] = {}
    for picture in pictures:
        if (folder := picture.file.parent) not in tables:
            tables[folder] = FolderTable(folder, config)
        tables[folder].put(picture.row, picture.image, output.skeleton)
    content = yaml.safe_dump(config.entries, sort_keys=False).encode() if is_new else b""
    if videos := _unlisted_videos(root, config, pictures, is_new):
        content = with_videos(file, content or file.read_bytes(), videos)
    changed = {path: table for table in tables.values() for path in table.outdated_files()}
    guard.check(*map(_target, [*changed, *[file] * bool(content)]))
    picture_files.save(pictures)
    with ExitStack() as staged:
        output.stage = lambda path: staged.enter_context(guard.writing(_target(path)))
        # What is staged first is put in place last.
        if content:
            output.stage(file).write_bytes(content)
        for path, table in changed.items():
            table.write(output.stage(path))
        if is_new:
            _add_sidecar(replace(output, path=root), pictures)
    if guessed := [row for table in tables.values() for row in table.guessed if not is_new]:
        log.warning(
            "Objects that are none of %s took the first free ones in %s. Check them in DeepLabCut.",
            *(listing(config.individuals), listing(guessed)),
        )
    for name in _FOLDERS if is_new else ():
        (root / name).mkdir(exist_ok=True)
    return problems


def _target(path: Path) -> OutputFile:
    # The project is DeepLabCut's, so it gets no records of ours.
    return OutputFile(path, "a file of a DeepLabCut project", is_intact=lambda _: False)


def _config_for(root: Path, output: WriteRequest, images: list[LabelledImage]) -> Config:
    survey, names = Survey({}), output.skeleton.names
    for image in images:
        survey.add(image, individuals_in(image, image.objects))
    # The unique parts, read on their own, are those of a project with no animals.
    individuals = [name for name in survey.individuals if name not in ("", SINGLE)]
    edges = [[names[start], names[end]] for start, end in output.skeleton.edges]
    return new_config(root, list(names), edges, individuals, list(survey.unique_parts))


def _require_fit(
    file: Path, config: Config, output: WriteRequest, images: list[LabelledImage]
) -> None:
    if not (config.scorer and config.parts):
        raise InputError(f"{file} lists no scorer or body parts. Give a DeepLabCut project.")
    names = output.skeleton.names
    unique = config.holds_as_unique(output.skeleton)
    if unknown := [name for name in names if name not in config.parts and not unique]:
        raise InputError(
            f"{file} does not list {listing(unknown)}. Add them to its body parts, rename the "
            "points, or write to a new folder."
        )
    room = 1 if unique else len(config.individuals) or 1
    if crowded := next((image for image in images if len(image.objects) > room), None):
        raise InputError(
            f"{crowded.source} has {len(crowded.objects)} objects but {file} has room for {room}. "
            "Add individuals to it, or write to a new folder."
        )


def _unlisted_videos(
    root: Path, config: Config, pictures: list[Picture], is_new: bool
) -> dict[str, tuple[int, int]]:
    """The videos to list, with their sizes, for DeepLabCut to read the pictures' folders."""
    from partwise.media.images import image_size

    listed, tables = config.videos, root.glob(f"{FRAMES}/*/CollectedData_{config.scorer}.h5")
    labelled = {table.parent.name for table in tables}
    # It then reads every folder, and one listed video would hide all the others.
    if labelled and labelled.isdisjoint(listed) and not is_new:
        return {}
    # For the same reason, a project from Windows must list only Windows paths.
    foreign = [video for video in listed.values() if "\\" in video and os.name != "nt"]
    videos = {}
    for name, picture in {one.file.parent.name: one for one in pictures}.items():
        if name not in listed:
            source = picture.image.source
            video = video_file(source)
            if video is None or video.stem != name:  # Only its name is ever used.
                video = root / "videos" / f"{name}.mp4"
            key = PureWindowsPath(foreign[0]).with_name(video.name) if foreign else video.absolute()
            videos[str(key)] = image_size(source if source.found else picture.file)
    return videos


def _add_sidecar(output: WriteRequest, pictures: list[Picture]) -> None:
    with scratch_file(output.path) as spool:
        sidecar = Sidecar(output, spool)
        for picture in pictures:
            image = replace(picture.image, source=ImageSource(picture.row))
            sidecar.add(image, as_held(image, output))
        sidecar.save()
