"""partwise evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.cli.console import progress_bars, show, show_json, tell
from partwise.cli.shared import (
    AsJson,
    Category,
    Images,
    LabelFile,
    ModelFile,
    Overwrite,
    Scale,
    Threshold,
    instance_count,
)


def evaluate(
    model: ModelFile,
    labels: LabelFile,
    instances: Annotated[
        str | None,
        Option(metavar="N|all", help="Find objects as predict does, for recall and precision."),
    ] = None,
    threshold: Threshold = None,
    scale: Scale = None,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page of charts and pictures.")
    ] = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's error on labelled images."""
    count = None if instances is None else instance_count(instances)
    from partwise import api
    from partwise.formats import read_labels

    loaded, truth = api.load(model), read_labels(labels, images=images, category=category)
    with progress_bars() as progress:
        evaluation = api.evaluate(
            loaded,
            truth,
            instances=count,
            threshold=threshold,
            scale=scale,
            report=report,
            overwrite=overwrite,
            progress=progress,
        )
    if as_json:
        show_json(evaluation.as_dict())
    else:
        show(evaluation)
    if report is not None:
        tell(f"Wrote {report}.")
