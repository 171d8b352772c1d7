"""Models of every format version must open whole, and give the same answers."""

import json

import numpy as np
import pytest
from storage.make_version_1 import FOLDER, MODELS, answers

import partwise as pw
from partwise.features import dino

TOLERANCES = {"xy": 0.25, "confidence": 0.03, "spread": 0.1, "score": 0.03, "log_z": 0.03}


@pytest.mark.parametrize("path", sorted(FOLDER.parent.glob("*/*.partwise")), ids=lambda p: p.stem)
def test_a_kept_file_gives_its_recorded_answers(path):
    if "deep" in path.name and not dino.is_installed():
        pytest.skip("needs the deep extra")
    # OpenCV 4 and 5 round warped pixels differently, which can tip a close choice of pose.
    files = path.parent.glob("answers*.json")
    recorded, found = [json.loads(file.read_text())[path.stem] for file in files], answers(path)
    assert any(
        all(np.allclose(found[name], one[name], 0, most) for name, most in TOLERANCES.items())
        for one in recorded
    ), found


@pytest.mark.parametrize("name", [name for name in MODELS if "deep" not in name])
def test_it_is_saved_again_whole(name, tmp_path):
    path = tmp_path / f"{name}.partwise"
    pw.load(FOLDER / path.name).save(path)
    assert answers(path) == answers(FOLDER / path.name)
    assert pw.load(path).summary == pw.load(FOLDER / path.name).summary
