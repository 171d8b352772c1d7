import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from films import figure_film

import partwise as pw
from partwise.media.video import Video
from partwise.tasks.demo.synthetic import moving_figures, write_figures


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    figure_film(path := tmp_path_factory.mktemp("film") / "film.mp4", 3)
    return path


@pytest.fixture
def record(film, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def record(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(film, name)

    return record


def listed(folder, pattern):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob(pattern))


def test_results_are_named_after_their_videos_in_the_same_tree(figure_model, record):
    record("in/a.mp4", "in/cage 1/a.mp4", "in/b.v2.mp4", "in/b.v2.mov")
    tifffile.imwrite("in/s.tif", np.array([pixels for pixels, _ in moving_figures(2)]))
    write_figures("in/stills", 2)
    figure_model.predict("in", "out/", overlay="drawn")
    stems = ["a", "b.v2_mov", "b.v2_mp4", "cage 1/a", "images", "s"]
    # Tools that read the folder take every .csv file for points.
    assert listed("out", "*.csv") == [f"{stem}.csv" for stem in stems]
    assert [len(pw.read_labels(f"out/{stem}.csv")) for stem in stems] == [3, 3, 3, 3, 2, 2]
    assert listed("drawn", "*.mp4") == [f"{s}_overlay.mp4" for s in stems if s != "images"]
    assert Path("out/cage 1/a.timestamps.txt").read_text().count("\n") == 4


@pytest.mark.parametrize(
    ("format", "name"), [("coco", "trial.json"), ("pts", "trial"), ("yolo", "trial/data.yaml")]
)
def test_the_tree_starts_at_the_folder_that_holds_every_input(figure_model, record, format, name):
    record("all/day1/trial.mp4", "all/day2/trial.mp4")
    Path("out").mkdir()
    inputs = ["all/day1", "all/day2/trial.mp4"]
    figure_model.predict(inputs, "out", format=format)
    assert [len(pw.read_labels(f"out/day{day}/{name}")) for day in (1, 2)] == [3, 3]
    assert len(figure_model.predict(inputs, "out", format=format).done) == 2


def test_only_videos_that_are_not_done_are_predicted(figure_model, record):
    def pictures(inputs="in", model=figure_model, **options):
        return model.predict(inputs, "out/", **options).pictures

    record("in/day1/a.mp4")
    assert [pictures(), pictures()] == [3, 0]
    record("in/day2/a.mp4")
    assert [pictures(), pictures("in/day2/a.mp4"), pictures("in/day1")] == [3, 0, 0]
    Path("out/day1/a.csv").unlink()
    assert pictures() == 3
    assert [pictures(overlay="drawn"), pictures(overlay="drawn"), pictures()] == [6, 0, 0]
    other = replace(figure_model.detector.calibration, inflation=9.0)
    other = pw.Model(replace(figure_model.detector, calibration=other))
    assert [pictures(format="tsv"), pictures(), pictures(format="tsv")] == [6, 0, 0]
    for change in ({"overwrite": True}, {"threshold": 0.1}, {"scale": 2}, {}, {"model": other}):
        assert pictures("in/day1", **change) == 3
    assert listed("out", "*.csv") == ["day1/a.csv", "day2/a.csv"]


@pytest.mark.parametrize("format", ["csv", "json"])
def test_results_and_overlays_may_lie_beside_their_videos(figure_model, record, format):
    record("in/a.mp4")
    runs = [figure_model.predict("in", "in", format=format, overlay="in") for _ in range(2)]
    assert [(run.pictures, len(run.done)) for run in runs] == [(3, 0), (0, 1)]


@pytest.mark.parametrize("out", ["", "new"])
def test_a_name_that_is_neither_file_nor_folder_is_refused(figure_model, record, out):
    record("a.mp4")
    with pytest.raises(pw.InputError, match="slash for a folder"):
        figure_model.predict("a.mp4", out)


def test_part_of_a_video_is_not_the_video_done(figure_model, record):
    record("a.mp4")
    runs = [figure_model.predict("a.mp4", "out/", frames=f) for f in ((1, 2), (1, 2), None)]
    assert [run.pictures for run in runs] == [1, 0, 3]


def test_edited_results_and_those_of_another_video_are_kept(figure_model, record, caplog):
    record("day1/trial.mp4", "day2/trial.mp4")
    figure_model.predict("day1", "out/")
    with pytest.raises(pw.InputError, match=r"was made from .*day1"):
        figure_model.predict("day2", "out/")
    Path("out/trial.csv").write_text(edited := Path("out/trial.csv").read_text() + "\n")
    outcome = figure_model.predict(["day1", "day2"], "out/")
    assert outcome.done == [Path("out/trial.csv")] and outcome.pictures == 3
    assert Path("out/trial.csv").read_text() == edited and "edited" in caplog.text


def test_a_video_resumes_though_others_have_joined(figure_model, record):
    def progress(stage, done, total):
        if done == 5:
            raise KeyboardInterrupt

    record("in/b.mp4", "in/c.mp4")
    with pytest.raises(KeyboardInterrupt):
        figure_model.predict("in", "out/", progress=progress)
    record("in/a.mp4")
    Path("in/broken.mp4").write_text("broken")
    outcome = figure_model.predict("in", "out/")
    assert (outcome.done, outcome.resumed, outcome.pictures) == ([Path("out/b.csv")], 2, 6)
    assert ["broken.mp4" in problem for problem in outcome.skipped] == [True]
    assert listed("out", "*.resume") == []


def test_a_video_that_failed_midway_is_not_done(figure_model, record, monkeypatch):
    def failing(video, frames=Video.frames, **options):
        yield next(frames(video, **options))
        raise pw.InputError("The drive is gone.")

    record("a.mp4")
    with monkeypatch.context() as patch:
        patch.setattr(Video, "frames", failing)
        assert figure_model.predict("a.mp4", "out/").pictures == 1
    assert figure_model.predict("a.mp4", "out/").pictures == 3
