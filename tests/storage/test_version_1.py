"""Models that the first release wrote must open whole, and give the same answers."""

import json

import pytest
from numpy.testing import assert_allclose
from storage.make_version_1 import FOLDER, MODELS, answers

import partwise as pw
from partwise.features import dino

TOLERANCES = {"xy": 0.25, "confidence": 0.03, "spread": 0.1, "score": 0.03, "log_z": 0.03}


@pytest.mark.parametrize("name", MODELS)
def test_a_file_of_format_version_1_gives_its_recorded_answers(name):
    if "deep" in name and not dino.is_installed():
        pytest.skip("needs the deep extra")
    recorded = json.loads((FOLDER / "answers.json").read_text())[name]
    for measure, values in answers(FOLDER / f"{name}.partwise").items():
        assert_allclose(values, recorded[measure], atol=TOLERANCES[measure], err_msg=measure)


@pytest.mark.parametrize("name", [name for name in MODELS if "deep" not in name])
def test_it_is_saved_again_whole(name, tmp_path):
    path = tmp_path / f"{name}.partwise"
    pw.load(FOLDER / path.name).save(path)
    assert answers(path) == answers(FOLDER / path.name)
    assert pw.load(path).summary == pw.load(FOLDER / path.name).summary
