"""dlib's HOG detector and shape predictor on a video, as ML-morph uses them.

Run by benchmarks/speed.py with an interpreter that has dlib, NumPy, Pillow and PyAV. Prints JSON.
"""

import json
import sys
import time
from pathlib import Path

import av
import dlib
import numpy as np
from PIL import Image

TIMED_FRAMES = 400


def read(labels: Path) -> tuple[list[np.ndarray], list[list[dlib.full_object_detection]]]:
    coco = json.loads(labels.read_bytes())
    files = {image["id"]: labels.parent / image["file_name"] for image in coco["images"]}
    images, objects = [], []
    for note in coco["annotations"]:
        xy = np.reshape(note["keypoints"], (-1, 3))[:, :2]
        # The detector needs boxes of one shape.
        centre, half = (xy.min(axis=0) + xy.max(axis=0)) / 2, 0.6 * np.ptp(xy, axis=0).max()
        box = dlib.rectangle(*map(int, np.r_[centre - half, centre + half]))
        points = [dlib.point(round(x), round(y)) for x, y in xy]
        images.append(np.array(Image.open(files[note["image_id"]]).convert("L")))
        objects.append([dlib.full_object_detection(box, points)])
    return images, objects


def main(labels: str, video: str) -> None:
    images, objects = read(Path(labels))
    began = time.process_time()
    detection = dlib.simple_object_detector_training_options()
    detection.C, detection.num_threads, detection.upsample_limit = 5, 2, 0
    boxes = [[one.rect for one in some] for some in objects]
    detector = dlib.train_simple_object_detector(images, boxes, detection)
    placing = dlib.shape_predictor_training_options()
    placing.tree_depth, placing.cascade_depth, placing.nu = 4, 15, 0.1
    placing.oversampling_amount, placing.num_threads = 20, 2
    predictor = dlib.train_shape_predictor(images, objects, placing)
    trained = time.process_time() - began

    began = time.perf_counter()
    with av.open(video) as container:
        for _, frame in zip(range(TIMED_FRAMES), container.decode(video=0), strict=False):
            pixels = frame.to_ndarray(format="gray")
            found = detector(pixels, 0)
            predictor(pixels, found[0] if found else dlib.rectangle(0, 0, *pixels.shape[::-1]))
    each = (time.perf_counter() - began) / TIMED_FRAMES
    print(json.dumps({"train_cpu_seconds": trained, "frame_seconds": each}))


if __name__ == "__main__":
    main(*sys.argv[1:])
