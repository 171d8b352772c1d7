"""The accepted labels, in a COCO file that is whole and current after every change."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import coco, read_labels
from partwise.formats.common.image_files import named_from
from partwise.formats.common.requests import WriteRequest
from partwise.support.errors import InputError, listing
from partwise.support.files import file_stamp
from partwise.tasks.prediction.inputs import image_key

FILE_NAME = "partwise-labels.json"


class ConflictError(InputError):
    """Someone else changed what was about to be replaced."""


def revision_of(image: LabelledImage | None) -> str:
    """A hash of the points, stable between runs. Empty for no label."""
    if image is None or not image.objects:
        return ""
    points = np.array([np.column_stack([one.xy, one.visible]) for one in image.objects], float)
    return hashlib.sha256(np.nan_to_num(points).tobytes()).hexdigest()[:16]


class LabelStore:
    """Labels by image. A change reaches memory only once it is on disk. Not for threads to share.

    Attributes
    ----------
    labels
        Replaced, never altered, so that others may keep it. It includes the file's images that
        are missing or belong to other runs.
    """

    def __init__(self, path: Path, images: Path | None = None) -> None:
        self.path, self._images_folder = path, images
        self._stamp: object = None
        self._hold(Skeleton(()), {})
        self.refresh()

    def refresh(self) -> None:
        """Take up what another program has written to the file, so as never to write over it."""
        stamp = file_stamp(self.path)
        if stamp is None or stamp == self._stamp:
            return
        labels = read_labels(self.path, images=self._images_folder)
        if labels.predicted:
            raise InputError(f"{self.path} holds predictions, not labels. Give it another name.")
        self._hold(labels.skeleton, _by_image(labels))
        self._stamp = stamp

    def get(self, source: ImageSource) -> LabelledImage | None:
        return self._by_key.get(image_key(source))

    def adopt(self, original: Labels, images: Iterable[LabelledImage]) -> None:
        """Add another file's ``images`` where there is no label yet, to be saved with the next."""
        skeleton = self.labels.skeleton if self.labels.images else original.skeleton
        if skeleton.names != original.skeleton.names:
            raise InputError(
                f"{self.path} labels {listing(skeleton.names)}, but {original.origin} has "
                f"{listing(original.skeleton.names)}. Choose another folder with --out."
            )
        new = {key: one for key, one in _by_image(images).items() if key not in self._by_key}
        self._hold(skeleton, self._by_key | new)

    def name(self, skeleton: Skeleton) -> None:
        self._save(skeleton, self._by_key)

    def put(self, image: LabelledImage) -> None:
        self._save(self.labels.skeleton, self._by_key | {image_key(image.source): image})

    def remove(self, source: ImageSource) -> None:
        unwanted = image_key(source)
        kept = {key: image for key, image in self._by_key.items() if key != unwanted}
        self._save(self.labels.skeleton, kept)

    def _save(self, skeleton: Skeleton, by_key: dict[object, LabelledImage]) -> None:
        # Unlike `write_labels`, this leaves frames in their video instead of saving each again.
        images = named_from(self.path.parent, by_key.values())
        coco.write(WriteRequest(self.path, "coco", skeleton, images, predicted=False))
        self._stamp = file_stamp(self.path)
        self._hold(skeleton, by_key)

    def _hold(self, skeleton: Skeleton, by_key: dict[object, LabelledImage]) -> None:
        self._by_key = by_key
        self.labels = Labels(skeleton, list(by_key.values()), self.path)


def _by_image(images: Iterable[LabelledImage]) -> dict[object, LabelledImage]:
    """An image that is listed twice gets the objects of both entries."""
    by_key: dict[object, LabelledImage] = {}
    for image in images:
        earlier = by_key.get(key := image_key(image.source))
        instances = [*(earlier.instances if earlier else ()), *image.instances]
        by_key[key] = replace(image, instances=instances)
    return by_key
