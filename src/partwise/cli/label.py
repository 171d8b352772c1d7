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
            help="Folders, videos and at most one label file to start from; or a video and its "
            "predictions, to proofread them.",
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
    proofread: Annotated[
        bool | None,
        Option(help="Whether the file holds a video's tracks; by default its content decides."),
    ] = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 0,
    browser: Annotated[bool, Option(help="Open the page as well as printing its link.")] = True,
    images: Images = None,
    category: Category = None,
    **final_model: Any,
) -> None:
    """Label in the browser while a model learns to do it for you, or proofread tracks."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise missing_extra("label", "Labelling in the browser")
    from partwise.tasks.describe import counted
    from partwise.tasks.labelling import Session, parse_names
    from partwise.web.server import serve

    with Session(
        inputs,
        out=out,
        images=images,
        category=category,
        points=None if points is None else parse_names(points),
        options=Options(**final_model),
        proofread=proofread,
        search=True,
    ) as session:
        for problem in session.problems:
            tell(f"Skipped: {problem}")

        def announce(link: str) -> None:
            pictures = counted(len(session.pictures), "picture")
            if session.proofreader is not None:
                places = counted(len(session.proofreader.doubts), "place")
                pictures = f"Proofreading {counted(len(session.pictures), 'frame')}, with {places}"
                pictures += " to look at"
            tell(f"{pictures}; labels go to {session.path}. Open this link, and stop with Ctrl-C:")
            show(link)
            sys.stdout.flush()

        with suppress(KeyboardInterrupt):
            serve(session, port, announce, browser)
    if session.path.exists():
        tell(f"{session.path} holds {counted(len(session.labels.labelled()), 'labelled picture')}.")
    if (tracks := session.proofreader) is not None and tracks.changes:
        tell(
            f"The corrected tracks are in {tracks.saved}."
            if tracks.saved
            else "The corrections are remembered, but are in no file of tracks yet. Run the same "
            "command again, and press Save tracks."
        )
