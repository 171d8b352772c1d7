"""The network trained on the labels, as users reach it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from films import figure_film

import partwise as pw
from partwise.features import dino
from partwise.plots.model_plot import draw_model
from partwise.recipes.auto import selection
from partwise.storage.model_file import fingerprint
from partwise.tasks.demo.synthetic import draw_figures, write_figures

needs_deep = pytest.mark.skipif(not dino.is_installed(), reason="needs the 'deep' extra")


@pytest.fixture(scope="module")
def learned():
    return pw.train(draw_figures(20), features="learned", effort=0.08)


@needs_deep
def test_the_network_finds_the_parts_under_the_tree_without_the_templates(learned):
    look = learned.detector.refiners[0]
    model = look.stage.model
    weights = model.weights.copy()
    weights[: model.appearance.templates.size] = 0
    alone = replace(look, stage=replace(look.stage, model=model.with_weights(2 * weights)))
    detector = replace(learned.detector, refiners=(alone,), retry_below=-np.inf)
    assert pw.evaluate(pw.Model(detector), draw_figures(8, seed=3))["median"] < 1.5
    assert "a network trained on the labels" in str(learned)


@needs_deep
def test_every_question_can_be_asked_of_it(learned, tmp_path):
    assert pw.evaluate(learned, draw_figures(8, 1), report=tmp_path / "report.html")["mean"] < 1.5
    assert draw_model(learned.detector).axes[1].collections[0].get_segments()
    two, none = (draw_figures(1, 4, objects=count).images[0] for count in (2, 0))
    assert len(learned.locate_all(two.source)) == 2
    assert learned.locate(none.source).confidence.max() < 0.2
    for one in two.instances:
        pin = {"hip": one.xy[0]}
        assert np.abs(learned.locate(two.source, pin=pin).xy - one.xy).mean() < 2
        assert np.abs(learned.posterior(two.source, pin=pin).sample(50) - one.xy).mean() < 3
    truth = figure_film(tmp_path / "one.mp4", 5)
    poses = learned.track(tmp_path / "one.mp4", smooth=True)
    assert np.abs([pose.xy for pose in poses] - truth[:, 0]).mean() < 2


@needs_deep
def test_predicting_never_imports_torch(learned, tmp_path):
    learned.save(tmp_path / "learned.partwise")
    write_figures(tmp_path, 1, seed=3)
    code = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None; import partwise;"
        "print(partwise.evaluate(partwise.load('learned.partwise'), 'labels.json')['mean'])"
    )
    assert float(subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path)) < 1.5


@needs_deep
def test_the_same_seed_gives_the_same_network_even_from_two_images():
    first, second = (pw.train(draw_figures(2), features="learned", effort=0.005) for _ in range(2))
    assert fingerprint(first.detector) == fingerprint(second.detector)


@needs_deep
def test_auto_turns_down_a_network_that_does_not_help(monkeypatch):
    monkeypatch.setattr(selection, "_PRECISE", -1)
    monkeypatch.setattr(selection, "_LEAST_EFFORT", 0)
    monkeypatch.setattr(selection, "_STRUGGLING", 1)
    monkeypatch.setattr("partwise.recipes.auto.networks._TRIAL", 0.001)
    model = pw.train(draw_figures(40), effort=0.1)
    assert "trial of a network" in str(model) and "network trained" not in str(model)


def test_without_the_extra_training_says_when_it_would_help(monkeypatch):
    monkeypatch.setattr(dino, "is_installed", lambda: False)
    with pytest.raises(pw.InputError, match="'deep' extra"):
        pw.train(draw_figures(2), features="learned")
    labels = draw_figures(40)
    for image in labels:
        image.instances[0].xy += np.random.default_rng(len(image.source.data)).normal(0, 3, (11, 2))
    assert "Install the 'deep' extra" in str(pw.train(labels, effort=0.05))
