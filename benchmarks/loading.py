"""How long labels take to load in each format: python benchmarks/loading.py [FORMAT...]

Every object has its own small image on disk, so the time includes finding the images.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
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
    "cvat": ("cvat.xml", None),
    "labelme": ("labelme", None),
    "label-studio": ("tasks.json", None),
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


def objects_of(labels: Labels) -> Iterator[tuple[str, list[tuple[str, list[float]]]]]:
    for image in labels:
        points = zip(labels.skeleton.names, image.instances[0].xy.tolist(), strict=True)
        yield f"images/{image.source.name}", list(points)


def export_cvat(labels: Labels, path: Path) -> None:
    with path.open("w") as file:
        file.write("<annotations>\n")
        for index, (name, points) in enumerate(objects_of(labels)):
            file.write(f'<image id="{index}" name="{name}" width="{SIDE}" height="{SIDE}">\n')
            file.write('<skeleton label="animal" source="manual" z_order="0">\n')
            file.writelines(
                f'<points label="{point}" source="manual" outside="0" occluded="0" '
                f'points="{x},{y}">\n</points>\n'
                for point, (x, y) in points
            )
            file.write("</skeleton>\n</image>\n")
        file.write("</annotations>\n")


def export_labelme(labels: Labels, folder: Path) -> None:
    folder.mkdir()
    for index, (name, points) in enumerate(objects_of(labels)):
        shapes = [
            {"label": point, "points": [xy], "group_id": None, "shape_type": "point", "flags": {}}
            for point, xy in points
        ]
        image = {"imagePath": f"../{name}", "imageHeight": SIDE, "imageWidth": SIDE}
        (folder / f"{index:06d}.json").write_text(json.dumps({"shapes": shapes} | image))


def export_label_studio(labels: Labels, path: Path) -> None:
    common = {"type": "keypointlabels", "from_name": "points", "to_name": "image"}
    common |= {"original_width": SIDE, "original_height": SIDE, "image_rotation": 0}
    tasks = []
    for name, points in objects_of(labels):
        values = (
            {"x": 100 * x / SIDE, "y": 100 * y / SIDE, "width": 0.5, "keypointlabels": [point]}
            for point, (x, y) in points
        )
        regions = [common | {"id": str(key), "value": value} for key, value in enumerate(values)]
        tasks.append(json.dumps({"data": {"image": name}, "annotations": [{"result": regions}]}))
    path.write_text(f"[{','.join(tasks)}]")


#: The formats that partwise only reads, written as their own tools write them.
EXPORTS = {"cvat": export_cvat, "labelme": export_labelme, "label-studio": export_label_studio}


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
            if format is None:
                EXPORTS[name](labels, folder / file)
            else:
                write_labels(labels, folder / file, format=format)
            written = time.process_time()
            loaded = read_labels(folder / file)
            read = time.process_time()
            if sum(len(image.instances) for image in loaded if image.source.path) != len(labels):
                raise SystemExit(f"{name} lost objects or images.")
            del loaded
            writing = f"{written - start:.1f}" if format else ""
            print(f"{name:15}{writing:>8}{read - written:8.1f}", flush=True)


if __name__ == "__main__":
    main()
