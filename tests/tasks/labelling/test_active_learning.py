from functools import partial

import numpy as np
import pytest
from films import figure_film

import partwise as pw
from partwise.media.images import write_image
from partwise.tasks.demo.synthetic import draw_figures, write_figures
from partwise.tasks.labelling import active_learning
from partwise.tasks.labelling.active_learning import choose, suggest
from partwise.tasks.prediction.inputs import clips_of


def test_choose_is_the_plain_greedy_choice():
    rng = np.random.default_rng(0)
    places, doubts = rng.normal(size=(43, 3)), rng.random(40)
    distances = np.linalg.norm(places[:, None] - places[:40], axis=2)
    expected = []
    for _ in range(8):
        totals = [distances[[40, 41, 42, *expected, i]].min(axis=0) @ doubts for i in range(40)]
        expected.append(int(np.argmin(totals)))
    assert choose(distances, doubts, 8) == expected


def test_doubtful_pictures_are_chosen_but_not_their_copies(figure_model, tmp_path):
    labels = write_figures(tmp_path, 8, seed=9)
    for number in (2, 5):
        other_colours = 255 - pw.read_image(labels.images[number].source)
        for copy in "abc":
            write_image(tmp_path / f"hard{number}{copy}.png", other_colours)
    chosen = figure_model.suggest(tmp_path, 2)
    assert sorted(image.source.path.stem[:5] for image in chosen) == ["hard2", "hard5"]


def test_labelled_pictures_are_left_out(figure_model):
    sources = [image.source for image in draw_figures(5, 9)]
    chosen = suggest(figure_model.detector, clips_of(sources), 5, labelled=sources[:3])
    assert {image.source for image in chosen} == set(sources[3:])


@pytest.mark.parametrize("format", [None, "deeplabcut", "yolo", "tps"])
def test_frames_are_saved_with_their_predictions(figure_model, tmp_path, monkeypatch, format):
    monkeypatch.setattr(active_learning, "POOL", 4)
    truth = figure_film(tmp_path / "trial.mp4", 18)
    chosen = figure_model.suggest(tmp_path / "trial.mp4", 2, out=tmp_path / "next", format=format)
    written = pw.read_labels(chosen.path)
    assert written.predicted and len(written) == 2
    for image in written:
        frame = int(image.source.path.stem.rpartition("_")[2])
        assert frame % 2 == 0
        assert np.abs(image.instances[0].xy - truth[frame, 0]).mean() < 2
    again = partial(figure_model.suggest, tmp_path / "trial.mp4", out=tmp_path / "next")
    again(2, format=format)
    with pytest.raises(pw.InputError, match="another model, count"):
        again(3, format=format)
    chosen.path.write_bytes(chosen.path.read_bytes() + b"\n")
    with pytest.raises(pw.InputError, match="changed since"):
        again(2, format=format)
    again(2, format=format, overwrite=True)


def test_suggestions_keep_their_specimens_details(figure_model, tmp_path):
    labels = write_figures(tmp_path, 3)
    for number, image in enumerate(labels):
        image.instances, image.specimen, image.scale = [], f"sp{number}", 0.5 + number
    pw.write_labels(labels, tmp_path / "waiting.tps")
    chosen = figure_model.suggest(tmp_path / "waiting.tps", 3, out=tmp_path / "next", format="tps")
    saved = {(i.source.name[-5], i.specimen, i.scale) for i in pw.read_labels(chosen.path)}
    assert saved == {("0", "sp0", 0.5), ("1", "sp1", 1.5), ("2", "sp2", 2.5)}
