"""partwise predict"""

from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.cli.console import exit_if_skipped, progress_bars, show, tell
from partwise.cli.shared import (
    Category,
    FormatName,
    Images,
    Inputs,
    ModelFile,
    Overwrite,
    Scheduler,
)
from partwise.support.errors import InputError


def predict(
    model: ModelFile,
    inputs: Inputs,
    out: Annotated[
        Path,
        Option("-o", "--out", metavar="OUT", help="Such as .csv (DeepLabCut) or .json (COCO)."),
    ],
    instances: Annotated[
        str, Option(metavar="N|all", help="Objects to find in each picture; 'all' may find none.")
    ] = "1",
    smooth: Annotated[
        bool, Option("--smooth", help="Prefer poses that move plausibly, and keep identities.")
    ] = False,
    overlay: Annotated[
        Path | None, Option(metavar="PATH", help="Draw the points: a .mp4, a picture or a folder.")
    ] = None,
    format: FormatName = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
) -> None:
    """Find the parts in images and videos."""
    if not (instances.isdecimal() or instances.lower() == "all"):
        raise InputError(f"Cannot read --instances {instances!r}. Give a number, or 'all'.")
    from partwise import api
    from partwise.support.errors import listing
    from partwise.tasks.describe import counted

    loaded = api.load(model)
    try:
        with progress_bars() as progress:
            outcome = loaded.predict(
                inputs,
                out,
                instances=int(instances) if instances.isdecimal() else "all",
                smooth=smooth,
                overlay=overlay,
                format=format,
                images=images,
                category=category,
                scheduler=scheduler,
                overwrite=overwrite,
                progress=progress,
            )
    except KeyboardInterrupt:
        tell("Interrupted. Run the same command to resume.")
        raise
    found = f"{counted(outcome.objects, 'object')} in {counted(outcome.pictures, 'picture')}"
    show(f"Found {found}. Wrote {listing([*outcome.files, *outcome.overlays])}")
    exit_if_skipped(outcome.skipped)
