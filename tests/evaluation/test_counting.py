"""Recall, precision, OKS mAP and identity switches, against other implementations."""

import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from films import pair_at, pose_of, write_overlay_video

import partwise as pw
from partwise.evaluation.counting import Counting, PredictedImage
from partwise.evaluation.metrics import Evaluation, found_matches
from partwise.tasks import evaluating
from partwise.tasks.demo.synthetic import SKELETON, moving_figures

FIVE = pw.Skeleton(tuple("abcde"))
SIZE = (900, 400)


def scene(seed, spacing):
    """Frames of four animals, with misses, extras, unlabelled points and changes of name."""
    rng, names, frames = np.random.default_rng(seed), list("wxyz"), []
    for frame in range(40):
        if rng.random() < 0.2:
            rng.shuffle(names)
        truths, poses, identities = [], [], []
        for animal, name in enumerate(names):
            xy = (rng.uniform(0, 90, (5, 2)) + np.array([20 + spacing * animal, 150])).round(2)
            if rng.random() < 0.85:
                noise = rng.normal(0, rng.choice([1, 5, 12, 25]), xy.shape)
                poses.append(pose_of((xy + noise).round(2), round(rng.random(), 4), FIVE))
                identities.append(name)
            xy[3:][rng.random(2) < 0.3] = np.nan
            if rng.random() < 0.9 and frame % 13:
                truths.append(pw.Instance(xy, np.isfinite(xy[:, 0]), identity=f"animal{animal}"))
        image = pw.LabelledImage(pw.ImageSource("clip.mp4", None, frame), truths, SIZE)
        frames.append(PredictedImage(image, SIZE, poses, identities, 0))
    return frames


def as_coco(frames, folder):
    guesses = [
        replace(one.image, instances=list(map(pw.Pose.as_instance, one.poses, one.identities)))
        for one in frames
    ]
    pw.write_labels(pw.Labels(FIVE, [one.image for one in frames]), folder / "truth.json")
    pw.write_labels(pw.Labels(FIVE, guesses, predicted=True), folder / "guess.json")
    return [json.loads((folder / name).read_text()) for name in ("truth.json", "guess.json")]


@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_the_independent_scorer(shared, tmp_path, seed):
    counting = Counting(frames := scene(seed, spacing=15))
    score = runpy.run_path(shared / "score_objects.py")["score_objects"]
    expected = score(*as_coco(frames, tmp_path))
    ours = Evaluation(FIVE, found_matches(counting), counting=counting).as_dict()
    assert min(expected.values()) > 0
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=0.011)


@pytest.mark.parametrize(
    ("seed", "sigma"), [(0, 0.1), (1, 0.025), (2, [0.03, 0.1, 0.2, 0.1, 0.07])]
)
def test_oks_map_agrees_with_pycocotools(tmp_path, seed, sigma):
    cocoeval = pytest.importorskip("pycocotools.cocoeval", reason="needs pycocotools")
    from pycocotools.coco import COCO

    _, guesses = as_coco(frames := scene(seed, spacing=15), tmp_path)
    truth = COCO(str(tmp_path / "truth.json"))
    theirs = cocoeval.COCOeval(truth, truth.loadRes(guesses["annotations"]), "keypoints")
    theirs.params.kpt_oks_sigmas = np.broadcast_to(sigma, 5)
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert 0.01 < theirs.stats[0] < 0.9
    assert Counting(frames).oks_map(sigma) == pytest.approx(100 * theirs.stats[0])


@pytest.mark.parametrize("seed", range(3))
def test_switches_and_misses_agree_with_motmetrics(seed):
    motmetrics = pytest.importorskip("motmetrics", reason="needs motmetrics")
    frames, events = scene(seed, spacing=220), motmetrics.MOTAccumulator(auto_id=True)
    for one in frames:
        truths = one.image.objects
        gaps = np.empty((len(truths), len(one.poses)))
        for row, column in np.ndindex(gaps.shape):
            xy = truths[row].xy[truths[row].located]
            errors = np.hypot(*(one.poses[column].xy[truths[row].located] - xy).T)
            gaps[row, column] = np.median(errors) / np.ptp(xy, axis=0).max()
        numbers = [int(truth.identity[-1]) for truth in truths], list(map(ord, one.identities))
        events.update(*numbers, np.where(gaps < 0.2, gaps, np.nan))
    names = ["num_switches", "num_misses", "recall"]
    switches, missed, recall = motmetrics.metrics.create().compute(events, metrics=names).iloc[0]
    ours = Counting(frames).measures
    assert (ours["switches"], ours["missed"]) == (switches, missed) and switches > 0
    assert ours["recall"] == pytest.approx(100 * recall)


def test_a_worked_example():
    truths = [pair_at(x, 100).as_instance() for x in (100, 300)]
    near, off, at_edge = pair_at(107, 100, 3), pair_at(300, 109, 2), pair_at(500, 19, 1)
    image = pw.LabelledImage("a.png", truths)
    measures = Counting([PredictedImage(image, SIZE, [near, off, at_edge])]).measures
    assert measures.items() >= {"recall": 50, "precision": 50, "missed": 1, "extras": 1}.items()
    assert "switches" not in measures


def test_tracked_labels_are_followed_through_unlabelled_frames(figure_model, tmp_path, monkeypatch):
    frames, truth = zip(*moving_figures(7, objects=2), strict=True)
    video, stages = write_overlay_video(tmp_path / "pair.mp4", frames), []

    def labelled(frame, names):
        pairs = zip(truth[frame], names, strict=True)
        objects = [pw.Instance(xy, np.ones(len(xy)), identity=name) for xy, name in pairs]
        return pw.LabelledImage(pw.ImageSource("pair.mp4", video, frame), objects)

    labels = pw.Labels(SKELETON, [labelled(6, "ba"), labelled(1, "ab"), labelled(3, "ab")])
    result = pw.evaluate(figure_model, labels, instances=2, progress=lambda *a: stages.append(a))
    assert [result[name] for name in ("f1", "switches", "identities")] == [100, 2, 2]
    assert result["mean"] < 2 and stages[-1] == ("Counting", 6, 6)
    monkeypatch.setattr(evaluating, "_LONGEST_GAP", 1)
    result = pw.evaluate(figure_model, labels, instances=2, progress=lambda *a: stages.append(a))
    assert (result["f1"], result["switches"], stages[-1]) == (100, 0, ("Counting", 4, 4))
