"""Recipes pick the states, appearance, pair term and learner that the pipeline trains."""

from importlib import import_module

from partwise.data.labels import Labels
from partwise.detector.detector import Detector
from partwise.support.progress import Progress, silent
from partwise.support.threads import Mapper, threads
from partwise.training.options import Options
from partwise.training.pipeline import run_pipeline


def fit(
    labels: Labels, options: Options, progress: Progress = silent, mapper: Mapper | None = None
) -> Detector:
    """Train a detector. The same labels and options give the same one.

    ``mapper`` runs the work on each image; by default it shares this machine's cores.
    """
    module = import_module(f"{__name__}.{options.recipe}")
    with threads() as local:
        return run_pipeline(module.recipe, labels, options, mapper or local, progress)
