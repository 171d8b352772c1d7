"""The page in Chromium, against the real command."""

import re

import numpy as np
import pytest
from browsing import Tab, saved, server
from numpy.testing import assert_allclose

import partwise as pw
from partwise.media.images import write_image
from partwise.tasks.demo.synthetic import write_figures


def test_click_predict_drag_kill_restart_and_finish(shared, browser, tmp_path):
    wings = pw.read_labels(shared / "data" / "flywing" / "train.json").labelled(4)
    truth = {image.source.path.name: image.objects[0].xy for image in wings}
    width, height = wings.images[0].size
    for number, image in enumerate(wings):
        # The picture that is offered second shows its wing twice, so that a pin can choose one.
        pixels = pw.read_image(image.source)
        beside = pixels if number == 2 else np.full_like(pixels, 230)
        write_image(tmp_path / image.source.path.name, np.hstack([pixels, beside]))
    size, arguments = (2 * width, height), (tmp_path, "--effort", 0.04, "--features", "classic")

    with server(*arguments) as (process, link):
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{40,}", link)
        tab = Tab(browser, link, size)
        tab.name("lm1..12")
        for xy in truth[first := tab.title]:
            tab.click(xy)
        tab.turn()
        assert_allclose(saved(tmp_path)[first][0].xy, truth[first], atol=1)

        tab.see("#parts:not(:has([data-kind=open]))")
        predicted, second = tab.points(), tab.title
        both = [truth[second], truth[second] + (width, 0)]
        found, twin = both if predicted[0, 0] < width else both[::-1]
        assert np.median(np.hypot(*(predicted - found).T)) < 8
        tab.drag(predicted[8], twin[8])
        followed = tab.points()
        assert_allclose(followed[8], twin[8], atol=1)
        assert np.median(np.hypot(*(followed - twin).T)) < 8
        assert tab.kinds().count("pinned") == 1
        tab.press("z")
        assert_allclose(tab.points(), predicted)

        tab.turn()
        process.kill()
        assert list(saved(tmp_path)) == [first, second]
        assert_allclose(saved(tmp_path)[second][0].xy, predicted, atol=1)
        tab.see("#offline:not([hidden])")
        assert not tab.faults
        assert all(url.startswith(link.partition("?")[0]) for url in tab.requests)
        tab.page.close()

    with server(*arguments) as (_, link):
        tab = Tab(browser, link, size)
        assert tab.title not in (first, second)
        assert tab.page.inner_text("#labelled") == "2"
        tab.press("a")
        tab.page.select_option("#format", "deeplabcut")
        tab.page.click("#start")
        tab.see("#outcome:not(:empty)")
        tab.page.close()
    assert len(pw.read_labels(tmp_path / "partwise-results" / "predictions.csv")) == 4
    assert pw.load(tmp_path / "partwise-results" / "model.partwise").summary.images == 2
    assert len(saved(tmp_path)) == 2


def test_keys_two_tabs_and_names_as_text(browser, tmp_path):
    size = write_figures(tmp_path, 3).images[0].size
    names = ["<b id=made>a</b>", "__proto__", "c"]
    with server(tmp_path, "--effort", 0.01, "--points", ",".join(names)) as (_, link):
        tab, other = (Tab(browser, link, size) for _ in range(2))
        title = tab.title
        for xy in ([20, 20], [40, 20], [60, 20]):
            other.click(xy)

        tab.press("ArrowRight", " ", "Shift+ArrowDown", " ")
        tab.turn()
        assert "Click c first" in tab.page.inner_text("#toast")
        tab.press("h", "z", "Control+Shift+z", "n", "ArrowLeft", "ArrowLeft", "z", "ArrowUp")
        assert tab.kinds() == ["pinned", "pinned", "hidden"]
        gap = np.ptp(tab.marks()[:2, 1])
        tab.press("+", "Escape", "ArrowDown")
        assert np.ptp(tab.marks()[:2, 1]) == pytest.approx(1.5 * gap, 1e-3)
        assert tab.page.locator("#parts span").all_inner_texts() == names
        assert not tab.page.locator("#made").count()
        tab.turn()
        (mine,) = saved(tmp_path)[title]
        assert_allclose(mine.xy - mine.xy[0], [[0, 0], [0, 11], [np.nan] * 2])

        other.press("Enter")
        other.see("#question[open]")
        assert_allclose(saved(tmp_path)[title][0].xy, mine.xy)
        other.page.click("text=Replace it with mine")
        other.see("#stage:not([inert])")
        assert_allclose(saved(tmp_path)[title][0].xy[:, 0], [20, 40, 60], atol=0.5)

        tab.turn("s")
        tab.turn("b")
        tab.turn("b")
        assert (tab.title, tab.kinds()) == (title, ["pinned"] * 3)
        tab.see("#model:has-text('from 1 label')")
        tab.turn("o")
        for _ in names:
            tab.press("n", "ArrowUp", " ")
        tab.turn()
        assert [len(objects) for objects in saved(tmp_path).values()] == [2]
        assert not tab.faults + other.faults
        for one in (tab, other):
            one.page.close()
