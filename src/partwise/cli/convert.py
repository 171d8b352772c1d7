"""partwise convert"""

from pathlib import Path
from typing import Annotated

from typer import Argument

from partwise.cli.console import exit_if_skipped, show
from partwise.cli.shared import Category, FormatName, Images, LabelFile, Overwrite


def convert(
    labels: LabelFile,
    out: Annotated[Path, Argument(metavar="OUT", help="Its extension picks the format.")],
    format: FormatName = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
) -> None:
    """Write labels in another tool's format."""
    from partwise.formats import convert_labels

    _, problems = convert_labels(
        labels, out, images=images, category=category, format=format, overwrite=overwrite
    )
    show(f"Wrote {out}.")
    exit_if_skipped(problems)
