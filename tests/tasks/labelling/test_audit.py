from dataclasses import replace

import cv2
import numpy as np
import pytest

import partwise as pw
from partwise.tasks.demo.synthetic import draw_figures
from partwise.tasks.labelling.audit import suspects


def test_each_kind_of_mistake_is_named_and_clean_labels_are_not(figure_model):
    labels = draw_figures(12, 8)
    xy = [image.instances[0].xy for image in labels]
    xy[1][[4, 6]] = xy[1][[6, 4]]
    xy[3][3:] = xy[3][[5, 6, 3, 4, 9, 10, 7, 8]]
    xy[5][2] += (14, 9)
    xy[7][8] = (-30, 40)
    xy[9][2] = np.nan
    labels.images.insert(0, replace(labels.images[0], instances=[]))
    found = {s.index - 1: s for s in suspects(labels, pw.evaluate(figure_model, labels))}
    kinds = {index: (suspect.kind, len(suspect.parts)) for index, suspect in found.items()}
    assert kinds == {1: ("swapped", 2), 3: ("swapped", 8), 5: ("misplaced", 1), 7: ("outside", 1)}
    assert found[1].reason == "swapped left_hand with right_hand"
    assert found[5].as_dict()["part"] == "head"


def test_audit_finds_a_swap_and_a_recoded_copy_from_held_out_predictions():
    labels = draw_figures(12, 8)
    swapped = labels.images[4].instances[0].xy
    swapped[[4, 6]] = swapped[[6, 4]]
    recoded = cv2.imencode(".jpg", pw.read_image(labels.images[2].source)[..., ::-1])[1].tobytes()
    labels.images.append(replace(labels.images[2], source=pw.ImageSource("copy.jpg", data=recoded)))
    found = pw.audit(labels, folds=2, effort=0.1)
    assert (found[0].index, found[0].kind) == (4, "swapped")
    assert [str(s) for s in found if s.kind == "duplicate"] == [
        "copy.jpg: duplicate of figure_8_002.png"
    ]


def test_too_few_images_are_refused():
    with pytest.raises(pw.InputError, match="too few"):
        pw.audit(draw_figures(2))
