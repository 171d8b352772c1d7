"""The user's decisions on each picture, which are saved as they are made and can be taken back."""

import logging
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.pose import Pose
from partwise.data.skeleton import Skeleton
from partwise.support.errors import InputError, listing
from partwise.tasks.labelling.audit import Suspect
from partwise.tasks.labelling.origin import Dispute, merge
from partwise.tasks.labelling.reshaping import PointChange
from partwise.tasks.labelling.saved_state import SavedState
from partwise.tasks.labelling.store import (
    ConflictError,
    Home,
    LabelStore,
    revision_of,
    revision_of_objects,
)
from partwise.tasks.prediction.inputs import image_key

log = logging.getLogger(__name__)


@dataclass
class _Before:
    """How a picture stood before a decision, and the revisions that the decision confirmed."""

    image: LabelledImage | None
    skipped: bool
    dispute: Dispute | None
    confirmed: frozenset[str] = frozenset()


class Decisions:
    """The labels and the notes on them. Whoever uses it holds ``lock``, and calls `refresh`."""

    def __init__(self, path: Path, images: Path | None = None) -> None:
        self.home, self.notes = Home(path.parent), SavedState(path)
        self.lock, self.path = threading.RLock(), path
        self._store = LabelStore(path, images)
        self._disputes: dict[object, Dispute] = {}
        self._history: dict[object, list[_Before]] = {}
        #: What revisions became when the points were changed, which is no conflict.
        self._reshaped: dict[str, str] = {}
        self._ids: dict[str, int] = {}
        self._last_id = 0

    @property
    def labels(self) -> Labels:
        return self._store.labels

    def refresh(self) -> None:
        self.home.require()
        self._store.refresh()

    def get(self, source: ImageSource) -> LabelledImage | None:
        return self._store.get(source)

    def start_from(self, original: Labels) -> None:
        """Take up a file's labels. Of predictions, only the points' names are taken."""
        if original.predicted:
            self.start_with(original.skeleton)
            return
        merged = merge(self._store, self.notes, original)
        self._disputes = merged.disputes
        if merged.updated:
            log.warning(
                "Took up the changes to %d pictures in %s.", merged.updated, original.origin
            )
        if names := [dispute.name for dispute in merged.disputes.values()]:
            log.warning(
                "Both %s and an edit here have changed %s. The page asks which to keep.",
                original.origin,
                listing(names),
            )

    def start_with(self, skeleton: Skeleton) -> None:
        """Use these points, unless there are some already."""
        if not self.labels.skeleton.names:
            self._store.adopt(Labels(skeleton, []))
            self.notes.save()

    def point_ids(self) -> list[int]:
        for name in self.labels.skeleton.names:
            if name not in self._ids:
                self._ids[name] = self._last_id = self._last_id + 1
        return [self._ids[name] for name in self.labels.skeleton.names]

    def reshape(self, change: PointChange, skeleton: Skeleton) -> None:
        """Change the points of every label, and of all that refers to one."""
        old, notes = self.labels, self.notes
        new = replace(change.labels(old), skeleton=skeleton)
        self._store.replace_all(new)
        revisions = {}
        for before, after in zip(old, new, strict=True):
            revisions[revision_of(before)] = revision_of(after)
            for one, other in zip(before.instances, after.instances, strict=True):
                revisions[revision_of_objects([one])] = revision_of_objects([other])
        self._reshaped = {was: revisions.get(now, now) for was, now in self._reshaped.items()}
        self._reshaped |= revisions
        self._ids = {now: self._ids[was] for was in self._ids if (now := change.renamed.get(was))}
        for step in (step for steps in self._history.values() for step in steps):
            step.image, step.dispute = step.image and change.image(step.image), None
        for key, dispute in self._disputes.items():
            self._disputes[key] = replace(dispute, theirs=change.image(dispute.theirs))
        notes.copies = {revisions[one] for one in notes.copies if one in revisions}
        notes.confirmed = {revisions[one] for one in notes.confirmed if one in revisions}
        earlier = {was: now and change.renamed.get(now) for was, now in notes.renamed.items()}
        known = set(notes.renamed.values())
        notes.renamed = {was: now for was, now in change.renamed.items() if was not in known}
        notes.renamed |= earlier
        notes.save()

    def accept(
        self,
        blank: LabelledImage,
        objects: list[Instance],
        revision: str,
        checked: Iterable[tuple[Suspect, LabelledImage]] = (),
    ) -> str:
        """Save the label of the picture that ``blank`` describes, with its size and details.

        It also notes that the user has seen the suspects ``checked`` in it.
        """
        source = blank.source
        before = self._before(source, revision)
        old = before.image or blank
        # An object that was not touched keeps all that its file said of it.
        untouched = {revision_of_objects([one]): one for one in old.objects}
        objects = [untouched.pop(revision_of_objects([one]), one) for one in objects]
        unplaced = [one for one in old.instances if not one.located.any()]
        new = replace(old, instances=objects + unplaced, size=blank.size)
        if revision_of(new) != revision_of(before.image) or not self.path.exists():
            self._store.put(new)
        seen = (_suspected(suspect, label) for suspect, label in checked)
        before.confirmed = frozenset(seen) & _revisions(new) - self.notes.confirmed
        self._note(source, before, skipped=before.skipped)
        return revision_of(new)

    def skip(self, source: ImageSource) -> None:
        before = self._before(source, revision := revision_of(self.get(source)))
        self._note(source, replace(before, dispute=None), skipped=before.skipped or not revision)

    def remove(self, source: ImageSource, revision: str) -> None:
        before = self._before(source, revision)
        if before.image is not None:
            self._store.remove(source)
            self._note(source, before, skipped=True)

    def take_back(self, source: ImageSource, revision: str) -> str:
        """Undo the latest decision on a picture, and return its revision from before that."""
        key, now = image_key(source), self._before(source, revision)
        if not self._history.get(key):
            raise InputError(f"There is nothing to take back for {source}.")
        before = self._history[key][-1]
        if revision_of(before.image) != revision_of(now.image):
            self.restore(source, before.image)
        self._history[key].pop()
        self.notes.confirmed -= before.confirmed
        if before.dispute is not None and self.notes.origin is not None:
            self._disputes[key] = before.dispute
            self.notes.origin.digests[before.dispute.name] = "disputed"
        self._set_skipped(source, before.skipped)
        self.notes.save()
        return revision_of(before.image)

    def restore(self, source: ImageSource, image: LabelledImage | None) -> None:
        """Make ``image`` the picture's label, or have none, without that being a decision."""
        if image is None:
            self._store.remove(source)
        else:
            self._store.put(image)

    def disputes(self) -> list[ImageSource]:
        return [dispute.theirs.source for dispute in self._disputes.values()]

    def disputed(self, source: ImageSource) -> list[Instance] | None:
        dispute = self._disputes.get(image_key(source))
        return None if dispute is None else dispute.theirs.objects

    def is_open(self, suspect: Suspect, audited: LabelledImage) -> bool:
        """Whether what the audit found is still in its place, and has not been confirmed."""
        revision, image = _suspected(suspect, audited), self.get(suspect.image)
        if image is None or len(image.objects) != len(audited.objects):
            return False
        named = set(suspect.parts) <= set(self.labels.skeleton.names)
        return named and _suspected(suspect, image) == revision not in self.notes.confirmed

    def _before(self, source: ImageSource, revision: str) -> _Before:
        image, key = self.get(source), image_key(source)
        if revision_of(image) not in (revision, self._reshaped.get(revision)):
            raise ConflictError(
                f"The label of {source} has changed since you opened it. Look at it again."
            )
        return _Before(image, key in map(image_key, self.notes.skipped), self._disputes.get(key))

    def _note(self, source: ImageSource, before: _Before, skipped: bool) -> None:
        self._history.setdefault(image_key(source), []).append(before)
        self.notes.confirmed |= before.confirmed
        if before.dispute is not None and self.notes.origin is not None:
            del self._disputes[image_key(source)]
            self.notes.origin.digests[before.dispute.name] = before.dispute.digest
        if skipped != before.skipped:
            self._set_skipped(source, skipped)
        if skipped != before.skipped or before.confirmed or before.dispute:
            self.notes.save()

    def _set_skipped(self, source: ImageSource, skipped: bool) -> None:
        others = [one for one in self.notes.skipped if image_key(one) != image_key(source)]
        self.notes.skipped = others + [source] * skipped


def as_label(accepted: Instance | Pose, points: int) -> Instance:
    """The object as a label. A model's guess for a hidden point is dropped: nobody checked it."""
    one = accepted.as_instance() if isinstance(accepted, Pose) else accepted
    xy, visible = np.array(one.xy, float), np.array(one.visible, bool)
    if xy.shape != (points, 2) or visible.shape != (points,) or np.isinf(xy).any():
        raise InputError(f"A label needs (x, y) or NaN for each of the {points} named points.")
    xy[np.isnan(xy).any(axis=1) | (~visible & (one.confidence is not None))] = np.nan
    return Instance(xy, visible & ~np.isnan(xy[:, 0]), one.box, one.identity)


def _suspected(suspect: Suspect, image: LabelledImage) -> str:
    """The revision of the object that a suspect is about, or of the whole label."""
    objects: Sequence[Instance] = image.objects
    which = suspect.instance
    return revision_of_objects(objects if which is None else objects[which : which + 1])


def _revisions(image: LabelledImage) -> set[str]:
    return {revision_of(image), *(revision_of_objects([one]) for one in image.objects)}
