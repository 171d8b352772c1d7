import json
from pathlib import Path

import numpy as np

import partwise as pw

STEM = Path(__file__).with_name("version_1")


def test_a_file_of_format_version_1_still_gives_its_recorded_points():
    pose = pw.load(STEM.with_suffix(".partwise")).locate(STEM.with_suffix(".png"))
    recorded = json.loads(STEM.with_suffix(".json").read_text())
    np.testing.assert_allclose(pose.xy, recorded["xy"], atol=0.25)
    np.testing.assert_allclose(pose.confidence, recorded["confidence"], atol=0.03)
