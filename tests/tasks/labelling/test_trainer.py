"""A session's model, learned in a second process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import partwise as pw
from partwise.tasks.demo.synthetic import write_figures
from partwise.tasks.labelling import Session
from partwise.training.options import Options

OPTIONS = Options(features="classic", effort=0.02)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    """Eight labels of sixteen pictures. One has a stray point; none places the left foot."""
    folder = tmp_path_factory.mktemp("figures")
    labels = write_figures(folder, 16)
    truth = np.array([image.objects[0].xy for image in labels])
    for image in labels:
        image.objects[0].xy[8], image.objects[0].visible[8] = np.nan, False
    labels.images[3].objects[0].xy[1] += (35, 0)
    pw.write_labels(labels.labelled(8), labels.path, overwrite=True)
    with Session([labels.path, folder], options=OPTIONS) as session:
        session.wait()
        assert session.status().problem is None
        yield session, truth


def test_predictions_follow_pins_and_are_not_saved(taught):
    session, truth = taught
    (free,) = session.propose(14)
    assert free.located.tolist() == [point != 8 for point in range(11)]
    assert np.nanmedian(np.hypot(*(free.xy - truth[14]).T)) < 4
    pin = {"right_elbow": truth[14, 5] + (25, -25), "left_foot": (1, 1)}
    pinned = session.predict(14, pin=pin, hidden=["head"])
    assert_allclose(pinned.xy[5], pin["right_elbow"])
    assert not pinned.visible[2]
    assert not np.allclose(pinned.xy[6], free.xy[6])
    assert session.label(14) == ([], "")


def test_the_next_picture_is_what_suggest_picks(taught):
    session, _ = taught
    model = pw.Model(session._model.detector)
    chosen = model.suggest(session.path.parent, 2, labels=session.labels, format="coco")
    first, second = (session.pictures.number(image.source) for image in chosen)
    assert (session.next(), session.next(after=first)) == (first, second)


def test_the_curve_is_filled_in_and_remembered(taught):
    session, _ = taught
    curve = session.status().curve
    assert [count for count, _ in curve] == [4, 8]
    assert curve[-1][1] == session._model.detector.summary.heldout_error
    assert Session(session.path.parent, learn=False).status().curve == curve


def test_a_suspect_is_listed_until_it_is_confirmed(taught):
    session, _ = taught
    number, suspect = session.status().suspects[0]
    assert (number, suspect.part) == (3, "neck")
    session._learn = False
    session.accept(3, *session.label(3))
    assert 3 not in dict(session.status().suspects)


def test_finishing_saves_a_model_and_predictions(taught):
    session, _ = taught
    session._learn = False
    session.finish("yolo")
    session.wait()
    assert "No label places left_foot" in session.status().finish.notes[0]
    predictions, model = session.status().finish.outcome.files
    assert pw.load(model).summary.images == 8
    found = pw.read_labels(predictions)
    assert (len(found), found.predicted) == (16, True)
    # The copies of the pictures that this format keeps are not more pictures to label.
    assert len(Session(session.path.parent, learn=False).pictures) == 16
