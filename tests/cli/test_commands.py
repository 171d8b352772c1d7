import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from films import figure_film

import partwise as pw
from partwise.cli import console, main
from partwise.tasks.demo import run as demo
from partwise.tasks.demo.synthetic import write_figures
from partwise.tasks.prediction import journal


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command beside a few labelled figures, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    write_figures("set", 4, seed=11)

    def command(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return ending.value.code, *capsys.readouterr()

    return command


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "partwise", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--recipe" in result.stdout
    assert "numpy" not in result.stderr and "numba" not in result.stderr


def test_the_demo_writes_a_picture_and_keeps_out_of_other_folders(run, monkeypatch):
    monkeypatch.setattr(demo, "_EFFORT", 0.05)
    monkeypatch.setattr(demo, "_TRAINING_IMAGES", 2)
    status, out, _ = run("demo", "--out", "shown")
    assert status == 0 and float(out.split("ones: ")[1].split()[0]) < 6
    assert pw.read_image("shown/demo.png").shape[2] == 3
    Path("mine/train").mkdir(parents=True)
    assert run("demo", "--out", "mine")[0] == 1


def test_train_reports_what_inspect_shows(run):
    arguments = ["--first", 1, "--effort", 0.02, "--json"]
    status, out, _ = run("train", "set/labels.json", "-o", "new/m.partwise", *arguments)
    facts = json.loads(out)
    assert status == 0 and facts["images"] == 1 and facts["heldout_error"] is None
    assert {"objective", "seconds"} <= facts.keys()
    assert json.loads(run("inspect", "new/m.partwise", "--json")[1]).items() <= facts.items()
    assert "Trained on 1 image " in run("inspect", "new/m.partwise")[1]


def test_evaluate_agrees_with_scoring_the_predictions(run, figure_model_file, shared):
    assert run("predict", figure_model_file, "set", "-o", "out.json")[0] == 0
    files = (json.loads(Path(name).read_text()) for name in ("set/labels.json", "out.json"))
    expected = runpy.run_path(shared / "score.py")["score"](*files)
    ours = json.loads(run("evaluate", figure_model_file, "set/labels.json", "--json")[1])
    assert {name: ours[name] for name in expected} == pytest.approx(expected, abs=0.011)


def test_predict_fills_a_folder_once_and_names_what_needs_a_look(run, figure_model_file):
    figure_film("a.mp4", 5)
    command = "predict", figure_model_file, "a.mp4", "-o", "out/", "--frames", "3:"
    status, out, _ = run(*command, "--crop", "0,0,20,20")
    assert status == 0 and [image.source.frame for image in pw.read_labels("out/a.csv")] == [3, 4]
    assert "2 pictures need a look, worst first:\n  a.mp4 (frame " in out
    assert run(*command, "--crop", "0,0,20,20")[1] == "Kept the results of 1 video done earlier.\n"
    for option in ("--frames", "--crop", "--scale"):
        status, _, errors = run(*command, option, "5,6")
        assert status == 1 and errors.count("\n") == 1 and "'5,6'" in errors


def test_a_skipped_file_shows_in_the_exit_status(run, figure_model_file):
    Path("set/[red]\x1b[2J.png").write_text("broken")
    status, out, errors = run("predict", figure_model_file, "set", "-o", "out.csv")
    assert status == 3 and "4 pictures" in out
    assert errors.startswith("Skipped: set/[red]\\x1b[2J.png")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train absent.csv -o m.partwise", "absent.csv"),
        ("train set/labels.json -o set/labels.json", "not a model"),
        ("train set/labels.json -o set/labels.json/m.partwise", "Cannot write"),
        ("train set/labels.json -o m.partwise --tree hip", "--tree"),
        ("predict set/labels.json set -o out.csv", "not a partwise model"),
        ("predict MODEL set -o out.doc", "which format"),
        ("predict MODEL set -o out.csv --instances many", "--instances"),
        ("predict MODEL set -o out.csv --instances 0", "0 objects"),
        ("predict MODEL nowhere -o out.csv", "nowhere"),
        ("evaluate MODEL set/labels.json --report set/labels.json", ".html"),
        ("suggest MODEL set -n 0 -o next", "0 pictures"),
        ("audit set/labels.json --folds 1", "folds"),
        ("inspect set/labels.json --plot a.png", "--plot"),
        ("convert set/labels.json set/labels.json", "one of the inputs"),
    ],
)
def test_bad_input_is_one_line(run, figure_model_file, command, words):
    before = Path("set/labels.json").read_bytes()
    status, out, errors = run(*(figure_model_file if w == "MODEL" else w for w in command.split()))
    assert (status, out, errors.count("\n")) == (1, "", 1) and words in errors
    assert Path("set/labels.json").read_bytes() == before


def test_convert_repeats_but_does_not_replace_other_labels(run):
    write_figures("other", 2, seed=12)
    assert [run("convert", "set/labels.json", "out.csv")[0] for _ in "ab"] == [0, 0]
    assert run("convert", "other/labels.json", "out.csv")[0] == 1
    assert "4 objects" in run("inspect", "out.csv")[1]
    assert run("convert", "other/labels.json", "out.csv", "--overwrite")[0] == 0
    assert json.loads(run("inspect", "out.csv", "--json")[1])["objects"] == 2


def test_suggest_follows_the_format_of_the_labels_so_far(run, figure_model_file):
    pw.write_labels(pw.read_labels("set/labels.json").subset([0, 1, 2]), "done.tps")
    assert run("suggest", figure_model_file, "set", "-o", "next", "--labels", "done.tps")[0] == 0
    assert [i.source.name for i in pw.read_labels("next/suggested.tps")] == ["figure_11_003.png"]


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_no_broken_file(run, figure_model_file, monkeypatch, sent):
    def add(self, *arguments, add=journal.Journal.add):
        add(self, *arguments)
        signal.raise_signal(sent)

    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "add", add)
        # A shell starts its background jobs with SIGINT ignored, unlike a user's terminal.
        earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            status, _, errors = run("predict", figure_model_file, "set", "-o", "out.csv")
        finally:
            signal.signal(signal.SIGINT, earlier)
    assert status == 130 and "resume" in errors and not Path("out.csv").exists()
    status, _, errors = run("predict", figure_model_file, "set", "-o", "out.csv")
    assert status == 0 and "Resuming after 1" in errors


def test_a_terminal_gets_a_bar_whose_text_is_not_markup(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with console.progress_bars() as progress:
        progress("[/odd] name", 1, 4)
    out, errors = capsys.readouterr()
    assert not out and "[/odd] name" in errors and "25%" in errors
