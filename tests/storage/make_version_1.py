"""Write the small model that pins format version 1, and what it finds in one picture.

Once a release has written such files, change the reader instead of running this again.
"""

import json
from dataclasses import replace
from pathlib import Path

import partwise as pw
from partwise.media.images import write_image
from partwise.tasks.figures import draw_figures

STEM = Path(__file__).with_name("version_1")
POINTS = {"hip": 0, "head": 2, "left_hand": 4}


def main():
    labels, kept = draw_figures(12), list(POINTS.values())
    for image in labels:
        image.instances = [pw.Instance(one.xy[kept], one.visible[kept]) for one in image.instances]
    labels = replace(labels, skeleton=pw.Skeleton(tuple(POINTS)))
    pw.train(labels, features="classic", effort=0.1).save(STEM.with_suffix(".partwise"))
    write_image(STEM.with_suffix(".png"), pw.read_image(draw_figures(1, seed=1).images[0].source))
    pose = pw.load(STEM.with_suffix(".partwise")).locate(STEM.with_suffix(".png"))
    found = {"xy": pose.xy.round(3).tolist(), "confidence": pose.confidence.round(4).tolist()}
    STEM.with_suffix(".json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    main()
