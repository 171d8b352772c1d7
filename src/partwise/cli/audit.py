"""partwise audit"""

from typing import Annotated, Any

from typer import Option

from partwise.cli.console import progress_bars, show, show_json
from partwise.cli.options import with_options
from partwise.cli.shared import AsJson, Category, Images, LabelFile
from partwise.tasks.defaults import AUDIT_EFFORT, AUDIT_FOLDS


@with_options("features", "missing", "seed", effort=AUDIT_EFFORT)
def audit(
    labels: LabelFile,
    folds: Annotated[
        int, Option(metavar="N", help="Models to train, each without one share of the images.")
    ] = AUDIT_FOLDS,
    images: Images = None,
    category: Category = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find swapped points, misplaced points and duplicate images."""
    from partwise import api
    from partwise.formats import read_labels
    from partwise.tasks.describe import counted

    examples = read_labels(labels, images=images, category=category)
    with progress_bars() as progress:
        suspects = api.audit(examples, folds=folds, progress=progress, **options)
    if as_json:
        show_json({"suspects": [suspect.as_dict() for suspect in suspects]})
        return
    checked = f"{counted(len(suspects), 'suspect')} in {counted(len(examples.labelled()), 'image')}"
    show(f"{checked}, the worst first:" if suspects else f"{checked}.")
    for suspect in suspects:
        show(f"{suspect.score:5.1f}  {suspect}")
