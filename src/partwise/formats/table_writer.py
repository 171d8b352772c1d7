"""Writing a plain table. It has only the optional columns that some row needs."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from partwise.data.labels import Instance, LabelledImage
from partwise.data.skeleton import Skeleton
from partwise.formats.common.arrays import written_points
from partwise.formats.common.requests import WriteRequest
from partwise.formats.common.spreadsheets import number_cells, text_cell
from partwise.formats.table_headings import holds_extra


def write(output: WriteRequest) -> None:
    images, names = list(output.images), output.skeleton.names
    long = output.format == "long-table"
    objects = [(image, n, one) for image in images for n, one in enumerate(image.objects or [None])]
    described = [_description(output, *entry) for entry in objects]
    optional = dict.fromkeys(key for row in described for key, cell in row.items() if cell)
    headings = [key for key in dict.fromkeys(chain.from_iterable(described)) if key in optional]
    if not long or all(number == 0 for _, number, _ in objects):
        headings = [heading for heading in headings if heading != "object"] or ["image"]
    hidden = any((one.located & ~one.visible).any() for _, _, one in objects if one is not None)
    values = ["x", "y", *["occluded"] * hidden, *["confidence"] * output.predicted]
    separator = "\t" if output.path.suffix.lower() in (".tsv", ".txt") else ","

    def rows() -> Iterator[list[str]]:
        wide = [text_cell(f"{name}_{value}") for name in names for value in values]
        yield [*map(text_cell, headings), *(["point", *values] if long else wide)]
        for (_, _, instance), description in zip(objects, described, strict=True):
            lead = [description.get(heading, "") for heading in headings]
            points = _points(instance, values, len(names), output.predicted)
            if long:
                yield from ([*lead, text_cell(n), *p] for n, p in zip(names, points, strict=True))
            else:
                yield lead + [cell for point in points for cell in point]

    with output.open() as file:
        file.writelines(separator.join(row) + "\n" for row in rows())


def _description(
    output: WriteRequest, image: LabelledImage, number: int, instance: Instance | None
) -> dict[str, str]:
    category, extra = output.skeleton.category, image.extra or {}
    instance = instance or Instance(np.empty((0, 2)), np.empty(0, bool))
    frame, scale, score, sureness = number_cells(
        [image.source.frame, image.scale, instance.score, instance.identity_confidence]
    )
    return {
        "image": text_cell(image.source.name),
        "frame": frame,
        "object": str(number + 1),
        "individual": text_cell(instance.identity or ""),
        "identity_confidence": sureness,
        "specimen": text_cell(image.specimen or ""),
        "category": "" if category == Skeleton.category else text_cell(category),
        "group": text_cell(image.group or ""),
        "scale": scale,
        "unit": text_cell(image.unit or ""),
        "comment": text_cell(image.comment or ""),
        "score": score,
        **{key: text_cell(str(value)) for key, value in extra.items() if holds_extra(key, value)},
    }


def _points(
    instance: Instance | None, values: list[str], count: int, predicted: bool
) -> list[list[str]]:
    """The cells of each point."""
    if instance is None:
        return [[""] * len(values)] * count
    x, y, confidence = written_points(instance, predicted).T.tolist()
    occluded = (~instance.visible).astype(int).tolist()
    columns = {"x": x, "y": y, "occluded": occluded, "confidence": confidence}
    return [
        number_cells([columns[value][point] if located else None for value in values])
        for point, located in enumerate(instance.located.tolist())
    ]
