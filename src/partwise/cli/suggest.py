"""partwise suggest"""

from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.cli.console import exit_if_skipped, progress_bars, show
from partwise.cli.shared import Category, Images, Inputs, ModelFile, Overwrite
from partwise.tasks.defaults import SUGGESTIONS


def suggest(
    model: ModelFile,
    inputs: Inputs,
    out: Annotated[
        Path, Option("-o", "--out", metavar="DIR", help="For the pictures and their predictions.")
    ],
    count: Annotated[
        int, Option("-n", "--count", metavar="N", help="How many to choose.")
    ] = SUGGESTIONS,
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="The labels so far: avoid their pictures, use their format."),
    ] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="The labelling tool's format; by default coco.")
    ] = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
) -> None:
    """Choose the frames most worth labelling next."""
    from partwise import api
    from partwise.tasks.describe import counted

    loaded = api.load(model)
    with progress_bars() as progress:
        chosen = loaded.suggest(
            inputs,
            count,
            out=out,
            labels=labels,
            format=format,
            images=images,
            category=category,
            overwrite=overwrite,
            progress=progress,
        )
    show(
        f"Wrote {counted(len(chosen), 'picture')} and {chosen.path}. "
        "Correct the points in your labelling tool, then train again."
    )
    exit_if_skipped(chosen.skipped)
