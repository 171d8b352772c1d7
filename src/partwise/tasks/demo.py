"""The whole job on pictures that partwise draws for itself."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from partwise.data.errors import InputError
from partwise.data.progress import Progress, silent
from partwise.evaluation.measures import Evaluation, Match
from partwise.media.images import read_image, write_image
from partwise.model.locator import Locator
from partwise.recipes.options import Options
from partwise.recipes.training import fit
from partwise.storage.model_file import save_model
from partwise.tasks.figures import write_figures
from partwise.tasks.overlays import draw_poses
from partwise.tasks.scoring import evaluate

_TRAINING_IMAGES = 30
_ROWS, _COLUMNS = 2, 4
_ZOOM = 1.5
_EFFORT = 0.2
#: Shows that a folder is an earlier demo's, and so may be written again.
_MARK = ".partwise-demo"


@dataclass(frozen=True)
class Demo:
    """What the demo made and where it is."""

    locator: Locator
    evaluation: Evaluation
    model_file: Path
    test_labels: Path
    picture: Path


def run_demo(folder: Path, progress: Progress = silent) -> Demo:
    """Draw labelled figures, train on them, and show the points found in unseen ones."""
    model_file, picture = folder / "figure.partwise", folder / "demo.png"
    training, unseen = folder / "train", folder / "test"
    _claim(folder, [model_file, picture, training, unseen])
    labels = write_figures(training, _TRAINING_IMAGES, seed=0)
    locator = fit(labels, Options(features="classic", effort=_EFFORT), progress)
    save_model(locator, model_file)
    evaluation = evaluate(locator, write_figures(unseen, _ROWS * _COLUMNS, seed=1), progress)
    tiles = [_tile(match) for match in evaluation.matches]
    rows = [np.hstack(tiles[row * _COLUMNS :][:_COLUMNS]) for row in range(_ROWS)]
    write_image(picture, np.vstack(rows))
    return Demo(locator, evaluation, model_file, unseen / "labels.json", picture)


def _claim(folder: Path, outputs: list[Path]) -> None:
    taken = [path for path in outputs if path.exists()]
    if taken and not (folder / _MARK).exists():
        raise InputError(f"{taken[0]} exists and is not from the demo. Choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _MARK).touch()
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Choose another --out."
        ) from None


def _tile(match: Match) -> np.ndarray:
    pixels = cv2.resize(read_image(match.image.source, colour=True), None, fx=_ZOOM, fy=_ZOOM)
    poses = [replace(pose, xy=(pose.xy + 0.5) * _ZOOM - 0.5) for pose in [match.pose] if pose]
    return draw_poses(pixels, poses)
