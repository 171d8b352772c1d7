"""The largest input that partwise accepts. Each limit is well above what real projects hold."""

from partwise.support.errors import InputError

#: Pixels in one image or video frame; a 200-megapixel phone photograph fits.
MAX_PIXELS = 210_000_000
#: An image's longer side and, above ``_ANY_SHAPE`` pixels, how many times its shorter it may be.
#: Searching at every angle costs as much as a square of that side.
MAX_SIDE = 32_000
MAX_ASPECT = 100
_ANY_SHAPE = 2_000
#: Named points of one object.
MAX_POINTS = 5_000
#: Labelled objects in one image.
MAX_OBJECTS = 10_000
#: Points, labelled or not, over all the objects of one set of labels.
MAX_TOTAL_POINTS = 100_000_000
#: Bytes in a label file that is parsed whole. SLEAP and HDF5 files are read in parts.
MAX_LABEL_BYTES = 1_000_000_000
#: Bytes in a project's YAML description.
MAX_CONFIG_BYTES = 5_000_000


def require_pixels(name: object, width: int, height: int) -> None:
    """Refuse an image that is too large or too thin, before it is decoded."""
    if width * height > MAX_PIXELS:
        raise too_many_pixels(name)
    if max(width, height) > min(MAX_SIDE, max(MAX_ASPECT * min(width, height), _ANY_SHAPE)):
        raise InputError(
            f"{name} is {width:,} by {height:,} pixels, beyond the limit of {MAX_SIDE:,} a side "
            f"and {MAX_ASPECT} times as long as wide. Cut it into pieces or scale it down."
        )


def too_many_pixels(name: object) -> InputError:
    """The error for an image beyond ``MAX_PIXELS``."""
    return InputError(
        f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Crop it or scale it down."
    )


def require_points(name: object, points: int, objects: int = 1) -> None:
    """Refuse labels that are too large, before their arrays are made."""
    if points > MAX_POINTS:
        raise InputError(
            f"{name} has {points:,} points per object, above the limit of {MAX_POINTS:,}. "
            "Keep only the points you need."
        )
    require_total(name, points * objects)


def require_objects(name: object, count: int) -> None:
    """Refuse an image with too many objects."""
    if count > MAX_OBJECTS:
        raise InputError(
            f"{name} has {count:,} objects, above the limit of {MAX_OBJECTS:,} in one image. "
            "Check that each object names its own image, or cut the image into tiles."
        )


def require_total(name: object, points: int) -> None:
    """Refuse labels with too many points over all their objects."""
    if points > MAX_TOTAL_POINTS:
        raise InputError(
            f"{name} has more than the limit of {MAX_TOTAL_POINTS:,} points in all. "
            "Split it into several files."
        )
