"""partwise inspect"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from partwise.cli.console import exit_if_skipped, show, show_json
from partwise.cli.shared import AsJson, Category, Images, Overwrite
from partwise.support.errors import InputError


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
    from partwise.tasks import describe

    skipped: tuple[str, ...] = ()
    if file.suffix.lower() == SUFFIX or is_model_file(file):
        detector = load_model(file)
        if plot is not None:
            from partwise.plots.model_plot import draw_model
            from partwise.plots.saving import save_figure
            from partwise.support.outputs import Guard

            save_figure(draw_model(detector), plot, Guard(overwrite, [file]))
        facts, text = describe.model_facts(detector), describe.describe_model(detector)
    elif plot is not None:
        raise InputError(f"--plot draws a model, and {file} is not one. Leave the option out.")
    else:
        labels = read_labels(file, images=images, category=category, partial=True)
        facts, text = describe.labels_facts(labels), describe.describe_labels(labels)
        skipped = labels.skipped
    if as_json:
        show_json(facts)
    else:
        show(text)
    exit_if_skipped(skipped)
