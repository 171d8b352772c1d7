"""Predicting over any number of pictures: streamed, resumable, and safe for the user's files.

Every picture's observation goes into a journal, and the outputs are written from the journal, so
a resumed run and a whole one give the same files.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

from partwise.data.labels import Instance, LabelledImage
from partwise.data.outputs import OVERLAY, Source, Target, sources_of
from partwise.data.progress import Progress, silent
from partwise.data.workers import Mapper, threads
from partwise.formats import write_predictions
from partwise.formats.jobs import first_of, text_file
from partwise.formats.placing import named_from
from partwise.formats.targets import picture_folder
from partwise.media.images import write_image
from partwise.media.shots import Shot
from partwise.model.locator import Locator
from partwise.storage.model_file import fingerprint
from partwise.tasks import overlays
from partwise.tasks.accepted import as_accepted, labels_by_place
from partwise.tasks.clips import Clip, Gathered
from partwise.tasks.cluster import cluster
from partwise.tasks.destinations import TIMES_HEADER, Destinations
from partwise.tasks.journal import Journal, open_journal
from partwise.tasks.observing import Observation, Question, observe_clips
from partwise.tasks.remembering import file_stamp
from partwise.tasks.spans import observe_on_cluster
from partwise.tasks.tracking import followed

log = logging.getLogger(__name__)

Observer = Callable[[Locator, Question, list[tuple[Clip, int]]], Iterator[tuple[int, Observation]]]


@dataclass
class Outcome:
    """What a prediction did.

    Attributes
    ----------
    files
        The predictions and timestamps that were written, and any folders of saved frames.
    overlays
        The videos and pictures that were drawn.
    pictures, objects
        How many were read and found.
    resumed
        How many of the pictures an interrupted run had already done.
    skipped
        A message for each input, picture or frame that could not be read.
    """

    files: list[Path] = field(default_factory=list)
    pictures: int = 0
    objects: int = 0
    resumed: int = 0
    skipped: list[str] = field(default_factory=list)
    overlays: list[Path] = field(default_factory=list)


def predict(
    locator: Locator,
    gathered: Gathered,
    plan: Destinations,
    question: Question,
    *,
    model_name: str | None = None,
    accepted: Iterable[LabelledImage] = (),
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Write predictions for every picture that can be read. If none can, raise ``InputError``.

    The pictures in ``accepted`` get those labels in place of the model's points.
    """
    model = {"model": model_name, "model_checksum": fingerprint(locator)}
    provenance = {key: value for key, value in model.items() if value}
    for folder, count in plan.frames.items():
        log.warning(
            "This format needs image files, so %s frames will be saved in %s. "
            "Results in .csv, .json or .slp need none.",
            f"about {count:,}" if count else "all",
            folder,
        )
    if question.instances is None and locator.calibration.threshold is None:
        log.warning("The model had too few labels to learn what is no object, so it finds one.")
    with ExitStack() as stack:
        mapper = stack.enter_context(threads())
        digest = _fingerprint(provenance["model_checksum"], gathered.clips, question)
        journal = stack.enter_context(open_journal(plan.out, digest, locator.skeleton))
        labels = labels_by_place(gathered.clips, accepted)
        run = _Run(locator, gathered.clips, question, journal, plan, provenance, labels)
        run.outcome.skipped += gathered.problems
        observer: Observer = partial(observe_clips, mapper=mapper)
        if scheduler is not None:
            observer = partial(observe_on_cluster, mapper=stack.enter_context(cluster(scheduler)))
        run.observe(observer, progress)
        run.draw(mapper, progress)
    if not run.outcome.pictures:
        raise first_of(run.outcome.skipped)
    return run.outcome


@dataclass
class _Run:
    locator: Locator
    clips: Sequence[Clip]
    question: Question
    journal: Journal
    plan: Destinations
    provenance: dict[str, str]
    accepted: Mapping[tuple[int, int], LabelledImage]
    outcome: Outcome = field(default_factory=Outcome)

    def observe(self, observer: Observer, progress: Progress) -> None:
        """Fill the journal, and write each file of results as soon as its clips are there."""
        journal = self.journal
        done = self.outcome.resumed = sum(journal.counts.values())
        if done:
            log.warning("Resuming after %s pictures.", f"{done:,}")
        total = sum(clip.estimated_length() for clip in self.clips)
        left = [number for number in range(len(self.clips)) if number not in journal.finished]
        starts = [(self.clips[number], journal.counts.get(number, 0)) for number in left]
        unwritten, current = dict(self.plan.results), 0
        for place, seen in observer(self.locator, self.question, starts):
            if place > current:
                self._finish(left[current:place], unwritten)
                current = place
            journal.add(left[place], seen)
            done += 1
            progress("Predicting", done, max(total, done) if total else None)
        self._finish(left[current:], unwritten)
        for number in range(len(self.clips)):
            self.outcome.skipped += journal.problems(number)

    def draw(self, mapper: Mapper, progress: Progress) -> None:
        drawn = 0

        def counted(number: int) -> Iterator[Observation]:
            nonlocal drawn
            for seen in self._results(number):
                drawn += 1
                progress("Drawing", drawn, max(self.outcome.pictures, drawn))
                yield seen

        def save(job: tuple[Target, Shot, Observation]) -> Path | None:
            target, shot, seen = job
            if seen.problem is not None:
                return None
            with guard.writing(target) as temporary:
                write_image(
                    temporary, overlays.draw_poses(shot.read(), seen.poses, seen.identities)
                )
            return target.path

        guard = self.plan.guard
        for path, numbers in self.plan.films.items():
            with guard.writing(Target(path, OVERLAY, self._sources(numbers))) as temporary:
                shown = [(self.clips[number], counted(number)) for number in numbers]
                overlays.write_film(temporary, shown, mapper)
                self.outcome.overlays += [path] if temporary.exists() else []
        for number, targets in self.plan.pictures.items():
            shots = self.clips[number].shots(colour=True)
            jobs = zip(targets, shots, counted(number), strict=True)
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
            self.locator.skeleton,
            images,
            individuals=self.question.instances or 1,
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
        if (folder := picture_folder(path, plan.format)) in plan.frames and folder != path:
            self.outcome.files.append(folder)

    def _sources(self, numbers: Iterable[int]) -> frozenset[Source]:
        """The clips' videos, and those of their stills that could be read."""
        return sources_of(
            self.clips[number].sources[index]
            for number in numbers
            for index in ([0] if self.clips[number].video else self.journal.readable(number))
        )

    def _results(self, number: int) -> Iterator[Observation]:
        stream = followed(self.journal.observations(number), self.locator, self.question)
        for index, seen in enumerate(stream):
            label = self.accepted.get((number, index))
            yield seen if label is None else as_accepted(seen, label, self.locator.skeleton)

    def _rows(self, number: int) -> Iterator[LabelledImage]:
        """Of the failures, only a damaged frame has a row, so that row i is frame i."""
        for index, seen in enumerate(self._results(number)):
            if seen.problem is None or seen.time is not None:
                image = LabelledImage(self.clips[number].source(index), [], seen.size)
                if (label := self.accepted.get((number, index))) is None:
                    named = zip_longest(seen.poses, seen.identities or ())
                    image.instances = [pose.as_instance(name) for pose, name in named]
                else:
                    image.group, image.scale = label.group, label.scale
                    image.instances = [
                        Instance(one.xy, one.visible, one.box, name or one.identity)
                        for one, name in zip_longest(label.objects, seen.identities or ())
                    ]
                self.outcome.pictures += seen.problem is None
                self.outcome.objects += len(image.instances)
                yield image


def _fingerprint(model: str, clips: Sequence[Clip], question: Question) -> str:
    """Everything that the journal's content depends on."""
    digest = hashlib.sha256(f"{version('partwise')} {model} {question}".encode())
    for clip in clips:
        digest.update(b"clip")
        for source in clip.sources:
            file = source.path and (source.path.absolute(), file_stamp(source.path))
            digest.update(ascii((file or source.name, source.frame)).encode())
            digest.update(source.data or b"")
    return digest.hexdigest()
