"""Write the small model that pins what format version 2 adds: a network and a position prior.

Once a release has written such files, change the reader instead of running this again.
"""

import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
from storage.make_version_1 import answers, figures

import partwise as pw
from partwise.detector.position_prior import PositionPrior

FOLDER = Path(__file__).with_name("version_2")


def main():
    with mock.patch("partwise.features.network._WIDTHS", (8, 8, 8, 8)):
        detector = pw.train(figures(False), features="learned", effort=0.05).detector
    prior = PositionPrior(np.full(2, 0.2), np.full(2, 0.8), np.full(2, 0.1))
    path = FOLDER / "auto-learned.partwise"
    pw.Model(replace(detector, position_prior=prior)).save(path)
    (FOLDER / "answers.json").write_text(json.dumps({path.stem: answers(path)}) + "\n")


if __name__ == "__main__":
    main()
