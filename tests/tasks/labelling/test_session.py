"""A session's labels, without a model."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from films import write_overlay_video
from numpy.testing import assert_array_equal

import partwise as pw
from partwise.media.images import write_image
from partwise.tasks.demo.synthetic import draw_figures, write_figures
from partwise.tasks.labelling import ConflictError, Session, parse_names


def pair(x=10.0, hidden=False):
    return pw.Instance(np.array([[x, 5.25], [20, 15]]), np.array([True, not hidden]))


def opened(*inputs, **options):
    return Session(inputs, learn=False, **options)


@pytest.fixture
def folder(tmp_path):
    for number in range(5):
        write_image(tmp_path / "in" / f"{number}.png", np.full((24, 32), 40 * number, np.uint8))
    return tmp_path / "in"


@pytest.fixture
def session(folder):
    with opened(folder) as session:
        session.name_points(["head", "tail"])
        yield session


def test_a_restart_continues_without_being_closed(session, folder):
    revision = session.accept(0, [pair(hidden=True), pair(3)])
    session.skip(4)
    moved = shutil.copytree(folder, folder.with_name("moved"))
    again = opened(moved)
    objects, same = again.label(0)
    assert same == revision
    assert [one.visible.tolist() for one in objects] == [[True, False], [True, True]]
    assert (again.status().labelled, again.status().skipped) == ([0], [4])
    content = json.loads(again.path.read_text())
    assert content["images"] == [{"id": 1, "file_name": "0.png", "width": 32, "height": 24}]
    assert content["annotations"][0]["keypoints"] == [10, 5.25, 2, 20, 15, 1]


def test_each_readable_picture_is_offered_once(session, folder):
    (folder / "2.png").write_bytes(b"not a picture")
    offered = []
    while (number := session.next()) is not None:
        offered.append(number)
        session.skip(number)
    assert offered == [0, 4, 1, 3]
    assert "2.png" in session.problems[0]


@pytest.mark.parametrize("same_server", [True, False])
def test_a_stale_label_replaces_nothing(session, folder, same_server):
    other = session if same_server else opened(folder)
    first = session.accept(0, [pair(1)])
    with pytest.raises(ConflictError):
        other.accept(0, [pair(2)])
    other.accept(1, [pair(3)])
    session.accept(0, [pair(4)], first)
    with pytest.raises(ConflictError):
        other.remove(0, first)
    assert [image.objects[0].xy[0, 0] for image in pw.read_labels(session.path)] == [4, 3]


def test_a_label_that_cannot_be_written_is_not_reported_as_saved(session, monkeypatch):
    session.accept(0, [pair()])
    before = session.path.read_bytes()

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(pw.InputError, match="No space"):
        session.accept(1, [pair()])
    assert session.status().labelled == [0]
    assert session.path.read_bytes() == before


def test_a_damaged_file_is_never_written_over(session, folder):
    session.path.write_text(damaged := session.path.read_text()[:-9])
    for attempt in (lambda: session.accept(0, [pair()]), lambda: opened(folder)):
        with pytest.raises(pw.InputError, match=r"partwise-labels\.json"):
            attempt()
    assert session.path.read_text() == damaged


def test_a_guessed_place_of_a_hidden_point_is_not_a_label(session):
    session.accept(0, [replace(pair(hidden=True), confidence=np.array([0.9, 0.1]), score=2.0)])
    saved = pw.read_labels(session.path)
    assert not saved.predicted
    assert saved.images[0].objects[0].located.tolist() == [True, False]


@pytest.mark.parametrize(
    "xy", [np.zeros((3, 2)), np.full((2, 2), np.nan), np.array([[np.inf, 0], [1, 1]])]
)
def test_impossible_labels_are_refused(session, xy):
    with pytest.raises(pw.InputError):
        session.accept(0, [pw.Instance(xy, np.ones(len(xy), bool))])
    assert not session.labels.images


def test_labels_follow_their_points_through_any_change(session):
    session.name_points(["a", "b"])
    revision = session.accept(0, [pair()])
    session.join("a", "b")
    for names in (["a"], ["c", "c"], []):
        with pytest.raises(pw.InputError):
            session.name_points(names)
    session.name_points(["a", "c"], replacing=["a", "b"])
    with pytest.raises(ConflictError):
        session.name_points(["a", "d"], replacing=["a", "b"])
    with pytest.raises(ConflictError):
        session.accept(1, [pair()], names=["a", "b"])
    session.name_points(["c", "new", "a"])
    labels = pw.read_labels(session.path)
    assert (labels.skeleton.names, labels.skeleton.edges) == (("c", "new", "a"), ((2, 0),))
    assert_array_equal(labels.images[0].objects[0].xy, [[20, 15], [np.nan] * 2, [10, 5.25]])
    session.name_points(["a", "c"], was=[None, "a"])
    assert_array_equal(session.label(0)[0][0].xy, [[np.nan] * 2, [10, 5.25]])
    assert not session.skeleton.edges
    session.accept(0, [pair(7)], revision)


def test_decisions_are_taken_back_in_turn(session):
    first = session.accept(0, [pair(1)])
    session.remove(0, session.accept(0, [pair(2)], first))
    with pytest.raises(ConflictError):
        session.take_back(0, first)
    second = session.take_back(0, "")
    assert (session.label(0)[0][0].xy[0, 0], session.status().skipped) == (2, [])
    assert session.take_back(0, second) == first
    assert session.take_back(0, first) == ""
    assert not pw.read_labels(session.path).images
    with pytest.raises(pw.InputError, match="nothing"):
        session.take_back(0, "")


def test_names_as_typed():
    assert parse_names(" left ear,nose\r\n\nlm9..lm11; p01..2, a..b") == [
        *("left ear", "nose", "lm9", "lm10", "lm11", "p01", "p02", "a..b")
    ]
    with pytest.raises(pw.InputError, match="limit"):
        parse_names("p1..999999999")


def test_the_original_file_is_only_read(tmp_path):
    labels = write_figures(tmp_path, 3, objects=2)
    before = labels.path.read_bytes()
    session = opened(labels.path)
    objects, revision = session.label(0)
    objects[1] = replace(objects[1], xy=objects[1].xy + 1)
    session.accept(0, objects, revision)
    session.remove(1, session.label(1)[1])
    assert labels.path.read_bytes() == before
    for again in (opened(labels.path), opened(tmp_path), opened(session.path, tmp_path)):
        assert again.skeleton == labels.skeleton
        assert [image.source.path.name[-5] for image in again.labels] == ["0", "2"]
        assert_array_equal(again.label(0)[0][1].xy, labels.images[0].objects[1].xy + 1)


def test_other_points_in_the_same_folder_are_refused(session, folder):
    session.accept(0, [pair()])
    other = write_figures(folder, 1).path
    with pytest.raises(pw.InputError, match="--out"):
        opened(other)
    assert opened(folder).skeleton.names == ("head", "tail")
    assert opened(other, out=folder / "apart").status().labelled == [0]


def test_predictions_are_offered_but_never_adopted(tmp_path):
    labels = replace(write_figures(tmp_path, 2, objects=2), predicted=True)
    pw.write_labels(labels, tmp_path / "suggested.json")
    session = opened(tmp_path / "suggested.json")
    first, second = session.propose(1)
    assert session.predict(1, others=[second]) is first
    assert session.predict(1, others=[first, second]) is None
    session.accept(1, [first])
    saved = pw.read_labels(session.path)
    assert (len(saved), len(saved.images[0].objects), saved.predicted) == (1, 1, False)


def test_embedded_pictures_get_files(tmp_path):
    pytest.importorskip("sleap_io", reason="needs the 'sleap' extra")
    import sleap_io

    pw.write_labels(draw_figures(2), tmp_path / "plain" / "figures.slp")
    package = tmp_path / "figures.pkg.slp"
    sleap_io.load_slp(str(tmp_path / "plain" / "figures.slp")).save(str(package), embed="user")
    session = opened(package)
    session.accept(0, *session.label(0))
    assert opened(package).status().labelled == [0, 1]
    assert [pw.read_image(i.source).shape for i in pw.read_labels(session.path)] == [
        (160, 192, 3)
    ] * 2


def test_videos_share_a_file_and_frames_keep_their_numbers(tmp_path):
    frames = [np.full((24, 32), 20 * number, np.uint8) for number in range(9)]
    one, two = (write_overlay_video(tmp_path / name, frames) for name in ("one.mp4", "two.mp4"))
    for video, frame in ((one, 7), (two, 2)):
        session = opened(video)
        session.name_points(["head", "tail"])
        session.accept(frame, [pair()])
        assert session.status().labelled == [frame]
    both = opened(session.path, tmp_path)
    assert (len(both.pictures), both.status().labelled) == (18, [7, 11])
    assert both.title(11) == "two.mp4 (frame 2)"
    shades = [pw.read_image(image.source).mean() for image in pw.read_labels(both.path)]
    assert shades == pytest.approx([140, 40], abs=3)


def test_the_label_of_a_missing_picture_is_kept(session, folder):
    session.accept(0, [pair()])
    (folder / "0.png").unlink()
    again = opened(folder)
    again.accept(0, [pair()])
    assert "0.png" in again.problems[0]
    assert [image.source.name for image in pw.read_labels(again.path)] == ["0.png", "1.png"]


def test_tiles_hold_the_pixels_in_their_places(tmp_path):
    pixels = np.zeros((601, 1101, 3), np.uint8)
    pixels[520:560, 1040:1080] = (250, 120, 0)
    write_image(tmp_path / "wide.png", pixels)
    tiled = opened(tmp_path).tiled(0)

    def tile(*place):
        return cv2.imdecode(np.frombuffer(tiled.tile(*place)[0], np.uint8), 1)[..., ::-1]

    assert_array_equal(tile(0, 2, 1), pixels[512:, 1024:])
    bright = np.argwhere(tile(tiled.levels - 1, 0, 0).sum(axis=2) > 185)
    assert [*bright.min(axis=0), *bright.max(axis=0)] == [130, 260, 139, 269]
    for place in ((0, 3, 0), (3, 0, 0), (0, -1, 0)):
        with pytest.raises(pw.InputError):
            tiled.tile(*place)
