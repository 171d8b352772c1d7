"""Finding and mending mistakes in tracks, without the page."""

from dataclasses import replace

import numpy as np
import pytest
from films import blank_film, walking
from numpy.testing import assert_allclose

import partwise as pw
from partwise.formats import coco
from partwise.formats.common.requests import WriteRequest
from partwise.tasks.labelling import ConflictError, Session
from partwise.tasks.labelling.proofreading.doubts import find_doubts
from partwise.tasks.labelling.proofreading.tracks import Tracks

FRAMES = 120


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return blank_film(tmp_path_factory.mktemp("video") / "walk.mp4", FRAMES)


@pytest.fixture
def opened(video, tmp_path):
    def opened(labels=None, name="tracks.json", **options):
        if labels is not None:
            pw.write_labels(labels, tmp_path / name, overwrite=True)
        return Session([video, tmp_path / name], out=tmp_path, learn=False, **options)

    return opened


def places(labels):
    return [(one.kind, one.start, one.stop, one.tracks) for one in find_doubts(Tracks.of(labels))]


def heights(labels, name):
    return [one.xy[0, 1] for image in labels for one in image.objects if one.identity == name]


def test_each_kind_of_doubt_is_found_once_and_clean_tracks_have_none(video):
    assert places(walking(video, FRAMES, "abc")) == []
    labels = walking(video, FRAMES, "abc", swap=100)
    objects = [image.instances for image in labels]
    for frame in (10, 11, 13):
        objects[frame][0].confidence = np.array([0.2, 0.4])
    objects[30][1].identity_confidence = 0.3
    objects[50][2].xy = objects[50][2].xy[::-1]
    objects[70][2].xy = objects[70][2].xy + np.array([50, 0])
    del objects[85][0], objects[86][0]
    assert places(labels) == [
        ("confidence", 10, 14, (0,)),
        ("identity", 30, 31, (1,)),
        ("pose", 50, 52, (2,)),
        ("jump", 70, 72, (2,)),
        ("missing", 85, 87, (0,)),
        ("trade", 100, 101, (0, 1)),
    ]


def test_the_point_that_jumps_or_is_unsure_is_named(video):
    labels = walking(video, 9)
    labels.images[4].instances[1].xy[1] += (0, 45)
    labels.images[7].instances[0].confidence[0] = 0.3
    assert [(one.frame, one.point) for one in find_doubts(Tracks.of(labels))] == [(4, 1), (7, 0)]


def test_a_crossing_is_doubtful_unless_the_tracker_vouches_for_it(video):
    labels = walking(video, 61)
    for frame, image in enumerate(labels):
        image.instances[0].xy = image.instances[0].xy + np.array([0, frame])
    ((kind, start, stop, tracks),) = places(labels)
    assert (kind, tracks) == ("contact", (0, 1)) and start < 30 < stop
    for image in labels:
        image.instances[0].identity_confidence = 0.9
    assert places(labels) == []


def test_a_broken_track_is_joined_by_a_swap(video):
    labels = walking(video, 60)
    for image in labels.images[30:]:
        image.instances[1].identity = "track7"
    del labels.images[-1].instances[0]
    assert places(labels) == [("handover", 30, 31, (1, 2)), ("end", 59, 60, (0,))]
    joined = Tracks.of(labels).swapped(30, "female", "track7")
    assert [doubt.kind for doubt in find_doubts(joined)] == ["end"]


def test_objects_without_names_are_linked_by_nearness(video):
    labels = walking(video, 20, [None, None])
    for image in labels.images[::3]:
        image.instances.reverse()
    tracks = Tracks.of(labels)
    assert {tracks.objects(frame)[0].xy[0, 1] for frame in range(20)} == {45}


@pytest.mark.parametrize("format", ["coco", "deeplabcut", "table", "sleap"])
def test_a_swap_is_mended_in_any_format(opened, video, tmp_path, format):
    if format == "sleap":
        pytest.importorskip("sleap_io", reason="needs the 'sleap' extra")
    suffix = {"coco": "json", "deeplabcut": "csv", "table": "tsv", "sleap": "slp"}[format]
    proofreader = opened(walking(video, FRAMES, swap=40), name := f"tracks.{suffix}").proofreader
    before = (tmp_path / name).read_bytes()
    proofreader.swap(proofreader.doubts[0].frame, "male", "female")
    assert not proofreader.doubts and proofreader.saved is None
    assert proofreader.save() == proofreader.saved == tmp_path / f"tracks-corrected.{suffix}"
    saved = pw.read_labels(proofreader.saved)
    assert saved.predicted and heights(saved, "male") == [15] * FRAMES
    assert (tmp_path / name).read_bytes() == before


def test_corrections_become_labels_outlast_a_restart_and_are_undone(opened, video):
    proofreader = opened(walking(video, FRAMES, swap=40)).proofreader
    male, female = proofreader.tracks.objects(60)
    proofreader.correct(60, [replace(male, xy=male.xy + 2), female])
    with pytest.raises(ConflictError):
        proofreader.swap(40, "male", "female", version=0)
    proofreader.swap(40, "male", "female")
    proofreader.rename("female", "queen")

    session = opened()
    proofreader = session.proofreader
    assert heights(pw.read_labels(session.path), "queen") == [47]
    saved = pw.read_labels(first := proofreader.save())
    assert heights(saved, "queen") == [45] * 60 + [47] + [45] * 59
    assert [proofreader.undo() for _ in range(3)] == [0, 40, 60]
    assert not pw.read_labels(session.path).images
    assert (proofreader.redo(), heights(session.labels, "male")) == (60, [47])
    assert proofreader.save() == first
    first.write_text(first.read_text() + "\n")
    assert proofreader.save().name == "tracks-corrected-2.json"
    assert opened(walking(video, FRAMES, swap=50)).proofreader.steps == 0


def test_doubtful_points_that_nobody_moved_stay_in_the_tracks_and_out_of_the_labels(opened, video):
    labels = walking(video, 9)
    labels.images[4].instances[1].confidence[:] = 0.1, 0.95
    session = opened(labels)
    proofreader = session.proofreader
    proofreader.correct(4, proofreader.tracks.objects(4))
    assert [one.located.tolist() for one in session.label(4)[0]] == [[True, True], [False, True]]
    assert proofreader.tracks.objects(4)[1].confidence.tolist() == [0.1, 1]
    proofreader.check(proofreader.doubts[0].place)
    assert opened().proofreader.doubts == []


def test_tracks_are_told_from_labels(opened, video, tmp_path):
    def unscored(frames):
        labels = walking(video, FRAMES, scored=False).subset(frames)
        coco.write(WriteRequest(tmp_path / "tracks.json", "coco", labels.skeleton, labels, False))

    unscored(range(FRAMES))
    assert opened().proofreader is not None
    assert opened(proofread=False).proofreader is None
    unscored(range(0, FRAMES, 9))
    assert opened().proofreader is None
    assert opened(proofread=True).proofreader.doubts == []
    pw.write_labels(walking(video, 30), tmp_path / "short.json")
    alone = Session(tmp_path / "short.json", learn=False)
    assert (len(alone.pictures), alone.individuals) == (FRAMES, ["male", "female"])


def test_tracks_of_another_video_are_refused(opened, video, tmp_path):
    with pytest.raises(pw.InputError, match="ends at frame 119"):
        opened(walking(video, FRAMES + 1))
    with pytest.raises(pw.InputError, match=r"other\.mp4, not of"):
        opened(walking(blank_film(tmp_path / "other.mp4", 3), 3))


def test_real_tracks_have_few_doubts_and_a_planted_swap_is_the_worst(shared):
    labels = pw.read_labels(shared / "data" / "fly_pair" / "clip_truth.json")
    tracks = Tracks.of(labels)
    assert not [one for one in find_doubts(tracks) if one.kind in ("trade", "jump")]
    for frame in (1, 77, 150, 299):
        swapped = tracks.swapped(frame, *tracks.names)
        worst = max(find_doubts(swapped), key=lambda doubt: doubt.score)
        assert (worst.kind, worst.frame) == ("trade", frame)
        assert_allclose(swapped.swapped(frame, *tracks.names).track, tracks.track)
