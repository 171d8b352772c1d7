"""partwise convert"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partwise.cli.console import exit_if_skipped, show
from partwise.cli.shared import Category, FormatName, Images, LabelFile, Overwrite


def convert(
    labels: LabelFile,
    out: Annotated[
        Path,
        Argument(metavar="OUT", help="Its extension picks the format. Or a folder, with --format."),
    ],
    format: FormatName = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
    curve_points: Annotated[
        int | None, Option(metavar="N", help="Resample each curve to N equally spaced points.")
    ] = None,
) -> None:
    """Write labels in another tool's format."""
    from partwise.formats import convert_labels

    if overwrite and labels.name.startswith("partwise-labels"):
        from partwise.tasks.labelling.origin import require_current

        require_current(labels, out)
    _, problems = convert_labels(
        labels,
        out,
        images=images,
        category=category,
        format=format,
        overwrite=overwrite,
        curve_points=curve_points,
    )
    show(f"Wrote {out}.")
    exit_if_skipped(problems)
