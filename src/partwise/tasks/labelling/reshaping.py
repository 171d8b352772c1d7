"""Changing the points of labels that exist: renaming, adding, removing and reordering."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from partwise.data.labels import Instance, LabelledImage, Labels
from partwise.data.pose import reordered
from partwise.data.skeleton import Skeleton


@dataclass(frozen=True)
class PointChange:
    """From the points of ``old`` to those called ``names``.

    Attributes
    ----------
    was
        For each of ``names``, its name in ``old``; None for a new point.
    """

    old: Skeleton
    names: tuple[str, ...]
    was: tuple[str | None, ...]

    @staticmethod
    def by_name(
        old: Skeleton, names: Iterable[str], renamed: Mapping[str, str | None] | None = None
    ) -> "PointChange":
        """Each point keeps its name or takes the one in ``renamed``, where None removes it."""
        names = tuple(names)
        sources = {(renamed or {}).get(name, name): name for name in reversed(old.names)}
        return PointChange(old, names, tuple(map(sources.get, names)))

    @staticmethod
    def guessed(old: Skeleton, names: Sequence[str]) -> "PointChange":
        """By name, except that a new name in the very place of one that has gone renames it."""
        places = zip(old.names, names, strict=False) if len(names) == len(old) else ()
        renamed = {was: now for was, now in places if was not in names and now not in old.names}
        return PointChange.by_name(old, names, renamed)

    @cached_property
    def renamed(self) -> dict[str, str | None]:
        """What each old point is called now; None if it is removed."""
        now = dict(zip(self.was, self.names, strict=True))
        return {name: now.get(name) for name in self.old.names}

    @cached_property
    def skeleton(self) -> Skeleton:
        """With the edges and sticks of which both ends are left."""
        now = {self.old.index(was): index for index, was in enumerate(self.was) if was is not None}
        return replace(
            self.old,
            names=self.names,
            edges=tuple((now[a], now[b]) for a, b in self.old.edges if a in now and b in now),
            sticks=tuple(
                (name, now[a], now[b]) for name, a, b in self.old.sticks if a in now and b in now
            ),
        )

    def instance(self, one: Instance) -> Instance:
        return reordered(one, self._old_by_place, self._new_by_place)

    def image(self, image: LabelledImage) -> LabelledImage:
        return replace(image, instances=list(map(self.instance, image.instances)))

    def labels(self, labels: Labels) -> Labels:
        images, flips = list(map(self.image, labels)), self.flip_indices(labels.flip_indices)
        return replace(labels, skeleton=self.skeleton, images=images, flip_indices=flips)

    def flip_indices(self, old: tuple[int, ...]) -> tuple[int, ...]:
        """The left-right pairs, unless a point is new or has lost its partner."""
        partners = dict(zip(self.old.names, (self.old.names[i] for i in old), strict=False))
        now = [self.renamed.get(partners.get(was or "", "")) for was in self.was]
        return tuple(self.names.index(name) for name in now if name) if all(now) else ()

    @cached_property
    def _old_by_place(self) -> Skeleton:
        return Skeleton(tuple(map(str, range(len(self.old)))))

    @cached_property
    def _new_by_place(self) -> Skeleton:
        places = (
            f"new {index}" if was is None else str(self.old.index(was))
            for index, was in enumerate(self.was)
        )
        return Skeleton(tuple(places))


def label_counts(skeleton: Skeleton, images: Iterable[LabelledImage]) -> dict[str, int]:
    """In how many objects each point has a position."""
    located = [one.located for image in images for one in image.instances]
    counts = np.reshape(located, (len(located), len(skeleton))).sum(axis=0, dtype=int)
    return dict(zip(skeleton.names, counts.tolist(), strict=True))


def placed_points(labels: Labels) -> Labels:
    """Without the points that no label places, which cannot be learned."""
    placed = [name for name, count in label_counts(labels.skeleton, labels).items() if count]
    if len(placed) == len(labels.skeleton):
        return labels
    return PointChange.by_name(labels.skeleton, placed).labels(labels)
