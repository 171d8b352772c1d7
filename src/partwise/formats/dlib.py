"""dlib's imglab XML, as ML-morph also uses it.

dlib reads whole pixels only, so the exact position and the hidden flag go in further attributes
of a part, which dlib ignores. It sorts parts by name as text, so their numbers are padded with
zeros, and the name without them goes in another.
"""

import re
from string import digits
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats.common.arrays import box_of, make_box, make_size, written_points
from partwise.formats.common.documents import xml_elements
from partwise.formats.common.named_points import ImageRecord, Point, Shape, assemble
from partwise.formats.common.requests import ReadRequest, WriteRequest
from partwise.support.errors import InputError

_SIDES = ("left", "top", "width", "height")
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read(request: ReadRequest) -> Labels:
    (file,) = request.files
    records = []
    for element in xml_elements(file, "image"):
        size = make_size(element.get("width"), element.get("height"))
        image = LabelledImage(ImageSource(element.attrib["file"]), size=size)
        boxes = (box for box in element.findall("box") if box.get("ignore", "0") == "0")
        records.append(ImageRecord(file, image, [shape for box in boxes if (shape := _shape(box))]))
    return assemble(request, records)


def _shape(box: Element) -> Shape | None:
    parts = [part.attrib for part in box.findall("part")]
    if not parts:
        return None
    points = [
        (part["name"], part["x"], part["y"], False) if len(part) == 3 else _our_point(part)
        for part in parts
    ]
    sides = make_box([box.get(side, "nan") for side in _SIDES])
    return Shape(points, box.findtext("label", "").strip() or None, sides)


def _our_point(part: dict[str, str]) -> Point:
    x, y = float(part["x"]), float(part["y"])
    if "exact_x" in part:
        exact_x, exact_y = float(part["exact_x"]), float(part["exact_y"])
        # If the whole-pixel position has been edited, the exact one is stale.
        if -0.5 <= exact_x - x <= 0.5 and -0.5 <= exact_y - y <= 0.5:
            x, y = exact_x, exact_y
    return part.get("label", part["name"]), x, y, part.get("occluded") == "1"


def write(output: WriteRequest) -> None:
    skeleton = output.skeleton
    names = [
        quoteattr(_checked(output, padded)) + f" label={quoteattr(name)}" * (padded != name)
        for name, padded in zip(skeleton.names, _padded(skeleton.names), strict=True)
    ]
    label = f"      <label>{escape(_checked(output, skeleton.category))}</label>\n"
    with output.open() as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<dataset>\n<images>\n')
        for image in output.images:
            size = ' width="{}" height="{}"'.format(*image.size) if image.size else ""
            file.write(f"  <image file={quoteattr(_checked(output, image.source.name))}{size}>\n")
            for instance in image.objects:
                left, top, width, height = (round(float(side)) for side in box_of(instance))
                file.write(
                    f'    <box top="{top}" left="{left}" '
                    f'width="{max(width, 1)}" height="{max(height, 1)}">\n'
                    f"{'' if skeleton.category == Skeleton.category else label}"
                    f"{_parts(instance, names, output.predicted)}    </box>\n"
                )
            file.write("  </image>\n")
        file.write("</images>\n</dataset>\n")


def _padded(names: tuple[str, ...]) -> list[str]:
    """Names whose last numbers are as long as those of any others with the same beginning."""
    split = [(name.rstrip(digits), name[len(name.rstrip(digits)) :]) for name in names]
    widths: dict[str, int] = {}
    for start, number in split:
        widths[start] = max(widths.get(start, 0), len(number))
    padded = [start + (number and number.zfill(widths[start])) for start, number in split]
    return padded if len(set(padded)) == len(names) else list(names)


def _parts(instance: Instance, names: list[str], predicted: bool) -> str:
    lines = []
    xy = written_points(instance, predicted)[:, :2].tolist()
    points = zip(names, xy, instance.visible.tolist(), strict=True)
    for (name, (x, y), visible), located in zip(points, instance.located.tolist(), strict=True):
        if located:
            exact = "" if x.is_integer() and y.is_integer() else f' exact_x="{x}" exact_y="{y}"'
            hidden = "" if visible else ' occluded="1"'
            lines.append(
                f'      <part name={name} x="{round(x)}" y="{round(y)}"{exact}{hidden}/>\n'
            )
    return "".join(lines)


def _checked(output: WriteRequest, name: str) -> str:
    if _NOT_XML.search(name):
        raise InputError(f"{output.path} cannot hold the control character in {name!r}. Rename it.")
    return name
