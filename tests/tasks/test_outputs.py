"""The one rule for every output, through the calls that users make."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from films import figure_film
from numpy.testing import assert_allclose, assert_array_equal

import partwise as pw
from partwise.cli import main
from partwise.formats import convert_labels
from partwise.support import files
from partwise.tasks.demo.synthetic import write_figures
from partwise.tasks.labelling import Session, results
from partwise.tasks.prediction import destinations, journal
from partwise.tasks.prediction.inputs import gather

OUTPUTS = ["o.json", "o.csv", "o.h5", "o.slp", "o.tps", "o.xml", "o.tsv", "o.pts", "o/data.yaml"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_figures(folder / "stills", 3, seed=7)
    for seed, name in enumerate(["day1/trial.mp4", "day2/trial.mp4", "other.mp4"]):
        figure_film(folder / name, 3, seed=seed)
    return folder


@pytest.fixture(autouse=True)
def _in_a_copy(originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "project"))


@pytest.fixture(params=OUTPUTS)
def out(request):
    if request.param.endswith((".h5", ".slp")):
        pytest.importorskip("tables" if request.param.endswith(".h5") else "sleap_io")
    return Path(request.param)


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refused(words, call, *arguments, **options):
    before = everything()
    with pytest.raises(pw.InputError, match=words):
        call(*arguments, **options)
    assert everything() == before


def edit(path):
    with Path(path).open("ab") as file:
        file.write(b"\n")


def names(pattern):
    return sorted(path.name for path in Path().glob(pattern))


def test_results_are_made_anew_until_someone_edits_them(figure_model, out):
    figure_model.predict(["stills/figure_7_000.png", "stills/figure_7_001.png"], out)
    figure_model.predict("stills", out)
    assert len(pw.read_labels(out)) == 3
    refused("overwrite|other labels", figure_model.predict, "stills/figure_7_000.png", out)
    edit(out if out.suffix not in (".pts", ".yaml") else next(Path().glob("o*/**/*_000.[pt][tx]?")))
    refused("changed since", figure_model.predict, "stills", out)
    refused("changed since|predictions", convert_labels, "stills/labels.json", out)
    figure_model.predict("stills", out, overwrite=True)
    figure_model.predict("stills", out)


def test_labels_never_give_way_to_predictions(figure_model, out):
    convert_labels("stills/labels.json", out)
    refused("never replaced", figure_model.predict, "stills", out, overwrite=True)


def test_an_edit_during_the_run_is_kept_and_so_is_the_work(figure_model):
    figure_model.predict("stills", "o.csv")
    with pytest.raises(pw.InputError, match="changed since"):
        figure_model.predict("stills", "o.csv", progress=lambda *_: edit("o.csv"))
    assert Path("o.csv").read_bytes().endswith(b"\n\n")
    assert figure_model.predict("stills", "o.csv", overwrite=True).resumed == 3


def test_a_moved_project_knows_its_results_but_not_a_new_video_of_the_same_name(figure_model):
    figure_model.predict("day1/trial.mp4", "res/o.csv", overlay="res/o.mp4")
    os.chdir(shutil.copytree(Path.cwd(), "../moved"))
    figure_model.predict("day1/trial.mp4", "res/o.csv", overlay="res/o.mp4")
    shutil.copyfile("day2/trial.mp4", "day1/trial.mp4")
    refused("made from", figure_model.predict, "day1/trial.mp4", "res/o.csv")


def test_convert_keeps_corrections_and_other_kinds_of_file():
    labels = pw.read_labels("stills/labels.json")
    labels.images[0].instances[0].xy[[3, 5]] = labels.images[0].instances[0].xy[[5, 3]]
    pw.write_labels(labels, "swapped.json")
    refused("overwrite", convert_labels, "stills/labels.json", "swapped.json")
    refused("overwrite", pw.write_labels, labels, "stills/labels.json")
    pw.write_labels(labels, "stills/labels.json", overwrite=True)
    shutil.copyfile("swapped.json", "theirs.json")
    refused("no record", convert_labels, "swapped.json", "theirs.json")
    convert_labels("swapped.json", "theirs.json", overwrite=True)
    others = {
        "config.yaml": "Task: reach\nbodyparts: [nose]\n",
        "weights.csv": "mouse,grams\n1,22\n",
        "table.csv": "image,nose_x,nose_y\na.png,1,2\n",
        "cvat.xml": "<annotations></annotations>",
    }
    for name, text in others.items():
        Path(name).write_text(text, "utf-8")
        refused("never replaced", convert_labels, "swapped.json", name, overwrite=True)
    picture = "stills/figure_7_000.png"
    refused("inputs", convert_labels, "swapped.json", picture, format="coco", overwrite=True)


@pytest.mark.parametrize(
    ("command", "name", "original"),
    [
        ("predict MODEL day1 -o o.csv --overlay o.mp4", "o_trial.mp4", "other.mp4"),
        ("inspect MODEL --plot photo.png", "photo.png", "stills/figure_7_000.png"),
        ("evaluate MODEL stills/labels.json --report a.html", "a.html", "stills/labels.json"),
    ],
)
def test_unrelated_files_need_overwrite(figure_model_file, command, name, original):
    def status(*more):
        with pytest.raises(SystemExit) as ending:
            main([str(figure_model_file) if w == "MODEL" else w for w in (*command.split(), *more)])
        return ending.value.code

    shutil.copyfile(original, name)
    before = everything()
    assert status() == 1 and everything() == before
    assert [status("--overwrite"), status()] == [0, 0]


def test_overwrite_spares_inputs(figure_model):
    options = {"overlay": "other.mp4", "overwrite": True}
    refused("inputs", figure_model.predict, "other.mp4", "o.csv", **options)
    refused("not a model", figure_model.save, "other.mp4", overwrite=True)


def test_a_model_is_known_by_its_checksum(figure_model_file):
    model = pw.load(figure_model_file)
    model.save(path := shutil.copyfile(figure_model_file, Path("m.partwise")))
    path.write_bytes(path.read_bytes()[:-1])
    refused("overwrite", model.save, path)
    model.save(path, overwrite=True)
    assert path.read_bytes() == figure_model_file.read_bytes()


def test_a_name_depends_only_on_its_own_video(figure_model):
    figure_model.predict("day1", "res/o.csv", overlay="res/o.mp4")
    refused("made from", figure_model.predict, "day2", "res/o.csv")
    figure_film("day1/cage/more.mp4", 2)
    figure_model.predict("day1", "res/o.csv", overlay="res/o.mp4")
    assert names("res/*.mp4") == ["o_cage_more.mp4", "o_trial.mp4"]
    assert names("res/o_*[le].csv") == ["o_cage_more.csv", "o_trial.csv"]


@pytest.mark.parametrize("first", [["day1"], ["day1/trial.mp4", "day2/trial.mp4"]])
def test_equal_names_are_told_apart_and_results_stay_put(figure_model, first):
    def videos():
        infos = {path.name: json.loads(path.read_bytes())["info"] for path in Path().glob("*.json")}
        return {info["video"]: name for name, info in infos.items()}

    figure_model.predict(first, "o.json")
    expected = videos() | {"day2/trial.mp4": "o_day2_trial.json", "other.mp4": "o_other.json"}
    figure_model.predict(["day2/trial.mp4", "day1/trial.mp4"], "o.json")
    figure_model.predict(["day2/trial.mp4", "other.mp4"], "o.json")
    assert videos() == expected and len(names("*.json")) == 3


def test_videos_that_differ_only_in_extension_or_format_get_their_own_files(figure_model):
    shutil.copyfile("other.mp4", "day1/trial.mov")
    figure_model.predict("day1", "set/o.yaml")
    assert names("set/o_*") == ["o_trial_mov", "o_trial_mp4"]
    assert len(pw.read_labels("set/o_trial_mov/o.yaml")) == 3


def test_results_name_their_video_and_model(figure_model_file):
    pw.load(figure_model_file).predict("day1/trial.mp4", "res/o.csv")
    made = json.loads(Path("res/o.csv.partwise.json").read_bytes())["provenance"]
    assert (made["video"], made["model"]) == ("../day1/trial.mp4", "figure.partwise")
    assert pw.read_labels("res/o.csv").predicted


def test_outputs_in_the_input_folder_are_not_inputs(figure_model):
    shutil.copy("stills/figure_7_000.png", "day1")
    for _ in "ab":
        outcome = figure_model.predict("day1", "day1/o.tps", overlay="day1/drawn")
        assert outcome.pictures == 4 and Path("day1/o_trial_images") in outcome.files
    assert len(gather("day1/o_trial_images").clips[0].sources) == 3
    assert gather("day1/drawn/trial_overlay.mp4").clips[0].video


def test_saving_frames_is_announced_and_limited(figure_model, monkeypatch, caplog):
    figure_model.predict("other.mp4", "o.xml")
    assert "3 frames will be saved in o_images" in caplog.text
    shutil.copyfile("day1/trial.mp4", "other.mp4")
    refused("different picture", figure_model.predict, "other.mp4", "o.xml", overwrite=True)
    monkeypatch.setattr(destinations, "MAX_SAVED_FRAMES", 2)
    refused("limit is 2", figure_model.predict, "other.mp4", "p.tps")


def test_pictures_that_cannot_be_read_are_named(figure_model):
    unread = ["c.CR2", "d.czi", "e.nii.gz"]
    for name in [*unread, "Thumbs.db", "notes.txt"]:
        Path("stills", name).write_bytes(bytes(128) + b"DICM")
    Path("stills/README").write_text("words", "utf-8")
    with Session("stills", learn=False) as session:
        predicted, chosen = figure_model.predict("stills", "o.csv"), figure_model.suggest("stills")
        for problems in (predicted.skipped, chosen.skipped, session.problems):
            assert sorted(Path(line.split()[0]).name for line in problems) == sorted(unread)


def test_a_drive_without_file_numbers_keeps_files_apart(figure_model, monkeypatch):
    def stat(path, stat=Path.stat, **options):
        status = stat(path, **options)
        fields = {name: getattr(status, name) for name in ("st_mtime_ns", "st_ctime_ns")}
        return os.stat_result((status.st_mode, 0, *status[2:]), fields)

    monkeypatch.setattr(Path, "stat", stat)
    for _ in "ab":
        assert figure_model.predict(["day1", "day2", "day1/../day2"], "o.csv").pictures == 6


def test_a_file_that_is_held_for_a_moment_is_still_replaced(monkeypatch):
    def held(path, target, replace=Path.replace, refusals=[1, 1]):  # noqa: B006
        if refusals and refusals.pop():
            raise PermissionError
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", held)
    with files.atomic_path("a.txt") as temporary:
        temporary.write_bytes(b"new")
    assert Path("a.txt").read_bytes() == b"new"


CRAMPED = """
import resource, sys
from partwise.cli import main
from partwise.tasks.prediction import batch
def cramped(*arguments, write=batch.write_predictions, **options):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        write(*arguments, **options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
batch.write_predictions = cramped
for limit in (100, 600):
    for out in sys.argv[2:]:
        try:
            main(["predict", sys.argv[1], "stills", "-o", out, "--instances", "2"])
        except SystemExit as ending:
            print(ending.code)
"""


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_a_full_disk_costs_one_line_and_nothing_else(figure_model, figure_model_file):
    for library in ("tables", "sleap_io"):
        pytest.importorskip(library)
    outputs = [name for name in OUTPUTS if name != "o.pts"]
    for name in outputs:
        figure_model.predict("stills", name)
    before = everything()
    command = [sys.executable, "-c", CRAMPED, figure_model_file, *outputs]
    run = subprocess.run(command, capture_output=True, text=True)
    errors = [line for line in run.stderr.splitlines() if not line.startswith("Resuming")]
    assert (run.returncode, run.stdout.split()) == (0, ["1"] * 2 * len(outputs)), run.stderr
    assert [line[:19] for line in errors] == ["Error: Cannot write"] * 2 * len(outputs)
    journals = {journal.journal_path(Path(name)) for name in outputs}
    assert everything().items() >= before.items()
    assert everything().keys() - before.keys() == journals


def finished(figure_model, monkeypatch, session, format, **options):
    """The outcome of `Session.finish`, run here and with a ready model."""
    outcomes = []
    monkeypatch.setattr(results, "fit", lambda *_: figure_model.detector)
    start = lambda job: outcomes.append(job(lambda *_: None))  # noqa: E731
    monkeypatch.setattr(session._trainer, "start_finish", start)
    session.finish(format, **options)
    return outcomes[0].outcome


def corrected(seed):
    """Points that no model would give, with one left out and one hidden in its place."""
    xy = np.random.default_rng(seed).uniform(10, 150, (11, 2))
    xy[2] = np.nan
    return pw.Instance(xy, ~np.isin(np.arange(11), (2, 4)))


@pytest.mark.parametrize("inputs", ["stills", "other.mp4"])
def test_accepted_labels_go_out_as_accepted(figure_model, monkeypatch, out, inputs):
    accepted = [corrected(0), corrected(1)]
    format = pw.formats.output_format(out)
    with Session(inputs, learn=False) as session:
        session.name_points(figure_model.skeleton.names)
        session.accept(1, accepted)
        outcome = finished(figure_model, monkeypatch, session, format, smooth=True)
    written = [one for image in pw.read_labels(outcome.files[0]) for one in image.objects]
    found = [one for one in written if not one.located.all()]
    assert len(written) == 4 and len(found) == 2
    for label, one in zip(accepted, sorted(found, key=lambda o: -o.xy[0, 0]), strict=True):
        assert_allclose(one.xy, label.xy, 0, 1e-5 if format in ("tps", "pts", "yolo") else 1e-12)
        assert_array_equal(one.visible, label.visible)


def test_an_earlier_models_results_move_aside_with_it(figure_model, monkeypatch):
    other = pw.Model(replace(figure_model.detector, brightness=1.0))
    with Session("stills", learn=False) as session:
        session.name_points(figure_model.skeleton.names)
        session.accept(0, [corrected(1)])
        finished(figure_model, monkeypatch, session, "coco")
        finished(other, monkeypatch, session, "table")
    files = Path("stills").glob("partwise-results*/[mp]*")
    listed = {path.as_posix() for path in files if len(path.suffixes) == 1}
    assert listed == {
        "stills/partwise-results/model.partwise",
        "stills/partwise-results/predictions.tsv",
        "stills/partwise-results-earlier-1/model.partwise",
        "stills/partwise-results-earlier-1/predictions.json",
    }
    earlier = pw.read_labels("stills/partwise-results-earlier-1/predictions.json")
    assert all(image.source.found for image in earlier)


def test_a_picture_labelled_as_empty_stays_so_and_edited_results_are_kept(
    figure_model, monkeypatch
):
    labels = pw.read_labels("stills/labels.json")
    images = [labels.images[0], replace(labels.images[1], instances=[])]
    pw.write_labels(replace(labels, images=images), "stills/partwise-labels.json")
    with Session("stills", learn=False) as session:
        first = finished(figure_model, monkeypatch, session, "coco").files[0]
        assert [len(image.objects) for image in pw.read_labels(first)] == [1, 0, 1]
        assert finished(figure_model, monkeypatch, session, "coco").files[0] == first
        edit(first)
        assert finished(figure_model, monkeypatch, session, "coco").files[0].stem == "predictions-2"
    assert first.read_bytes().endswith(b"\n\n")
