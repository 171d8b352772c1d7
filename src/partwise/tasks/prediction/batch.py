"""Predicting over any number of images: streamed, resumable, and safe for the user's files.

Every image's result goes into a journal, and the outputs are written from the journal, so
a resumed run and a whole one give the same files.
"""

import hashlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

from partwise.data.labels import Instance, LabelledImage
from partwise.data.provenance import sources_of
from partwise.detector.detector import Detector
from partwise.formats import write_predictions
from partwise.formats.common.image_files import named_from
from partwise.formats.common.output_files import image_folder
from partwise.media.images import write_image
from partwise.media.lazy_images import LazyImage
from partwise.plots.overlays import draw_poses
from partwise.storage.model_file import fingerprint
from partwise.support.cluster import cluster
from partwise.support.errors import first_of
from partwise.support.files import file_stamp, text_file
from partwise.support.outputs import OVERLAY, Guard, OutputFile, Source
from partwise.support.progress import Progress, silent
from partwise.support.threads import Mapper, threads
from partwise.tasks.prediction import overlays
from partwise.tasks.prediction.accepted import as_accepted, labels_by_place
from partwise.tasks.prediction.destinations import TIMES_HEADER, Destinations
from partwise.tasks.prediction.distributed import predict_on_cluster
from partwise.tasks.prediction.frame_ranges import FrameRange
from partwise.tasks.prediction.inputs import Clip, GatheredInputs
from partwise.tasks.prediction.journal import Journal, open_journal
from partwise.tasks.prediction.per_image import ImageResult, Query, predict_clips
from partwise.tasks.tracking.video import individuals, tracked

log = logging.getLogger(__name__)

Predictor = Callable[[Detector, Query, list[tuple[Clip, int]]], Iterator[tuple[int, ImageResult]]]


@dataclass
class Outcome:
    """What a prediction did.

    Attributes
    ----------
    files
        The predictions and timestamps that were written, and any folders of saved frames.
    overlays
        The videos and images that were drawn.
    pictures, objects
        How many were read and found.
    resumed
        How many of the images an interrupted run had already done.
    skipped
        A message for each input, image or frame that could not be read.
    """

    files: list[Path] = field(default_factory=list)
    pictures: int = 0
    objects: int = 0
    resumed: int = 0
    skipped: list[str] = field(default_factory=list)
    overlays: list[Path] = field(default_factory=list)


def guard_for(
    detector: Detector,
    query: Query,
    frames: FrameRange,
    inputs: Iterable[Path | None],
    overwrite: bool,
) -> Guard:
    """A guard that records which part of the inputs is predicted, and how."""
    extent = {"frame": (frames.start, frames.stop or math.inf)} if any(frames) else {}
    if query.crop is not None:
        x, y, width, height = query.crop
        extent |= {"x": (x, x + width), "y": (y, y + height)}
    return Guard(overwrite, inputs, extent, f"{fingerprint(detector)} {query}")


def predict(
    detector: Detector,
    gathered: GatheredInputs,
    plan: Destinations,
    query: Query,
    *,
    model_name: str | None = None,
    accepted: Iterable[LabelledImage] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Write predictions for every image that can be read. If none can, raise ``InputError``.

    The images in ``accepted`` get those labels in place of the model's points.
    """
    model = {"model": model_name, "model_checksum": fingerprint(detector)}
    provenance = {key: value for key, value in model.items() if value}
    for folder, count in plan.frames.items():
        log.warning(
            "This format needs image files, so %s frames will be saved in %s. "
            "Results in .csv, .json or .slp need none.",
            f"about {count:,}" if count else "all",
            folder,
        )
    with ExitStack() as stack:
        mapper = stack.enter_context(threads())
        digest = _fingerprint(provenance["model_checksum"], gathered.clips, query)
        journal = stack.enter_context(open_journal(plan.out, digest, detector.skeleton))
        labels = labels_by_place(gathered.clips, accepted)
        run = _Run(detector, gathered.clips, query, journal, plan, provenance, labels)
        run.outcome.skipped += gathered.problems
        predictor: Predictor = partial(predict_clips, mapper=mapper)
        if scheduler is not None:
            predictor = partial(predict_on_cluster, mapper=stack.enter_context(cluster(scheduler)))
        run.predict(predictor, progress)
        run.draw(mapper, progress)
    if not run.outcome.pictures:
        raise first_of(run.outcome.skipped)
    return run.outcome


@dataclass
class _Run:
    detector: Detector
    clips: Sequence[Clip]
    query: Query
    journal: Journal
    plan: Destinations
    provenance: dict[str, str]
    accepted: Mapping[tuple[int, int], LabelledImage]
    outcome: Outcome = field(default_factory=Outcome)

    def predict(self, predictor: Predictor, progress: Progress) -> None:
        """Fill the journal, and write each file of results as soon as its clips are there."""
        journal = self.journal
        done = self.outcome.resumed = sum(journal.counts.values())
        if done:
            log.warning("Resuming after %s pictures.", f"{done:,}")
        total = sum(clip.estimated_length() for clip in self.clips)
        left = [number for number in range(len(self.clips)) if number not in journal.finished]
        starts = [(self.clips[number], journal.counts.get(number, 0)) for number in left]
        unwritten, current = dict(self.plan.results), 0
        for place, result in predictor(self.detector, self.query, starts):
            if place > current:
                self._finish(left[current:place], unwritten)
                current = place
            journal.add(left[place], result)
            done += 1
            progress("Predicting", done, max(total, done) if total else None)
        self._finish(left[current:], unwritten)
        for number in range(len(self.clips)):
            self.outcome.skipped += journal.problems(number)

    def draw(self, mapper: Mapper, progress: Progress) -> None:
        drawn = 0

        def counted(number: int) -> Iterator[ImageResult]:
            nonlocal drawn
            for result in self._results(number):
                drawn += 1
                progress("Drawing", drawn, max(self.outcome.pictures, drawn))
                yield result

        def save(job: tuple[OutputFile, LazyImage, ImageResult]) -> Path | None:
            target, image, result = job
            if result.problem is not None:
                return None
            with guard.writing(target) as temporary:
                write_image(temporary, draw_poses(image.read(), result.poses, result.identities))
            return target.path

        guard = self.plan.guard
        for path, numbers in self.plan.videos.items():
            with guard.writing(OutputFile(path, OVERLAY, self._sources(numbers))) as temporary:
                shown = [(self.clips[number], counted(number)) for number in numbers]
                overlays.write_overlay_video(temporary, shown, mapper)
                self.outcome.overlays += [path] if temporary.exists() else []
        for number, targets in self.plan.pictures.items():
            lazy_images = self.clips[number].lazy_images(colour=True)
            jobs = zip(targets, lazy_images, counted(number), strict=True)
            self.outcome.overlays += filter(None, mapper(save, jobs))

    def _finish(self, numbers: Iterable[int], unwritten: dict[Path, list[int]]) -> None:
        for number in numbers:
            self.journal.finish(number)
        for path, clips in list(unwritten.items()):
            if clips[-1] in self.journal.finished:
                self.journal.commit()
                self._write(path, unwritten.pop(path))

    def _write(self, path: Path, numbers: list[int]) -> None:
        journal = self.journal
        readable = [n for n in numbers if len(journal.problems(n)) < journal.counts.get(n, 0)]
        if not readable:
            return
        images = (image for number in readable for image in self._rows(number))
        plan, first = self.plan, self.clips[readable[0]]
        provenance = self.provenance
        if first.video:
            (video,) = named_from(path.parent, map(LabelledImage, first.sources))
            provenance = {"video": video.source.name, **provenance}
        write_predictions(
            path,
            self.detector.skeleton,
            images,
            individuals=len(individuals(self.detector, self.query)) or 1,
            format=plan.format,
            guard=plan.guard,
            sources=self._sources(readable),
            provenance=provenance,
        )
        self.outcome.files.append(path)
        for number in (number for number in readable if number in plan.times):
            with plan.guard.writing(plan.times[number]) as temporary, text_file(temporary) as file:
                file.write(TIMES_HEADER)
                for index, time in journal.times(number):
                    file.write(f"{self.clips[number].source(index).frame},{time:.6f}\n")
            self.outcome.files.append(plan.times[number].path)
        if (folder := image_folder(path, plan.format)) in plan.frames and folder != path:
            self.outcome.files.append(folder)

    def _sources(self, numbers: Iterable[int]) -> frozenset[Source]:
        """The clips' videos, and those of their stills that could be read."""
        return sources_of(
            self.clips[number].sources[index]
            for number in numbers
            for index in ([0] if self.clips[number].video else self.journal.readable(number))
        )

    def _results(self, number: int) -> Iterator[ImageResult]:
        sequence = self.clips[number].is_sequence
        stream = tracked(self.journal.results(number), self.detector, self.query, sequence)
        for index, result in enumerate(stream):
            label = self.accepted.get((number, index))
            yield result if label is None else as_accepted(result, label, self.detector.skeleton)

    def _rows(self, number: int) -> Iterator[LabelledImage]:
        """The rows to write. A damaged frame gets an empty one, so that row i is frame i."""
        for index, result in enumerate(self._results(number)):
            if result.problem is None or result.time is not None:
                image = LabelledImage(self.clips[number].source(index), [], result.size)
                if (label := self.accepted.get((number, index))) is None:
                    named = zip_longest(result.poses, result.identities or ())
                    image.instances = [pose.as_instance(name) for pose, name in named]
                else:
                    image.group, image.scale = label.group, label.scale
                    image.instances = [
                        Instance(one.xy, one.visible, one.box, name or one.identity)
                        for one, name in zip_longest(label.objects, result.identities or ())
                    ]
                self.outcome.pictures += result.problem is None
                self.outcome.objects += len(image.instances)
                yield image


def _fingerprint(model: str, clips: Sequence[Clip], query: Query) -> str:
    """Everything that the journal's content depends on."""
    digest = hashlib.sha256(f"{version('partwise')} {model} {query}".encode())
    for clip in clips:
        digest.update(f"clip {clip.start} {clip.stop}".encode())
        for source in clip.sources:
            file = source.path and (source.path.absolute(), file_stamp(source.path))
            digest.update(ascii((file or source.name, source.frame)).encode())
            digest.update(source.data or b"")
    return digest.hexdigest()
