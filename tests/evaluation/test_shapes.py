"""Shape variance, bias and errors in real units."""

import numpy as np
import pytest
from films import PAIR, pair_at

import partwise as pw
from partwise.evaluation.metrics import Evaluation, match_objects
from partwise.evaluation.shapes import shape_agreement
from partwise.tasks.demo.synthetic import draw_figures

MEAN = np.array([0, 100, 160 + 40j, 90 + 110j, 20 + 60j])


def as_xy(points):
    return np.stack([points.real, points.imag], axis=-1)


def specimens(count=40):
    """Deviations from the mean shape, and a function that turns and moves shapes about."""
    rng = np.random.default_rng(0)
    deviations = rng.normal(0, 2, (count, 5)) + 1j * rng.normal(0, 2, (count, 5))
    turns = np.exp(1j * np.linspace(-2, 2, count))[:, None]
    shifts = rng.uniform(0, 500, (count, 1))
    return deviations, lambda shapes: as_xy(shapes * turns + shifts)


def test_shrinking_towards_the_mean_shows_in_variance_and_slopes():
    deviations, laid = specimens()
    shape = shape_agreement(laid(MEAN + deviations), laid(MEAN + 0.6 * deviations))
    assert shape.variance_kept == pytest.approx(0.36, abs=0.005)
    assert shape.slopes == pytest.approx([0.6] * 3, abs=0.005)


def test_bias_is_in_the_specimen_s_own_frame_whichever_way_it_faces():
    deviations, laid = specimens()
    truth, guess = laid(MEAN + deviations), laid(MEAN + deviations + [0, 3 - 4j, 0, 0, 0])
    truth[::3, :, 0], guess[::3, :, 0] = -truth[::3, :, 0], -guess[::3, :, 0]
    truth[1, 2], guess[2] = np.nan, guess[2, ::-1]
    shape = shape_agreement(truth, guess)
    assert shape.objects == 38 and shape.variance_kept == pytest.approx(1, abs=0.03)
    np.testing.assert_allclose(shape.bias, [[0, 0], [3, -4], [0, 0], [0, 0], [0, 0]], atol=0.5)


def test_variance_agrees_with_ktch():
    landmark = pytest.importorskip("ktch.landmark", reason="needs ktch")
    deviations, laid = specimens()
    truth, guess = laid(MEAN + 3 * deviations), laid(MEAN + 2 * deviations + deviations[::-1])
    true, kept = (
        landmark.GeneralizedProcrustesAnalysis().fit_transform(xy.reshape(-1, 10)).var(axis=0).sum()
        for xy in (truth, guess)
    )
    assert shape_agreement(truth, guess).variance_kept == pytest.approx(kept / true, rel=0.005)


def test_too_few_or_identical_shapes_give_no_figure():
    deviations, laid = specimens()
    varied, same = laid(MEAN + deviations), laid(MEAN + 0 * deviations)
    for truth in (varied[:4], varied[:, :2], same):
        assert shape_agreement(truth, truth + 1) is None


def test_each_image_s_errors_are_in_its_own_scale():
    matches = []
    for off, scale, unit in [(20, 0.1, None), (2.75, 0.1, "cm"), (50, 0.1, "mm"), (9, None, None)]:
        image = pw.LabelledImage("a", [pair_at(0, 0).as_instance()], scale=scale, unit=unit)
        matches += match_objects(PAIR, image, (99, 99), [pair_at(0, off)])
    result = Evaluation(PAIR, matches)
    expected = {"mean_mm": 3.25, "median_mm": 2.75, "sdr2": 33.33, "sdr2.5": 33.33, "sdr3": 66.67}
    assert result.as_dict().items() >= expected.items()
    assert result.parts["tail"]["sdr4"] == pytest.approx(200 / 3)
    assert "3 objects that have a scale" in str(result) and "no unit" in str(result)


def test_training_reports_millimetres_and_counting_for_several_objects():
    labels = draw_figures(6, objects=2)
    for image in labels:
        image.scale = 0.5
    model = pw.train(labels, features="classic", effort=0.02)
    measures = dict(model.summary.heldout_measures)
    assert measures["mean_mm"] == pytest.approx(model.summary.heldout_error / 2, rel=0.5)
    assert measures["recall"] >= 50 and measures["precision"] >= 50
    assert "within 2.5 mm" in repr(model) and "OKS mAP" in repr(model)


def test_training_reports_the_shape_kept_and_each_point_s_bias():
    model = pw.train(draw_figures(25), features="classic", effort=0.02)
    summary = model.summary
    assert dict(summary.heldout_measures)["variance_kept"] == pytest.approx(1, abs=0.5)
    assert (np.array(summary.part_bias) <= summary.part_errors).all()
    assert "Procrustes variance" in repr(model) and ", bias " in repr(model)
