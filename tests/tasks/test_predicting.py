import csv
import errno
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from films import figure_film
from PIL import Image

import partwise as pw
from partwise.media.video import Frame, Video
from partwise.support.outputs import RECORDS_FOLDER
from partwise.tasks.demo.synthetic import draw_figures, write_figures
from partwise.tasks.prediction import journal


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_figures(folder / "stills", 4, seed=7)
    np.save(folder / "truth.npy", figure_film(folder / "a.mp4", 8))
    figure_film(folder / "b.mp4", 3, seed=1)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def interrupted(model, inputs, out, after, **options):
    def progress(stage, done, total):
        if done == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.predict(inputs, out, progress=progress, **options)


def test_a_video_gives_a_row_and_a_time_per_frame(figure_model):
    outcome = figure_model.predict("a.mp4", "out.csv", overlay="out.mp4")
    table = np.array(rows("out.csv")[3:], float)
    assert table[:, 0].tolist() == list(range(8)) and outcome.pictures == 8
    xy = table[:, 1:].reshape(8, 11, 3)[..., :2]
    assert np.linalg.norm(xy - np.load("truth.npy")[:, 0], axis=2).mean() < 2
    assert [float(time) for _, time in rows("out.timestamps.csv")[1:]] == [t / 25 for t in range(8)]
    assert sum(1 for _ in Video("out.mp4").frames(colour=False)) == 8
    assert [path.name for path in Path().glob(".*")] == [RECORDS_FOLDER]


def test_mixed_inputs_give_a_file_per_video_and_each_picture_once(figure_model):
    pages = [Image.fromarray(pw.read_image(image.source)) for image in draw_figures(2)]
    pages[0].save("stack.tif", save_all=True, append_images=pages[1:])
    inputs = ["stills/labels.json", "a.mp4", "stills", "b.mp4", "stack.tif", "./a.mp4"]
    outcome = figure_model.predict(inputs, "out/all.json", overlay="drawn")
    counts = {path.name: len(pw.read_labels(path)) for path in Path("out").glob("*.json")}
    assert counts == {"all.json": 6, "all_a.json": 8, "all_b.json": 3}
    assert set(outcome.overlays) == set(Path("drawn").glob("[!.]*"))
    assert outcome.pictures == 17 and not outcome.skipped
    assert (
        sorted(path.suffix for path in Path("drawn").glob("[!.]*")) == [".jpg"] * 6 + [".mp4"] * 2
    )


def test_a_stack_that_states_its_timing_gets_timestamps(figure_model):
    pages = np.array([pw.read_image(image.source, colour=False) for image in draw_figures(3)])
    tifffile.imwrite("s.tif", pages, imagej=True, metadata={"axes": "TYX", "finterval": 0.5})
    figure_model.predict("s.tif", "out.csv")
    assert np.array(rows("out.timestamps.csv")[1:], float).tolist() == [[0, 0], [1, 0.5], [2, 1]]


def test_an_overlay_marks_the_points_and_nothing_else(figure_model):
    image = pw.read_labels("stills/labels.json").images[0]
    figure_model.predict(image.source.path, "out.json", overlay="out.png")
    changed = (pw.read_image("out.png") != pw.read_image(image.source)).any(axis=2)
    x, y = image.instances[0].xy.round().astype(int).T
    assert changed[y, x].all() and changed.mean() < 0.05


def test_several_objects_or_none(figure_model):
    write_figures("two", 1, objects=2)
    write_figures("none", 1, objects=0)
    figure_model.predict(["two", "none"], "all.json", instances="all")
    assert [len(image.objects) for image in pw.read_labels("all.json")] == [2, 0]
    assert figure_model.predict("none", "none.csv", instances="all").objects == 0
    figure_model.predict("two", "two.csv", instances=2)
    assert [row[0] for row in rows("two.csv")[:4]] == [
        "scorer",
        "individuals",
        "bodyparts",
        "coords",
    ]


def test_unreadable_files_are_named_and_the_rest_written(figure_model):
    Path("stills/figure_7_001.png").write_text("broken")
    Path("bad.mp4").write_text("broken")
    outcome = figure_model.predict(
        ["stills", "bad.mp4", "b.mp4", "typo.png"], "o.json", overlay="d"
    )
    assert len(outcome.skipped) == 3
    assert all(name in " ".join(outcome.skipped) for name in ("7_001", "bad.mp4", "typo.png"))
    truth = {image.source.name: image for image in pw.read_labels("stills/labels.json")}
    for image in (written := pw.read_labels("o.json")):
        label = truth[Path(image.source.name).name]
        assert np.abs(image.instances[0].xy - label.instances[0].xy).mean() < 2
    assert len(written) == 3 and Path("o_b.json").exists() and not Path("o_bad.json").exists()


def test_labelled_frames_beyond_a_video_are_skipped(figure_model):
    frames = [{"id": n, "file_name": "a.mp4", "frame_index": n} for n in (5, 30, 40, 2)]
    content = {"images": frames, "categories": [{"id": 1, "name": "a", "keypoints": ["p"]}]}
    Path("frames.json").write_text(json.dumps(content))
    outcome = figure_model.predict("frames.json", "out.csv")
    assert [message.split(". ")[0][-8:] for message in outcome.skipped] == ["frame 30", "frame 40"]
    table = np.array(rows("out.csv")[3:], float)
    assert table[:, 0].tolist() == [5, 2]
    assert np.abs(table[:, 1:3] - np.load("truth.npy")[[5, 2], 0, 0]).max() < 3


def test_a_damaged_frame_keeps_its_row(figure_model, monkeypatch):
    def pixels(frame, read=Frame.pixels.func):
        if frame.index == 3:
            raise pw.InputError("Frame 3 is damaged.")
        return read(frame)

    monkeypatch.setattr(Frame, "pixels", property(pixels))
    outcome = figure_model.predict("a.mp4", "out.csv", overlay="out.mp4")
    assert len(outcome.skipped) == 1 and len(rows("out.timestamps.csv")) == 9
    assert [any(row[1:]) for row in rows("out.csv")[3:]] == [frame != 3 for frame in range(8)]
    assert Video("out.mp4").estimated_frames == 8
    lost = [np.isnan(pose.xy).all() for pose in figure_model.track("a.mp4")]
    assert lost == [frame == 3 for frame in range(8)]


def test_nothing_readable_is_an_error_and_leaves_nothing(figure_model):
    Path("bad.png").write_text("broken")
    before = everything()
    with pytest.raises(pw.InputError, match=r"bad\.png"):
        figure_model.predict("bad.png", "out.csv")
    assert everything() == before


@pytest.mark.parametrize(
    ("inputs", "out", "overlay"),
    [
        ("stills/labels.json", "stills/labels.json", None),
        ("a.mp4", "stills/labels.json", None),
        ("a.mp4", "CollectedData.csv", None),
        ("a.mp4", "notes.csv", None),
        ("a.mp4", "kept.csv", None),
        ("a.mp4", "yolo/other.yaml", None),
        ("a.mp4", "out.csv", "link.mp4"),
        ("stills/figure_7_000.png", "out.csv", "stills/../stills/figure_7_000.png"),
    ],
)
def test_inputs_and_labels_are_never_replaced(figure_model, inputs, out, overlay):
    for target in ("CollectedData.csv", "yolo/data.yaml"):
        pw.write_labels(pw.read_labels("stills/labels.json"), target)
    Path("notes.csv").write_text("mouse,weight\n1,22\n")
    Path("kept.timestamps.csv").write_text("from the camera")
    os.link("a.mp4", "link.mp4")
    before = everything()
    with pytest.raises(pw.InputError):
        figure_model.predict(inputs, out, overlay=overlay)
    assert everything() == before


@pytest.mark.parametrize("out", ["out.csv", "out.json", "out.tsv", "out.tps", "out.xml"])
def test_earlier_predictions_are_replaced_and_refused_as_labels(figure_model, out):
    figure_model.predict("stills/figure_7_000.png", out)
    figure_model.predict("stills", out)
    assert "7_001" in Path(out).read_text()
    with pytest.raises(pw.InputError, match="accept-predictions"):
        pw.train(out)


@pytest.mark.parametrize("smooth", [False, True])
def test_an_interrupted_run_resumes_to_the_same_files(figure_model, smooth):
    inputs = ["b.mp4", "a.mp4"]
    figure_model.predict(inputs, "whole/out.csv", smooth=smooth)
    interrupted(figure_model, inputs, "parts/out.csv", after=7, smooth=smooth)
    assert Path("parts/out_b.csv").exists() and not Path("parts/out_a.csv").exists()
    assert figure_model.predict(inputs, "parts/out.csv", smooth=smooth).resumed == 7
    whole, parts = (
        {p.name: p.read_bytes() for p in Path(f).glob("out*")} for f in ("whole", "parts")
    )
    assert whole == parts


@pytest.mark.parametrize("change", ["model", "input", "options", "journal"])
def test_a_changed_run_starts_again(figure_model, change):
    interrupted(figure_model, "stills", "out.json", after=2)
    model, options = figure_model, {}
    if change == "model":
        calibration = replace(model.detector.calibration, inflation=9.0)
        model = pw.Model(replace(model.detector, calibration=calibration))
    elif change == "input":
        shutil.copyfile("stills/figure_7_003.png", "stills/figure_7_000.png")
    elif change == "options":
        options = {"instances": "all"}
    else:
        journal.journal_path(Path("out.json")).write_text("not a journal" * 20)
    outcome = model.predict("stills", "out.json", **options)
    assert (outcome.resumed, outcome.pictures) == (0, 4)


KILLED = """
import os, signal, sys, partwise
from partwise.tasks.prediction import journal
journal._COMMIT_SECONDS = -1
def progress(stage, done, total):
    journal._COMMIT_SECONDS = 1e9 if done >= 3 else -1
    if done == 5:
        os.kill(os.getpid(), signal.SIGKILL)
partwise.load(sys.argv[1]).predict("a.mp4", "out.csv", progress=progress)
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes_from_its_last_commit(figure_model_file):
    run = subprocess.run([sys.executable, "-c", KILLED, figure_model_file])
    assert run.returncode == -signal.SIGKILL and not Path("out.csv").exists()
    model = pw.load(figure_model_file)
    assert model.predict("a.mp4", "out.csv").resumed == 3
    model.predict("a.mp4", "whole.csv")
    assert rows("out.csv") == rows("whole.csv")
    assert [path.name for path in Path().glob(".*")] == [RECORDS_FOLDER]


def test_a_second_run_on_one_output_is_refused(figure_model):
    def progress(stage, done, total):
        with pytest.raises(pw.InputError, match="Another run"):
            figure_model.predict("stills", "out.json")

    assert figure_model.predict("b.mp4", "out.json", progress=progress).pictures == 3


@pytest.mark.parametrize("where", ["journal", "output"])
def test_a_full_disk_leaves_the_earlier_file_whole(figure_model, monkeypatch, where):
    figure_model.predict("b.mp4", "out.json")
    earlier = Path("out.json").read_bytes()

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    def cramped(*arguments, connect=journal._connect) -> sqlite3.Connection:
        database = connect(*arguments)
        database.execute("PRAGMA max_page_count = 1")
        return database

    with monkeypatch.context() as patch, pytest.raises(pw.InputError, match=r"[Ff]ree space"):
        patch.setattr(
            *((os, "fsync", no_space) if where == "output" else (journal, "_connect", cramped))
        )
        figure_model.predict("a.mp4", "out.json", overwrite=True)
    assert Path("out.json").read_bytes() == earlier
    figure_model.predict("a.mp4", "out.json", overwrite=True)
    assert len(json.loads(Path("out.json").read_text())["images"]) == 8
