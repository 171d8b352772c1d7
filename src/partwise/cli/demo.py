"""partwise demo"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.cli.console import progress_bars, show, tell


def demo(
    out: Annotated[Path, Option("-o", "--out", metavar="DIR", help="The folder to write.")] = Path(
        "partwise-demo"
    ),
) -> None:
    """Train on drawn figures, and picture the result on new ones."""
    tell("Drawing figures and training on them. The first run also compiles, which takes longer.")
    from partwise.tasks.demo import run_demo

    with progress_bars() as progress:
        made = run_demo(out, progress)
    show(
        f"Trained on {made.locator.summary.images} images. Mean error on "
        f"{len(made.evaluation.matches)} unseen ones: {made.evaluation['mean']:.1f} px.\n"
        f"Open {made.picture} to see them. Then try:"
    )
    files = [str(made.model_file), str(made.test_labels)]
    show("  " + shlex.join(["partwise", "evaluate", *files, "--report", str(out / "report.html")]))
