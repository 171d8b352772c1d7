"""Predict everything: the final model and its predictions, which have a folder to themselves."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from partwise.data.labels import Labels
from partwise.detector.detector import Detector
from partwise.formats.common.registry import FORMATS
from partwise.recipes import fit
from partwise.storage.model_file import SUFFIX, fingerprint, load_model, model_target, save_model
from partwise.support.errors import InputError, listing
from partwise.support.outputs import Guard, OccupiedError
from partwise.support.progress import Progress
from partwise.tasks.labelling.reshaping import PointChange, placed_points
from partwise.tasks.labelling.store import FILE_NAME, Home
from partwise.tasks.prediction.batch import Outcome, predict
from partwise.tasks.prediction.destinations import Destinations, plan_destinations
from partwise.tasks.prediction.inputs import GatheredInputs
from partwise.tasks.prediction.per_image import Query
from partwise.training.options import Options

RESULTS_FOLDER = "partwise-results"
TRAINING = "Training"
_MODEL = f"model{SUFFIX}"


@dataclass(frozen=True)
class Results:
    """What was saved, with sentences on the model and on anything that was set aside."""

    outcome: Outcome
    notes: list[str]


def results_folder(labels_path: Path, opened: list[Path]) -> Path:
    """Named after the labels. A folder that holds an ``opened`` file is never used, or moved."""
    usual = labels_path.stem.replace(Path(FILE_NAME).stem, RESULTS_FOLDER)
    choices = (labels_path.with_name(f"{usual}-{run}" if run > 1 else usual) for run in count(1))
    return next(
        folder
        for folder in choices
        if not any(path.resolve().is_relative_to(folder.resolve()) for path in opened)
    )


def finish(
    labels: Labels,
    options: Options,
    gathered: GatheredInputs,
    folder: Path,
    format: str,
    smooth: bool,
    progress: Progress,
) -> Results:
    """Train in full, then save the model and its predictions for every image in ``folder``.

    The images that ``labels`` name get those labels, and not the model's points.
    """
    home, model = Home(folder.parent), model_target(folder / _MODEL)
    Guard().check(model)
    _free_destinations(gathered, folder, format)
    progress(TRAINING, 0, None)
    placed = placed_points(labels).labelled()
    # Training's stages each count from 0 again, so none of their shares is that of the whole.
    detector = fit(placed, options, lambda stage, *_: progress(f"{TRAINING}: {stage}", 0, None))
    learned = detector.skeleton.names
    notes = [*detector.summary.choices, *detector.summary.advice]
    if left_out := [name for name in labels.skeleton.names if name not in learned]:
        notes.insert(0, f"No label places {listing(left_out)}, so the results leave that out.")
    home.require()
    if earlier := _set_aside(folder, detector):
        notes.insert(0, f"The earlier model and its results are now in {earlier.name}.")
    plan = _free_destinations(gathered, folder, format)
    save_model(detector, model.path)
    several = any(len(image.objects) > 1 for image in labels)
    query = Query(None if several else 1, smooth)
    accepted = PointChange.by_name(labels.skeleton, learned).labels(labels)
    outcome = predict(
        detector, gathered, plan, query, model_name=_MODEL, accepted=accepted, progress=progress
    )
    outcome.files.append(model.path)
    return Results(outcome, notes)


def _set_aside(folder: Path, detector: Detector) -> Path | None:
    """Rename the folder if it holds another model. Its results then still find their pictures."""
    if not (folder / _MODEL).exists():
        return None
    with suppress(InputError):
        if fingerprint(load_model(folder / _MODEL)) == fingerprint(detector):
            return None
    choices = (folder.with_name(f"{folder.name}-earlier-{number}") for number in count(1))
    try:
        return folder.rename(next(path for path in choices if not path.exists()))
    except OSError as error:
        raise InputError(
            f"Cannot move the earlier results in {folder} aside: {error.strerror}. "
            "Close the programs that have them open."
        ) from None


def _free_destinations(gathered: GatheredInputs, folder: Path, format: str) -> Destinations:
    """Output files in ``folder``, with a number added if earlier results must be kept."""
    run = 1
    while True:
        try:
            return plan_destinations(gathered, numbered(folder, "predictions", format, run), format)
        except OccupiedError:
            run += 1


def numbered(folder: Path, stem: str, format: str, run: int) -> Path:
    """The name of an output at the ``run``-th try. A format of many files gets a subfolder."""
    suffix = (FORMATS[format].suffixes or (".long.tsv",))[0]
    if FORMATS[format].folder:
        return folder / f"{format}-{run}" / f"{stem}{suffix}"
    return folder / f"{stem}{f'-{run}' if run > 1 else ''}{suffix}"
