"""Labels that started from a file, which its own tool goes on changing."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from films import blank_film

import partwise as pw
from partwise.formats import convert_labels
from partwise.media.images import write_image
from partwise.tasks.labelling import Session
from partwise.tasks.labelling.origin import require_current

PAIR = pw.Skeleton(("head", "tail"))


def opened(*inputs, **options):
    return Session(inputs, learn=False, search=True, **options)


def at(x, points=2):
    return pw.Instance([[x + point, 5] for point in range(points)], [True] * points)


def write(path, xs, skeleton=PAIR, **details):
    """A label file of the pictures 0.png, 1.png, ..., as another tool would save it."""
    images = [
        pw.LabelledImage(path.with_name(f"{n}.png"), [at(x, len(skeleton))] if x else [], **details)
        for n, x in enumerate(xs)
    ]
    pw.write_labels(pw.Labels(skeleton, images), path, overwrite=True)
    return path


def edit(session, number, x):
    objects, revision = session.label(number)
    identity = objects[0].identity if objects else None
    session.accept(number, [replace(at(x, len(session.skeleton)), identity=identity)], revision)


def on_disk(session):
    images = pw.read_labels(session.path).labelled()
    return {int(image.source.name[0]): image.objects[0].xy[0, 0] for image in images}


@pytest.fixture
def folder(tmp_path):
    for number in range(5):
        write_image(tmp_path / f"{number}.png", np.full((24, 32), 40 * number, np.uint8))
    return tmp_path


@pytest.mark.parametrize("name", ["labels.json", "CollectedData_A.csv", "labels.tps"])
def test_the_file_wins_wherever_there_was_no_edit_here(folder, name):
    session = opened(file := write(folder / name, [1, 2, 3, 4]), folder)
    edit(session, 0, 11)
    edit(session, 1, 2)
    session.skip(4)
    write(file, [1, 22, 23, 0, 25])
    for given in (file, folder):
        again = opened(given)
        assert on_disk(again) == {0: 11, 1: 22, 2: 23, 4: 25}
        assert not again.status().disputed


def test_an_edit_that_was_written_back_is_the_files_again(folder):
    edit(opened(file := write(folder / "labels.json", [1, 2])), 0, 11)
    opened(write(file, [11, 2]))
    again = opened(write(file, [21, 2]))
    assert (on_disk(again), again.status().disputed) == ({0: 21, 1: 2}, [])


def test_a_label_changed_on_both_sides_is_disputed_until_it_is_accepted(folder):
    edit(opened(file := write(folder / "labels.json", [1, 2])), 0, 11)
    write(file, [21, 2])
    for _ in range(2):
        again = opened(file)
        assert (on_disk(again)[0], again.disputed(0)[0].xy[0, 0]) == (11, 21)
    edit(again, 0, 11)
    assert (on_disk(again)[0], opened(file).status().disputed) == (11, [])


def test_labels_with_no_notes_of_their_origin_lose_nothing(folder):
    write(folder / "partwise-labels.json", [11, 2, 0, 4])
    session = opened(write(folder / "labels.json", [1, 2, 3]), folder)
    assert (on_disk(session), session.status().disputed) == ({0: 11, 1: 2, 2: 3, 3: 4}, [0])


def test_a_second_file_in_the_folder_is_kept_apart(folder):
    one, other = write(folder / "ann.json", [1, 2]), write(folder / "ben.json", [6, 0, 8])
    edit(opened(one), 0, 11)
    edit(opened(other), 2, 18)
    assert on_disk(opened(one)) == {0: 11, 1: 2}
    assert on_disk(second := opened(other)) == {0: 6, 2: 18}
    assert (second.path.name, second.results.name) == (
        "partwise-labels-ben.json",
        "partwise-results-ben",
    )
    assert opened(second.path).path == second.path


def test_points_may_change_on_either_side(folder):
    edit(opened(file := write(folder / "labels.json", [1, 2])), 0, 11)
    session = opened(write(file, [1, 2], pw.Skeleton(("head", "tail", "ear"))))
    assert [session.label(n)[0][0].located.sum() for n in (0, 1)] == [2, 3]
    session.name_points(["end", "head"], was=["tail", "head"])
    again = opened(write(file, [1, 22], pw.Skeleton(("head", "tail", "ear", "paw"))))
    assert again.skeleton.names == ("end", "head", "paw")
    assert again.label(1)[0][0].xy[:, 0].tolist() == [23, 22, 25]
    assert again.label(0)[0][0].xy[:2, 0].tolist() == [12, 11]


def test_a_project_folder_opens_its_labels_without_its_drawings(tmp_path):
    cases = Path(__file__).parents[2] / "cases"
    project = shutil.copytree(cases / "dlc-named-animals", tmp_path / "project")
    shutil.copytree(project / "labeled-data/vid1", project / "labeled-data/vid1_labeled")
    (project / "labeled-data/vid1_labeled/CollectedData_A.csv").unlink()
    session = opened(project)
    assert (len(session.pictures), len(session.status().labelled)) == (5, 5)
    assert session.individuals == ["male", "female"]
    session.accept(1, *session.label(1))
    assert opened(project / "config.yaml").path == session.path


def test_a_frame_that_went_into_a_project_is_the_projects_from_then_on(folder):
    pytest.importorskip("tables", reason="needs the 'dlc' extra")
    project = folder / "project"
    convert = partial(convert_labels, target=project, format="deeplabcut", overwrite=True)
    convert(write(folder / "labels.json", [1]))
    (project / "videos").mkdir(exist_ok=True)
    blank_film(project / "videos" / "walk.mp4", 20)
    with opened(project) as session:
        edit(session, 8, 11)
    convert(session.path)
    assert len(opened(project).labels) == 2
    correction = pw.read_labels(project)
    correction.images[1].instances = [at(21)]
    pw.write_labels(replace(correction, path=None), project, format="deeplabcut", overwrite=True)
    convert(opened(project).path)
    assert [image.objects[0].xy[0, 0] for image in pw.read_labels(project)] == [1, 21]


def test_left_right_pairs_follow_their_points(folder):
    labels = pw.read_labels(write(folder / "labels.json", [1], pw.Skeleton(("nose", "l", "r"))))
    pw.write_labels(replace(labels, flip_indices=(0, 2, 1)), folder / "paired.json")
    session = opened(folder / "paired.json")
    session.name_points(["r", "l", "nose"])
    assert pw.read_labels(session.path).flip_indices == (1, 0, 2)
    session.name_points(["r", "nose"], was=["r", "nose"])
    assert pw.read_labels(session.path).flip_indices == ()


def test_a_folders_labels_of_other_points_are_left_alone(folder):
    write(folder / "labels.json", [1, 2])
    assert opened(folder).status().labelled == [0, 1]
    edit(opened(folder, points=["a", "b"]), 3, 4)
    assert (on_disk(again := opened(folder)), again.skeleton.names) == ({3: 4}, ("a", "b"))


@pytest.mark.parametrize("predicted", [False, True])
def test_what_the_file_says_of_a_picture_is_kept(folder, predicted):
    details = {"scale": 0.02, "specimen": "sp17", "comment": "chipped"}
    labels = pw.read_labels(write(folder / "labels.json", [1, 0], **details))
    pw.write_labels(replace(labels, predicted=predicted), file := folder / "given.json")
    session = opened(file)
    for number in (0, 1):
        edit(session, number, 9)
    assert [image.details.items() >= details.items() for image in session.labels] == [True] * 2
    assert "chipped" in json.dumps(json.loads(session.path.read_text())["images"][1])


def test_the_least_sure_predictions_are_offered_first(folder):
    labels = pw.read_labels(write(folder / "labels.json", [1, 2, 3, 4]))
    for image, confidence in zip(labels, ([0.9, 1], [0.1, 0.2], [1, 1], [0.3, 0.9]), strict=True):
        image.objects[0].confidence = np.array(confidence)
    pw.write_labels(replace(labels, predicted=True), file := folder / "partwise-results" / "p.json")
    session, order = opened(file), []
    assert (session.path.parent, session.results.name) == (folder, "partwise-results-2")
    while (number := session.next()) is not None:
        session.accept(number, session.propose(number))
        order.append(number)
    assert order == [1, 3, 0, 2]


def test_a_correction_that_the_page_has_not_seen_is_not_written_over(folder):
    session = opened(file := write(folder / "labels.json", [1, 2, 3]), folder)
    edit(session, 0, 11)
    session.close()
    require_current(session.path, file)
    write(file, [1, 22, 3])
    with pytest.raises(pw.InputError, match=r"newer labels .* for 1\.png"):
        require_current(session.path, file)
    require_current(session.path, folder / "elsewhere.json")
    opened(file, folder).close()
    require_current(session.path, file)
