"""Each reader on small files written as its tool writes them."""

import base64
import json
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from partwise.formats import is_label_file, read_labels
from partwise.media.images import read_image
from partwise.support.errors import InputError

NAN = np.nan


def points(labels):
    return [instance.xy.tolist() for image in labels for instance in image.instances]


def coco(annotations, **category):
    return json.dumps(
        {
            "images": [{"id": 7, "file_name": "a.png", "group": 3, "frame": 99}],
            "annotations": [{"image_id": 7, "category_id": 1} | entry for entry in annotations],
            "categories": [{"id": 1, "name": "fly", "keypoints": ["a", "b"]} | category],
        }
    )


def test_coco_flags_sticks_and_groups(put):
    annotations = [{"keypoints": [5, 6, 0, 1, 2, 1], "bbox": [0, 1, 2, 3], "score": 1}]
    labels = read_labels(
        put("a.json", coco(annotations, skeleton=[[0, 1]], sticks=[["s", "b", "a"]]))
    )
    (image,) = labels
    assert_array_equal(points(labels), [[[NAN, NAN], [1, 2]]])
    assert (image.instances[0].visible.tolist(), image.instances[0].box) == ([0, 0], (0, 1, 2, 3))
    assert (image.group, image.source.frame, labels.predicted) == ("3", None, False)
    assert (labels.skeleton.edges, labels.skeleton.sticks) == (((0, 1),), (("s", 1, 0),))


@pytest.mark.parametrize(
    "annotation",
    [{"keypoints": [1, 2, 0.9, 3, 4, 0.2]}, {"keypoints": [1, 2, 2] * 2, "score": 0.8}],
)
def test_other_tools_coco_predictions_are_recognised(put, annotation):
    assert read_labels(put("a.json", coco([annotation]))).predicted


def test_a_deeplabcut_project_joins_its_files_by_part_name(put):
    put(
        "labeled-data/v1/CollectedData_me.csv",
        "bodyparts,a,a,b,b\ncoords,x,y,x,y\nv1/i.png,1,2,3,4\n",
    )
    put(
        "labeled-data/v2/CollectedData_me.csv",
        "bodyparts,b,b,a,a\ncoords,x,y,x,y\nv2/i.png,7,8,5,6\n",
    )
    put("labeled-data/v2/CollectedData_you.csv", "bodyparts,a,a\ncoords,x,y\nv2/i.png,0,0\n")
    image = put("labeled-data/v2/i.png")
    labels = read_labels(put("config.yaml", "scorer: me\nskeleton: [[b, a]]\n"))
    assert points(labels) == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]
    assert [one.source.path for one in labels] == [None, image]
    assert labels.skeleton.edges == ((1, 0),)


def test_deeplabcuts_own_predictions_name_their_video(put):
    video = put("trial.avi", "")
    text = "scorer,DLC_r50,DLC_r50,DLC_r50\nbodyparts,a,a,a\ncoords,x,y,likelihood\n4,1,2,0.5\n"
    labels = read_labels(put("trialDLC_r50_filtered.csv", text))
    assert labels.predicted
    assert (labels.images[0].source.path, labels.images[0].source.frame) == (video, 4)


def test_lightning_pose_visibility(put):
    text = "bodyparts,a,a,a,b,b,b\ncoords,x,y,visible,x,y,visible\ni.png,1,2,1,3,4,2\n"
    assert read_labels(put("a.csv", text)).images[0].instances[0].visible.tolist() == [False, True]


@pytest.mark.filterwarnings("ignore")
def test_an_h5_file_runs_no_code(tmp_path):
    pandas, tables = pytest.importorskip("pandas"), pytest.importorskip("tables")

    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    columns = pandas.MultiIndex.from_product([["me"], ["a"], ["x", "y"]])
    pandas.DataFrame([[1.0, 2.0]], ["i.png"], columns).to_hdf(
        tmp_path / "a.h5", key="k", format="table"
    )
    assert points(read_labels(tmp_path / "a.h5")) == [[[1, 2]]]
    with tables.open_file(tmp_path / "a.h5", "a", allow_pickle=False) as file:
        file.root.k.table.attrs.values_block_0_kind = Payload()
    with pytest.raises(InputError, match="plain numbers"):
        read_labels(tmp_path / "a.h5")
    assert not (tmp_path / "ran").exists()


def test_tps_as_a_european_windows_saves_it(put):
    put("a.jpg")
    text = "lm=2\r\n1,50000 2,25000\r\n-1,00000 -1,00000\r\nimage=a.jpg\r\nID=0 \r\nSCALE=0,005\r\n"
    labels = read_labels(
        put("a.TPS", text + "LM=0\r\nOUTLINES=1\r\nPOINTS=1\r\n1 1\r\nID=b\r\nSCALE=")
    )
    assert_array_equal(points(labels), [[[1.5, 77.75], [NAN, NAN]]])
    assert labels.images[0].scale == 0.005


def labelme(*shapes, **more):
    entries = [
        {"label": label, "points": corners, "shape_type": kind, "group_id": group}
        for label, kind, corners, group in shapes
    ]
    return json.dumps({"shapes": entries, "imagePath": "old.png"} | more)


def test_labelme_points_join_their_group_or_the_outline_around_them(put):
    shapes = [
        ("fish", "rectangle", [[0, 0], [10, 10]], None),
        ("fish", "circle", [[50, 5], [55, 5]], None),
        ("crab", "polygon", [[20, 0], [30, 0], [25, 9]], None),
        ("eye", "point", [[51, 5]], None),
        ("eye", "point", [[10.3, 2]], None),
        ("eye", "point", [[25, 2]], None),
        ("fish", "rectangle", [[0, 0], [60, 60]], 1),
        ("eye", "point", [[3, 3]], 1),
    ]
    path = put("a.json", labelme(*shapes))
    assert points(read_labels(path, category="fish")) == [[[3, 3]], [[10.3, 2]], [[51, 5]]]
    path = put("a.json", labelme(*shapes, ("fin", "point", [[90, 90]], None)))
    with pytest.raises(InputError, match="which outline the point 'fin'"):
        read_labels(path, category="fish")


def test_a_labelme_folder_with_embedded_and_renamed_images(put, tmp_path):
    data = base64.b64encode(put("gone.png", (30, 20)).read_bytes()).decode()
    put("set/1.json", labelme(("Eye ", "point", [[1, 2]], None), imageData=data, imagePath="x.png"))
    put("set/2.json", labelme(("eye", "point", [[3, 4]], None)))
    put("set/2.png")
    labels = read_labels(tmp_path / "set")
    assert points(labels) == [[[1, 2]], [[3, 4]]]
    assert [read_image(image.source).shape for image in labels] == [(20, 30), (80, 100)]


def test_cvat_tracks_give_only_the_frames_that_were_labelled(put):
    def skeleton(frame, key):
        return (
            f'<skeleton frame="{frame}" keyframe="{key}">'
            '<points label="b" points="3,4" occluded="1"/>'
            '<points label="a" points="1,2" outside="1"/>'
            "</skeleton>"
        )

    svg = (
        '&lt;line data-node-from="1" data-node-to="2"/>&lt;circle data-node-id="1" '
        'data-label-name="a"/>&lt;circle data-node-id="2" data-label-name="b"/>'
    )
    text = (
        f"<annotations><meta><label><name>rat</name><svg>{svg}</svg></label>"
        "<label><name>a</name></label><label><name>b</name></label><source>v.mp4</source></meta>"
        f'<track id="5" label="rat">{skeleton(0, 1)}{skeleton(1, 0)}{skeleton(2, 1)}</track>'
        "</annotations>"
    )
    labels = read_labels(put("a.xml", text))
    assert [str(image.source) for image in labels] == ["v.mp4 (frame 0)", "v.mp4 (frame 2)"]
    assert (labels.skeleton.names, labels.skeleton.edges) == (("a", "b"), ((0, 1),))
    assert_array_equal(points(labels)[0], [[NAN, NAN], [3, 4]])
    assert not labels.images[0].instances[0].visible.any()


def test_label_studio_uses_the_latest_annotation_and_finds_the_original_file(put):
    def annotation(x, **more):
        value = {"x": x, "y": 50, "keypointlabels": ["eye"]}
        return {"result": [{"value": value, "original_width": 200, "original_height": 80}]} | more

    image = put("my cat.png")
    annotations = [
        annotation(10, updated_at="2024"),
        annotation(20, updated_at="2023"),
        annotation(30, updated_at="2025", was_cancelled=True),
    ]
    data = {"img": "/data/upload/3/0a1b2c3d-my%20cat.png"}
    tasks = [{"data": data, "annotations": annotations}, {"data": {"img": "todo.png"}}]
    labels = read_labels(put("a.json", json.dumps(tasks)))
    assert (points(labels), [one.source.path for one in labels]) == ([[[20, 40]]], [image])
    only_model = [{"data": data, "annotations": [], "predictions": [annotation(10)]}]
    assert read_labels(put("b.json", json.dumps(only_model))).predicted
    short = [data | {"kp": [{"x": 10, "y": 50, "keypointlabels": ["eye"]}]}]
    assert points(read_labels(put("c.json", json.dumps(short)))) == [[[10, 40]]]


def test_label_studios_short_export_gives_the_latest_annotation_too(put):
    def entry(x, year):
        region = {"x": x, "y": 50, "keypointlabels": ["eye"]}
        return {"img": "a.png", "id": 1, "annotation_id": x, "updated_at": year, "kp": [region]}

    put("a.png")
    path = put("a.json", json.dumps([entry(10, "2024"), entry(20, "2023")]))
    assert points(read_labels(path)) == [[[10, 40]]]


@pytest.mark.parametrize("kept", [(0, 2, 3), (1, 2, 5)])
def test_a_sleap_package_that_lost_videos_keeps_each_frame_with_its_own(put, tmp_path, kept):
    sio, h5py = pytest.importorskip("sleap_io"), pytest.importorskip("h5py")
    skeleton = sio.Skeleton(["a"])
    videos = [sio.Video([str(put(f"{n}.png", (10 + n, 8)))]) for n in range(3)]
    frames = [
        sio.LabeledFrame(video, 0, [sio.Instance.from_numpy(np.array([[n, 1.0]]), skeleton)])
        for n, video in enumerate(videos)
    ]
    path = tmp_path / "a.pkg.slp"
    sio.save_slp(sio.Labels(frames), str(path), embed="user", verbose=False)
    with h5py.File(path, "r+") as file:
        described, table = [json.loads(row) for row in file["videos_json"]], file["frames"][:2]
        for old, new in reversed(list(enumerate(kept))):
            file.move(f"video{old}", f"video{new}")
            described[old]["backend"]["dataset"] = f"video{new}/video"
        table["video"] = kept[:2]
        del file["videos_json"], file["frames"]
        file["videos_json"] = np.array([json.dumps(row).encode() for row in described])
        file["frames"] = table
    labels = read_labels(path)
    assert points(labels) == [[[0, 1]], [[1, 1]]]
    assert [read_image(image.source).shape[1] for image in labels] == [10, 11]


def test_imagej_slices_count_through_the_folder_only_if_it_is_complete(put, tmp_path):
    put("nose.csv", " ,X,Y,Slice\n1,1,2,1\n2,3,4,2\n3,5,6,3\n")
    put("tail.csv", " \tX\tY\tSlice\n1\t7\t8\t2\n")
    files = [put(f"img{number}.png") for number in (8, 9, 10)]
    labels = read_labels(tmp_path)
    assert labels.skeleton.names == ("nose", "tail")
    assert ([image.source.path for image in labels], points(labels)[1]) == (files, [[3, 4], [7, 8]])
    files[0].unlink()
    with pytest.raises(InputError, match=r"3 slices but .* holds 2 images"):
        read_labels(tmp_path)


def test_imagej_labels_name_the_images(put):
    rows = "1,a.tif:0001-0002,1,2\n2,a.tif,3,4\n3,b.tif,5,6\n4,b.tif,7,8\n5,Mean,4,5\n6,SD,2,2\n"
    labels = read_labels(put("Results.csv", " ,Label,X,Y\n" + rows))
    assert [image.source.name for image in labels] == ["a.tif", "b.tif"]
    assert points(labels) == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("id,X0,Y0,X1,Y1", ("0", "1")),
        ("File name,x_tail,y_tail,x_vertex,y_vertex", ("tail", "vertex")),
        (",noseX,noseY,thoraxX,thoraxY", ("nose", "thorax")),
        ("photo,Left eye x (px),Left eye y (px),tip.X,tip.Y", ("Left eye", "tip")),
    ],
)
def test_table_headings_as_people_type_them(put, header, names):
    labels = read_labels(put("a.csv", f"{header}\na.png,1,2,3,4\n"))
    assert (labels.skeleton.names, points(labels)) == (names, [[[1, 2], [3, 4]]])


@pytest.mark.parametrize(
    ("second", "names"),
    [("b.png,Go.", ("go",)), ("a.png,Go", ("go", "Go"))],
    ids=["typo", "distinct"],
)
def test_spellings_of_a_name_are_one_point_unless_an_object_has_both(put, second, names):
    labels = read_labels(put("a.csv", f"image,point,x,y\na.png,go,1,2\n{second},3,4\n"))
    assert labels.skeleton.names == names


def test_yolo_without_its_yaml_file(put):
    put("set/images/val/a.jpg")
    labels = read_labels(put("set/labels/val/a.txt", "0 .5 .5 .2 .5 .1 .25 1 0 0 0\n"))
    assert_allclose(points(labels), [[[10, 20], [NAN, NAN]]])
    assert labels.images[0].instances[0].box == pytest.approx((40, 20, 20, 40))


def test_yolo_reads_every_split_and_an_image_called_test(put):
    for name in ("train/test", "val/a"):
        put(f"images/{name}.jpg")
        put(f"labels/{name}.txt", "0 .5 .5 .2 .5 .1 .25 2\n")
    put("labels/classes.txt", "fly\n")
    put("first.txt", "images/train/test.jpg\n")
    labels = read_labels(put("a.yaml", "train: first.txt\nval: images/val\nkpt_shape: [1, 3]\n"))
    assert [image.source.path.name for image in labels] == ["test.jpg", "a.jpg"]


TWO_VIDEOS = "<annotations><meta><source>a.mp4</source><source>b.mp4</source></meta></annotations>"
LAUGHS = '<!DOCTYPE d [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><dataset><name>&b;</name></dataset>'
REFUSED = [
    ("a.xml", LAUGHS, "does not expand XML entities"),
    ("a.xml", TWO_VIDEOS, "several videos"),
    ("a.xml", "<annotation/>", "neither dlib nor CVAT"),
    ("a.xml", "<dataset><images>", "not valid XML"),
    ("a.json", "[" * 100_000, "Cannot read"),
    ("a.json", '{"categories": [', "not valid JSON.*line 1"),
    ("a.json", '[{"image_id": 1, "keypoints": []}]', "list of COCO results"),
    ("a.json", coco([{"keypoints": [1, 2, 2]}]), "3 keypoint values"),
    ("a.json", coco([{"keypoints": [1] * 6, "image_id": 8}]), "image id 8"),
    ("a.json", coco([], keypoints=list(range(5001))), "limit of 5,000"),
    ("a.json", coco([{}] * 20_001, keypoints=list(range(5000))), "100,000,000 points"),
    ("a.csv", "filename,file_size,region_shape_attributes\n", "VIA"),
    ("a.csv", "image,a_x,a_y,b_x\ni.png,1,2,3\n", "no partner for the column 'b_x'"),
    ("a.csv", "image,point,x,y\ni.png,a,1,2\ni.png,a,3,4\n", "'a' in two places"),
    ("a.csv", "image,x,y\ni.png,1,2\ni.png,3,4\nj.png,5,6\n", "Add a column 'point'"),
    ("a.csv", "bodyparts,a,a\ncoords,x,y\ni.png,1,2\ni.png,3,4\n", "twice"),
    ("a.csv", "scorer,me,me\ncoords,x,y\ni.png,1,2\n", "no 'bodyparts' row"),
    ("a.xlsx", "PK", "Save its sheet as CSV"),
    ("a.tps", "LM3=1\n1 2 3\n", "3-D"),
    ("a.tps", "LM=999999999\n1 2\nIMAGE=a.png\n", "2 numbers under LM=999999999"),
    ("a.tps", "IMAGE=a.png\nLM=1\n1 2\nIMAGE=b.png\nLM=1\n3 4\n", "before its first LM="),
    ("a.pts", "point\n1\n3 4\n", "elastix"),
    ("a.txt", "0 .5 .5 .1 .1 .1 .2 .3 .4\n", "kpt_shape"),
    ("a.txt", "0 50 50 10 10 45 45 2\n", "fractions"),
    ("a.yaml", "kpt_shape: !!python/object/apply:os.getcwd []", "not valid YAML"),
]


@pytest.mark.parametrize(("name", "text", "cause"), REFUSED, ids=[case[2] for case in REFUSED])
def test_bad_labels_get_one_line_with_the_file_and_the_cause(put, name, text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read_labels(put(name, text))
    assert name in str(refusal.value)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("name", ["a.json", "a.csv", "a.xml", "a.tps"])
def test_an_oversized_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(InputError, match="limit of 1,000,000,000 bytes"):
        read_labels(tmp_path / name)


def test_a_folder_with_two_sets_asks_for_one(put, tmp_path):
    for name in ("test.json", "train.json"):
        put(name, coco([{"keypoints": [1] * 6}]))
    with pytest.raises(InputError, match=r"test\.json, train\.json"):
        read_labels(tmp_path)


def test_label_files_are_told_from_media_by_name():
    assert [is_label_file(name) for name in ("a.TPS", "b.json", "c.png", "d.mp4")] == [1, 1, 0, 0]


def test_reading_imports_no_heavy_library(put):
    code = (
        "import sys; from partwise.formats import read_labels; read_labels(sys.argv[1]); "
        "print(*{'PIL', 'cv2', 'av', 'pandas', 'numba', 'scipy'} & set(sys.modules))"
    )
    path = put("a.csv", "image,n_x,n_y\na.png,1,2\n")
    assert not subprocess.check_output([sys.executable, "-c", code, path]).strip()
