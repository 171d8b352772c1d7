"""Time and peak memory of each feature, from the command line and Python, beside peers and limits.

    python benchmarks/speed.py [SECTION...] [--dlib PYTHON] [--sleap PYTHON]

Sections: start, video, commands, large, kernels. The peers' interpreters are separate
environments with `dlib av pillow numpy` and with `sleap-nn`.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import av
import cv2
import numpy as np
from running import DATA, Cost, partwise, run
from threadpoolctl import threadpool_limits

import partwise as pw
from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.data.transforms import View
from partwise.features.picture import Picture
from partwise.media.images import read_image, write_image
from partwise.media.video import Video, VideoWriter
from partwise.tasks.figures import draw_figures, write_figures

HERE = Path(__file__).parent


def report(work: str, result: object, ratio: str = "") -> None:
    print(f"| {work} | {result} | {ratio} |", flush=True)


def seconds(job: Callable[[], object], repeats: int = 1) -> float:
    """The median of some runs."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def growth(large: Cost, small: Cost, factor: str) -> str:
    memory = large.megabytes / small.megabytes
    return f"{large.seconds / small.seconds:.1f}x the time, {memory:.1f}x the memory for {factor}"


class Bench:
    def __init__(self, settings: argparse.Namespace, scratch: Path) -> None:
        self.settings, self.scratch = settings, scratch
        self.labels = settings.data / "openfield" / "train.json"
        self.film = settings.data / "openfield" / "videos" / "m3v1mp4.mp4"
        self.image = pw.read_labels(self.labels).images[0].source.path

    @cached_property
    def trained(self) -> Cost:
        return partwise("train", self.labels, "-o", self.scratch / "mouse.partwise", "--json")

    @property
    def model(self) -> Path:
        assert self.trained
        return self.scratch / "mouse.partwise"

    def predict(self, model: Path, source: Path, *options: object, **environment: str) -> Cost:
        out = Path(tempfile.mkdtemp(dir=self.scratch), "out.csv")
        return partwise("predict", model, source, "-o", out, *options, **environment)

    def start(self) -> None:
        report("`--help`", f"{seconds(lambda: partwise('--help'), 5):.2f} s")
        warm = min(
            (self.predict(self.model, self.image) for _ in range(3)), key=lambda c: c.seconds
        )
        report("`predict`, one image", warm)
        cold = self.predict(self.model, self.image, NUMBA_CACHE_DIR=str(self.scratch / "cold"))
        report("The same, first run ever", cold, f"{cold.seconds - warm.seconds:.0f} s more")
        model, pixels = pw.load(self.model), read_image(self.image)
        pin = {"snout": model.locate(pixels)["snout"] + 3}
        fresh = iter([np.roll(pixels, shift, 0) for shift in range(1, 21)])
        again = seconds(lambda: model.locate(pixels, pin=pin), 20)
        report("`locate`", f"{1e3 * seconds(lambda: model.locate(next(fresh)), 20):.1f} ms")
        report("`locate` again, with a pin", f"{1e3 * again:.1f} ms")

    def video(self) -> None:
        def decode() -> int:
            with av.open(self.film) as container:
                return sum(f.to_ndarray(format="rgb24").size > 0 for f in container.decode(video=0))

        frames = decode()
        decoding = seconds(decode) / frames
        report("Decoding the video to RGB with PyAV", f"{1e3 * decoding:.2f} ms a frame")
        whole, model = self.predict(self.model, self.film), pw.load(self.model)
        each = whole.seconds / frames
        report(
            f"`predict`, {frames:,} frames",
            f"{whole}; {1e3 * each:.2f} ms a frame",
            f"{each / decoding:.1f}x decoding",
        )
        model.locate(self.image)
        tracked = seconds(lambda: sum(1 for _ in model.track(self.film))) / frames
        report("`track`", f"{1e3 * tracked:.2f} ms a frame", f"{tracked / decoding:.1f}x decoding")
        report("`train` on openfield", self.trained)
        if self.settings.dlib:
            script = HERE / "dlib_landmarks.py"
            peer = json.loads(run(self.settings.dlib, script, self.labels, self.film).output)
            trained, theirs = peer["train_cpu_seconds"], peer["frame_seconds"]
            ratio = f"{trained / self.trained.cpu_seconds:.1f}x partwise's"
            report("dlib, training", f"{trained:.1f} CPU-s", ratio)
            report(
                "dlib, video", f"{1e3 * theirs:.1f} ms a frame", f"{theirs / each:.1f}x `predict`"
            )
        if self.settings.sleap:
            theirs = float(run(self.settings.sleap, HERE / "sleap_network.py").output.split()[-1])
            ratio = f"{theirs / each:.0f}x `predict`"
            report("sleap-nn's UNet alone, half size", f"{1e3 * theirs:.0f} ms a frame", ratio)

    def commands(self) -> None:
        test, out = self.labels.with_name("test.json"), self.scratch
        report("`predict --smooth`", self.predict(self.model, self.film, "--smooth"))
        report(
            "`predict --overlay`", self.predict(self.model, self.film, "--overlay", out / "o.mp4")
        )
        report(
            "`evaluate --report`",
            partwise("evaluate", self.model, test, "--report", out / "r.html"),
        )
        report(
            "`suggest`", partwise("suggest", self.model, self.film, "-n", 10, "-o", out / "next")
        )
        report("`audit`", partwise("audit", self.labels, "--json"))
        report("`convert`", partwise("convert", self.labels, out / "converted.csv"))
        report("`inspect`", partwise("inspect", self.model))

    def large(self) -> None:
        def train(name: str, labels: Labels) -> tuple[Path, Cost]:
            path, model = self.scratch / f"{name}.json", self.scratch / f"{name}.partwise"
            pw.write_labels(labels, path)
            return model, partwise("train", path, "-o", model, "--features", "classic", "--json")

        many = write_figures(self.scratch / "many", 2000)
        model, few = train("few", many.subset(range(200)))
        report("`train`, 200 labelled images", few)
        _, cost = train("all", many)
        report("`train`, 2,000 labelled images", cost, growth(cost, few, "10x"))

        _, sparse = train("sparse", along_sticks(many.subset(range(40)), 2))
        _, dense = train("dense", along_sticks(many.subset(range(40)), 20))
        report("`train`, 200 points", dense, growth(dense, sparse, "10x"))

        costs = []
        for count in (1000, 10_000):
            folder = self.scratch / f"folder{count}"
            folder.mkdir()
            for number in range(count):
                (folder / f"{number}.png").hardlink_to(many.images[number % len(many)].source.path)
            costs.append(self.predict(model, folder))
        report("`predict`, 10,000 images", costs[1], growth(*costs[::-1], "10x"))

        photographs = enlarged(draw_figures(12), 20e6, self.scratch / "photographs")
        model, cost = train("photographs", photographs)
        report("`train`, 12 photographs of 20 megapixels", cost)
        cost = self.predict(model, self.scratch / "photographs")
        reading = seconds(lambda: [read_image(image.source) for image in photographs])
        report("`predict` on them", cost, f"{cost.seconds / reading:.1f}x reading them")

        film = self.scratch / "1080p.mp4"
        with VideoWriter(film, (1920, 1080), 30) as writer:
            for frame in Video(self.film).frames(colour=True, stop=600):
                writer.write(
                    cv2.copyMakeBorder(frame.pixels, 0, 600, 0, 1280, cv2.BORDER_REPLICATE)
                )
        cost = self.predict(self.model, film)
        decoding = seconds(lambda: sum(f.pixels.size for f in Video(film).frames(colour=True)))
        report("`predict`, 600 frames of 1080p", cost, f"{cost.seconds / decoding:.1f}x decoding")

    def kernels(self) -> None:
        """Each hot kernel's arithmetic on one core, against a large matrix product's."""
        search = pw.load(self.model).locator.search
        appearance, picture = search.model.appearance, Picture(read_image(self.image))
        pixels = picture.draw(View.whole(picture.size, np.eye(2) / 2, appearance.multiple))
        scene, square = appearance.observe(pixels), np.ones((1500, 1500), np.float32)
        unaries = search.model.unaries(scene)
        _, rows, columns = unaries[0].shape
        maps = zip(appearance.features.levels, scene.features, strict=True)
        taps = sum(level.length * cells[..., 0].size for level, cells in maps)
        sent = sum(len(unaries[child]) for _, child in search.model.tree.edges)
        with threadpool_limits(1):
            limit = 2 * len(square) ** 3 / seconds(lambda: square @ square, 3)
            report("A large float32 product, one core", f"{limit / 1e9:.0f} GFLOP/s")
            for name, operations, job in (
                # 8 for the gradient, 6 for each of 6 votes, and 11 to pool each of 13 channels.
                ("Gradients", 187 * pixels.size, lambda: appearance.observe(pixels)),
                (
                    "Templates",
                    2 * sum(appearance.types) * taps,
                    lambda: search.model.unaries(scene),
                ),
                (
                    "Messages",
                    2 * sent * rows * columns * (rows + columns),
                    lambda: search.model.beliefs(scene, unaries, soft=True),
                ),
            ):
                rate = operations / seconds(job, 200)
                report(name, f"{rate / 1e9:.0f} GFLOP/s", f"{rate / limit:.0%} of that")


def along_sticks(labels: Labels, count: int) -> Labels:
    """The figures with ``count`` points along each of their ten sticks."""
    starts, ends = np.transpose(labels.skeleton.edges)
    shares = (np.arange(count)[:, None, None] + 1) / count
    images = []
    for image in labels:
        xy = image.objects[0].xy
        points = (xy[starts] + shares * (xy[ends] - xy[starts])).reshape(-1, 2)
        instance = Instance(points, np.ones(len(points), bool))
        images.append(LabelledImage(image.source, [instance], image.size))
    return Labels(Skeleton(tuple(f"p{n}" for n in range(len(points)))), images)


def enlarged(labels: Labels, pixels: float, folder: Path) -> Labels:
    images = []
    for number, image in enumerate(labels):
        zoom, path = round(np.sqrt(pixels / np.prod(image.size))), folder / f"{number}.jpg"
        write_image(path, cv2.resize(read_image(image.source), None, fx=zoom, fy=zoom))
        instances = [Instance((one.xy + 0.5) * zoom - 0.5, one.visible) for one in image.objects]
        images.append(LabelledImage(ImageSource(path.name, path), instances))
    return Labels(labels.skeleton, images)


def main() -> None:
    sections = ["start", "video", "commands", "large", "kernels"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=sections)
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--dlib", help="a Python that has dlib")
    parser.add_argument("--sleap", help="a Python that has sleap-nn")
    settings = parser.parse_args()
    print("| Work | Cost | Ratio |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(settings, Path(scratch))
        for section in settings.sections:
            getattr(bench, section)()


if __name__ == "__main__":
    sys.exit(main())
