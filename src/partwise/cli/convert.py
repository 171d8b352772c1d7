"""partwise convert"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partwise.cli.console import exit_if_skipped, show
from partwise.cli.shared import Category, Format, Images, LabelFile


def convert(
    labels: LabelFile,
    out: Annotated[Path, Argument(metavar="OUT", help="Its extension picks the format.")],
    format: Format = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace other labels that are already at OUT.")
    ] = False,
    images: Images = None,
    category: Category = None,
) -> None:
    """Write labels in another tool's format."""
    from partwise.formats import convert_labels, output_format
    from partwise.tasks.guarding import require_nothing_lost

    output_format(out, format)
    if not overwrite:
        require_nothing_lost(out, labels, images, category)
    _, problems = convert_labels(labels, out, images=images, category=category, format=format)
    show(f"Wrote {out}.")
    exit_if_skipped(problems)
