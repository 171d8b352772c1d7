"""How often a specimen is found when it lies in a way that no labelled one did.

python benchmarks/accuracy.py otolith flywing --models DIR
python benchmarks/orientations.py DIR otolith flywing
"""

import argparse
from pathlib import Path

import numpy as np
from running import DATA

import partwise as pw
from partwise.data.pose import TOLERANCE, object_size
from partwise.media.images import read_image


def turned(pixels: np.ndarray, xy: np.ndarray, quarters: int) -> tuple[np.ndarray, np.ndarray]:
    for _ in range(quarters):
        xy = np.column_stack([len(pixels) - 1 - xy[:, 1], xy[:, 0]])
        pixels = np.rot90(pixels, -1)
    return np.ascontiguousarray(pixels), xy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("sets", nargs="+")
    settings = parser.parse_args()
    print("| Set | Lying | Found, % | Wrong and confident, % |\n" + "|---" * 4 + "|")
    for name in settings.sets:
        model, outcomes = pw.load(settings.models / f"{name}.partwise"), {}
        for image in pw.read_labels(DATA / name / "test.json").labelled():
            pixels, xy = read_image(image.source), image.objects[0].xy
            mirrored = pixels[:, ::-1].copy(), xy * [-1, 1] + [pixels.shape[1] - 1, 0]
            ways = {"mirrored": mirrored, "upside down": turned(pixels, xy, 2)}
            for way, (shown, truth) in {**ways, "turned right": turned(pixels, xy, 1)}.items():
                pose = model.locate(shown)
                error = np.nanmedian(np.linalg.norm(pose.xy - truth, axis=1))
                found = error < TOLERANCE * object_size(truth, shown.shape[1::-1])
                right = found and pose.orientation == way
                outcomes.setdefault(way, []).append(
                    (right, not found and pose.confidence.mean() > 0.5)
                )
        for way, some in outcomes.items():
            print("| {} | {} | {:.0f} | {:.0f} |".format(name, way, *100 * np.mean(some, axis=0)))


if __name__ == "__main__":
    main()
