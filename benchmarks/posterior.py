"""Measure what is built on the posterior: pinning, several objects, smoothing, suggest and audit.

    python benchmarks/posterior.py smoothing audit

Each measurement prints one line of JSON. The data sets are read from ../shared/data.
"""

import argparse
import json
import time
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import partwise as pw
from partwise.evaluation.metrics import Evaluation, match_objects
from partwise.media.folders import find_media
from partwise.tasks.labelling.active_learning import suggest
from partwise.tasks.prediction.inputs import clips_of

Figures = dict[str, Any]

JUMP = 30


class Bench:
    """The measurements, which share their settings and trained models."""

    def __init__(self, settings: argparse.Namespace) -> None:
        self.settings = settings

    def labels(self, name: str, split: str) -> pw.Labels:
        return pw.read_labels(self.settings.data / name / f"{split}.json").labelled()

    def model(self, name: str, first: int | None = None) -> pw.Model:
        """Trained as the core install does by default, or taken from --models if it is there."""
        folder = self.settings.models
        kept = folder and folder / f"{name}{first or ''}.partwise"
        if kept and kept.exists():
            return pw.load(kept)
        model = pw.train(self.labels(name, "train"), first=first, features="classic")
        if kept:
            model.save(kept)
        return model

    def pinning(self) -> Figures:
        """The other points' error before and after the worst is pinned at its label."""
        model, before, after, seconds = self.model("mirror_mouse"), [], [], []
        for image in self.labels("mirror_mouse", "test"):
            truth = image.objects[0].xy
            errors = np.linalg.norm(model.locate(image.source).xy - truth, axis=1)
            worst = int(np.nanargmax(errors))
            began = time.perf_counter()
            pinned = model.locate(image.source, pin={model.skeleton.names[worst]: truth[worst]})
            seconds.append(time.perf_counter() - began)
            before.append(np.delete(errors, worst))
            after.append(np.delete(np.linalg.norm(pinned.xy - truth, axis=1), worst))
        return {
            "error_before": np.nanmean(before),
            "error_after": np.nanmean(after),
            "median_ms": 1000 * np.median(seconds),
        }

    def instances(self) -> Figures:
        """Finding all of glue_tube's objects, and finding none where there are none."""
        model, labels = self.model("glue_tube"), self.labels("glue_tube", "test")
        matches, right = [], []
        for image in labels:
            poses = model.locate_all(image.source)
            matches += match_objects(labels.skeleton, image, image.size or (0, 0), poses)
            right.append(len(poses) == len(image.objects))
        figures = {
            "pck10": Evaluation(labels.skeleton, matches)["pck10"],
            "right_count_percent": 100 * np.mean(right),
        }
        return figures | self._on_backgrounds(model)

    def backgrounds(self) -> Figures:
        """The same for the models of the other measurements."""
        return {name: self._on_backgrounds(self.model(name)) for name in self.settings.sets}

    def smoothing(self) -> Figures:
        """With all the labels and with few, since it takes a poor model to make many jumps."""
        counts = (None, *self.settings.first)
        return {f"first {n or 'all'}": self._smoothing(self.model("openfield", n)) for n in counts}

    def _smoothing(self, model: pw.Model) -> Figures:
        """Points that move over 30 px from one frame to the next, and those that move on too."""
        video = self.settings.data / "openfield/videos/m3v1mp4.mp4"
        figures: Figures = {}
        tracks = {}
        for name, smooth in (("raw", False), ("smooth", True)):
            xy = tracks[name] = np.array([pose.xy for pose in model.track(video, smooth=smooth)])
            far = np.linalg.norm(np.diff(xy, axis=0), axis=2) > JUMP
            figures[name] = {"jumps": int(far.sum()), "spikes": int((far[1:] & far[:-1]).sum())}
        moves = np.linalg.norm(tracks["smooth"] - tracks["raw"], axis=2)
        return figures | {
            "median_move": np.median(moves),
            "moved_percent": 100 * np.mean(moves > 1),
        }

    def suggest(self) -> Figures:
        """Test error as labels grow from the same 5 random ones, by suggestion and at random."""
        figures = {}
        for name in self.settings.sets:
            pool, test = self.labels(name, "train"), self.labels(name, "test")
            runs = np.array([self._curves(pool, test, seed) for seed in range(self.settings.seeds)])
            for way, curves in zip(("random", "suggested"), runs.swapaxes(0, 1), strict=True):
                mean = curves.mean(axis=0).tolist()
                figures[f"{name}, {way}"] = {"mean": mean, "by_seed": curves.tolist()}
        return {"labels": [5, *self.settings.sizes]} | figures

    def audit(self) -> Figures:
        """Of 5 flywing images given two swapped points, how many are the first 5 suspects."""
        clean, leading, listed = self.labels("flywing", "train"), [], []
        for seed in range(self.settings.seeds):
            rng, labels = np.random.default_rng(seed), deepcopy(clean)
            spoiled = rng.choice(len(labels), 5, replace=False)
            for index in spoiled:
                xy = labels.images[index].objects[0].xy
                pair = rng.choice(len(xy), 2, replace=False)
                xy[pair] = xy[pair[::-1]]
            suspects = pw.audit(labels)
            leading.append(len({suspect.index for suspect in suspects[:5]} & set(spoiled)))
            listed.append(len(suspects))
        return {"leading_by_seed": leading, "listed_by_seed": listed}

    def _on_backgrounds(self, model: pw.Model) -> Figures:
        found, surest = [], []
        for path in find_media(self.settings.data / "backgrounds"):
            found.append(bool(model.locate_all(path)))
            surest.append(model.locate(path).confidence.max())
        return {
            "backgrounds_with_object_percent": 100 * np.mean(found),
            "backgrounds_with_sure_point_percent": 100 * np.mean(np.array(surest) > 0.5),
        }

    def _curves(self, pool: pw.Labels, test: pw.Labels, seed: int) -> list[list[float]]:
        def trained(images: list[pw.LabelledImage]) -> pw.Model:
            labels, effort = replace(pool, images=images), self.settings.effort
            return pw.train(labels, effort=effort, seed=seed, features="classic")

        shuffled = pool.subset(np.random.default_rng(seed).permutation(len(pool))).images
        by_source = {image.source: image for image in pool}
        chosen = shuffled[:5]
        random = [trained(chosen)]
        suggested = random.copy()
        for size in self.settings.sizes:
            done = [image.source for image in chosen]
            more = suggest(
                suggested[-1].detector, clips_of(by_source), size - len(done), labelled=done
            )
            chosen += [by_source[image.source] for image in more]
            suggested.append(trained(chosen))
            random.append(trained(shuffled[:size]))
        return [[pw.evaluate(model, test)["mean"] for model in way] for way in (random, suggested)]


def main() -> None:
    names = ["pinning", "instances", "backgrounds", "smoothing", "suggest", "audit"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", nargs="+", choices=names)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--models", type=Path, help="keep trained models here, and reuse them")
    parser.add_argument(
        "--first", type=int, nargs="*", default=[20, 10, 5, 3], help="for smoothing"
    )
    parser.add_argument("--seeds", type=int, default=5, help="for suggest and audit")
    parser.add_argument("--sets", nargs="+", default=["openfield", "mirror_mouse"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10, 20, 30], help="for suggest")
    parser.add_argument("--effort", type=float, default=0.4, help="of suggest's many trainings")
    settings = parser.parse_args()
    for name in settings.measurements:
        began = time.process_time()
        figures = getattr(Bench(settings), name)() | {"cpu_seconds": time.process_time() - began}
        rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 2))
        print(json.dumps({name: rounded}), flush=True)


if __name__ == "__main__":
    main()
