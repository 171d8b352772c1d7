"""Real files from each tool, against the true values recorded with them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.formats import read_labels
from partwise.media.images import read_image
from partwise.support.errors import InputError

#: File, class, then the name and position of one point of the first object.
WITH_IMAGES = [
    ("coco/fly/test_fly.json", None, "head", 146, 95),
    ("coco/horse10/test_horse10.json", None, "Nose", 126, 71.1),
    ("coco/dog_cat/coco.json", "dog", "eye_left", np.nan, np.nan),
    ("cvat/points/annotations.xml", None, "tail", 53.44, 330.78),
    ("deeplabcut/single_column/CollectedData.csv", None, "paw1LH_top", 77.25, 36.25),
    ("deeplabcut/backslash", None, "vallecula", 123.266, 154.803),
    ("dlib_xml/faces/training_with_face_landmarks.xml", None, "00", 201, 107),
    ("labelme/dog_cat/json", "dog", "mouth", 341.945, 166.485),
    ("labelme/dog_cat/json/img_dog_cat.json", "CAT", "mouth", 444.399, 159.123),
    ("pts/einstein.pts", None, "1", 356.417, 307.456),
    ("pts/tongue.pts", None, "1", 323.77, 672.85),
    ("sleap/minimal_instance.pkg.slp", None, "A", 92.652, 202.726),
    ("tps/flywing/tps-example.tps", None, "1", 290, 372),
    ("tps/guppy/original_lms.TPS", None, "1", 1513, 124),
    ("yolo_pose/tiger/tiger-pose.yaml", None, "1", 1035, 370),
    ("yolo_pose/tiger/train/labels/Frame_1.txt", None, "1", 1035, 370),
    ("yolo_pose/swim", None, "1", 1694.007, 334.79),
    ("../data/openfield/config.yaml", None, "snout", 21.521, 265.428),
    ("../data/openfield/labeled-data/m4s1/CollectedData_Pranav.h5", None, "snout", 21.521, 265.428),
]
WITHOUT_IMAGES = [
    ("coco/person/test_coco.json", None, "nose", 367, 81),
    ("cvat/skeleton/annotations.xml", "mouse_skeleton", "2", 4125.25, 3773.86),
    ("deeplabcut/three_column", None, "nose", 2748.227, 730.515),
    ("deeplabcut/multi_animal", None, "head", 921.583, 340.643),
    ("deeplabcut/multi_animal_three_column", None, "A", 0, 1),
    ("deeplabcut/multi_animal_three_column", "single", "D", 22, 23),
    ("dlib_xml/stickleback/test0.xml", None, "0", 1569, 1914),
    ("imagej/Finger1.csv", None, "Finger1", 197, 674),
    ("imagej/Rat-Kidney_HE.csv", None, "1", 63, 309),
    ("label_studio/data_keypoints.json", None, "nose", 139.2, 68.37),
    ("label_studio/mixed_shapes.json", None, "keypoint_label1", 112.98, 101.67),
    ("labelme/ceph/001.json", None, "l1", 374.462, 604.949),
    ("pts/lfpw_image_0001.pts", None, "1", 156.405, 294.066),
    ("sleap/small_robot_minimal.slp", None, "A", 316.49, 47.692),
    ("sleap/dance.mp4.labels.slp", None, "nose", 193.833, 230.052),
    ("sleap/mice_predictions_only.slp", None, "head", 619.957, 607.476),
]


@pytest.mark.parametrize("sample", WITH_IMAGES + WITHOUT_IMAGES, ids=lambda sample: sample[0])
def test_the_recorded_point_is_read(shared, sample):
    file, category, name, *xy = sample
    if file.endswith((".slp", ".h5")):
        pytest.importorskip("sleap_io" if file.endswith(".slp") else "tables")
    labels = read_labels(shared / "formats" / file, category=category, partial=True)
    image = labels.labelled().images[0]
    assert_allclose(image.objects[0].xy[labels.skeleton.index(name)], xy, atol=0.006)
    assert labels.predicted == ("predictions_only" in file)
    if sample in WITH_IMAGES:
        assert read_image(image.source).size
    else:
        assert image.source.path is None


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("coco/dog_cat/coco.json", r"dog, cat.*--category"),
        ("cvat/same_label/annotations.xml", "15 points named 'key_point'"),
        ("labelme/ceph", r"002\.json.*2 points named 'l17'"),
        ("pts", "19 points where the others have 68"),
        ("tps/flywing/tps-example.tps", r"63003\.jpg.*--images.*55 more"),
        ("via/via_export_json.json", "VIA"),
        ("yolo_pose/two_classes/config.yaml", "pen, mouse"),
    ],
)
def test_what_is_ambiguous_is_explained(shared, file, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(shared / "formats" / file)


def read_with(shared, put, file, image, size, **options):
    folder = put(f"photos/{image}", size).parents[1]
    return read_labels(shared / "formats" / file, images=folder, partial=True, **options)


def test_tps_curves_follow_the_landmarks(shared, put):
    name = "Rhinella_azarai_NHM-1955_15_47.png"
    labels = read_with(shared, put, "tps/toad_curves/Rhinella.TPS", name, (300, 300))
    assert len(labels.skeleton) == 11 + 90
    assert labels.images[0].objects[0].xy[[0, 11]].tolist() == [[125, 25], [25, 135]]


def test_tps_missing_points_and_scale(shared, put):
    (image,) = read_with(shared, put, "tps/missing/issue26.tps", "ant_30.JPG", (100, 3000))
    assert image.objects[0].located.tolist() == [True, False, False, True, True, True]
    assert (image.objects[0].xy[0].tolist(), image.scale) == ([2854, 32], 0.000935)


def test_tps_with_windows_paths(shared, put):
    file = "tps/dragonfly/orthetrum_forewing.tps"
    labels = read_with(shared, put, file, "drp030ortalbmDr720.jpg", (720, 700))
    assert (labels.images[0].objects[0].xy[0].tolist(), len(labels.skipped)) == ([558, 164], 119)


def test_yolo_classes_keep_only_their_own_points(shared, put):
    image = "IMG_20231113_115448_218.jpg"
    labels = read_with(shared, put, "yolo_pose/two_classes", image, (60, 80), category="mouse")
    assert labels.skeleton.names == ("5", "6", "7", "8")
    assert_allclose(labels.images[0].objects[0].xy[1], [41.25, 37.73])
