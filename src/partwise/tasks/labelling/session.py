"""Labelling a set of images with a model's help."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.detector.hints import Hints
from partwise.formats import output_format
from partwise.formats.common.image_files import named_from
from partwise.support.errors import InputError, listing
from partwise.support.limits import require_points
from partwise.support.threads import one_blas_thread
from partwise.tasks.labelling import jobs, results
from partwise.tasks.labelling.audit import Suspect
from partwise.tasks.labelling.decisions import Decisions, as_label
from partwise.tasks.labelling.inputs import missing_images_message, open_inputs, present
from partwise.tasks.labelling.proofreading.proofreader import Proofreader
from partwise.tasks.labelling.proposals import Proposals
from partwise.tasks.labelling.reshaping import PointChange, label_counts
from partwise.tasks.labelling.store import ConflictError, revision_of
from partwise.tasks.labelling.tiles import TiledImage
from partwise.tasks.labelling.trainer import Activity, BackgroundTrainer, Finish
from partwise.tasks.prediction.inputs import PathLike, image_key
from partwise.training.options import Options

#: Decoded images to keep: this one, the one before, the next, and another tab's.
_CACHED_IMAGES = 4


@dataclass(frozen=True)
class Status:
    """How the labelling stands. Images are named by their numbers.

    Attributes
    ----------
    learned_from
        How many labelled images the current model saw; 0 if there is none yet.
    curve
        ``(labelled images, mean held-out error in pixels)``, in order.
    suspects
        The audit's suspects whose labels have been neither changed nor confirmed since; None
        before the first audit.
    disputed
        The images whose labels were changed both here and in the file that was opened.
    """

    labelled: list[int]
    skipped: list[int]
    learned_from: int
    activity: Activity | None
    problem: str | None
    curve: list[tuple[int, float]]
    suspects: list[tuple[int, Suspect]] | None
    finish: Finish
    disputed: list[int]


class Session(AbstractContextManager["Session"]):
    """Images, their accepted labels, and a model that follows those. Threads may share one.

    Images are numbered from 0. Labels are kept in ``partwise-labels.json``, and a later session
    on the same folder continues from it. Use it in a ``with`` block, or `close` it.

    Parameters
    ----------
    inputs
        Folders, images, videos and at most one label file, which is never changed. Without one,
        the labels of a project in the first folder are opened. A video may come with its tracks.
    out
        The folder for the labels and results; by default the first input, or the one it is in.
    points
        Their names. A folder's labels of other points are then left unopened.
    options
        For the final model. Those that help meanwhile use classic features and less effort.
    learn, audit
        Whether to train in the background, and whether also to look for mistakes in the labels.
    proofread
        Whether the label file holds a video's tracks; by default its content decides.
    search
        Whether also to open labels in the first folder that are no DeepLabCut or YOLO project.

    Attributes
    ----------
    problems
        A message for each input that was left out.
    proofreader
        The tracks and their corrections, if tracks were given.
    """

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        out: PathLike | None = None,
        images: PathLike | None = None,
        category: str | None = None,
        points: Sequence[str] | None = None,
        options: Options | None = None,
        learn: bool = True,
        audit: bool = True,
        proofread: bool | None = None,
        search: bool = False,
    ) -> None:
        opened = open_inputs(inputs, out, images, category, points, proofread, search)
        self.path, self.pictures, self.problems = opened.path, opened.catalogue, opened.problems
        self.results = results.results_folder(self.path, opened.gathered.label_files)
        self._gathered, self._individuals = opened.gathered, opened.individuals
        self._options, self._learn = options or Options(), learn and opened.tracks is None
        self._tiled_images = lru_cache(_CACHED_IMAGES)(self._decoded)
        self._unreadable: set[int] = set()
        self._finished: Labels | None = None

        own = opened.original is None and self.path.name in (
            file.name for file in opened.gathered.label_files
        )
        self._decisions = decisions = Decisions(self.path, Path(images) if own and images else None)
        self._lock = decisions.lock
        if not own:
            self.problems += missing_images_message(decisions.labels)
        if opened.original is not None:
            decisions.start_from(opened.original)
        self._proposals = Proposals(opened.original, self.pictures)
        self.proofreader: Proofreader | None = None
        if opened.tracks is not None:
            self.proofreader = Proofreader(opened.tracks, self.pictures, decisions)

        self._trainer = BackgroundTrainer(
            self.pictures, self._options, decisions.notes.curve, self._keep_curve, audit
        )
        self._synced: Labels | None = None
        self._synced_skips: list[ImageSource] | None = None
        if points is not None:
            self.name_points(points)
        self._sync()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop learning. Every accepted label is already on disk."""
        self._trainer.close()
        self.pictures.close()

    @property
    def labels(self) -> Labels:
        """Everything that has been accepted."""
        return self._decisions.labels

    @property
    def skeleton(self) -> Skeleton:
        """It has no names until `name_points` or a label file gives them."""
        return self._decisions.labels.skeleton

    @property
    def point_ids(self) -> list[int]:
        """A number for each point, which stays with it when it is renamed or moved."""
        with self._lock:
            return self._decisions.point_ids()

    @property
    def individuals(self) -> list[str]:
        """The names that objects have in the project, the tracks and the labels."""
        tracked = self.proofreader.tracks.names if self.proofreader else []
        # A specimen's ID is of no use in another picture.
        labelled = (
            one.identity
            for image in self.labels
            for one in image.instances
            if one.identity != image.specimen
        )
        return list(dict.fromkeys(filter(None, [*self._individuals, *tracked, *labelled])))

    def name_points(
        self,
        names: Sequence[str],
        replacing: Sequence[str] | None = None,
        *,
        was: Sequence[str | None] | None = None,
    ) -> None:
        """Set the points' names and order, in every label.

        ``was`` gives each one's present name, or None if it is new; a point that it leaves out is
        deleted. Without it points keep their labels by name, a new name in the place of one that
        has gone renames that, and no labelled point may be left out. If the names are not now
        ``replacing``, this raises `ConflictError`.
        """
        require_points("The list of names", len(names))
        if not names or not all(name.strip() for name in names):
            raise InputError("A point has no name. Give each one, and name at least one.")
        with self._changing(replacing):
            old = self.skeleton
            if was is None:
                change = PointChange.guessed(old, names)
                counts = label_counts(old, self.labels)
                if lost := [
                    name for name, now in change.renamed.items() if counts[name] and not now
                ]:
                    raise InputError(
                        f"{self.path} has labels of {listing(lost)}. Keep those names, remove "
                        "them on the page, or use another --out."
                    )
            elif len(was) != len(names) or len({*was} - {None}) != sum(map(bool, was)):
                raise InputError("Say once, for each name, which point it was.")
            else:
                change = PointChange(old, tuple(names), tuple(was))
            if change.names != old.names or change.was != old.names:
                if self.proofreader:
                    raise InputError(
                        "The tracks have these points, so they cannot be changed here."
                    )
                self._decisions.reshape(change, change.skeleton)

    def join(self, first: str, second: str) -> None:
        """Draw an edge between two points, or remove the one that is there."""
        with self._changing():
            old = self.skeleton
            edge = old.index(first), old.index(second)
            edges = [one for one in old.edges if set(one) != set(edge)]
            edges += [edge] * (len(edges) == len(old.edges) and first != second)
            unchanged = PointChange.by_name(old, old.names)
            self._decisions.reshape(unchanged, replace(old, edges=tuple(edges)))

    def title(self, number: int) -> str:
        """The image's path below the folder of the labels, or else its end, and its frame."""
        (image,) = named_from(self.path.parent, [LabelledImage(self._source(number))])
        steps = image.source.name.split("/")
        return str(replace(image.source, name="/".join(steps[-2:] if ".." in steps else steps)))

    def tiled(self, number: int) -> TiledImage:
        """The decoded image."""
        self._source(number)
        return self._tiled_images(number)

    def label(self, number: int) -> tuple[list[Instance], str]:
        """The image's accepted objects, and the revision to name when replacing them."""
        with self._lock:
            self._sync()
            image = self._decisions.get(self._source(number))
        return image.objects if image else [], revision_of(image)

    def disputed(self, number: int) -> list[Instance] | None:
        """The opened file's objects, if it and an edit here both changed the image's label."""
        with self._lock:
            return self._decisions.disputed(self._source(number))

    def offered(self, number: int) -> list[Instance]:
        """The objects that a given file of predictions has for the image."""
        return self._proposals.objects(number, self.skeleton, self._decisions.notes.renamed)

    def propose(self, number: int) -> list[Instance]:
        """The `offered` objects, or else those that the latest model finds, if there is one."""
        if (offered := self.offered(number)) or (model := self._model) is None:
            return offered
        with one_blas_thread():
            return model.objects(self.tiled(number).scored(model.detector))

    def predict(
        self,
        number: int,
        *,
        pin: Mapping[str, Sequence[float]] | None = None,
        hidden: Collection[str] = (),
        others: Sequence[Instance] = (),
    ) -> Instance | None:
        """The latest model's best pose given the pins, or None if there is no model yet.

        It saves nothing and never waits for training. Without pins it looks for an object that is
        none of ``others``. Points that no label has placed yet are NaN.
        """
        model, tiled = self._model, self.tiled(number)
        hints = Hints.named(self.skeleton, pin, hidden)
        if any(other.xy.shape != (len(self.skeleton), 2) for other in others):
            raise InputError(f"Each of the other objects needs {len(self.skeleton)} points.")
        if model is None:
            return None if hints.pins else jobs.first_unmatched(self.offered(number), others)
        with one_blas_thread():
            return model.pose(tiled.scored(model.detector), hints, others)

    def accept(
        self,
        number: int,
        objects: Sequence[Instance | Pose],
        revision: str = "",
        names: Sequence[str] | None = None,
        *,
        checked: Collection[int | None] | None = None,
    ) -> str:
        """Save ``objects`` as the image's label, and return its new revision.

        Raises `ConflictError`, and saves nothing, unless the label that it replaces is still at
        ``revision`` and the points are still called ``names``. An unchanged object stops being a
        suspect if its `Suspect.instance` is among ``checked``, as by default all are.
        """
        self._decisions.home.require()
        source = self._source(number)
        described = self._gathered.described.get(image_key(source)) or LabelledImage(source)
        blank = replace(described, source=source, size=self.tiled(number).size)
        with self._changing(names):
            accepted = [as_label(one, len(self.skeleton)) for one in objects]
            if not accepted or not all(one.located.any() for one in accepted):
                raise InputError("An object has no points placed. Place some, or skip the picture.")
            seen = [
                (suspect, label)
                for suspect, label in self._trainer.suspects or ()
                if self.pictures.number(suspect.image) == number
                and (checked is None or suspect.instance in checked)
            ]
            return self._decisions.accept(blank, accepted, revision, seen)

    def skip(self, number: int) -> None:
        """Never suggest this image again. A label that it has is kept."""
        with self._changing():
            self._decisions.skip(self._source(number))

    def remove(self, number: int, revision: str) -> None:
        """Delete the image's label, if it is still at ``revision``, and skip the image."""
        with self._changing():
            self._decisions.remove(self._source(number), revision)

    def take_back(self, number: int, revision: str) -> str:
        """Undo the image's latest accept, skip or removal, and return its revision from before.

        Raises `ConflictError` unless its label is still at ``revision``.
        """
        with self._changing():
            return self._decisions.take_back(self._source(number), revision)

    def next(self, after: int | None = None) -> int | None:
        """The readable image most worth labelling, other than ``after``; None if none is left.

        Given predictions come first, the least sure of them first. Then it is the latest model's
        suggestion. Before there is one, it spreads over the input.
        """
        while (number := self.upcoming(after)) is not None:
            try:
                self.tiled(number)
            except InputError as error:
                self._decisions.home.require()
                self._unreadable.add(number)
                self.problems.append(str(error))
            else:
                break
        return number

    def upcoming(self, after: int | None = None) -> int | None:
        """What `next` would try first."""
        done = (self._labelled, self._skipped, self._unreadable, {after})
        spread = _bisection_order(len(self.pictures))
        order = chain(self._proposals.order, self._trainer.queue, spread)
        return next((n for n in order if not any(n in some for some in done)), None)

    def finish(self, format: str = "coco", *, smooth: bool = False) -> None:
        """Start training the final model and predicting every image, into ``results``.

        A labelled image gets its label, exactly as it was accepted. Results of an earlier model
        are moved to a folder of their own.
        """
        with self._changing():
            labels, current = present(self.labels), self.labels
        if not labels.labelled().images:
            raise InputError("There is nothing to learn from yet. Label a picture first.")
        job = labels, self._options, self._gathered, self.results
        format = output_format(self.results, format)
        self._trainer.start_finish(partial(results.finish, *job, format, smooth))
        self._finished = current

    def stop_finish(self) -> None:
        """Stop predicting. Finishing again on the same labels resumes it."""
        self._trainer.stop_finish()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until all background work is done. False if ``timeout`` seconds ran out first."""
        return self._trainer.wait(timeout)

    def status(self) -> Status:
        trainer, model = self._trainer, self._model
        with self._changing():
            audited = trainer.suspects
            found = (one for one, label in audited or () if self._decisions.is_open(one, label))
            numbered = ((self.pictures.number(one.image), one) for one in found)
            suspects = [(number, one) for number, one in numbered if number is not None]
            return Status(
                sorted(self._labelled),
                sorted(self._skipped - self._labelled),
                model.detector.summary.images if model else 0,
                trainer.activity,
                trainer.problem,
                sorted(trainer.curve.items()),
                None if audited is None else suspects,
                replace(trainer.finish, outdated=self._finished not in (None, self.labels)),
                sorted(self._numbers(self._decisions.disputes())),
            )

    @property
    def _model(self) -> jobs.InterimModel | None:
        """The latest model, unless it is of other points."""
        model = self._trainer.model
        return model if model and model.skeleton.names == self.skeleton.names else None

    @contextmanager
    def _changing(self, names: Sequence[str] | None = None) -> Iterator[None]:
        """Hold the labels as they are on disk, provided that their points are called ``names``."""
        with self._lock:
            self._sync()
            if names is not None and tuple(names) != self.skeleton.names:
                raise ConflictError("The points have been changed meanwhile. Look at them again.")
            yield
            self._sync()

    def _sync(self) -> None:
        """Bring everything in line with the label file, whoever changed it."""
        self._decisions.refresh()
        if self._synced_skips is not (skipped := self._decisions.notes.skipped):
            self._synced_skips, self._skipped = skipped, self._numbers(skipped)
        if self._synced is not self.labels:
            self._synced, usable = self.labels, present(self.labels).labelled()
            # In this order, a video is read once rather than once for each frame.
            usable.images.sort(key=lambda one: (str(one.source.path), one.source.frame or 0))
            self._labelled = self._numbers(image.source for image in usable)
            if self._learn:
                self._trainer.learn(usable, self._labelled | self._skipped)

    def _keep_curve(self, curve: dict[int, float]) -> None:
        with self._lock, suppress(InputError):  # The next change of a label reports the cause.
            self._decisions.home.require()
            self._decisions.notes.curve = curve
            self._decisions.notes.save()

    def _decoded(self, number: int) -> TiledImage:
        return TiledImage(self.pictures.pixels(number))

    def _source(self, number: int) -> ImageSource:
        if not 0 <= number < len(self.pictures):
            raise InputError(f"There is no picture {number}. Use 0 to {len(self.pictures) - 1}.")
        return self.pictures[number]

    def _numbers(self, sources: Iterable[ImageSource]) -> set[int]:
        return {number for number in map(self.pictures.number, sources) if number is not None}


def _bisection_order(count: int) -> Iterator[int]:
    """Every number below ``count``, each in the middle of a largest gap left by those before."""
    yield 0
    for power in reversed(range(count.bit_length())):
        yield from range(2**power, count, 2 ** (power + 1))
