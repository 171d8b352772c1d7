"""Reading DeepLabCut's tables as labels or predictions, within what their project lists."""

import logging
import re
from dataclasses import replace
from itertools import compress

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.arrays import (
    leave_out_placeholders,
    make_frame,
    make_instances,
    make_skeleton,
    named_edges,
    not_pixels,
)
from partwise.formats.common.image_search import split_suffix
from partwise.formats.common.requests import ReadRequest
from partwise.formats.deeplabcut.config import Config, is_collected, read_config, used_files
from partwise.formats.deeplabcut.tables import (
    SCORER,
    SINGLE,
    UNIQUE_PARTS,
    Table,
    read_collected,
    read_table,
)
from partwise.support.errors import InputError, listing
from partwise.support.limits import require_points

log = logging.getLogger(__name__)

_ANIMAL = "animal"
_FRAME_NAME = re.compile(r"(.+\.\w+)#([0-9]+)")


def read(request: ReadRequest) -> Labels:
    config = read_config(request.path)
    if request.files == [request.path]:
        tables = [read_table(request.path)]
    else:
        tables = list(map(read_collected, used_files(config, request.files)))
    tables = _as_listed(request, config, tables)
    unique = _reads_unique_parts(request, tables)
    own = [_only(t, [(column[0] == SINGLE) == unique for column in t.columns]) for t in tables]
    found = dict.fromkeys(part for table in own for _, part, _ in table.columns)
    listed = config.unique_parts if unique else config.parts
    names = list(dict.fromkeys([*filter(found.__contains__, listed), *found]))
    edges = named_edges(names, config.edges)
    skeleton = make_skeleton(request.path, names, edges, category=SINGLE if unique else None)
    predicted = any(column[2] == "likelihood" for table in tables for column in table.columns)
    images: dict[ImageSource, LabelledImage] = {}
    for whole, table in zip(tables, own, strict=True):
        rows = _images(table, names)
        if not (unique or predicted):
            _note_unique_parts(whole, rows)
        for image in rows:
            source = image.source
            earlier = images.setdefault(source, image)
            if earlier is image or not earlier.instances:
                images[source] = image
                if table.path.parent != request.base:
                    request.aliases[source.name] = request.name_beside(
                        table.path, source.name.rpartition("/")[2]
                    )
            elif image.instances and not _agree(earlier, image):
                request.problems.append(
                    f"{table.path} labels {source} twice, with different points. Remove one row."
                )
    return Labels(skeleton, list(images.values()), predicted=predicted)


def _only(table: Table, kept: list[bool]) -> Table:
    if all(kept):
        return table
    return replace(table, columns=list(compress(table.columns, kept)), values=table.values[:, kept])


def _as_listed(request: ReadRequest, config: Config, tables: list[Table]) -> list[Table]:
    """The tables without the columns that DeepLabCut would not train on."""
    present = dict.fromkeys(column for table in tables for column in table.columns)
    if any(coordinate == "z" for _, _, coordinate in present):
        raise not_pixels(request.path, "3-D points")
    parts, owners = {*config.parts, *config.unique_parts}, {*config.individuals, SINGLE, ""}
    unlisted = {part for _, part, _ in present} - parts
    strangers = {owner for owner, _, _ in present} - owners if config.individuals else set()
    # A configuration that fits none of the labels was never filled in.
    if all(part in unlisted or owner in strangers for owner, part, _ in present):
        unlisted = strangers = set()
    if dropped := sorted(unlisted | strangers):
        log.warning("Left out %s, which %s does not list.", listing(dropped), request.path)

    def used(table: Table) -> list[bool]:
        # Refining a model's points leaves its columns behind among a person's labels.
        ignored = "likelihood" if is_collected(table.path.name) else None
        return [
            o not in strangers and p not in unlisted and c != ignored for o, p, c in table.columns
        ]

    return [_only(table, used(table)) for table in tables]


def _note_unique_parts(table: Table, images: list[LabelledImage]) -> None:
    """Keep the parts that belong to no animal with their images, to be written back."""
    unique = _only(table, [owner == SINGLE for owner, _, _ in table.columns])
    names = list(dict.fromkeys(part for _, part, _ in unique.columns))
    for image, other in zip(images, _images(unique, names) if names else (), strict=False):
        for one in other.instances:
            placed = compress(zip(names, one.xy.tolist(), strict=True), one.visible)
            image.extra = {UNIQUE_PARTS: dict(placed)}


def _reads_unique_parts(request: ReadRequest, tables: list[Table]) -> bool:
    unique = {owner == SINGLE for table in tables for owner, _, _ in table.columns}
    if len(unique) < 2:
        return True in unique
    if request.category is None:
        log.warning(
            "%s also has parts that belong to no animal; --category single reads those instead.",
            request.path,
        )
        return False
    return request.choose([_ANIMAL, SINGLE]) == SINGLE


def _images(table: Table, names: list[str]) -> list[LabelledImage]:
    images = [LabelledImage(_source(table, name)) for name in table.index]
    position = {column: index for index, column in enumerate(table.columns)}
    if len(position) < len(table.columns):
        part = next(c[1] for index, c in enumerate(table.columns) if position[c] != index)
        raise InputError(f"{table.path} has two parts named {part!r}. Give each its own name.")
    for owner, part, _ in table.columns:
        if (owner, part, "x") not in position or (owner, part, "y") not in position:
            raise InputError(f"{table.path} lacks the x or y column of {part!r}. Restore it.")
    owners = list(dict.fromkeys(owner for owner, _, _ in table.columns))
    require_points(table.path, len(names), len(owners) * max(len(images), 100))
    padded = np.column_stack([table.values, np.full(len(images), np.nan)])

    def column(owner: str, coordinate: str) -> np.ndarray:
        return padded[:, [position.get((owner, name, coordinate), -1) for name in names]]

    has_scores = any(coordinate == "likelihood" for _, _, coordinate in table.columns)
    for owner in owners:
        xy = np.stack([column(owner, "x"), column(owner, "y")], axis=2)
        flags = column(owner, "visible")  # Lightning Pose's, with COCO's meanings.
        xy[flags == 0] = np.nan
        leave_out_placeholders(xy, None if np.isnan(flags).all() else flags != 1)
        rows = np.flatnonzero((~np.isnan(xy).any(axis=2)).any(axis=1))
        confidence = column(owner, "likelihood")[rows] if has_scores else None
        instances = make_instances(table.path, xy[rows], flags[rows] != 1, confidence)
        for row, instance in zip(rows.tolist(), instances, strict=True):
            instance.identity = owner or None
            images[row].instances.append(instance)
    return images


def _source(table: Table, name: str) -> ImageSource:
    if name.isdecimal():
        # DeepLabCut names its results after the video and the scorer. Ours have any name, and a
        # video with that name is more likely their overlay.
        video, scorer, _ = table.path.stem.partition(table.scorer or "DLC")
        named = video and scorer and table.scorer != SCORER
        return ImageSource(
            f"{video}.mp4" if named else f"video of {table.path.name}", frame=make_frame(name)
        )
    if "#" in name and (match := _FRAME_NAME.fullmatch(name)) and split_suffix(match[1])[1]:
        return ImageSource(match[1], frame=make_frame(match[2]))
    return ImageSource(name.replace("\\", "/"))


def _agree(first: LabelledImage, second: LabelledImage) -> bool:
    ones, others = ([instance.xy for instance in image.instances] for image in (first, second))
    return np.array_equal(ones, others, equal_nan=True)
