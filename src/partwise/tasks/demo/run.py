"""The demo: train and evaluate on synthetic images."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from partwise.data.labels import Labels
from partwise.detector.detector import Detector
from partwise.evaluation.evaluate import evaluate
from partwise.evaluation.metrics import Evaluation, Match
from partwise.formats import write_labels
from partwise.formats.common.image_files import copied
from partwise.media.images import read_image, write_image
from partwise.plots.overlays import draw_poses
from partwise.recipes import fit
from partwise.storage.model_file import model_target, save_model
from partwise.support.errors import InputError
from partwise.support.outputs import PLOT, Guard, OutputFile, read_record
from partwise.support.progress import Progress, silent
from partwise.tasks.demo.synthetic import draw_figures
from partwise.training.options import Options

_TRAINING_IMAGES = 30
_ROWS, _COLUMNS = 2, 4
_ZOOM = 1.5
_EFFORT = 0.2
_LABELS = "labels.json"


@dataclass(frozen=True)
class Demo:
    """What the demo made and where it is."""

    detector: Detector
    evaluation: Evaluation
    model_file: Path
    test_labels: Path
    picture: Path


def run_demo(folder: Path, progress: Progress = silent, overwrite: bool = False) -> Demo:
    """Draw labelled figures, train on them, and show the points found in unseen ones."""
    model_file, picture = folder / "figure.partwise", folder / "demo.png"
    training, unseen = folder / "train", folder / "test"
    for taken in (training, unseen):
        if taken.exists() and not (overwrite or read_record(taken / _LABELS)):
            raise InputError(f"{taken} exists and is not from the demo. Choose another --out.")
    guard = Guard(overwrite)
    guard.check(model_target(model_file), target := OutputFile(picture, PLOT))
    labels = _saved(draw_figures(_TRAINING_IMAGES, seed=0), training, overwrite)
    truth = _saved(draw_figures(_ROWS * _COLUMNS, seed=1), unseen, overwrite)
    detector = fit(labels, Options(features="classic", effort=_EFFORT), progress)
    save_model(detector, model_file, overwrite)
    evaluation = evaluate(detector, truth, progress)
    tiles = [_tile(match) for match in evaluation.matches]
    rows = [np.hstack(tiles[row * _COLUMNS :][:_COLUMNS]) for row in range(_ROWS)]
    with guard.writing(target) as temporary:
        write_image(temporary, np.vstack(rows))
    return Demo(detector, evaluation, model_file, unseen / _LABELS, picture)


def _saved(labels: Labels, folder: Path, overwrite: bool) -> Labels:
    labels = replace(labels, images=copied(labels.images, folder))
    write_labels(labels, folder / _LABELS, overwrite=overwrite)
    return replace(labels, path=folder / _LABELS)


def _tile(match: Match) -> np.ndarray:
    pixels = cv2.resize(read_image(match.image.source, colour=True), None, fx=_ZOOM, fy=_ZOOM)
    poses = [replace(pose, xy=(pose.xy + 0.5) * _ZOOM - 0.5) for pose in [match.pose] if pose]
    return draw_poses(pixels, poses)
