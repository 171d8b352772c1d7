"""Labelling a set of images with a model's help."""

import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.detector.hints import Hints
from partwise.formats import output_format
from partwise.formats.common.image_files import named_from
from partwise.support.errors import InputError
from partwise.support.files import file_identity
from partwise.support.limits import require_points
from partwise.support.threads import one_blas_thread
from partwise.tasks.labelling import jobs
from partwise.tasks.labelling.audit import Suspect
from partwise.tasks.labelling.inputs import (
    RESULTS_FOLDER,
    missing_images_message,
    open_inputs,
    present,
)
from partwise.tasks.labelling.saved_state import SavedState
from partwise.tasks.labelling.store import FILE_NAME, ConflictError, LabelStore, revision_of
from partwise.tasks.labelling.tiles import TiledImage
from partwise.tasks.labelling.trainer import Activity, BackgroundTrainer, Finish
from partwise.tasks.prediction.inputs import PathLike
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
    """

    labelled: list[int]
    skipped: list[int]
    learned_from: int
    activity: Activity | None
    problem: str | None
    curve: list[tuple[int, float]]
    suspects: list[tuple[int, Suspect]] | None
    finish: Finish


class Session(AbstractContextManager["Session"]):
    """Images, their accepted labels, and a model that follows those. Threads may share one.

    Images are numbered from 0. Labels are kept in ``partwise-labels.json``, and a later session
    on the same folder continues from it. Use it in a ``with`` block, or `close` it.

    Parameters
    ----------
    inputs
        Folders, images, videos and at most one label file, which is never changed.
    out
        The folder for the labels and results; by default the first input, or the one it is in.
    options
        For the final model. Those that help meanwhile use classic features and less effort.
    learn, audit
        Whether to train in the background, and whether also to look for mistakes in the labels.

    Attributes
    ----------
    problems
        A message for each input that was left out.
    """

    def __init__(
        self,
        inputs: PathLike | Iterable[PathLike],
        *,
        out: PathLike | None = None,
        images: PathLike | None = None,
        category: str | None = None,
        options: Options | None = None,
        learn: bool = True,
        audit: bool = True,
    ) -> None:
        opened = open_inputs(inputs, out, images, category)
        self.path = opened.folder / FILE_NAME
        self.results = opened.folder / RESULTS_FOLDER
        self.pictures, self.problems = opened.catalogue, opened.problems
        self._gathered = opened.gathered
        self._options, self._learn = options or Options(), learn
        self._lock = threading.RLock()
        self._tiled_images = lru_cache(_CACHED_IMAGES)(TiledImage)
        self._saved_state = SavedState(opened.folder)
        self._skipped = self._numbers(self._saved_state.skipped)
        self._unreadable: set[int] = set()
        self._proposals: dict[int | None, list[Instance]] = {}

        original = opened.original
        own = bool(original and file_identity(original.path or Path()) == file_identity(self.path))
        self._store = LabelStore(self.path, Path(images) if own and images else None)
        self._original = None if own else original
        if not own:
            self.problems += missing_images_message(self._store.labels)
        if self._original is not None:
            self._start_from(self._original)

        self._trainer = BackgroundTrainer(
            self.pictures, self._options, self._saved_state.curve, self._keep_curve, audit
        )
        self._synced: Labels | None = None
        self._sync()

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop learning. Every accepted label is already on disk."""
        self._trainer.close()

    @property
    def labels(self) -> Labels:
        """Everything that has been accepted."""
        return self._store.labels

    @property
    def skeleton(self) -> Skeleton:
        """It has no names until `name_points` or a label file gives them."""
        return self._store.labels.skeleton

    def name_points(self, names: Sequence[str], replacing: Sequence[str] | None = None) -> None:
        """Set the names. Once there are labels, points can only be renamed where they stand.

        If the names are not now ``replacing``, this raises `ConflictError`.
        """
        require_points("The list of names", len(names))
        if not names or not all(name.strip() for name in names):
            raise InputError("A point has no name. Give each one, and name at least one.")
        with self._lock:
            self._sync()
            self._require_names(replacing)
            old = self.skeleton
            if tuple(names) == old.names:
                return
            if self._original is not None:
                raise InputError(f"The names come from {self._original.origin}. Change them there.")
            if not any(image.instances for image in self.labels):
                skeleton = Skeleton(tuple(names), category=old.category)
            elif len(names) != len(old) or any(
                name in old.names and name != was
                for name, was in zip(names, old.names, strict=True)
            ):
                raise InputError(
                    f"Pictures are already labelled with these {len(old)} points, so they can be "
                    "renamed but not added, removed or moved. For other points, use another --out."
                )
            else:
                skeleton = replace(old, names=tuple(names))
            self._store.name(skeleton)
            self._sync()

    def title(self, number: int) -> str:
        """The image's path below the folder of the labels, or else its end, and its frame."""
        (image,) = named_from(self.path.parent, [LabelledImage(self._source(number))])
        steps = image.source.name.split("/")
        return str(replace(image.source, name="/".join(steps[-2:] if ".." in steps else steps)))

    def tiled(self, number: int) -> TiledImage:
        """The decoded image."""
        return self._tiled_images(self._source(number))

    def label(self, number: int) -> tuple[list[Instance], str]:
        """The image's accepted objects, and the revision to name when replacing them."""
        with self._lock:
            self._sync()
            image = self._store.get(self._source(number))
        return image.objects if image else [], revision_of(image)

    def propose(self, number: int) -> list[Instance]:
        """The objects that the latest model finds; none if there is no model yet."""
        if (model := self._model) is None:
            return self._proposals.get(number, [])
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
            return jobs.first_unmatched(self._proposals.get(number, []), others)
        with one_blas_thread():
            return model.pose(tiled.scored(model.detector), hints, others)

    def accept(
        self,
        number: int,
        objects: Sequence[Instance | Pose],
        revision: str = "",
        names: Sequence[str] | None = None,
    ) -> str:
        """Save ``objects`` as the image's label, and return its new revision.

        Raises `ConflictError`, and saves nothing, unless the label that it replaces is still at
        ``revision`` and the points are still called ``names``.
        """
        source, size = self._source(number), self.tiled(number).size
        with self._lock:
            self._sync()
            self._require_names(names)
            old = self._replaced(source, revision) or LabelledImage(source)
            accepted = [_as_label(one, len(self.skeleton)) for one in objects]
            if not accepted or not all(one.located.any() for one in accepted):
                raise InputError("An object has no points placed. Place some, or skip the picture.")
            unplaced = [one for one in old.instances if not one.located.any()]
            new = replace(old, instances=accepted + unplaced, size=size)
            unchanged = revision_of(new) == revision
            if not (unchanged and self.path.exists()):
                self._store.put(new)
                self._sync()
            if unchanged and number in dict(self._open_suspects(self._trainer.suspects or [])):
                self._saved_state.confirmed.add(revision)
                self._saved_state.save()
            return revision_of(new)

    def skip(self, number: int) -> None:
        """Never suggest this image again. A label that it has is kept."""
        with self._lock:
            if number not in self._skipped and number not in self._labelled:
                self._note_skipped(number)

    def remove(self, number: int, revision: str) -> None:
        """Delete the image's label, if it is still at ``revision``, and skip the image."""
        with self._lock:
            self._sync()
            if self._replaced(source := self._source(number), revision) is not None:
                self._note_skipped(number)
                self._store.remove(source)
                self._sync()

    def next(self, after: int | None = None) -> int | None:
        """The readable image most worth labelling, other than ``after``; None if none is left.

        That is the latest model's suggestion. Before there is one, it spreads over the input.
        """
        while (number := self.upcoming(after)) is not None:
            try:
                self.tiled(number)
            except InputError as error:
                self._unreadable.add(number)
                self.problems.append(str(error))
            else:
                break
        return number

    def upcoming(self, after: int | None = None) -> int | None:
        """What `next` would try first."""
        done = (self._labelled, self._skipped, self._unreadable, {after})
        order = chain(self._trainer.queue, _bisection_order(len(self.pictures)))
        return next((n for n in order if not any(n in some for some in done)), None)

    def finish(self, format: str = "coco", *, smooth: bool = False) -> None:
        """Start training the final model and predicting every image, into ``results``.

        A labelled image gets its label, exactly as it was accepted.
        """
        with self._lock:
            self._sync()
            labels = present(self.labels)
        if not labels.labelled().images:
            raise InputError("There is nothing to learn from yet. Label a picture first.")
        format = output_format(self.results, format)
        self._trainer.start_finish(
            partial(
                jobs.finish, labels, self._options, self._gathered, self.results, format, smooth
            )
        )

    def stop_finish(self) -> None:
        """Stop predicting. Finishing again on the same labels resumes it."""
        self._trainer.stop_finish()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until all background work is done. False if ``timeout`` seconds ran out first."""
        return self._trainer.wait(timeout)

    def status(self) -> Status:
        trainer, model = self._trainer, self._model
        with self._lock:
            self._sync()
            return Status(
                sorted(self._labelled),
                sorted(self._skipped - self._labelled),
                model.detector.summary.images if model else 0,
                trainer.activity,
                trainer.problem,
                sorted(trainer.curve.items()),
                None if trainer.suspects is None else list(self._open_suspects(trainer.suspects)),
                trainer.finish,
            )

    @property
    def _model(self) -> jobs.InterimModel | None:
        """The latest model, unless it is of other points."""
        model = self._trainer.model
        return model if model and len(model.skeleton) == len(self.skeleton) else None

    def _start_from(self, original: Labels) -> None:
        """Start from a label file. If it holds predictions, propose them until there is a model."""
        numbered = {self.pictures.number(image.source): image for image in original.labelled()}
        if original.predicted:
            self._proposals = {number: image.objects for number, image in numbered.items()}
        images = [] if original.predicted else original.labelled().images
        kept = (one for one in images if self.pictures.number(one.source) not in self._skipped)
        self._store.adopt(original, kept)

    def _sync(self) -> None:
        """Bring everything in line with the label file, whoever changed it."""
        self._store.refresh()
        if self._synced is not self.labels:
            self._synced, usable = self.labels, present(self.labels).labelled()
            # In this order, a video is read once rather than once for each frame.
            usable.images.sort(key=lambda one: (str(one.source.path), one.source.frame or 0))
            self._labelled = self._numbers(image.source for image in usable)
            if self._learn:
                self._trainer.learn(usable, self._labelled | self._skipped)

    def _open_suspects(self, suspects: list[tuple[Suspect, str]]) -> Iterator[tuple[int, Suspect]]:
        for suspect, revision in suspects:
            number = self.pictures.number(suspect.image)
            unchanged = revision == revision_of(self._store.get(suspect.image))
            if number is not None and unchanged and revision not in self._saved_state.confirmed:
                yield number, suspect

    def _replaced(self, source: ImageSource, revision: str) -> LabelledImage | None:
        if revision_of(image := self._store.get(source)) != revision:
            raise ConflictError(
                f"The label of {source} has changed since you opened it. Look at it again."
            )
        return image

    def _require_names(self, names: Sequence[str] | None) -> None:
        if names is not None and tuple(names) != self.skeleton.names:
            raise ConflictError("The points have been renamed meanwhile. Look at them again.")

    def _note_skipped(self, number: int) -> None:
        self._saved_state.skipped.append(self._source(number))
        self._saved_state.save()
        self._skipped = self._skipped | {number}

    def _keep_curve(self, curve: dict[int, float]) -> None:
        with self._lock:
            self._saved_state.curve = curve
            self._saved_state.save()

    def _source(self, number: int) -> ImageSource:
        if not 0 <= number < len(self.pictures):
            raise InputError(f"There is no picture {number}. Use 0 to {len(self.pictures) - 1}.")
        return self.pictures[number]

    def _numbers(self, sources: Iterable[ImageSource]) -> set[int]:
        return {number for number in map(self.pictures.number, sources) if number is not None}


def _as_label(accepted: Instance | Pose, points: int) -> Instance:
    """The object as a label. A model's guess for a hidden point is dropped: nobody checked it."""
    one = accepted.as_instance() if isinstance(accepted, Pose) else accepted
    xy, visible = np.array(one.xy, float), np.array(one.visible, bool)
    if xy.shape != (points, 2) or visible.shape != (points,) or np.isinf(xy).any():
        raise InputError(f"A label needs (x, y) or NaN for each of the {points} named points.")
    xy[np.isnan(xy).any(axis=1) | (~visible & (one.confidence is not None))] = np.nan
    return Instance(xy, visible & ~np.isnan(xy[:, 0]), one.box, one.identity)


def _bisection_order(count: int) -> Iterator[int]:
    """Every number below ``count``, each in the middle of a largest gap left by those before."""
    yield 0
    for power in reversed(range(count.bit_length())):
        yield from range(2**power, count, 2 ** (power + 1))
