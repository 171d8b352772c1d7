"""ImageJ and Fiji results tables, from measuring points, and its lists of XY coordinates.

A table is one image's points in order, unless a Label or Slice column says which image each row
is on. With one row for each slice, it is one part throughout a stack, and is named after the part.
ImageJ measures a calibrated image in its units, and the table does not say so.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.common.image_search import ImageFinder, split_suffix
from partwise.formats.common.named_points import ImageRecord, Point, Shape, assemble
from partwise.formats.common.requests import ReadRequest
from partwise.formats.common.spreadsheets import Row, is_number, read_sheet, refuse_depth
from partwise.media.folders import find_media, is_video, may_have_frames, may_have_pages
from partwise.support.errors import InputError

#: An image's name, or "" if the table gives none; and the 1-based slice, or 0.
Place = tuple[str, int]

#: What is left of a slice's label such as "c:1/2 t:3/6 - a.tif" after its last colon.
_POSITION = re.compile(r"\d+/\d+")
#: With this many pixels in a unit, points that fit as units would, as pixels, fill only a corner.
_CORNER = 4


def is_header(row: Row) -> bool:
    headings = [cell.lower() for cell in row]
    return headings.count("x") == headings.count("y") == 1


def implied_header(row: Row) -> Row | None:
    """Save As, XY Coordinates writes bare pairs."""
    return ["X", "Y"] if len(row) == 2 and all(map(is_number, row)) else None


def read(request: ReadRequest) -> Labels:
    points: dict[Place, list[Point]] = {}
    counts: dict[Place, int] = {}
    finder = ImageFinder(request.base, request.images)
    for file in request.files:
        with request.record(file):
            for place, point, counted in _rows(request, file, finder):
                points.setdefault(place, []).append(point)
                if counted:
                    counts[place] = len(points[place])
    if counts and len(counts) < len(points):
        raise InputError(
            f"{request.path} has tables of one image's points and tables of one part's positions. "
            "Keep each kind in its own folder."
        )
    # Points that have only their order cannot be told apart once one is left out.
    usual = Counter(counts.values()).most_common(1)[0][0] if counts else 0
    sources = _sources(request, list(points), finder)
    records = []
    for place in sorted(points, key=lambda place: place[1]):
        if counts.get(place, usual) == usual:
            image = LabelledImage(sources[place])
            records.append(ImageRecord(request.path, image, [Shape(points[place])]))
        else:
            request.problems.append(
                f"{request.path}: {sources[place]} has {counts[place]} points where others have "
                f"{usual}, and only their order names them. Mark the same points on every image."
            )
    labels = assemble(request, records)
    _units_to_pixels(labels.images, finder)
    return labels


def _units_to_pixels(images: list[LabelledImage], finder: ImageFinder) -> None:
    """Convert the points on files that state a resolution, unless they are plainly pixels."""
    from partwise.media.images import image_size, stated_resolution

    found = finder.locate({image.source.name for image in images if not image.source.path}, {})
    stated: dict[Path, tuple[float, tuple[int, int], str] | None] = {}
    calibrated, rows = [], []
    for image in images:
        path = next(iter(found.get(image.source.name, ())), image.source.path)
        if path is None or not may_have_pages(path):
            continue
        if path not in stated:
            stated[path] = None
            with suppress(InputError):  # A broken image is reported when its pixels are needed.
                unit = stated_resolution(path)
                stated[path] = unit and (unit[0], image_size(path), unit[1])
        if known := stated[path]:
            calibrated.append((image, known[0], known[2]))
            rows += [
                (*xy, known[0], *known[1]) for one in image.objects for xy in one.xy[one.located]
            ]
    if rows and _are_units(*np.hsplit(np.array(rows), [2, 3])):
        for image, scale, name in calibrated:
            image.scale, image.unit = scale, name
            image.instances = [replace(one, xy=one.xy / scale) for one in image.instances]


def _are_units(xy: np.ndarray, scale: np.ndarray, size: np.ndarray) -> bool:
    """Whether points are in units of ``scale`` per pixel; the scale may have been removed."""
    pixels = xy / scale
    fit_as_pixels, fit_as_units = (np.mean(one <= size) > 0.98 for one in (xy, pixels))
    if not (fit_as_pixels and fit_as_units) or scale.max() <= 1 / _CORNER:
        return bool(fit_as_units)
    # Clicks fall on whole pixels. Units are whole only where a pixel is several of them.
    return bool(np.ptp(xy % 1) > 0 or (scale.min() > 1 and np.allclose(pixels, pixels.round())))


def _rows(request: ReadRequest, file: Path, finder: ImageFinder) -> list[tuple[Place, Point, bool]]:
    """Each row's place, its point, and whether that point is named by its order alone."""
    sheet = read_sheet(file, is_header, implied_header)
    header = [cell.lower() for cell in sheet.header]
    if "z" in header and "slice" not in header:
        refuse_depth(sheet, [header.index("z")])
    # Such lists may end in lone numbers that classify the image.
    while header == ["x", "y"] and sheet and not sheet.cells[-1]:
        del sheet.cells[-2:], sheet.lines[-1]
    total = len(sheet)

    def numbers(heading: str) -> list[int]:
        if heading not in header:
            return [0] * total
        return [number or 0 for number in sheet.counts(header.index(heading))]

    xy = sheet.numbers([header.index("x"), header.index("y")]).tolist()
    naming = next((h for h in ("label", "name", "point", "landmark") if h in header), None)
    labels = sheet.texts(header.index(naming)) if naming else [""] * total
    images = [_image_in(label) for label in labels]
    # Channels and depths of one time point are one frame, so Slice counts only if there is no time.
    slices = [time or depth for time, depth in zip(numbers("frame"), numbers("slice"), strict=True)]
    counters = numbers("counter")
    own = request.name_beside(file, file.stem)
    own_stack = any(slices) and not all(images) and bool(_stacks([own], finder))
    if len(set(slices)) < 2 and total > 1 and not any(images) and not own_stack:
        slices = [0] * total
    places = [
        (request.name_beside(file, image) if image else own if own_stack or not n else "", n)
        for image, n in zip(images, slices, strict=True)
    ]
    counts_by_place: Counter[Place] = Counter()
    order = [counts_by_place.update([place]) or str(counts_by_place[place]) for place in places]
    if not any(images) and all(labels):
        names = labels
    elif len(set(counters)) > 1:
        names = [str(counter) for counter in counters]
    elif len(counts_by_place) == total and (total > 1 or any(slices)):
        names = [file.stem] * total
    else:
        names = order
    return [
        (place, (name, x, y, False), names is order)
        for place, name, (x, y) in zip(places, names, xy, strict=True)
    ]


def _image_in(label: str) -> str:
    """A label is the window's title, then the selection's name, then the slice's, with colons."""
    parts = (part for part in reversed(label.split(":")) if not _POSITION.match(part))
    return next((part for part in parts if split_suffix(part)[1]), "")


def _stacks(names: list[str], finder: ImageFinder) -> set[str]:
    """Those of the names whose files have several frames."""
    from partwise.media.images import page_count

    found = finder.locate(names, {}).items()
    return {name for name, paths in found if any(is_video(p) or page_count(p) > 1 for p in paths)}


def _sources(
    request: ReadRequest, places: list[Place], finder: ImageFinder
) -> dict[Place, ImageSource]:
    last = max((number for name, number in places if not name), default=0)
    stack = _stack(request, last) if last else []

    def source(name: str, number: int) -> ImageSource:
        if not name:
            return stack[number - 1] if len(stack) > 1 else replace(stack[0], frame=number - 1)
        return ImageSource(name, frame=number - 1 if number and name in stacks else None)

    # An image of a sequence has a slice too. A file that is absent is a stack if it has several.
    counts = Counter(name for name, number in places if name and number)
    stacks = {name for name, count in counts.items() if count > 1 and may_have_frames(name)}
    stacks |= _stacks([name for name in counts if name not in stacks], finder)
    return {place: source(*place) for place in places}


def _stack(request: ReadRequest, slices: int) -> list[ImageSource]:
    """The one stack or video that slices count through, or else an image for each slice."""
    folder = request.images or request.base
    files = [path for path in find_media(folder) if request.images or path.parent == folder]
    stills = [path for path in files if not is_video(path)]
    files = stills or files
    if not files:
        return [ImageSource(f"stack of {request.path.name}")]
    if len(files) != slices and not (len(files) == 1 and may_have_frames(files[0].name)):
        raise InputError(
            f"{request.path} counts {slices} slices but {folder} holds {len(files)} images, so "
            "they cannot be matched. Give --images a folder of just those, or measure with "
            "'Display label' on."
        )
    return [ImageSource(path.name, path.absolute()) for path in files]
