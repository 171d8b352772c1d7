"""Write the small models that pin format version 1, and what each finds in one picture.

Run this only with commit 5eb6575 installed. A model that is already there is kept.
answers-opencv-4.json is what it writes with OpenCV 4.10 in place of 5.
"""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import partwise as pw
from partwise.tasks.demo.synthetic import draw_figures

FOLDER = Path(__file__).with_name("version_1")
POINTS = {"hip": 0, "neck": 1, "head": 2, "left_elbow": 3}
SKELETON = pw.Skeleton(tuple(POINTS), (), (("torso", 0, 1), ("head", 1, 2), ("arm", 1, 3)))
RECTANGLES = {"recipe": "rectangles", "candidates": 100}
MODELS = {
    "auto": {"features": "classic", "effort": 0.1},
    "auto-mirrored": {"features": "classic", "effort": 0.1},
    "auto-deep": {"features": "deep", "effort": 0.1},
    "patches": {"recipe": "patches", "learner": "generative"},
    "patches-full": {"recipe": "patches", "learner": "generative", "covariance": "full"},
    "limbs": {"recipe": "limbs"},
    "rectangles-potts": RECTANGLES,
    "rectangles-linear-rbf": RECTANGLES | {"pairs": "truncated-linear", "kernel": "rbf"},
    "rectangles-quadratic": RECTANGLES | {"pairs": "quadratic", "learner": "generative"},
}


def figures(mirrored):
    """Twelve figures' upper bodies. Every fourth has a hidden elbow, and any may face left."""
    labels = draw_figures(12)
    for number, image in enumerate(labels):
        xy = image.instances[0].xy[list(POINTS.values())]
        image.instances = [pw.Instance(xy, np.arange(4) < 4 - (number % 4 == 0))]
        if mirrored and number % 3 == 0:
            flipped = cv2.imencode(".png", pw.read_image(image.source)[:, ::-1, ::-1])[1]
            image.source = replace(image.source, data=flipped.tobytes())
            xy[:, 0] = image.size[0] - 1 - xy[:, 0]
    return replace(labels, skeleton=SKELETON)


def answers(path):
    """Everything that the model file at ``path`` says about the picture."""
    model, pixels = pw.load(path), pw.read_image(FOLDER / "figure.png")
    picture = pixels[:, ::-1] if "mirrored" in path.name else pixels
    pose = model.locate(picture)
    return {
        "xy": pose.xy.round(3).tolist(),
        "confidence": pose.confidence.round(4).tolist(),
        "spread": np.sqrt(np.trace(pose.covariance, axis1=1, axis2=2)).round(3).tolist(),
        "score": round(pose.score, 4),
        "log_z": round(model.posterior(picture).log_z / len(pose.xy), 4),
    }


def main():
    recorded = {}
    for name, options in MODELS.items():
        path = FOLDER / f"{name}.partwise"
        if not path.exists():
            pw.train(figures("mirrored" in name), **options).save(path)
        recorded[name] = answers(path)
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in recorded.items())
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
