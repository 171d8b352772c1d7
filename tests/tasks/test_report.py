import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from films import PAIR, pose_of

import partwise as pw
from partwise.evaluation.metrics import Evaluation, match_objects
from partwise.support.drawing import ellipse_of
from partwise.tasks.demo.synthetic import draw_figures

PART = "<script>alert(1)</script>$\\x$"
FILE = '"><img src=x onerror=alert(1)>.png'


@pytest.fixture(scope="module")
def report(figure_model, tmp_path_factory):
    labels = draw_figures(4, 2)
    labels.skeleton = replace(labels.skeleton, names=(PART, *labels.skeleton.names[1:]))
    labels.images[2].source = replace(labels.images[2].source, name=FILE)
    labels.images[2].instances[0].xy[0] += 25
    model = pw.Model(replace(figure_model.detector, skeleton=labels.skeleton))
    path = tmp_path_factory.mktemp("report") / "report.html"
    pw.evaluate(model, labels, report=path)
    return path


def test_names_are_escaped_and_nothing_is_fetched(report):
    page = report.read_text()
    assert "<script" not in page and "<img src=x" not in page and "http:" not in page
    assert "&lt;script&gt;" in page and "<ellipse" in page


def test_a_browser_shows_it_offline(report):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium on the PATH")
    events = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.set_viewport_size({"width": 400, "height": 800})
        for event in ("dialog", "console", "pageerror", "requestfailed"):
            page.on(event, lambda what: events.append(what))
        page.goto(report.as_uri())
        assert page.locator("tbody th").first.inner_text() == PART
        assert page.locator("figcaption b").first.inner_text() == FILE
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert not events


def test_several_objects_are_counted_and_told_apart(figure_model, tmp_path):
    labels = draw_figures(2, 3, objects=2)
    labels.images[0].instances[1].xy += 40
    result = pw.evaluate(figure_model, labels, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert (result["recall"], len(result.matches)) == (75, 4)
    assert "<dt>Recall</dt><dd>75.0%" in page and page.count('<rect class="missed"') == 1
    worst = page.partition("Worst objects")[2].partition("Typical")[0]
    captions = re.findall("<figcaption>(.*?)<br>", worst)
    assert len(set(captions)) == 4 and captions[0].endswith("object 2 of 2")


def test_a_model_that_finds_nothing_still_has_a_report(figure_model, tmp_path):
    result = pw.evaluate(figure_model, draw_figures(1), threshold=1, report=tmp_path / "r.html")
    assert result.as_dict().items() >= {("recall", 0), ("missed", 1), ("objects", 1)}
    assert "recall 0.00" in str(result) and "missed 1 " in (tmp_path / "r.html").read_text()


def test_reliability_counts_what_was_right():
    truth = pw.Instance(np.array([[0.0, 0], [100, 0]]), np.ones(2, bool))
    image = pw.LabelledImage(pw.ImageSource("a"), [truth])
    poses = [pose_of([[4, 0], [106, 0]], confidence=0.95), pose_of(truth.xy, confidence=0.25)]
    matches = [match_objects(PAIR, image, (200, 200), [pose])[0] for pose in poses]
    bands = Evaluation(PAIR, matches).reliability
    np.testing.assert_allclose(bands, [[0.25, 0.95], [1, 0.5], [2, 2]])
    assert Evaluation(PAIR, matches).as_dict()["calibration_error"] == 0.6


def test_the_ellipse_holds_95_percent():
    covariance = np.array([[9, 5], [5, 4]])
    major, minor, degrees = ellipse_of(covariance)
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 20000).T
    turned = (x + 1j * y) * np.exp(-1j * np.radians(degrees))
    inside = np.hypot(turned.real / major, turned.imag / minor) < 1
    assert inside.mean() == pytest.approx(0.95, abs=0.005)
