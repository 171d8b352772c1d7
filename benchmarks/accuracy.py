"""Accuracy, training time and peak memory of the default recipe on each public set.

    python benchmarks/accuracy.py                 every case
    python benchmarks/accuracy.py core flywing:1  a group, SET[:FIRST], or SET/N spread evenly
    python benchmarks/accuracy.py core --features auto    as with the `deep` extra installed

Each case is the `partwise train` command in a new process, scored on the set's test split.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from running import DATA, partwise
from scipy.stats import mannwhitneyu

import partwise as pw
from partwise.data.pose import TOLERANCE
from partwise.evaluation.metrics import Evaluation

SMALLER = ["openfield", "reaching", "mirror_mouse", "flywing", "tongue", "imm_face"]
LABORATORY = ["treadmill", "lips", *SMALLER]
#: The sets that are run as with the `deep` extra installed, and the measure that each is known by.
PHOTOGRAPHS = {"parse": "pck10", "buffy": "pck20", "horses": "pck10", "weizmann": "rmse300"}
MEASURES = PHOTOGRAPHS | {"motorbikes": "trimmed200"}
GROUPS = {
    "core": [*LABORATORY, "motorbikes"],
    "few": [*(f"{name}:10" for name in ("lips", *SMALLER)), "flywing:1"],
    "specimens": ["isbi", "isbi:10", "isbi:1", "otolith", "otolith:10"],
    "growth": [f"{name}/{n}" for name in ("treadmill", "lips", "tongue") for n in (10, 30, 100)],
    "deep": list(PHOTOGRAPHS),
}


def outcomes(evaluation: Evaluation) -> np.ndarray:
    """Each point's confidence, and whether it was visible and within tolerance."""
    confidence = [match.pose.confidence for match in evaluation.matches]
    visible = [match.truth.visible for match in evaluation.matches]
    right = (evaluation.relative_errors <= TOLERANCE) & visible
    return np.array([np.ravel(confidence), right.ravel()])


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error over ten equal bins."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def auroc(confidence: np.ndarray, right: np.ndarray) -> float:
    good, bad = confidence[right == 1], confidence[right == 0]
    return mannwhitneyu(good, bad).statistic / len(good) / len(bad) if len(bad) else np.nan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(GROUPS))
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--models", type=Path, help="a folder to keep the models in")
    parser.add_argument("--features", default="classic", help="for all but the deep sets")
    settings = parser.parse_args()

    print("| Set | Measure | Result | Median px | ECE | AUROC | Training |\n" + "|---" * 7 + "|")
    pooled = []
    with tempfile.TemporaryDirectory() as scratch:
        for case in (one for given in settings.cases for one in GROUPS.get(given, [given])):
            name, _, first = case.partition(":")
            name, _, spread = name.partition("/")
            model = Path(
                settings.models or scratch, f"{name}{first}{spread and 'of'}{spread}.partwise"
            )
            options = [] if name in PHOTOGRAPHS else ["--features", settings.features]
            options += ["--first", first] if first else []
            labels = settings.data / name / "train.json"
            if spread:
                whole, labels = (
                    pw.read_labels(labels).labelled(),
                    Path(scratch, f"{name}{spread}.json"),
                )
                pw.write_labels(
                    whole.subset(np.linspace(0, len(whole) - 1, int(spread), dtype=int)), labels
                )
            cost = partwise("train", labels, "-o", model, "--json", *options)
            evaluation = pw.evaluate(pw.load(model), settings.data / name / "test.json")
            measure, points = MEASURES.get(name, "mean"), outcomes(evaluation)
            pooled += [points] if case in LABORATORY else []
            print(
                f"| {case} | {measure} | {evaluation[measure]:.2f} | {evaluation['median']:.2f} "
                f"| {calibration_error(*points):.3f} | {auroc(*points):.3f} | {cost} |",
                flush=True,
            )
    if pooled:
        print(f"\nPooled expected calibration error: {calibration_error(*np.hstack(pooled)):.3f}")


if __name__ == "__main__":
    main()
