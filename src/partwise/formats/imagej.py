"""ImageJ and Fiji results tables, from measuring points.

A table is one image's points in order, unless a Label or Slice column says which image each row
is on. With one row for each slice, it is one part throughout a stack, and is named after the part.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from partwise.data.errors import InputError
from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.formats.arrays import make_frame
from partwise.formats.finder import split_suffix
from partwise.formats.jobs import Request
from partwise.formats.named import Point, Record, Shape, assemble
from partwise.formats.sheets import Row, read_sheet
from partwise.media.folders import find_media, is_image, may_have_frames

#: An image's name, or "" if the table gives none; and the 1-based slice, or 0.
Place = tuple[str, int]


def is_header(row: Row) -> bool:
    headings = [cell.lower() for cell in row]
    return headings.count("x") == headings.count("y") == 1


def read(request: Request) -> Labels:
    points: dict[Place, list[Point]] = {}
    counts: dict[Place, int] = {}
    for file in request.files:
        with request.record(file):
            for place, point, counted in _rows(request, file):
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
    sources = _sources(request, list(points))
    records = []
    for place in sorted(points, key=lambda place: place[1]):
        if counts.get(place, usual) == usual:
            image = LabelledImage(sources[place])
            records.append(Record(request.path, image, [Shape(points[place])]))
        else:
            request.problems.append(
                f"{request.path}: {sources[place]} has {counts[place]} points where others have "
                f"{usual}, and only their order names them. Mark the same points on every image."
            )
    return assemble(request, records)


def _rows(request: Request, file: Path) -> list[tuple[Place, Point, bool]]:
    """Each row's place, its point, and whether that point is named by its order alone."""
    sheet = read_sheet(file, is_header)
    header = [cell.lower() for cell in sheet.header]
    total = len(sheet)

    def numbers(heading: str) -> list[int]:
        if heading not in header:
            return [0] * total
        return [make_frame(n) or 0 for n in sheet.counts(header.index(heading)).tolist()]

    xy = sheet.numbers([header.index("x"), header.index("y")]).tolist()
    naming = next((h for h in ("label", "name", "point", "landmark") if h in header), None)
    labels = sheet.texts(header.index(naming)) if naming else [""] * total
    images = [_image_in(label) for label in labels]
    # A time series has its position under Frame; any other stack under Slice.
    slices = max(numbers("slice"), numbers("frame"), key=lambda column: len(set(column)))
    counters = numbers("counter")
    if len(set(slices)) < 2 and total > 1 and not any(images):
        slices = [0] * total
    own = request.name_beside(file, file.stem)
    places = [
        (request.name_beside(file, image), number) if image else ("" if number else own, number)
        for image, number in zip(images, slices, strict=True)
    ]
    seen: Counter[Place] = Counter()
    order = [seen.update([place]) or str(seen[place]) for place in places]
    if not any(images) and all(labels):
        names = labels
    elif len(set(counters)) > 1:
        names = [str(counter) for counter in counters]
    elif len(seen) == total and (total > 1 or any(slices)):
        names = [file.stem] * total
    else:
        names = order
    return [
        (place, (name, x, y, False), names is order)
        for place, name, (x, y) in zip(places, names, xy, strict=True)
    ]


def _image_in(label: str) -> str:
    """A label is the window's title, then the selection's name, then the slice's, with colons."""
    return next((part for part in reversed(label.split(":")) if split_suffix(part)[1]), "")


def _sources(request: Request, places: list[Place]) -> dict[Place, ImageSource]:
    last = max((number for name, number in places if not name), default=0)
    stack = _stack(request, last) if last else []

    def source(name: str, number: int) -> ImageSource:
        if not name:
            return stack[number - 1] if len(stack) > 1 else replace(stack[0], frame=number - 1)
        paged = number and name in stacks and may_have_frames(name)
        return ImageSource(name, frame=number - 1 if paged else None)

    stacks = {name for name, count in Counter(name for name, _ in places).items() if count > 1}
    return {place: source(*place) for place in places}


def _stack(request: Request, slices: int) -> list[ImageSource]:
    """The one stack or video that slices count through, or else an image for each slice."""
    folder = request.images or request.base
    files = [path for path in find_media(folder) if request.images or path.parent == folder]
    stills = [path for path in files if is_image(path)]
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
