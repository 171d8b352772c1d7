"""partwise demo"""

import re
from pathlib import Path
from typing import Annotated

from typer import Option

from partwise.cli.console import progress_bars, show, tell
from partwise.cli.shared import Overwrite


def demo(
    out: Annotated[Path, Option("-o", "--out", metavar="DIR", help="The folder to write.")] = Path(
        "partwise-demo"
    ),
    overwrite: Overwrite = False,
) -> None:
    """Train on drawn figures, and picture the result on new ones."""
    tell("Drawing figures and training on them. The first run also compiles, which takes longer.")
    from partwise.tasks.demo.run import run_demo

    with progress_bars() as progress:
        made = run_demo(out, progress, overwrite)
    show(
        f"Trained on {made.detector.summary.images} images. Mean error on "
        f"{len(made.evaluation.matches)} unseen ones: {made.evaluation['mean']:.1f} px.\n"
        f"Open {made.picture} to see them. Then try:"
    )
    model, labels, report = map(_quoted, (made.model_file, made.test_labels, out / "report.html"))
    show(f"  partwise evaluate {model} {labels} --report {report}")


def _quoted(path: Path) -> str:
    """Forward slashes and double quotes are right in the shells of every system."""
    text = path.as_posix()
    return text if re.fullmatch(r"[\w./:-]+", text) else f'"{text}"'
