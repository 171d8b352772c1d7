"""partwise inspect"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partwise.cli.console import exit_if_skipped, show, show_json
from partwise.cli.shared import AsJson, Category, Images, Overwrite
from partwise.data.errors import InputError


def inspect(
    file: Annotated[Path, Argument(metavar="MODEL|LABELS", help="A model file, or labels.")],
    plot: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw the model to a .png, .pdf or .svg file.")
    ] = None,
    overwrite: Overwrite = False,
    images: Images = None,
    category: Category = None,
    as_json: AsJson = False,
) -> None:
    """Describe a model or a set of labels."""
    from partwise.formats import read_labels
    from partwise.storage.model_file import SUFFIX, is_model_file, load_model
    from partwise.tasks import describing

    skipped: tuple[str, ...] = ()
    if file.suffix.lower() == SUFFIX or is_model_file(file):
        locator = load_model(file)
        if plot is not None:
            from partwise.data.outputs import Guard
            from partwise.tasks.plots import save_figure
            from partwise.tasks.portrait import draw_model

            save_figure(draw_model(locator), plot, Guard(overwrite, [file]))
        facts, text = describing.model_facts(locator), describing.describe_model(locator)
    elif plot is not None:
        raise InputError(f"--plot draws a model, and {file} is not one. Leave the option out.")
    else:
        labels = read_labels(file, images=images, category=category, partial=True)
        facts, text = describing.labels_facts(labels), describing.describe_labels(labels)
        skipped = labels.skipped
    if as_json:
        show_json(facts)
    else:
        show(text)
    exit_if_skipped(skipped)
