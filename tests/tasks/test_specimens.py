"""What is known of a specimen goes through prediction, and doubt reaches the user."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile

import partwise as pw
from partwise.media.images import write_image
from partwise.tasks.demo.synthetic import write_figures
from partwise.tasks.prediction import review
from partwise.tasks.prediction.review import Doubt, ReviewList, doubt_in


@pytest.fixture
def truth(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_figures("photos", 3, seed=7)
    labels = pw.read_labels("photos/labels.json")
    Path("list.tps").write_text(
        "".join(
            f"LM=0\nIMAGE=photos/{image.source.name}\nID=sp{n}\nSCALE=0.0{n}\nCOMMENT=dry\n"
            for n, image in enumerate(labels, 1)
        )
    )
    return labels


def centroid_size(xy):
    return np.linalg.norm(xy - xy.mean(axis=0))


@pytest.mark.parametrize("out", ["out.tps", "out.json", "out.csv", "out.tsv"])
def test_undigitised_specimens_keep_their_details(figure_model, truth, out):
    figure_model.predict(["photos", "list.tps"], out)
    details = [(one.specimen, one.scale, one.comment) for one in pw.read_labels(out)]
    assert details == [("sp1", 0.01, "dry"), ("sp2", 0.02, "dry"), ("sp3", 0.03, "dry")]


def test_ktch_reads_the_right_centroid_sizes(figure_model, truth):
    read_tps = pytest.importorskip("ktch.io", reason="needs ktch").read_tps
    figure_model.predict("list.tps", "out.tps")
    read = {
        one.specimen_name: one.scale * centroid_size(one.to_numpy()) for one in read_tps("out.tps")
    }
    sizes = [centroid_size(image.objects[0].xy) for image in truth]
    expected = {f"sp{n}": size * n / 100 for n, size in enumerate(sizes, 1)}
    assert read == pytest.approx(expected, rel=0.03)


def test_coco_ids_and_groups_are_repeated(figure_model, truth):
    content = json.loads(Path("photos/labels.json").read_text())
    images = [one | {"id": 70 - one["id"], "group": "lake"} for one in content["images"]]
    Path("photos/new.json").write_text(json.dumps(content | {"images": images, "annotations": []}))
    figure_model.predict("photos/new.json", "out.json")
    written = json.loads(Path("out.json").read_text())
    assert [note["image_id"] for note in written["annotations"]] == [one["id"] for one in images]
    assert {one["group"] for one in written["images"]} == {"lake"}


def test_a_given_scale_overrules_the_file_s(figure_model, truth, caplog):
    figure_model.predict("list.tps", "out.json", scale="20 \u00b5m")
    assert {(one.scale, one.unit) for one in pw.read_labels("out.json")} == {(20, "\u00b5m")}
    assert "--scale replaces" in caplog.text
    for bad in (0, -1, "nan", "inf", "3 px", "mm"):
        with pytest.raises(pw.InputError, match="size of one pixel"):
            figure_model.predict("list.tps", "out.json", scale=bad)


def test_a_calibrated_tiff_gives_its_scale_to_results_and_errors(figure_model, truth):
    image = truth.images[0]
    metadata = {"unit": "micron"}
    pixels = pw.read_image(image.source)
    tifffile.imwrite("a.tif", pixels, imagej=True, resolution=(0.05, 0.05), metadata=metadata)
    figure_model.predict(["a.tif", image.source.path], "out.tps")
    assert [one.scale for one in pw.read_labels("out.tps")] == [pytest.approx(0.02), None]
    labels = pw.Labels(truth.skeleton, [pw.LabelledImage("a.tif", image.instances)])
    for scale, millimetres in ((None, 0.02), ("3cm", 30)):
        result = pw.evaluate(figure_model, labels, scale=scale)
        assert result["mean_mm"] == pytest.approx(millimetres * result["mean"])


def test_the_pictures_that_need_a_look_are_named_worst_first(figure_model, truth):
    pixels = pw.read_image(truth.images[0].source)
    write_image("photos/z_blank.png", np.full_like(pixels, 128))
    outcome = figure_model.predict("photos", "out.tps")
    assert Path(outcome.doubtful[0].source.name).name == "z_blank.png"
    assert outcome.doubtful[0].reason == "unsure of every point"
    assert outcome.doubtful_pictures == len(outcome.doubtful) < 4


def test_doubt_is_about_visible_points_identities_and_missing_objects():
    def reason(confidence, visible=(1, 1), expected=1, **track):
        one = pw.Instance(np.zeros((2, 2)), visible, confidence=confidence, **track)
        doubt = doubt_in(pw.LabelledImage("a.png", [one]), ("nose", "tail"), expected)
        return doubt and doubt.reason

    assert reason([0.9, 0.5]) is reason([0.9, 0.1], (1, 0)) is None
    assert reason([0.9, 0.4]) == "unsure of tail"
    assert reason([0, 0], (0, 0)) == "unsure of every point"
    assert reason([1, 1], expected=2) == "1 of 2 objects found"
    assert reason([1, 1], identity="male", identity_confidence=0.2) == "unsure which is male"


def test_a_long_video_keeps_only_the_worst_frame_of_its_worst_stretches(monkeypatch):
    monkeypatch.setattr(review, "MOST_DOUBTS", 3)
    confidences, worst = np.random.default_rng(0).random(1000), ReviewList()
    for frame, confidence in enumerate(confidences):
        worst.add(Doubt(pw.ImageSource("a.mp4", None, frame), confidence, ""))
    expected = np.sort(confidences.reshape(-1, 25).min(axis=1))[:3]
    assert [doubt.confidence for doubt in worst.worst_first()] == expected.tolist()
    assert worst.count == 1000
