"""Proofreading tracks in Chromium."""

import numpy as np
from films import blank_film, walking
from numpy.testing import assert_allclose

import partwise as pw
from partwise.tasks.labelling import Session


def proofreading(folder, names):
    video = blank_film(folder / "walk.mp4", 100)
    labels = walking(video, 100, names, swap=60)
    labels.images[20].instances[0].confidence = np.array([0.1, 0.1])
    pw.write_labels(labels, folder / "tracks.json")
    return Session([video, folder / "tracks.json"])


def test_a_swap_is_found_mended_and_saved_with_four_keys(show, tmp_path):
    tab = show(proofreading(tmp_path, ["male", "female", "pup"]))
    tab.turn("r")
    assert tab.title == "walk.mp4 (frame 60)"
    assert "male and female trade places" in tab.text("#hint")
    tab.turn("i")
    tab.press("s", "Enter")
    tab.see("#saved:has-text('tracks-corrected.json')")
    saved = pw.read_labels(tmp_path / "tracks-corrected.json")
    heights = {(one.identity, one.xy[0, 1]) for image in saved for one in image.objects}
    assert (len(saved), heights) == (100, {("male", 15), ("female", 45), ("pup", 75)})


def test_playing_checking_correcting_and_undoing(show, tmp_path):
    tab = show(session := proofreading(tmp_path, ["male", "female"]))
    tab.page.select_option("#speed", "16")
    tab.press(" ")
    tab.see("#title:has-text('frame 99')")
    tab.see("#play:has-text('Play')")
    assert_allclose(tab.points()[0], [10 + 99 / 4, 45], atol=1)

    tab.turn("d")
    assert "low confidence in male" in tab.text("#hint")
    tab.turn()
    assert (tab.title, tab.text("#doubts")) == ("walk.mp4 (frame 60)", "1")
    assert not session.labels.images

    tab.press("0")
    tab.drag((25, 45), (28, 50))
    tab.press("i")
    assert "Accept or undo" in tab.text("#toast")
    tab.turn()
    male, female = session.label(60)[0]
    assert_allclose([male.xy, female.xy], [[[28, 50], [65, 45]], [[25, 15], [65, 15]]], atol=1)
    tab.turn("z")
    assert not session.labels.images
    assert_allclose(tab.points()[0], [25, 45], atol=1)
