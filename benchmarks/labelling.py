"""Measure the labelling page in Chromium: the clicks that it saves, and how soon it answers.

    python benchmarks/labelling.py clicks dragging

Each measurement prints one line of JSON. The data sets are read from ../shared/data. ``picture``
and ``tracks`` make the pictures in docs/images from the demo's drawn figures.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

import partwise as pw
from partwise.detector.hints import Hints
from partwise.formats import write_predictions
from partwise.media.images import write_image
from partwise.media.video import Video
from partwise.support.progress import silent
from partwise.tasks.demo.synthetic import SKELETON, write_figures
from partwise.tasks.labelling import jobs
from partwise.tasks.labelling.tiles import TiledImage, preview
from partwise.tasks.labelling.trainer import FIRST_EFFORT, INTERIM_EFFORT
from partwise.training.options import Options

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))
from browsing import Tab, chromium, server  # noqa: E402
from films import figure_film  # noqa: E402

Figures = dict[str, Any]

PICTURES, TOLERANCE = 20, 4
DRAG_STEPS = 30
HOUR_REPEATS = 300
PICTURE_BYTES = 290_000
#: From a move of the pointer until the unpinned points have been redrawn somewhere else.
STOPWATCH = """() => {
    const marks = document.querySelector("#marks");
    const others = () => [...marks.querySelectorAll("[data-index]:not([data-kind=pinned])")]
        .map((mark) => mark.getAttribute("transform")).join();
    let began = null, before;
    window.delays = [];
    addEventListener("pointermove", (event) => ([began, before] = [event.timeStamp, others()]));
    new MutationObserver(() => {
        if (began === null || others() === before) return;
        delays.push(performance.now() - began);
        began = null;
    }).observe(marks, { childList: true });
}"""


@contextmanager
def opened(size: tuple[int, int], *arguments: object, **window: Any) -> Iterator[Tab]:
    with server(*arguments) as (_, link), chromium() as browser:
        yield Tab(browser, link, size, **window)


def correct(tab: Tab, truth: np.ndarray, tolerance: float) -> int:
    """Drag the worst point to its true place until none is too far off, and count the drags."""
    for drags in range(2 * len(truth)):
        points = tab.points()
        errors = np.hypot(*(points - truth).T)
        if errors.max() <= tolerance:
            return drags
        tab.drag(points[errors.argmax()], truth[errors.argmax()])
    raise RuntimeError(f"Dragging does not bring {tab.title} within {tolerance} px.")


def label(tab: Tab, truth: dict[str, np.ndarray], count: int, tolerance: float) -> list[int]:
    """The clicks and drags on each picture, for a user who lets the model learn between them."""
    clicks = []
    for done in range(1, count + 1):
        xy = truth[tab.title]
        if done == 1:
            for point in xy:
                tab.click(point)
        clicks.append(len(xy) if done == 1 else correct(tab, xy, tolerance))
        tab.turn()
        tab.see(f"#model:has-text('from {done} label')")
        tab.see("#parts:not(:has([data-kind=open]))")
    return clicks


def clicks(folder: Path, data: Path) -> Figures:
    """A folder of fly wings, labelled from nothing in the order that the page offers them."""
    wings = pw.read_labels(data / "flywing" / "train.json")
    truth = {Path(shutil.copy(i.source.path, folder)).name: i.objects[0].xy for i in wings}
    with opened(wings.images[0].size, folder, "--points", ",".join(wings.skeleton.names)) as tab:
        counts = label(tab, truth, PICTURES, TOLERANCE)
    saved = pw.read_labels(folder / "partwise-labels.json")
    errors = [np.hypot(*(i.objects[0].xy - truth[i.source.name]).T) for i in saved]
    return {
        "clicks": sum(counts),
        "without help": PICTURES * len(wings.skeleton),
        "by picture": counts,
        "worst saved error": round(float(np.max(errors)), 2),
    }


def dragging(folder: Path, data: Path) -> Figures:
    """Milliseconds on fly wings, and on faces of 73 points enlarged to 20 megapixels."""
    figures = {}
    for name, megapixels in (("flywing", None), ("imm_face", 20)):
        labels = pw.read_labels(data / name / "train.json").labelled(7)
        width, height = labels.images[0].size
        zoom = 1 if megapixels is None else round(np.sqrt(megapixels * 1e6 / width / height), 1)
        size = round(width * zoom), round(height * zoom)
        for image in labels:
            path = folder / name / f"{Path(image.source.name).stem}.jpg"
            write_image(path, cv2.resize(pw.read_image(image.source), size))
            image.source, image.size = pw.ImageSource(path.name, path), size
            image.instances = [
                replace(one, xy=(one.xy + 0.5) * zoom - 0.5) for one in image.objects
            ]
        pw.write_labels(labels.labelled(3), file := folder / name / "labels.json")
        with opened(size, file, folder / name) as tab:
            tab.see("#model[data-kind=sure]")
            figures[f"{name}, model idle"] = _drag_delays(tab)
            began = time.perf_counter()
            tab.turn()
            figures[f"{name}, next picture"] = round(1000 * (time.perf_counter() - began))
            figures[f"{name}, model learning"] = _drag_delays(tab)
    return figures


def _drag_delays(tab: Tab) -> Figures:
    tab.see("#parts:not(:has([data-kind=open]))")
    x, y = tab.marks()[0]
    tab.page.mouse.move(x, y)
    tab.page.mouse.down()
    tab.page.mouse.move(x + 4, y)
    tab.marks()
    tab.page.evaluate(STOPWATCH)
    for step in range(DRAG_STEPS):
        with tab.page.expect_response("**/predict"):
            tab.page.mouse.move(x + 6 + step, y + step)
        tab.marks()
    tab.page.mouse.up()
    delays = tab.page.evaluate("delays")
    tab.press("z")
    return {"median": round(np.median(delays)), "90%": round(np.quantile(delays, 0.9))}


def hurried(folder: Path, data: Path) -> Figures:
    """`clicks` without the page, for a user so quick that models come only as the labels double."""
    wings = pw.read_labels(data / "flywing" / "train.json")
    left = {image.source: image for image in wings}
    done = replace(wings, images=[left.pop(wings.images[0].source)])
    counts, seconds, learning = [len(wings.skeleton)], [], []
    while len(done) < PICTURES:
        if len(done).bit_count() == 1:
            began, effort = time.process_time(), FIRST_EFFORT if len(done) == 1 else INTERIM_EFFORT
            interim = jobs.train_interim(done, Options(features="classic", effort=effort), silent)
            learning.append(round(time.process_time() - began, 1))
            queue = jobs.rank_images(interim.detector, list(left), done, silent)
        image, pins = left.pop(queue.pop(0)), {}
        scored, truth = TiledImage(image.source).scored(interim.detector), image.objects[0].xy
        (pose,) = interim.objects(scored)
        while (errors := np.hypot(*(pose.xy - truth).T)).max() > TOLERANCE:
            pins[int(errors.argmax())] = truth[errors.argmax()]
            began = time.process_time()
            pose = interim.pose(scored, Hints(pins), [])
            seconds.append(time.process_time() - began)
        counts.append(len(pins))
        done.images.append(
            replace(image, instances=[pw.Instance(pose.xy, np.ones(len(truth), bool))])
        )
    return {
        "clicks": sum(counts),
        "by picture": counts,
        "CPU ms per pin": round(1000 * np.median(seconds), 1),
        "CPU s per model": learning,
    }


def picture(folder: Path, data: Path) -> Figures:
    """The page after some labels, one of them wrong on purpose, with a point being dragged."""
    figures = write_figures(folder, 40)
    truth = {image.source.name: image.objects[0].xy for image in figures}
    figures.images[9].objects[0].xy[4] += (-6, 22)
    pw.write_labels(figures.subset([*range(0, 30, 3), 4, 20]), figures.path, overwrite=True)
    arguments = figures.path, folder, "--effort", 0.05
    with opened(figures.images[0].size, *arguments, window=(1240, 740)) as tab:
        tab.see("#model[data-kind=sure]")
        tab.see("#suspects li")
        tab.turn("s")
        points = tab.points()
        errors = np.hypot(*(points - truth[tab.title]).T)
        start, end = tab.on_screen([points[errors.argmax()], truth[tab.title][errors.argmax()]])
        tab.page.mouse.move(*start)
        tab.page.mouse.down()
        tab.page.mouse.move(start[0] + 9, start[1])
        tab.page.mouse.move(*end)
        tab.marks()
        return _screenshot(tab, folder, "labelling.png")


def tracks(folder: Path, data: Path) -> Figures:
    """Proofreading two drawn figures whose identities are exchanged half-way."""
    truth = figure_film(video := folder / "trial.mp4", 150, objects=2)
    images = []
    for frame, poses in enumerate(truth):
        names = ("male", "female") if frame < 80 else ("female", "male")
        sure = np.full(len(SKELETON), 0.3 if 30 <= frame < 36 else 0.95)
        objects = [
            pw.Instance(xy, sure > 0, identity=name, confidence=sure)
            for xy, name in zip(poses, names, strict=True)
        ]
        images.append(pw.LabelledImage(pw.ImageSource(video.name, video, frame), objects))
    write_predictions(file := folder / "tracks.json", SKELETON, images)
    with opened(Video(video).size, video, file, window=(1240, 740)) as tab:
        tab.turn("r")
        tab.marks()
        return _screenshot(tab, folder, "proofreading.png")


def hour(folder: Path, data: Path) -> Figures:
    """CPU seconds for each step of proofreading, on fly_pair's clip repeated to an hour."""
    clip = pw.read_labels(data / "fly_pair" / "clip_truth.json")
    video, frames, swap = folder / "hour.mp4", HOUR_REPEATS * len(clip), 70_123
    with av.open(str(data / "fly_pair" / "clip.mp4")) as old, av.open(str(video), "w") as new:
        stream = old.streams.video[0]
        copy = new.add_stream_from_template(stream)
        packets = [packet for packet in old.demux(stream) if packet.size]
        for shift in range(0, HOUR_REPEATS * stream.duration, stream.duration):
            for packet in packets:
                again = av.Packet(bytes(packet))
                again.pts, again.dts = packet.pts + shift, packet.dts + shift
                again.time_base, again.is_keyframe = stream.time_base, packet.is_keyframe
                again.stream = copy
                new.mux(again)

    def row(frame: int) -> pw.LabelledImage:
        objects = [
            replace(one, identity="ab"[(int(one.identity) + (frame >= swap)) % 2])
            for one in clip.images[frame % len(clip)].objects
        ]
        return pw.LabelledImage(pw.ImageSource(video.name, video, frame), objects)

    write_predictions(file := folder / "hour.csv", clip.skeleton, map(row, range(frames)))
    figures: Figures = {}

    def timed(name: str, step: Callable[[], Any]) -> Any:
        began = time.process_time()
        result = step()
        figures[name] = round(time.process_time() - began, 2)
        return result

    with timed("opening", lambda: pw.Session([video, file])) as session:
        proofreader, pictures = session.proofreader, session.pictures
        figures["worst place"] = max(proofreader.doubts, key=lambda doubt: doubt.score).frame
        timed("first jump", lambda: session.tiled(swap))
        timed("later jump", lambda: session.tiled(30_140))
        timed("100 frames", lambda: [preview(pictures.pixels(30_141 + n), 600) for n in range(100)])
        timed("swap", lambda: proofreader.swap(swap, "a", "b"))
        timed("saving", proofreader.save)
    return figures


def _screenshot(tab: Tab, folder: Path, name: str) -> Figures:
    tab.page.screenshot(path=(shot := folder / "page.png"))
    out = ROOT / "docs" / "images" / name
    out.parent.mkdir(exist_ok=True)
    pixels = pw.read_image(shot, colour=True).astype(float)
    for step in range(4, 33, 2):  # The finest shades that fit.
        rounded = np.minimum(np.rint(pixels / step) * step, 255)
        Image.fromarray(rounded.astype(np.uint8)).save(out, optimize=True)
        if out.stat().st_size < PICTURE_BYTES:
            break
    return {"bytes": out.stat().st_size}


def main() -> None:
    measurements = {job.__name__: job for job in (clicks, hurried, dragging, hour, picture, tracks)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", choices=list(measurements))
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    settings = parser.parse_args()
    for name in settings.names:
        with tempfile.TemporaryDirectory() as folder:
            figures = measurements[name](Path(folder), settings.data)
        print(json.dumps({"measurement": name} | figures), flush=True)


if __name__ == "__main__":
    main()
