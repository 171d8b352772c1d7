"""Predicting over any number of pictures: streamed, resumable, and safe for the user's files.

Every picture's observation goes into a journal, and the outputs are written from the journal, so
a resumed run and a whole one give the same files.
"""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from itertools import zip_longest
from pathlib import Path

from partwise.data.labels import LabelledImage
from partwise.data.progress import Progress, silent
from partwise.data.workers import Mapper, threads
from partwise.formats import output_format, write_predictions
from partwise.formats.jobs import first_of, text_file
from partwise.model.locator import Locator
from partwise.storage.model_file import fingerprint
from partwise.tasks import overlays
from partwise.tasks.clips import Clip, Gathered, PathLike
from partwise.tasks.cluster import cluster
from partwise.tasks.destinations import TIMES_HEADER, Destinations, plan_destinations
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
        The predictions and timestamps that were written.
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


def predict(
    locator: Locator,
    gathered: Gathered,
    out: PathLike,
    question: Question,
    *,
    overlay: PathLike | None = None,
    format: str | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Write predictions for every picture that can be read. If none can, raise ``InputError``."""
    out, format = Path(out), output_format(out, format)
    plan = plan_destinations(gathered, out, Path(overlay) if overlay else None)
    if question.instances is None and locator.calibration.threshold is None:
        log.warning("The model had too few labels to learn what is no object, so it finds one.")
    with ExitStack() as stack:
        mapper = stack.enter_context(threads())
        digest = _fingerprint(locator, gathered.clips, question)
        journal = stack.enter_context(open_journal(out, digest, locator.skeleton))
        run = _Run(locator, gathered.clips, question, journal, plan, format)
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
    format: str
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

        for path, numbers in self.plan.films.items():
            overlays.write_film(path, [(self.clips[n], counted(n)) for n in numbers], mapper)
        for number, paths in self.plan.pictures.items():
            overlays.write_pictures(paths, self.clips[number], counted(number), mapper)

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
        individuals = self.question.instances or 1
        skeleton = self.locator.skeleton
        write_predictions(path, skeleton, images, individuals=individuals, format=self.format)
        self.outcome.files.append(path)
        for number in (number for number in readable if number in self.plan.times):
            with text_file(self.plan.times[number]) as file:
                file.write(TIMES_HEADER)
                file.writelines(f"{frame},{time:.6f}\n" for frame, time in journal.times(number))
            self.outcome.files.append(self.plan.times[number])

    def _results(self, number: int) -> Iterator[Observation]:
        return followed(self.journal.observations(number), self.locator, self.question)

    def _rows(self, number: int) -> Iterator[LabelledImage]:
        """Of the failures, only a damaged frame has a row, so that row i is frame i."""
        for index, seen in enumerate(self._results(number)):
            if seen.problem is None or seen.time is not None:
                named = zip_longest(seen.poses, seen.identities or ())
                instances = [pose.as_instance(name) for pose, name in named]
                self.outcome.pictures += seen.problem is None
                self.outcome.objects += len(instances)
                yield LabelledImage(self.clips[number].source(index), instances, seen.size)


def _fingerprint(locator: Locator, clips: Sequence[Clip], question: Question) -> str:
    """Everything that the journal's content depends on."""
    digest = hashlib.sha256(f"{version('partwise')} {fingerprint(locator)} {question}".encode())
    for clip in clips:
        digest.update(b"clip")
        for source in clip.sources:
            file = source.path and (source.path.absolute(), file_stamp(source.path))
            digest.update(ascii((file or source.name, source.frame)).encode())
            digest.update(source.data or b"")
    return digest.hexdigest()
