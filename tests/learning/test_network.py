import itertools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from toys import toy_model

from partwise.features.network import NARROW, network_inputs
from partwise.learning.examples import Example
from partwise.model.appearance.network import LearnedAppearance
from partwise.model.states import Target

torch = pytest.importorskip("torch", reason="needs the 'deep' extra")

from partwise.learning.network import NetworkExample, NetworkLearner, heatmap_gradient  # noqa: E402


def toy(rng):
    model = toy_model(rng, heavy=True)
    templates = model.appearance
    appearance = LearnedAppearance(None, templates.types, templates.hideable)
    weights = np.r_[0.8, model.weights[templates.size :]]
    return replace(model, appearance=appearance).with_weights(weights)


def example_of(model, heatmaps, kind):
    encoded = model.appearance.from_heatmaps(heatmaps)
    targets = [Target(np.array([state]), np.ones(1, np.float32)) for state in (1, 7, 2)]
    if kind == "empty":
        return Example(encoded, [None] * 3, empty=True)
    hidden = frozenset([2] * (kind == "hidden"))
    return Example(encoded, targets if kind == "labelled" else [*targets[:2], None], hidden)


@pytest.mark.parametrize("kind", ["labelled", "unlabelled", "hidden", "empty"])
def test_the_loss_is_the_enumerated_likelihood_and_the_gradient_is_its_slope(kind):
    rng = np.random.default_rng(0)
    model, heatmaps = toy(rng), rng.normal(-2, 1, (5, 2, 3)).astype(np.float32)
    example = example_of(model, heatmaps, kind)
    loss, on_heatmaps, on_weights = heatmap_gradient(model, heatmaps, example)

    poses = np.array(list(itertools.product(range(6), range(12), range(12))))
    scores = np.array([model.features(example.encoded, pose) @ model.weights for pose in poses])
    last = {"labelled": poses[:, 2] == 2, "hidden": poses[:, 2] >= 6}.get(kind, True)
    right = [0] if kind == "empty" else scores[(poses[:, :2] == (1, 7)).all(axis=1) & last]
    assert loss == pytest.approx(logsumexp([*scores, 0]) - logsumexp(right), abs=1e-3)

    step, turn = (rng.normal(0, 0.01, a.shape).astype(np.float32) for a in (heatmaps, on_weights))
    up, down = (
        heatmap_gradient(
            model.with_weights(model.weights + sign * turn), heatmaps + sign * step, example
        )
        for sign in (1, -1)
    )
    slope = np.vdot(on_heatmaps, step) + on_weights @ turn
    assert (up[0] - down[0]) / 2 == pytest.approx(slope, rel=0.02, abs=1e-4)


def test_the_exported_network_gives_torch_s_heatmaps_and_leaves_torch_as_it_was():
    rng = np.random.default_rng(0)
    model, pixels = toy(rng), rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    tokens = rng.normal(size=(5, 7, 6)).astype(np.float32)
    labels = example_of(model, np.zeros((5, 16, 16), np.float32), "hidden")
    one = NetworkExample(network_inputs(pixels), tokens, labels)
    before = torch.get_num_threads(), torch.get_rng_state().tolist()
    learner = NetworkLearner(model, one, NARROW, seed=0)
    learner.train(lambda _: one, 12, final=True)
    assert before == (torch.get_num_threads(), torch.get_rng_state().tolist())

    heatmaps = learner.model().appearance.network.heatmaps(one.inputs, tokens)
    theirs = learner._mean((learner._tensor([one.inputs]), learner._tensor([tokens])))
    assert_allclose(heatmaps, theirs.detach().cpu().numpy()[0], atol=2e-3)
    assert heatmaps[0].argmax() == 1
