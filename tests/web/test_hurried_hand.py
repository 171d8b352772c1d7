"""Slips of the hand and dead ends, in Chromium. A ready model stands in for the learning one."""

import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browsing import saved
from films import trimmed, write_overlay_video
from numpy.testing import assert_allclose, assert_array_equal

import partwise as pw
from partwise.tasks.demo.synthetic import write_figures
from partwise.tasks.labelling import Session, results
from partwise.tasks.labelling.audit import suspects
from partwise.tasks.labelling.jobs import InterimModel

CASES = Path(__file__).parents[1] / "cases"
CORNER = (4, 4)


def opened(*inputs, **options):
    return Session(inputs, learn=False, **options)


def unlabelled(folder, count=3, objects=1, points=None):
    labels = write_figures(folder, count, objects=objects)
    labels.path.unlink()
    return opened(folder, points=points or labels.skeleton.names)


def taught(session, model, several=False):
    summary = model.detector.summary
    detector = replace(model.detector, summary=replace(summary, objects=summary.images + several))
    session._trainer.model = InterimModel(detector, session.skeleton)
    return session


def test_placing_goes_on_after_a_drag_and_a_double_click_places_one(show, tmp_path):
    tab = show(unlabelled(tmp_path, points=[f"lm{n}" for n in range(1, 7)]))
    places = np.array([[20 * n, 40] for n in range(1, 7)], float)
    for xy in places[:3]:
        tab.click(xy)
    tab.page.mouse.dblclick(*tab.on_screen(places[3]))
    tab.drag(places[3], moved := places[3] + (2, 3))
    places[3] = moved
    tab.click(places[0])
    assert tab.selected() == ["lm5"]
    for xy in [*places[4:], CORNER]:
        tab.click(xy)
    assert_allclose(tab.points(), places, atol=1)


def test_a_click_moves_only_a_point_that_was_just_clicked(show, tmp_path, figure_model):
    tab = show(session := unlabelled(tmp_path))
    taught(session, figure_model)
    tab.see("#parts:not(:has([data-kind=open]))")
    predicted = tab.points()
    tab.click(CORNER)
    tab.click(predicted[4])
    assert tab.selected() == [session.skeleton.names[4]]
    assert_allclose(tab.points(), predicted)
    tab.click(predicted[4] + (9, 0))
    tab.click(CORNER)
    tab.drag(start := tab.points()[6], start + np.array([0, 5]))
    tab.click(CORNER)
    assert_allclose(tab.points()[[4, 6]], [predicted[4] + (9, 0), start + np.array([0, 5])], atol=1)
    assert tab.kinds().count("pinned") == 2


def test_a_second_enter_saves_nothing_and_undo_takes_decisions_back(show, tmp_path, figure_model):
    tab = show(session := taught(unlabelled(tmp_path), figure_model))
    first, predicted = tab.title, tab.points()
    tab.drag(predicted[2], predicted[2] + (4, 0))
    edited = tab.points()
    # The page's clock stands still, so that a slow machine makes no difference.
    tab.page.evaluate("now = performance.now(); performance.now = () => now")
    tab.turn()
    tab.page.evaluate("now += 400")
    tab.press("Enter", "s")
    assert "only just" in tab.text("#toast")
    assert (list(saved(tmp_path)), session.status().skipped) == ([first], [])
    tab.turn("z")
    assert (tab.title, saved(tmp_path)) == (first, {})
    assert_allclose(tab.points(), edited)

    tab.turn("s")
    assert session.status().skipped == [0]
    tab.turn("z")
    assert (tab.title, session.status().skipped) == (first, [])
    assert_allclose(tab.points(), edited)
    tab.turn(".")
    tab.press("a")
    assert first in tab.text("#unaccepted")
    tab.page.click("#unaccepted button")
    tab.see(f"#title:has-text('{first}')")


def test_a_second_enter_does_not_answer_a_question(show, tmp_path):
    tab = show(session := unlabelled(tmp_path, points=["a"]))
    tab.click((30, 30))
    session.accept(0, [pw.Instance([[90, 90]], [True])])
    tab.press("Enter")
    tab.see("#question[open]")
    tab.press("Enter", " ")
    tab.page.click("#question[open] >> text=Show the other")
    tab.see("#stage:not([inert])")
    assert_allclose(tab.points(), [[90, 90]], atol=1)
    tab.turn("z")
    assert_allclose(tab.points(), [[30, 30]], atol=1)


@pytest.mark.parametrize("source", ["model", "file"])
def test_an_object_never_jumps_onto_a_removed_one(show, tmp_path, figure_model, source):
    session = taught(unlabelled(tmp_path, 1, objects=2), figure_model, several=True)
    if source == "file":
        image = pw.LabelledImage(session.pictures[0], session.propose(0))
        labels = pw.Labels(session.skeleton, [image], predicted=True)
        pw.write_labels(labels, tmp_path / "found.json")
        session = opened(tmp_path / "found.json")
    tab = show(session)
    assert tab.page.locator("#objects li").count() == 2
    tab.press("x")
    other = tab.points()
    tab.press("n", "h")
    assert_allclose(tab.points(), other)
    tab.drag(other[2], other[2] + (3, 0))
    assert np.median(np.hypot(*(tab.points() - other).T)) < 3
    tab.press("u")
    assert_allclose(tab.points(), other)


def test_the_audit_leads_to_the_wrong_object_and_one_key_swaps(show, tmp_path, figure_model):
    labels = write_figures(tmp_path, 4, objects=2)
    right = labels.images[1].objects[1].xy.copy()
    for one in labels.images[1].objects:
        one.xy[[4, 6]] = one.xy[[6, 4]]
    pw.write_labels(labels, labels.path, overwrite=True)
    session = opened(labels.path)
    found = suspects(session.labels, pw.evaluate(figure_model, session.labels))
    found = sorted((one for one in found if one.index == 1), key=lambda one: -one.instance)
    session._trainer.suspects = [(one, session.labels.images[1]) for one in found]
    tab = show(session)
    tab.turn("r")
    assert (tab.selected("#objects"), tab.selected()) == (["Object 2"], ["left_hand"])
    tab.press("t")
    tab.turn()
    assert_allclose(session.label(1)[0][1].xy, right)
    assert [one.instance for _, one in session.status().suspects] == [0]

    tab.turn("r")
    before = tab.points()
    tab.click(before[2])
    tab.press("t")
    tab.click(before[8])
    assert_allclose(tab.points()[[2, 8]], before[[8, 2]])


def test_a_project_has_its_labels_its_names_and_the_last_word(show, tmp_path):
    project = shutil.copytree(CASES / "dlc-named-animals", tmp_path / "project")
    with opened(project) as session:
        (male, female), revision = session.label(0)
        session.accept(0, [replace(male, xy=male.xy + 1), female], revision)
    table = project / "labeled-data" / "vid1" / "CollectedData_A.csv"
    table.write_text(table.read_text().replace(f",{male.xy[0, 0]:g}", ",77", 1))
    tab = show(session := opened(project))
    tab.page.click("text=Show the file's")
    tab.see("#stage:not([inert])")
    assert tab.page.locator("#objects span").all_inner_texts() == ["male", "female"]
    tab.press("i")
    tab.turn()
    assert [(one.identity, one.xy[0, 0]) for one in session.label(0)[0]] == [
        ("female", 77),
        ("male", female.xy[0, 0]),
    ]
    assert not opened(project).status().disputed


def test_parts_and_edges_change_at_any_time(show, tmp_path):
    session = unlabelled(tmp_path, points=["a", "b", "c"])
    session.accept(0, [pw.Instance([[10, 10], [20, 20], [30, 30]], [True] * 3)])
    tab = show(session)
    tab.go(1)
    tab.drag((30, 30), (60, 30))
    tab.press("j")
    tab.click((10, 10))
    tab.see("#marks line")
    tab.see("#stage:not([inert])")
    tab.press("e")
    tab.page.click("[aria-label='Remove b']")
    tab.page.click("[aria-label='Move up c']")
    tab.page.fill("#named [aria-label=a]", "the_left_front_paw_of_the_animal_digit_1")
    tab.page.fill("#naming textarea", "the_left_front_paw_of_the_animal_digit_2")
    tab.press("Control+Enter")
    tab.page.click("#question >> text='Delete'")
    tab.see("#parts li:has-text('digit_2')")
    assert len(set(tab.page.locator("#parts span").all_inner_texts())) == 3
    tab.click((80, 80))
    tab.turn()
    assert session.skeleton.edges == ((0, 1),)
    assert_allclose(session.label(0)[0][0].xy, [[60, 30], [10, 10], [80, 80]], atol=1)


def test_results_say_when_they_are_out_of_date(show, tmp_path, figure_model, monkeypatch):
    session = taught(unlabelled(tmp_path), figure_model)
    session.accept(0, session.propose(0))
    tab, seen = show(session), []

    def fit(labels, options, progress):
        progress("Fitting", 10, 10)
        while not seen:
            time.sleep(0.01)
        return figure_model.detector

    monkeypatch.setattr(results, "fit", fit)
    monkeypatch.setattr(session._trainer._worker, "run", lambda job, report, _: job(report))
    tab.press("a", "Enter")
    tab.see("#progress:has-text('Fitting')")
    seen.append(tab.text("#finish-button") + tab.text("#progress"))
    assert "%" not in seen[0]
    tab.see("#outcome:has-text('Predicted 3')")
    tab.press("Escape")
    tab.turn()
    tab.see("#outcome:has-text('Out of date')")


def test_frames_go_by_their_own_numbers_and_a_moved_folder_is_not_remade(show, tmp_path):
    frames = [np.full((48, 64), 5 * number, np.uint8) for number in range(40)]
    (folder := tmp_path / "trial").mkdir()
    video = trimmed(write_overlay_video(tmp_path / "whole.mp4", frames), folder / "cut.mp4", 12)
    tab = show(session := opened(video, points=["a"]))
    assert tab.text("#count").endswith("27")
    tab.go(10)
    assert tab.title == "cut.mp4 (frame 10)"
    assert session.pictures.pixels(10).mean() == pytest.approx(110, abs=2)
    tab.page.click("[data-do=back]")
    tab.see("#title:has-text('frame 0')")
    tab.page.click("[data-do=help]")
    tab.page.click("#keys button")
    tab.click((20, 20))

    session.pictures.close()  # Windows renames no folder that holds an open file.
    folder.rename(tmp_path / "renamed")
    tab.turn()
    assert "moved or renamed" in tab.text("#toast")
    assert not folder.exists() and not tab.page.is_visible("#keys")
    (tmp_path / "renamed").rename(folder)
    tab.turn()
    assert_array_equal(saved(folder)["cut.mp4"][0].xy.round(), [[20, 20]])
