"""How long labels take to load in each format: python benchmarks/loading.py [FORMAT...]

Every object has its own small image on disk, so the time includes finding the images.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import read_labels, write_labels
from partwise.media.images import write_image

SIDE = 64
FILES = {
    "coco": ("labels.json", "coco"),
    "deeplabcut": ("labels.csv", "deeplabcut"),
    "deeplabcut-h5": ("labels.h5", "deeplabcut"),
    "table": ("labels.tsv", "table"),
    "long-table": ("long.tsv", "long-table"),
    "tps": ("labels.tps", "tps"),
    "dlib": ("labels.xml", "dlib"),
    "sleap": ("labels.slp", "sleap"),
    "pts": ("images", "pts"),
    "yolo": ("yolo/data.yaml", "yolo"),
}


def make_labels(folder: Path, objects: int, points: int) -> Labels:
    write_image(folder / "blank.png", np.zeros((SIDE, SIDE), np.uint8))
    picture = (folder / "blank.png").read_bytes()
    (folder / "images").mkdir()
    images = []
    for index, xy in enumerate(np.random.default_rng(0).uniform(0, SIDE, (objects, points, 2))):
        path = folder / "images" / f"{index:06d}.png"
        path.write_bytes(picture)
        instance = Instance(xy.round(2), np.ones(points, bool))
        images.append(LabelledImage(ImageSource(path.name, path), [instance], (SIDE, SIDE)))
    return Labels(Skeleton(tuple(f"point{index}" for index in range(points))), images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FILES), help=", ".join(FILES))
    parser.add_argument("--objects", type=int, default=100_000)
    parser.add_argument("--points", type=int, default=17)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        labels = make_labels(folder, arguments.objects, arguments.points)
        print(f"{'format':15}{'write':>8}{'read':>8}   CPU seconds")
        for name in arguments.formats:
            file, format = FILES[name]
            start = time.process_time()
            write_labels(labels, folder / file, format=format)
            written = time.process_time()
            loaded = read_labels(folder / file)
            read = time.process_time()
            if sum(len(image.instances) for image in loaded if image.source.path) != len(labels):
                raise SystemExit(f"{name} lost objects or images.")
            del loaded
            print(f"{name:15}{written - start:8.1f}{read - written:8.1f}", flush=True)


if __name__ == "__main__":
    main()
