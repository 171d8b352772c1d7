"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from partwise.support.errors import InputError

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file from 'partwise train'.")]
LabelFile = Annotated[
    Path, Argument(metavar="LABELS", help="A label file, project or folder, in any known format.")
]
Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT...", readable=False, help="Images, folders, videos and label files."),
]
Images = Annotated[
    Path | None,
    Option(metavar="DIR", help="Look here first for the labels' images, subfolders included."),
]
Category = Annotated[
    str | None, Option(metavar="NAME", help="The class to read, where the labels have several.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Also replace outputs that were edited or came from elsewhere."),
]
FormatName = Annotated[
    str | None,
    Option(metavar="NAME", help="The format to write, where the extension does not settle it."),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]
Scale = Annotated[
    str | None,
    Option(metavar="UNITS_PER_PIXEL", help="The size of one pixel, such as 0.1 or 0.1mm."),
]
Threshold = Annotated[
    float | None,
    Option(
        metavar="X",
        help="The least probability that a detection is an object; 0.5 with '--instances all'.",
    ),
]


def instance_count(text: str) -> int | Literal["all"]:
    """The value of --instances."""
    if text.lower() == "all":
        return "all"
    if not text.isdecimal():
        raise InputError(f"Cannot read --instances {text!r}. Give a number, or 'all'.")
    return int(text)
