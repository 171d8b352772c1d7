"""What we write opens in each tool's own reader."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from partwise.data.labels import ImageSource
from partwise.data.skeleton import Skeleton
from partwise.formats import write_labels


def test_pycocotools_loads_and_scores_it(labels, tmp_path):
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    write_labels(labels, tmp_path / "truth.json")
    write_labels(replace(labels, predicted=True), tmp_path / "found.json")
    truth, found = (coco.COCO(tmp_path / name) for name in ("truth.json", "found.json"))
    assert truth.anns[1]["keypoints"] == [10.25, 20.5, 2, 30, 40, 1, 50.125, 7, 2]
    assert truth.cats[1]["skeleton"] == [[1, 2]]
    scoring = cocoeval.COCOeval(truth, found, "keypoints")
    scoring.params.kpt_oks_sigmas = np.full(3, 0.05)
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
@pytest.mark.filterwarnings("ignore:.*pickle")
def test_pandas_reads_it_as_deeplabcut_does(labels, put, tmp_path, suffix):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("tables")
    for number, image in enumerate(labels):
        image.source = ImageSource("x", put(f"labeled-data/v/{number}.png"))
    path = tmp_path / "labeled-data" / "v" / f"CollectedData_Ada{suffix}"
    write_labels(labels, path)
    if suffix == ".csv":
        table, row = pandas.read_csv(path, header=[0, 1, 2, 3], index_col=0), "labeled-data/v/1.png"
    else:
        table, row = pandas.read_hdf(path), ("labeled-data", "v", "1.png")
    assert table.columns.names == ["scorer", "individuals", "bodyparts", "coords"]
    assert table["Ada"]["individual2"]['oreille "é"'].loc[row].tolist() == [90, 10]
    assert table["Ada"]["individual2"]["tail, tip"].loc[row].isna().all()  # It is hidden.
    assert table["Ada"]["individual1"]["tail, tip"].loc[row].isna().all()


def test_pandas_reads_predictions_for_a_video(labels, tmp_path):
    pandas = pytest.importorskip("pandas")
    images = [replace(labels.images[0], source=ImageSource("v.mp4", frame=i)) for i in range(3)]
    write_labels(replace(labels, images=images, predicted=True), tmp_path / "v.csv")
    table = pandas.read_csv(tmp_path / "v.csv", header=[0, 1, 2], index_col=0)
    assert table.index.tolist() == [0, 1, 2]
    assert table["partwise"]["tail, tip"].loc[2].to_dict() == {
        "x": 10.25,
        "y": 20.5,
        "likelihood": 1,
    }


def test_ktch_reads_landmarks_and_curves(labels, tmp_path):
    read_tps = pytest.importorskip("ktch.io").read_tps
    labels = labels.subset([0, 2])
    write_labels(labels, tmp_path / "a.tps")
    assert_allclose(
        read_tps(tmp_path / "a.tps", as_frame=True).to_numpy().ravel()[:4], [10.25, 59.5, 30, 40]
    )
    write_labels(
        replace(labels, skeleton=Skeleton(("1", "curve1_1", "curve1_2"))), tmp_path / "b.tps"
    )
    first, _ = read_tps(tmp_path / "b.tps")
    assert_allclose(first.landmarks, [[10.25, 59.5]])
    assert_allclose(first.curves, [[[30, 40], [50.125, 73]]])


def test_sleap_io_opens_the_points_and_the_images(labels, tmp_path):
    sio = pytest.importorskip("sleap_io")
    write_labels(labels, tmp_path / "a.slp")
    project = sio.load_slp(str(tmp_path / "a.slp"))
    assert project.skeleton.node_names == list(labels.skeleton.names)
    assert project.skeleton.edge_inds == [(0, 1)]
    assert_allclose(project[0][0].numpy(), [[10.25, 20.5], [np.nan, np.nan], [50.125, 7]])
    assert [frame.image.shape[:2] for frame in project] == [(80, 100), (80, 120), (80, 140)]
