"""Matplotlib figures on disk."""

import os
from pathlib import Path

from matplotlib.figure import Figure

from partwise.support.errors import InputError
from partwise.support.outputs import PLOT, Guard, OutputFile

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def save_figure(figure: Figure, path: str | os.PathLike[str], guard: Guard) -> None:
    """Write a figure atomically, in the format that the extension names."""
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise InputError(f"Cannot draw to {path}. End its name in .png, .pdf or .svg.")
    with guard.writing(OutputFile(Path(path), PLOT)) as temporary:
        figure.savefig(temporary)
