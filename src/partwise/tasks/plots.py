"""Matplotlib figures on disk."""

import os
from pathlib import Path

from matplotlib.figure import Figure

from partwise.data.errors import InputError
from partwise.data.files import atomic_path

_FIGURE_SUFFIXES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure atomically, in the format that the extension names."""
    if Path(path).suffix.lower() not in _FIGURE_SUFFIXES:
        raise InputError(f"Cannot draw to {path}. End its name in .png, .pdf or .svg.")
    with atomic_path(path) as temporary:
        figure.savefig(temporary)
