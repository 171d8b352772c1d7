import numpy as np
import pytest

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.data.transforms import similarity
from partwise.recipes.auto.survey import survey_labels
from partwise.recipes.auto.twins import twins_by_name

FISH = np.array([[-50, 0], [-30, -22], [10, -12], [50, -18], [45, 20], [-15, 14]], float)
FACE = np.array([[-30, -30], [30, -30], [0, 0], [-18, 30], [18, 30], [0, 55]], float)


def labels_of(shape, matrices, sizes=None, noise=1.0):
    rng = np.random.default_rng(0)
    images = []
    for matrix, size in zip(matrices, sizes or [(400, 300)] * len(matrices), strict=True):
        xy = (shape + rng.normal(0, noise, shape.shape)) @ matrix.T + np.divide(size, 2)
        images.append(LabelledImage(ImageSource("a"), [Instance(xy, np.ones(len(xy), bool))], size))
    return Labels(Skeleton(tuple(f"p{n}" for n in range(len(shape)))), images)


@pytest.mark.parametrize(
    ("names", "twins"),
    [
        (["snout", "leftear", "rightear"], (0, 2, 1)),
        (["Left Hip", "Right Hip", "neck"], (1, 0, 2)),
        (["ear_l", "tail", "ear_r"], (2, 1, 0)),
        (["LEar", "REar"], (1, 0)),
        (["paw1LH", "paw2LF", "paw3RF", "paw4RH"], (3, 2, 1, 0)),
        (["lm1", "lm2", "rear", "left_only"], None),
    ],
)
def test_twins_by_name(names, twins):
    assert twins_by_name(names) == twins


def test_an_upright_lopsided_object_is_neither_turned_nor_mirrored():
    survey = survey_labels(labels_of(FISH, [similarity(1, a) for a in np.linspace(-0.1, 0.1, 12)]))
    assert not (survey.any_angle or survey.symmetry or survey.frame.twins or survey.relative)
    assert survey.size == pytest.approx(100, rel=0.05)


def test_any_angle_is_noticed_and_undone():
    survey = survey_labels(labels_of(FISH, [similarity(1, a) for a in np.linspace(0, 6, 12)]))
    assert survey.any_angle
    assert survey.shapes.std(axis=0).max() < 0.03


def test_parts_that_move_on_their_own_are_not_taken_for_turning():
    assert not survey_labels(labels_of(FISH[:4], [np.eye(2)] * 30, noise=25)).any_angle


def test_an_object_that_faces_either_way_is_brought_to_face_one():
    survey = survey_labels(labels_of(FISH, [similarity(1, 0, n % 3 == 0) for n in range(12)]))
    assert survey.frame.twins
    assert not survey.any_angle
    assert survey.shapes.std(axis=0).max() < 0.03


def test_symmetry_is_found_without_names_and_can_be_declined():
    labels = labels_of(FACE, [np.eye(2)] * 8)
    assert survey_labels(labels).symmetry == (1, 0, 2, 4, 3, 5)
    assert survey_labels(labels, mirror=False).symmetry == ()


def test_objects_that_grow_with_the_image_are_relative():
    zooms = np.linspace(1, 3, 9)
    sizes = [(int(200 * zoom), int(150 * zoom)) for zoom in zooms]
    assert survey_labels(labels_of(FISH, [similarity(z) for z in zooms], sizes)).relative
    assert not survey_labels(labels_of(FISH, [np.eye(2)] * 9, sizes)).relative


def test_a_missing_point_is_filled_in_from_the_rest():
    labels = labels_of(FISH, [similarity(1, a) for a in np.linspace(0, 6, 12)])
    labels.images[0].instances[0].xy[3] = np.nan
    survey = survey_labels(labels)
    assert np.abs(survey.shapes[0, 3] - survey.frame.shape[3]).max() < 0.03
