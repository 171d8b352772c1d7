"""Files as other tools and their users really save them, from tests/cases, and their relatives."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from partwise.formats import convert_labels, read_labels
from partwise.media.images import read_image, require_labelled_sizes
from partwise.support.errors import InputError
from partwise.training.shape_statistics import shape_statistics

CASES = Path(__file__).parents[1] / "cases"
NAN = np.nan
FISH = [[10, 20], [30, 40]]


def found(labels):
    return [(str(image.source), one.xy) for image in labels for one in image.instances]


def check(labels, names, expected):
    assert " ".join(labels.skeleton.names) == names
    assert [Path(name).name for name, _ in found(labels)] == [name for name, _ in expected]
    assert_allclose([xy for _, xy in found(labels)], [xy for _, xy in expected], atol=1e-6)


READ = {
    "cvat-interpolated-kept/a.xml": (
        "nose tail",
        [("v.mp4 (frame 0)", [[10, 20], [40, 40]]), ("v.mp4 (frame 2)", [[30, 20], [60, 40]])],
    ),
    "dlc-dropped-bodypart/config.yaml": ("nose tail", [("img0.png", [[1, 2], [5, 6]])]),
    "dlc-likelihood-column/config.yaml": (
        "nose tail",
        [("img0.png", FISH), ("img0.png", [[11, 21], [31, 41]])],
    ),
    "yolo-minus-one/data.yaml": ("1 2 3", [("a.jpg", [[20, 20], [100, 30], [NAN, NAN]])]),
    "table-numbered-columns/k.csv": ("1 2", [("a.jpg", FISH), ("b.jpg", [[11, 21], [31, 41]])]),
    "coco-skeleton-out-of-range/c.json": ("a b", [("a.jpg", [[1, 2], [3, 4]])]),
    "label-studio-rotated-box/l.json": (
        "a b",
        [("x.png", [[40, 15], [40, 45]]), ("x.png", [[70, 15], [70, 45]])],
    ),
    "label-studio-csv/e.csv": ("nose", [("0a1b2c3d-a.jpg", [[20, 20]])]),
    "tps-folder": ("1 2", [("a.jpg", [[10, 80], [30, 60]]), ("b.jpg", [[11, 79], [31, 59]])]),
    "stereomorph/a.txt": ("nose tail", [("a.jpg", FISH)]),
    "stereomorph": ("nose tail", [("a.jpg", FISH)]),
    "imagej-xy-txt": (
        "1 2 3",
        [("a.jpg", [*FISH, [50, 60]]), ("b.jpg", [[11, 21], [31, 41], [51, 61]])],
    ),
    "makesense-csv/labels.csv": ("nose tail", [("a.jpg", FISH)]),
}


@pytest.mark.parametrize("case", READ)
def test_ordinary_files_are_read(case):
    labels = read_labels(CASES / case)
    check(labels, *READ[case])
    assert not labels.predicted


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("bracket-text-called-json/d.txt", "Morphologika.*no format that partwise reads"),
        ("nts/a.nts", "NTS.*Save it as TPS"),
        ("nts", "NTS.*Save it as TPS"),
        ("tps-outlines-only/o.tps", "only outlines"),
        (
            "table-wrong-name-column/l.csv",
            "'node' being taken for the point's name.*head it 'point'",
        ),
        ("thousands-point/l.csv", "decimal mark or a thousands mark"),
    ],
)
def test_a_refusal_names_the_cause(case, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(CASES / case, partial=True)


SHAPES = "<shapes type=list>\n{}\n</shapes>"
BOXES = {"images": [], "categories": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": []}]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", '"note\n1 2 4 0 dim=2\n1 2 3 4\n', "NTS"),
        ("a.txt", "[notes]\nnothing\n", "no format that partwise reads"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.json", '{"people": [{"pose_keypoints_2d": []}]}', "OpenPose"),
        ("a.json", json.dumps(BOXES), "no keypoints"),
        ("a.xml", "<annotation><object><bndbox></bndbox></object></annotation>", "Pascal VOC"),
        ("a.fcsv", "# Markups fiducial file", "3D Slicer"),
        ("a.txt", "0 .5 .5 .1 .1\n", "boxes but no points"),
        ("a.csv", "image,n_x,n_y,n_z\na.png,1,2,3\nb.png,1,2,4\n", "3-D"),
        ("a.csv", "image,point,x,y,z\na.png,n,1,2,3\na.png,m,1,2,4\n", "3-D"),
        ("a.csv", "X,Y,Z\n1,2,3\n1,2,4\n", "3-D"),
        ("a.csv", "bodyparts,n,n,n\ncoords,x,y,z\n0,1,2,3\n", "3-D"),
        ("a.csv", "image,point,x (mm),y (mm)\na.png,n,11,12\n", "points in mm"),
        ("a.csv", "image,n_x_cm,n_y_cm\na.png,11,12\n", "points in cm"),
        ("a.csv", "a.png,10,20,2,30,40,1\n", "every third"),
        ("a.txt", SHAPES.format("<landmarks type=matrix >\nn\t1\t2\t3\n</landmarks>"), "3-D"),
    ],
)
def test_what_is_not_read_is_named(put, name, text, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(put(name, text))


def test_a_deleted_image_can_be_removed_from_the_labels():
    with pytest.raises(InputError, match=r"img1\.png.*remove its row"):
        read_image(read_labels(CASES / "dlc-deleted-image" / "config.yaml").images[1].source)


def test_units_are_converted_and_fractions_refused(tmp_path):
    labels = read_labels(CASES / "not-pixels" / "Results.csv")
    require_labelled_sizes(labels)
    assert_allclose(labels.images[0].objects[0].xy[0] * labels.images[0].scale, [11.535, 4.282])
    with pytest.raises(InputError, match="not in pixels"):
        convert_labels(CASES / "not-pixels" / "fractions.csv", tmp_path / "a.json")


def test_cvat_gives_no_object_where_a_track_ends_or_is_interpolated():
    labels = read_labels(CASES / "cvat-track-ends" / "a.xml")
    assert 1 not in [image.source.frame for image in labels]
    assert all(one.located.all() for image in labels for one in image.instances)
    assert [one.identity for one in labels.images[0].instances] == ["0", "1"]


def test_cvats_model_and_its_interpolation_in_coco_give_no_labels(put):
    shape = '<image name="{0}.png"><points label="n" source="{0}" points="5,6"/></image>'
    both = f"<annotations>{shape.format('auto')}{shape.format('manual')}</annotations>"
    assert [image.source.name for image in read_labels(put("a.xml", both))] == ["manual.png"]
    assert read_labels(put("b.xml", f"<annotations>{shape.format('auto')}</annotations>")).predicted
    content = {
        "categories": [{"id": 1, "keypoints": ["n"]}],
        "images": [{"id": n, "file_name": f"{n}.png"} for n in (0, 1)],
        "annotations": [
            {"image_id": n, "keypoints": [5, 6, 2], "attributes": {"keyframe": n, "track_id": 4}}
            for n in (0, 1)
        ],
    }
    (image,) = read_labels(put("c.json", json.dumps(content)))
    assert (image.source.name, image.instances[0].identity) == ("1.png", "4")


def test_sleaps_analysis_csv_holds_tracks(put):
    labels = read_labels(CASES / "sleap-analysis-csv" / "v.analysis.csv")
    assert labels.predicted
    assert [str(image.source) for image in labels] == ["v.mp4 (frame 0)", "v.mp4 (frame 1)"]
    first, second = labels.images[0].instances
    assert (first.identity, second.identity, second.score) == ("track_0", "track_1", 0.8)
    assert first.confidence.tolist() == [0.9, 0.2]
    video = put("day 1.avi", "")
    text = "track,frame_idx,instance.score,a.x,a.y,a.score\n,7,,1,2,\n"
    by_hand = read_labels(put("labels.v001.000_day 1.analysis.csv", text))
    assert (by_hand.images[0].source.path, by_hand.predicted) == (video, False)


def test_a_score_for_each_point_marks_a_models_output(put):
    assert read_labels(put("a.csv", "image,n_x,n_y,n_Score\na.png,1,2,0.5\n")).predicted


def test_a_project_is_read_from_its_h5(caplog):
    pytest.importorskip("tables")
    assert found(read_labels(CASES / "dlc-stale-csv" / "config.yaml"))[0][1][0, 0] == 110
    assert "disagrees" in caplog.text


def test_animals_that_never_meet_keep_their_columns(tmp_path):
    source = CASES / "dlc-animals-apart" / "CollectedData_me.csv"
    convert_labels(source, tmp_path / "a.json")
    convert_labels(tmp_path / "a.json", tmp_path / "a.csv")
    rows = (tmp_path / "a.csv").read_text().replace(".0", "").splitlines()
    assert rows[1:] == source.read_text().splitlines()[1:]


def test_flip_idx_survives_any_format(tmp_path):
    convert_labels(CASES / "yolo-flip-idx-lost" / "data.yaml", tmp_path / "a.json")
    convert_labels(tmp_path / "a.json", tmp_path / "a.tps")
    convert_labels(tmp_path / "a.tps", tmp_path / "set" / "data.yaml")
    assert yaml.safe_load((tmp_path / "set" / "data.yaml").read_text())["flip_idx"] == [0, 2, 1]
    statistics = shape_statistics(read_labels(tmp_path / "set" / "data.yaml"), mirror=True)
    assert statistics.flip_indices == (0, 2, 1)
    assert read_labels(CASES / "yolo-minus-one" / "data.yaml").flip_indices == ()


def test_yolo_is_given_no_point_outside_its_image(put, tmp_path):
    put("a.png")
    source = put("a.csv", "image,a_x,a_y,b_x,b_y,c_x,c_y\na.png,-5,2,50,40,30,90\n")
    convert_labels(source, tmp_path / "set", format="yolo")
    numbers = np.loadtxt(tmp_path / "set" / "labels" / "train" / "a.txt")
    assert numbers[5:].tolist() == [0, 0, 0, 0.5, 0.5, 2, 0, 0, 0]


def test_dlibs_names_sort_as_text(tmp_path):
    labels, _ = convert_labels(CASES / "dlib-names-unpadded" / "t.xml", tmp_path / "a.xml")
    names = re.findall(r'part name="(\w+)"', (tmp_path / "a.xml").read_text())
    assert names == [f"{number:02d}" for number in range(12)]
    assert read_labels(tmp_path / "a.xml").skeleton == labels.skeleton


def test_one_duplicate_leaves_out_only_its_image(tmp_path):
    source = CASES / "table-one-duplicate-stops-convert" / "l.csv"
    _, (problem,) = convert_labels(source, tmp_path / "a.json")
    assert "b.jpg" in problem
    check(read_labels(tmp_path / "a.json"), "1 2", [("a.jpg", FISH)])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tps", "LM=1\r\n10 60\r\nIMAGE=C:\\José\\fêmea.png\r\n"),
        ("a.txt", "image\t1_x\t1_y\r\nfêmea.png\t10\t20\r\n"),
        (
            "a.xml",
            '<dataset><image file="fêmea.png"><box><part name="1" x="10" y="20"/></box>'
            "</image></dataset>",
        ),
    ],
)
def test_text_from_windows(put, tmp_path, name, text, encoding):
    image = put("fêmea.png")
    (tmp_path / name).write_bytes(text.encode(encoding))
    (read,) = read_labels(tmp_path / name)
    assert (read.source.path, read.instances[0].xy.tolist()) == (image, [[10, 20]])


@pytest.mark.parametrize("missing", ["-1,-1", "-999,-999", "9999,9999", "0,0"])
def test_placeholders_are_no_positions(put, missing):
    labels = read_labels(put("a.csv", f"a.png,{missing},5,6\nb.png,7,8,{missing}\n"))
    check(labels, "1 2", [("a.png", [[NAN, NAN], [5, 6]]), ("b.png", [[7, 8], [NAN, NAN]])])


def test_a_table_without_headings_may_start_with_a_title_or_a_gap(put):
    labels = read_labels(put("a.csv", "My fish\n\na.png;NA;;5,5;6\nb.png;7;8;9;10;\n"))
    check(labels, "1 2", [("a.png", [[NAN, NAN], [5.5, 6]]), ("b.png", [[7, 8], [9, 10]])])


def test_bare_numbers_give_way_to_other_labels_in_their_folder(put, tmp_path):
    put("calibration.txt", "640 480\n")
    put("a.csv", "image,n_x,n_y\na.png,1,2\n")
    check(read_labels(tmp_path), "n", [("a.png", [[1, 2]])])


def test_a_specimen_in_two_tps_files_is_named(tmp_path):
    shutil.copytree(CASES / "tps-folder", tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "a.tps", tmp_path / "old.tps")
    with pytest.raises(InputError, match=r"old\.tps.*also in.*a\.tps"):
        read_labels(tmp_path)


def test_tps_curves_of_different_lengths_are_resampled(put):
    curves = {"a": "10 70\n11 70\n30 70\n30 50", "b": "10 70\n50 70", "c": "10 70\n15 70\n50 70"}
    text = "".join(
        f"LM=1\n5 5\nCURVES=1\nPOINTS={len(points.splitlines())}\n{points}\n"
        f"IMAGE={put(name + '.png')}\n"
        for name, points in curves.items()
    )
    straight = [[5, 75], [10, 10], [30, 10], [50, 10]]
    expected = [
        ("a.png", [[5, 75], [10, 10], [30, 10], [30, 30]]),
        ("b.png", straight),
        ("c.png", straight),
    ]
    check(read_labels(path := put("a.tps", text)), "1 curve1_1 curve1_2 curve1_3", expected)
    assert len(read_labels(path, curve_points=5).skeleton) == 6


def test_stereomorph_gives_its_scale_and_curves(put, tmp_path):
    def tag(name, content):
        return f"\t<{name} type=matrix as.numeric=TRUE >\n{content}\n\t</{name}>\n"

    head = tag("scaling.units", "mm") + tag("scaling", "0.025")
    head += tag("landmarks.pixel", "snout tip\t10\t20\ntail\t50\t20\neye\tNA\tNA")
    pixels = tag("back", "\n".join(f"{x}\t20" for x in range(10, 51)))
    put("Shapes/a.txt", SHAPES.format(head + tag("curves.pixel", pixels)))
    controls = tag("back", "10\t20\n20\t20\n50\t20")
    put("Shapes/b.txt", SHAPES.format(head + tag("curves.control", controls)))
    put("Images/a.png"), put("Images/b.png")
    labels = read_labels(tmp_path / "Shapes", curve_points=5)
    xy = [[10, 20], [50, 20], [NAN, NAN], [20, 20], [30, 20], [40, 20]]
    check(labels, "snout tip tail eye back_2 back_3 back_4", [("a.png", xy), ("b.png", xy)])
    assert labels.skeleton.edges == ((0, 3), (3, 4), (4, 5), (5, 1))
    assert labels.images[0].details == {"scale": 0.025, "unit": "mm", "specimen": "a"}
