"""The real size of a pixel, where an image file states it."""

from contextlib import suppress
from dataclasses import replace

from partwise.data.labels import ImageSource, LabelledImage
from partwise.media.folders import may_have_pages
from partwise.support.errors import InputError

_MILLIMETRES = {
    name: length
    for length, names in {
        1e-6: "nm nanometer nanometre",
        1e-3: "um \u03bcm \\u00b5m micron micrometer micrometre",
        1.0: "mm millimeter millimetre",
        10.0: "cm centimeter centimetre",
        25.4: "in inch inche",
        1e3: "m meter metre",
    }.items()
    for name in names.split()
}


def millimetres_in(unit: str | None) -> float | None:
    """The length of a unit such as "cm" or "microns"; None if it is not known."""
    return _MILLIMETRES.get((unit or "").strip().casefold().removesuffix("s"))


def stated_scale(source: ImageSource) -> float | None:
    """Millimetres per pixel, from a DICOM file's spacing or a TIFF's calibration.

    None for other files, for pixels that are not square, and for the dots per inch of a camera or
    a screen, which say nothing of the subject. A file that cannot be read gives None too.
    """
    from partwise.media.images import stated_resolution

    if source.data is None and source.path is not None and may_have_pages(source.path):
        with suppress(InputError):
            stated = stated_resolution(source, of_subject=True)
            if stated and (length := millimetres_in(stated[1])):
                return float(f"{stated[0] * length:.12g}")
    return None


def with_stated_scale(image: LabelledImage) -> LabelledImage:
    """``image``, or if its labels give no scale and its file does, a copy with that."""
    scale = None if image.scale else stated_scale(image.source)
    return replace(image, scale=scale, unit="mm") if scale else image
