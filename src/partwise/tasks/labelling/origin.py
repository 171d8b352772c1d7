"""Keeping the labels in step with the file that they started from.

It is a three-way merge by picture. The opened file wins wherever the label here is only a copy of
it, and an edit made here wins wherever the file has not changed.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import read_labels
from partwise.formats.common.image_files import named_from
from partwise.formats.deeplabcut.config import FRAMES, is_collected
from partwise.formats.deeplabcut.pictures import placed
from partwise.support.errors import InputError, listing
from partwise.tasks.labelling.reshaping import PointChange, label_counts
from partwise.tasks.labelling.saved_state import Origin, SavedState
from partwise.tasks.labelling.store import LabelStore, by_image, revision_of
from partwise.tasks.prediction.inputs import image_key

#: Some formats round what they save.
_SAME_PLACE = 0.01


@dataclass(frozen=True)
class Dispute:
    """The file's label of a picture that was edited here too. It has no objects if removed."""

    theirs: LabelledImage
    name: str
    digest: str


@dataclass
class Merge:
    """What opening the file did.

    Attributes
    ----------
    updated
        How many labels here gave way to the file's.
    """

    updated: int = 0
    disputes: dict[object, Dispute] = field(default_factory=dict)


def origin_of(labels: Labels, folder: Path) -> Origin:
    """How the notes in ``folder`` name the file that ``labels`` were read from."""
    path = Path(os.path.abspath(labels.origin))  # noqa: PTH100  (this keeps links)
    (file,) = named_from(folder, [LabelledImage(ImageSource(path.name, path))])
    return Origin(file.source.name, labels.skeleton.category)


def is_same_origin(first: Origin, second: Origin) -> bool:
    def key(origin: Origin) -> object:
        path = Path(os.path.normcase(origin.path))
        # DeepLabCut keeps each table twice, as .csv and as .h5.
        return path.with_suffix("") if is_collected(path.name) else path, origin.category

    return key(first) == key(second)


def merge(store: LabelStore, notes: SavedState, original: Labels) -> Merge:
    """Bring ``store`` up to date with ``original``, and note what was taken from it."""
    folder, earlier = store.path.parent, notes.origin
    skeleton = _merged_skeleton(store, notes, original)
    ours = by_image(store.labels)
    copies = {key for key, image in ours.items() if revision_of(image) in notes.copies}
    our_change = PointChange.by_name(store.labels.skeleton, skeleton.names)
    ours = {key: our_change.image(image) for key, image in ours.items()}
    their_change = PointChange.by_name(original.skeleton, skeleton.names, notes.renamed)
    listed, skipped = by_image(original), set(map(image_key, notes.skipped))
    for key, moved in _written_back(original, [ours[key] for key in ours if key not in listed]):
        target = image_key(moved.source)
        if target in listed and (target in copies or target not in ours):
            ours[target] = replace(moved, source=listed[target].source)
            copies.discard(target)
            del ours[key]
    for key in ours.keys() - listed.keys():
        if ours[key].source.found:
            listed[key] = replace(ours[key], instances=[])

    origin, outcome = origin_of(original, folder), Merge()
    origin.names, notes.copies = list(original.skeleton.names), set()
    titles = (str(image.source) for image in named_from(folder, listed.values()))
    for (key, image), name in zip(listed.items(), titles, strict=True):
        mine, theirs = ours.get(key), their_change.image(image)
        before = earlier.digests.get(name, "") if earlier else None
        digest = _digest(image, original.skeleton)
        changed = digest != (before or "")
        if mine is None:
            removed = key in skipped and store.path.exists() and not (earlier and changed)
            take = not removed
        else:
            take = key in copies or not mine.objects or _agree(mine, theirs)
        if not take and mine is not None:
            ours[key] = replace(theirs, instances=mine.instances, size=mine.size)
            if changed:
                outcome.disputes[key] = Dispute(theirs, name, digest)
                digest = before or ""
        elif take and theirs.objects:
            outcome.updated += mine is not None and not _agree(mine, theirs)
            if mine is not None and mine.objects and not (key in copies and changed):
                # It was written back, perhaps to a format that holds less.
                theirs = replace(theirs, instances=mine.instances)
            ours[key] = theirs
            notes.copies.add(revision_of(theirs))
        elif take and mine is not None and mine.objects:
            outcome.updated += 1
            del ours[key]
        if digest:
            origin.digests[name] = digest

    notes.origin = origin
    flips = their_change.flip_indices(original.flip_indices)
    flips = flips or our_change.flip_indices(store.labels.flip_indices)
    store.adopt(Labels(skeleton, list(ours.values()), flip_indices=flips))
    notes.save()
    return outcome


def require_current(path: Path, target: Path) -> None:
    """Refuse to write the page's labels back over a correction that the page has not seen."""
    origin = SavedState(path).origin
    if origin is None or not (file := (path.parent / origin.path).resolve()).exists():
        return
    project = file.parent if (file.parent / FRAMES).is_dir() else file
    if not (file.is_relative_to(target.resolve()) or target.resolve().is_relative_to(project)):
        return
    original, ours = read_labels(file, category=origin.category, partial=True), LabelStore(path)
    change = PointChange.by_name(original.skeleton, ours.labels.skeleton.names)
    listed = list(by_image(original).values())
    stale = [
        name
        for image, named in zip(listed, named_from(path.parent, listed), strict=True)
        if _digest(image, original.skeleton) != origin.digests.get(name := str(named.source), "")
        and (mine := ours.get(image.source))
        and not _agree(mine, change.image(image))
    ]
    if stale:
        raise InputError(
            f"{file} has newer labels than {path} for {listing(stale)}. "
            "Open it with 'partwise label' again to take them up, then convert."
        )


def _written_back(
    original: Labels, images: list[LabelledImage]
) -> Iterator[tuple[object, LabelledImage]]:
    """Those that a DeepLabCut project now has its own copy of: the old key, and that copy's label.

    A frame that was labelled in its video would otherwise undo later corrections of the copy.
    """
    path = Path(original.origin)
    root = path if path.is_dir() else path.parent
    if (root / FRAMES).is_dir():
        for picture in placed(root, [image for image in images if image.objects], []):
            if not picture.is_new:
                copy = replace(picture.image, source=ImageSource(picture.row, picture.file))
                yield image_key(picture.image.source), copy


def _merged_skeleton(store: LabelStore, notes: SavedState, original: Labels) -> Skeleton:
    """The file's points, with any that only edits here place; or ours, if they were edited."""
    ours, theirs = store.labels.skeleton, original.skeleton
    if notes.origin is None:
        if store.labels.images and set(ours.names) != set(theirs.names):
            raise InputError(
                f"{store.path} labels {listing(ours.names)}, but {original.origin} has "
                f"{listing(theirs.names)}. Choose another folder with --out."
            )
        notes.renamed = {}
        if theirs.edges or set(ours.names) != set(theirs.names):
            return theirs
        return replace(PointChange.by_name(ours, theirs.names).skeleton, category=theirs.category)
    if notes.renamed and theirs.names == ours.names != tuple(notes.origin.names):
        notes.renamed = {name: name for name in ours.names}  # They have been written back.
    if notes.renamed:
        return _with_names(ours, [notes.renamed.get(name, name) for name in theirs.names])
    edited = (image for image in store.labels if revision_of(image) not in notes.copies)
    return _with_names(theirs, [name for name, n in label_counts(ours, edited).items() if n])


def _with_names(skeleton: Skeleton, names: Iterable[str | None]) -> Skeleton:
    more = dict.fromkeys([*skeleton.names, *filter(None, names)])
    return PointChange.by_name(skeleton, more).skeleton


def _digest(image: LabelledImage, skeleton: Skeleton) -> str:
    """Of a label's points by name, so that it outlasts the file's gaining or reordering some."""
    objects = [
        (one.identity, sorted(_named_points(skeleton.names, one.xy, one.visible)))
        for one in image.objects
    ]
    return hashlib.sha256(ascii(objects).encode()).hexdigest()[:16] if objects else ""


def _named_points(names: Sequence[str], xy: np.ndarray, visible: np.ndarray) -> list[tuple]:
    points = zip(names, xy.round(2).tolist(), visible.tolist(), strict=True)
    return [point for point in points if not np.isnan(point[1][0])]


def _agree(first: LabelledImage, second: LabelledImage) -> bool:
    """Whether they show the same points, with the objects in any order."""
    if len(first.objects) != len(second.objects):
        return False
    return all(
        any(
            (one.identity == other.identity or None in (one.identity, other.identity))
            and (other.visible >= one.visible).all()
            and (one.located >= other.visible).all()
            and np.allclose(one.xy[other.visible], other.xy[other.visible], 0, _SAME_PLACE)
            for other in second.objects
        )
        for one in first.objects
    )
