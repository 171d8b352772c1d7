"""partwise label"""

import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from partwise.cli.console import show, tell
from partwise.cli.options import with_options
from partwise.cli.shared import Category, Images
from partwise.support.errors import missing_extra
from partwise.training.options import Options


@with_options("features", "effort", "missing")
def label(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="INPUT...",
            readable=False,
            help="Folders of images, videos, and at most one label file to start from.",
        ),
    ],
    out: Annotated[
        Path | None,
        Option(
            "-o",
            "--out",
            metavar="DIR",
            help="For the labels and results; by default, in or beside the first input.",
        ),
    ] = None,
    points: Annotated[
        str | None, Option(metavar="A,B", help="The points' names, such as nose,tail or lm1..12.")
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 0,
    browser: Annotated[bool, Option(help="Open the page as well as printing its link.")] = True,
    images: Images = None,
    category: Category = None,
    **final_model: Any,
) -> None:
    """Label in the browser while a model learns to do it for you."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("label", "Labelling in the browser")
    from partwise.tasks.describe import counted
    from partwise.tasks.labelling import Session, parse_names
    from partwise.web.server import serve

    options = Options(**final_model)
    with Session(inputs, out=out, images=images, category=category, options=options) as session:
        if points is not None:
            session.name_points(parse_names(points))
        for problem in session.problems:
            tell(f"Skipped: {problem}")

        def announce(link: str) -> None:
            pictures = counted(len(session.pictures), "picture")
            tell(f"{pictures}; labels go to {session.path}. Open this link, and stop with Ctrl-C:")
            show(link)
            sys.stdout.flush()

        with suppress(KeyboardInterrupt):
            serve(session, port, announce, browser)
    if session.path.exists():
        tell(f"{session.path} holds {counted(len(session.labels.labelled()), 'labelled picture')}.")
