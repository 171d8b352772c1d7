"""Thresholds, identities, ranges of frames, crops and live frames."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from films import write_overlay_video

import partwise as pw
from partwise.media.video import Video
from partwise.tasks.demo.synthetic import moving_figures, write_figures


@pytest.fixture(scope="module")
def pair():
    """Frames of two figures side by side, the clearer changing sides, and their points."""
    frames, truth = [], []
    shots = zip(moving_figures(6, 0), moving_figures(6, 1), strict=True)
    for number, ((left, left_xy), (right, right_xy)) in enumerate(shots):
        halves = [left, right]
        noise = np.random.default_rng(number).normal(0, 30, left.shape)
        halves[number % 2] = (halves[number % 2] + noise).clip(0, 255).astype(np.uint8)
        frames.append(np.hstack(halves))
        truth.append([left_xy[0], right_xy[0] + (left.shape[1], 0)])
    return frames, np.array(truth)


@pytest.fixture(autouse=True)
def _with_a_video(pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_overlay_video(Path("pair.mp4"), pair[0])


def rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def points(path):
    return np.array([image.instances[0].xy for image in pw.read_labels(path)])


def test_the_threshold_is_the_probability_of_being_an_object(figure_model, pair):
    frame, calibration = pair[0][0], figure_model.detector.calibration
    high, low = (pose.score for pose in figure_model.locate_all(frame))
    # A model to which the two figures have the probabilities 0.73 and 0.27.
    unsure = replace(calibration, threshold=(high + low) / 2, softness=(high - low) / 2)
    model = pw.Model(replace(figure_model.detector, calibration=unsure))
    found = {p: len(model.locate_all(frame, threshold=p)) for p in (0.26, 0.28, None, 0.72, 0.74)}
    assert found == {0.26: 2, 0.28: 1, None: 1, 0.72: 1, 0.74: 0}
    assert [len(model.locate_all(frame, 2, threshold=p)) for p in (None, 0.5, 1)] == [2, 1, 0]
    for smooth in (False, True):
        for count, threshold, expected in [(None, 0.2, 2), (None, 1, 0), (2, 0.5, 1)]:
            (named,) = model.track_all([frame], count, smooth=smooth, threshold=threshold)
            assert len(named) == expected
        assert np.isnan(next(model.track([frame], smooth=smooth, threshold=0.9)).xy).all()


def test_a_threshold_must_be_a_probability_and_learned(figure_model, pair):
    for bad in (-0.1, 50, np.nan):
        with pytest.raises(pw.InputError, match="from 0 to 1"):
            figure_model.locate_all(pair[0][0], threshold=bad)
    unknown = replace(figure_model.detector.calibration, threshold=None)
    with pytest.raises(pw.InputError, match="too few labels"):
        pw.Model(replace(figure_model.detector, calibration=unknown)).predict(
            "pair.mp4", "out.csv", threshold=0.3
        )


@pytest.mark.parametrize(("name", "instances"), [("pair.mp4", 2), ("pair.tif", "all")])
def test_objects_in_a_video_keep_their_names_without_smoothing(figure_model, pair, name, instances):
    tifffile.imwrite("pair.tif", np.array(pair[0]))
    figure_model.predict(name, "out.json", instances=instances)
    middle = pair[0][0].shape[1] / 2
    notes = json.loads(Path("out.json").read_text())["annotations"]
    assert len(notes) == 12
    assert len({(note["identity"], note["keypoints"][0] < middle) for note in notes}) == 2
    best = [max(image.objects, key=lambda one: one.score) for image in pw.read_labels("out.json")]
    assert len({one.identity for one in best}) == 2


def test_unrelated_stills_have_no_identities(figure_model):
    write_figures("two", 2, objects=2)
    figure_model.predict("two", "out.json", instances=2)
    assert "identity" not in Path("out.json").read_text()


def test_the_columns_do_not_depend_on_what_is_found(figure_model):
    figure_model.predict("pair.mp4", "some.csv", instances=3, threshold=0.5, frames=(0, 1))
    figure_model.predict("pair.mp4", "none.csv", instances=3, threshold=1, frames=(0, 1))
    assert rows("some.csv")[:4] == rows("none.csv")[:4]
    assert [*dict.fromkeys(rows("none.csv")[1][1:])] == [f"individual{n}" for n in (1, 2, 3)]


def test_a_range_of_frames_keeps_their_numbers_times_and_points(figure_model):
    figure_model.predict("pair.mp4", "whole.csv")
    figure_model.predict("pair.mp4", "part.csv", frames=(2, 5), overlay="part.mp4")
    assert rows("part.csv")[3:] == rows("whole.csv")[5:8]
    assert rows("part.timestamps.csv")[1:] == rows("whole.timestamps.csv")[3:6]
    assert [frame.time for frame in Video("part.mp4").frames(colour=False)] == [0, 0.04, 0.08]
    assert Video("part.mp4").estimated_frames == 3
    tail = [pose.xy for pose in figure_model.track("pair.mp4", frames=range(4, 99))]
    assert np.allclose(tail, points("whole.csv")[4:], atol=0.01)


def test_a_range_applies_to_stacks_and_resumes(figure_model, pair):
    def progress(stage, done, total):
        assert total == 6
        if done == 2:
            raise KeyboardInterrupt

    tifffile.imwrite("pair.tif", np.array(pair[0]))
    inputs = ["pair.mp4", "pair.tif"]
    for frames, resumed in [((2, 5), 0), ((3, None), 2)]:
        with pytest.raises(KeyboardInterrupt):
            figure_model.predict(inputs, f"{resumed}.json", frames=(3, None), progress=progress)
        assert figure_model.predict(inputs, f"{resumed}.json", frames=frames).resumed == resumed
    for name in ("2.json", "2_pair.json"):
        assert [image.source.frame for image in pw.read_labels(name)] == [3, 4, 5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frames": (6, None)}, "ends before frame 6"),
        ({"frames": (3, 3)}, "frames 3:3"),
        ({"frames": range(0, 6, 2)}, "Cannot take the frames"),
        ({"crop": (5000, 0, 10, 10)}, "outside pair.mp4"),
        ({"crop": (0, 0, 0, 10)}, "Cannot crop"),
        ({"crop": (0, 0, 10)}, "Cannot crop"),
    ],
)
def test_an_empty_range_or_crop_is_refused_and_leaves_nothing(figure_model, options, cause):
    with pytest.raises(pw.InputError, match=cause):
        figure_model.predict("pair.mp4", "out.csv", **options)
    assert [path.name for path in Path().iterdir()] == ["pair.mp4"]


@pytest.mark.parametrize("relative", [False, True])
def test_a_crop_picks_its_object_in_the_whole_frames_pixels(figure_model, pair, relative):
    (height, width), scales = pair[0][0].shape[:2], figure_model.detector.scales
    scales = replace(scales, relative=relative, side=np.sqrt(width * height), fallback_zooms=())
    model = pw.Model(replace(figure_model.detector, scales=scales))
    model.predict("pair.mp4", "out.json", crop=(width // 2, 2, 9999, 9999))
    assert np.linalg.norm(points("out.json") - pair[1][:, 1], axis=2).mean() < 2
    assert {image.size for image in pw.read_labels("out.json")} == {(width, height)}


def test_results_give_way_only_to_the_same_frames_and_crop_or_more(figure_model):
    def predict(**options):
        return figure_model.predict("pair.mp4", "out.csv", **options).pictures

    assert predict(frames=(4, 5), crop=(9, 9, 99, 99)) == 1
    assert predict(frames=(4, None), crop=(0, 0, 120, 120)) == 2
    for less in ({"frames": (4, 5)}, {"frames": (0, 2)}, {"crop": (1, 0, 120, 120)}):
        with pytest.raises(pw.InputError, match="--frames or --crop leaves out"):
            predict(**less)
    assert predict(frames=(5, 6), overwrite=True) == 1
    assert predict() == 6


def test_a_live_frame_is_answered_before_the_next_is_asked_for(figure_model, pair):
    given = []

    def camera():
        buffer = np.empty_like(pair[0][0])
        for frame in pair[0]:
            buffer[:] = frame
            given.append(frame)
            yield buffer

    for track in (figure_model.track, figure_model.track_all):
        given.clear()
        assert [len(given) for _ in track(camera())] == [1, 2, 3, 4, 5, 6]
    for smooth in (False, True):
        named = list(figure_model.track_all(camera(), 2, smooth=smooth))
        names = sorted(named[0], key=lambda name: named[0][name].xy[0, 0])
        found = [[poses[name].xy for name in names] for poses in named]
        assert np.linalg.norm(found - pair[1], axis=3).mean() < 2


def test_a_lost_live_frame_keeps_its_place_and_one_picture_is_no_video(figure_model, pair):
    frames = [pair[0][0], pair[0][1], None, pair[0][3], pair[0][4]]
    lost = [np.isnan(pose.xy).all() for pose in figure_model.track(frames, frames=(1, 4))]
    assert lost == [False, True, False]
    with pytest.raises(pw.InputError, match="iterable of frames"):
        next(figure_model.track(pair[0][0]))
