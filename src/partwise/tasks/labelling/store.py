"""The accepted labels, in a COCO file that is whole and current after every change."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.formats import coco, read_labels
from partwise.formats.common.image_files import named_from
from partwise.formats.common.requests import WriteRequest
from partwise.support.errors import InputError
from partwise.support.files import file_identity, file_stamp
from partwise.tasks.prediction.inputs import image_key

FILE_NAME = "partwise-labels.json"


class ConflictError(InputError):
    """Someone else changed what was about to be replaced."""


def revision_of(image: LabelledImage | None) -> str:
    """A hash of the objects, stable between runs. Empty for no label."""
    return revision_of_objects(image.objects if image else [])


def revision_of_objects(objects: Sequence[Instance]) -> str:
    if not objects:
        return ""
    points = np.array([np.column_stack([one.xy, one.visible]) for one in objects], float)
    names = [one.identity for one in objects]
    named = ascii(names).encode() if any(names) else b""
    return hashlib.sha256(np.nan_to_num(points).tobytes() + named).hexdigest()[:16]


class Home:
    """The folder that is saved in. Saving after it was moved would make a second, bare one."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._identity = folder.absolute(), file_identity(folder.absolute())

    def require(self) -> None:
        if file_identity(self._folder) != self._identity:
            raise InputError(
                f"{self._folder} has been moved or renamed, so nothing can be saved. Put it back, "
                "or stop and run 'partwise label' on the new folder."
            )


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
        self._hold(Labels(Skeleton(()), []), {})
        self.refresh()

    def refresh(self) -> None:
        """Take up what another program has written to the file, so as never to write over it."""
        stamp = file_stamp(self.path)
        if stamp is None or stamp == self._stamp:
            return
        labels = read_labels(self.path, images=self._images_folder)
        if labels.predicted:
            raise InputError(f"{self.path} holds predictions, not labels. Give it another name.")
        self._hold(labels, by_image(labels))
        self._stamp = stamp

    def get(self, source: ImageSource) -> LabelledImage | None:
        return self._by_key.get(image_key(source))

    def adopt(self, labels: Labels) -> None:
        """Hold these in place of all the labels. No file is made for them, but one is updated."""
        same = _contents(labels) == _contents(self.labels)
        (self._hold if same or not self.path.exists() else self._save)(labels, by_image(labels))

    def replace_all(self, labels: Labels) -> None:
        self._save(labels, by_image(labels))

    def put(self, image: LabelledImage) -> None:
        self._save(self.labels, self._by_key | {image_key(image.source): image})

    def remove(self, source: ImageSource) -> None:
        unwanted = image_key(source)
        kept = {key: image for key, image in self._by_key.items() if key != unwanted}
        self._save(self.labels, kept)

    def _save(self, like: Labels, by_key: dict[object, LabelledImage]) -> None:
        # Unlike `write_labels`, this leaves frames in their video instead of saving each again.
        images = named_from(self.path.parent, by_key.values())
        request = WriteRequest(self.path, "coco", like.skeleton, images, predicted=False)
        coco.write(replace(request, flip_indices=like.flip_indices))
        self._stamp = file_stamp(self.path)
        self._hold(like, by_key)

    def _hold(self, like: Labels, by_key: dict[object, LabelledImage]) -> None:
        """Keep these images, with the points that ``like`` describes."""
        self._by_key = by_key
        self.labels = replace(like, images=list(by_key.values()), path=self.path, skipped=())


def by_image(images: Iterable[LabelledImage]) -> dict[object, LabelledImage]:
    """An image that is listed twice gets the objects of both entries."""
    by_key: dict[object, LabelledImage] = {}
    for image in images:
        earlier = by_key.get(key := image_key(image.source))
        instances = [*(earlier.instances if earlier else ()), *image.instances]
        by_key[key] = replace(image, instances=instances)
    return by_key


def _contents(labels: Labels) -> object:
    images = [(image.source.path, revision_of(image), image.details) for image in labels]
    return labels.skeleton, labels.flip_indices, images
