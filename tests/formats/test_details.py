"""What files say beyond positions: tracks, specimens, ids and doubt."""

import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.data.labels import ImageSource, Instance, LabelledImage
from partwise.data.skeleton import Skeleton
from partwise.formats import convert_labels, read_labels, write_labels, write_predictions

SKELETON = Skeleton(("a", "b"))


def found(x, identity=None, sureness=None, confidence=(0.9, 0.8), visible=(True, True)):
    return Instance([[x, 2], [x, 4]], visible, None, identity, 1.0, confidence, sureness)


def tracks(count):
    """Bob comes first, Ann is in doubt in every other pair of frames, and Cy never shows."""
    for frame in range(count):
        ann = [found(20, "ann", 0.25 if frame % 4 > 1 else 0.75)] if frame else []
        objects = [found(10, "bob", 1.0), *ann]
        yield LabelledImage(ImageSource("v.mp4", frame=frame), objects, scale=0.5)


@pytest.mark.parametrize("name", ["p.json", "p.csv", "p.h5", "p.slp", "p.tsv"])
def test_tracks_keep_their_names_doubt_and_scale(tmp_path, name):
    pytest.importorskip({"p.h5": "tables", "p.slp": "sleap_io"}.get(name, "json"))
    write_predictions(tmp_path / name, SKELETON, tracks(6), individuals=["ann", "bob", "cy"])

    def summary(images):
        return [
            {(one.identity, one.xy[0, 0], one.identity_confidence, i.scale) for one in i.objects}
            for i in images
        ]

    assert summary(read_labels(tmp_path / name)) == summary(tracks(6))


def test_columns_and_tracks_are_those_asked_for(tmp_path):
    pandas, sio = pytest.importorskip("pandas"), pytest.importorskip("sleap_io")
    for name in ("p.csv", "p.slp"):
        write_predictions(tmp_path / name, SKELETON, tracks(3), individuals=["ann", "cy", "bob"])
    table = pandas.read_csv(tmp_path / "p.csv", header=[0, 1, 2, 3], index_col=0)["partwise"]
    project = sio.load_slp(str(tmp_path / "p.slp"))
    assert list(table.columns.unique(0)) == [t.name for t in project.tracks] == ["ann", "cy", "bob"]
    assert_allclose(table.loc[2].to_numpy()[::6], [20, np.nan, 10])
    assert_allclose(project.numpy()[2, :, 0, 0], [20, np.nan, 10])
    assert [one.tracking_score for one in project[2]] == [1, 0.25]


def test_doubt_and_scale_stream_in_flat_memory(tmp_path):
    def peak(count):
        tracemalloc.start()
        write_predictions(tmp_path / "p.csv", SKELETON, tracks(count))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(600) + 60_000 > peak(1800)


def test_a_list_of_undigitised_specimens_keeps_its_details(put, tmp_path):
    put("w.jpg")
    text = "LM=0\nIMAGE=w.jpg\nID=sp17\nSCALE=0.0123\nVARIABLES=sex=f\nCOMMENT=left, chipped\n"
    (image,) = labels = read_labels(put("a.tps", text))
    write_labels(labels, tmp_path / "same.tps")
    assert (tmp_path / "same.tps").read_text() == text
    write_predictions(tmp_path / "b.tps", SKELETON, [replace(image, instances=[found(1)])])
    assert (tmp_path / "b.tps").read_text().endswith(text.removeprefix("LM=0"))


def test_a_format_without_confidence_leaves_out_what_is_in_doubt(put, tmp_path):
    objects = [[found(1, confidence=(0.9, 0.1))], [found(1, visible=(False, True))], []]
    images = [LabelledImage(put(f"{n}.png"), some) for n, some in enumerate(objects)]
    write_predictions(tmp_path / "p.tps", SKELETON, images)
    lines = (tmp_path / "p.tps").read_text().splitlines()
    missing = [line.startswith("-1.00000 -1.00000") for line in lines if " " in line]
    assert missing == [False, True, True, False, True, True]
    write_predictions(tmp_path / "p.tps", SKELETON, images[:2], drafts=True)
    assert "-1" not in (tmp_path / "p.tps").read_text()


def test_ids_that_coco_gave_are_kept_and_others_follow_them(put, tmp_path):
    annotation = {"image_id": 70, "category_id": 3, "keypoints": [1, 2, 2, 3, 4, 2], "area": 99.5}
    content = {
        "images": [{"id": 70, "file_name": "a.png", "license": 4}, {"id": 2, "file_name": "b.png"}],
        "annotations": [annotation],
        "categories": [{"id": 3, "name": "fly", "keypoints": ["a", "b"]}],
    }
    labels = read_labels(put("a.json", json.dumps(content)))
    labels.images.insert(0, LabelledImage(ImageSource("new.png")))
    write_labels(labels, tmp_path / "b.json")
    again = json.loads((tmp_path / "b.json").read_text())
    assert again["images"] == [{"id": 71, "file_name": "new.png"}, *content["images"]]
    assert again["annotations"][0].items() >= annotation.items()
    assert again["categories"][0]["id"] == 3


def test_specimens_ids_are_not_deeplabcut_individuals(put, tmp_path):
    put("a.png"), put("b.png")
    source = put("a.tps", "LM=1\n1 2\nIMAGE=a.png\nID=x\nLM=1\n3 4\nIMAGE=b.png\nID=y\n")
    convert_labels(source, tmp_path / "a.csv")
    assert "individuals" not in (tmp_path / "a.csv").read_text()
    assert [image.specimen for image in read_labels(tmp_path / "a.csv")] == ["x", "y"]
