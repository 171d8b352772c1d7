"""Whatever a file holds, reading it gives well-formed labels or our own input error."""

import copy
import json
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partwise.formats import read_labels, write_labels
from partwise.media.images import write_image
from partwise.support.errors import InputError

TEXTS = {
    "deeplabcut.csv": "scorer,,s,s,s,s\nindividuals,,p,p,q,q\nbodyparts,,n,n,n,n\n"
    "coords,,x,y,x,y\n.,a.png,1,2.5,3,4\n",
    "predictions.csv": "scorer,s,s,s\nbodyparts,n,n,n\ncoords,x,y,likelihood\n0,1,2,0.5\n",
    "wide.csv": "image;frame;class;scale;n_x;n_y;n_v\na.png;0;c;2;1,5;2;2\n",
    "long.csv": "image,object,point,x,y,confidence\na.png,1,n,1,2,1\na.png,2,m,3,4,0\n",
    "imagej.csv": " ,Label,X,Y,Slice,Counter\n1,a.png,1,2,1,0\n2,a.png,3,4,1,1\n",
    "a.tps": "LM=2\n1 2\n-1 -1\nCURVES=1\nPOINTS=1\n5 6\nIMAGE=a.png\nID=0\nSCALE=0.5\n",
    "a.pts": "version: 1\nn_points: 2\n{\n1 2\n3 4\n}\n",
    "a.txt": "0 0.5 0.5 0.1 0.1 0.1 0.2 2 0.3 0.4 1\n",
    "data.yaml": "path: .\ntrain: .\nkpt_shape: [2, 3]\nnames: {0: c}\nkpt_names: {0: [m, n]}\n",
    "dlib.xml": '<dataset><image file="a.png" width="8" height="8"><box top="1" left="1" '
    'width="2" height="2"><part name="0" x="1" y="2"/></box></image></dataset>',
    "cvat.xml": '<annotations><image name="a.png"><box label="c" xtl="0" ytl="0" xbr="5" ybr="5"/>'
    '<polygon label="c" points="6,6;9,9;6,9"/><points label="n" points="1,2"/></image><track '
    'label="c"><skeleton frame="0" keyframe="1"><points label="n" points="1,2"/></skeleton>'
    "</track></annotations>",
}
DOCUMENTS = {
    "coco": {
        "images": [{"id": 1, "file_name": "a.png", "width": 8, "height": 8, "scale": 2}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "keypoints": [1, 2, 2], "bbox": [0, 0, 2, 2]}
            | {"score": 0.5, "keypoint_scores": [1], "identity": "p"}
        ],
        "categories": [{"id": 1, "name": "c", "keypoints": ["n"], "skeleton": [[1, 1]]}],
    },
    "labelme": {
        "imagePath": "a.png",
        "imageData": None,
        "shapes": [
            {"label": "n", "shape_type": "point", "points": [[1, 2]], "group_id": None},
            {"label": "c", "shape_type": "circle", "points": [[1, 2], [3, 4]]},
            {"label": "c", "shape_type": "polygon", "points": [[7, 7], [9, 9], [7, 9]]},
        ],
    },
    "label-studio": [
        {
            "data": {"image": "a.png"},
            "annotations": [
                {
                    "result": [
                        {"parentID": "r", "value": {"x": 1, "y": 2, "keypointlabels": ["n"]}},
                        {"id": "r", "original_width": 8, "original_height": 8}
                        | {"value": {"x": 0, "y": 0, "width": 5, "height": 5, "labels": ["c"]}},
                    ]
                }
            ],
        }
    ],
}
ODD_TEXT = st.text(max_size=4) | st.sampled_from(
    [*"\n,;\"'\0#/\\", "", "-1", "0", "nan", "inf", "1e999", "9" * 30, "..", "x", "²", "a.png"]
)
ODD_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | ODD_TEXT | st.just("\ud800"),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(ODD_TEXT, values, max_size=2),
    max_leaves=4,
)
OUTPUTS = st.sampled_from(["o.json", "o.csv", "o.tsv", "o.tps", "o.xml", "o.pts", "o/o.yaml"])


def check(name, content, output):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_image(folder / "a.png", np.zeros((8, 8), np.uint8))
        (folder / "a.txt").write_text(TEXTS["a.txt"])
        (folder / name).write_bytes(content)
        try:
            labels = read_labels(folder / name, partial=True)
        except InputError:
            return False
        for instance in (instance for image in labels for instance in image.instances):
            assert instance.xy.shape == (len(labels.skeleton), 2)
            assert not np.isinf(instance.xy).any()
            assert not (instance.visible & ~instance.located).any()
        with suppress(InputError):
            write_labels(labels, folder / "out" / output)
        return True


def test_the_unchanged_files_are_read():
    assert all(check(name, text.encode(), "o.json") for name, text in TEXTS.items())
    assert all(check("a.json", json.dumps(one).encode(), "o.csv") for one in DOCUMENTS.values())


@pytest.mark.parametrize("name", TEXTS)
@given(st.data())
def test_text_with_tokens_replaced(name, data):
    tokens = re.findall(r"[\w.]+|\W", TEXTS[name])
    for _ in range(data.draw(st.integers(1, 3))):
        position = data.draw(st.integers(0, len(tokens) - 1))
        tokens[position] = data.draw(ODD_TEXT | st.sampled_from(tokens))
    check(name, "".join(tokens).encode(), data.draw(OUTPUTS))


@pytest.mark.parametrize("name", DOCUMENTS)
@given(st.data())
def test_json_with_a_value_replaced(name, data):
    def slots(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from slots(node[key])

    document = copy.deepcopy(DOCUMENTS[name])
    places = list(slots(document))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    if data.draw(st.integers(0, 4)):
        node[key] = data.draw(ODD_VALUES)
    else:
        del node[key]
    check("a.json", json.dumps(document).encode(), data.draw(OUTPUTS))


@given(st.sampled_from([*TEXTS, "a.json", "a.h5", "a.slp"]), st.binary(max_size=40))
def test_arbitrary_bytes_are_refused(name, content):
    assert not check(name, content, "o.json")
