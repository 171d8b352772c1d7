"""Results as a label file holds them, with all that is known of each picture."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count, zip_longest

from partwise.data.labels import ImageSource, Instance, LabelledImage
from partwise.evaluation.units import PixelScale, with_scales
from partwise.tasks.prediction.inputs import Clip, image_key
from partwise.tasks.prediction.per_image import ImageResult

log = logging.getLogger(__name__)


@dataclass
class PictureDetails:
    """Starts rows from what label files have ``described``, and a ``scale`` that overrules it."""

    described: Mapping[object, LabelledImage]
    scale: PixelScale | None = None

    def __post_init__(self) -> None:
        stated = (image.scale for image in self.described.values() if image.scale)
        if self.scale and (others := sum(one != self.scale.size for one in stated)):
            log.warning("--scale replaces the label file's scale for %d pictures.", others)

    def blanks(self, clip: Clip) -> Iterator[LabelledImage]:
        """Each image of a clip, without objects; for a video, endless frames with its details."""
        images = with_scales(map(self._details, clip.sources), self.scale)
        if not clip.video:
            return images
        video = next(images)
        shared = video.group, video.scale, video.unit
        return (LabelledImage(clip.source(number), [], None, *shared) for number in count())

    def _details(self, source: ImageSource) -> LabelledImage:
        image = self.described.get(image_key(source)) if self.described else None
        return replace(image, source=source) if image else LabelledImage(source)


def predicted_row(blank: LabelledImage, result: ImageResult) -> LabelledImage:
    named = zip_longest(result.poses, result.identities or ())
    instances = [pose.as_instance(name) for pose, name in named]
    return replace(blank, instances=instances, size=result.size)


def accepted_row(blank: LabelledImage, result: ImageResult, label: LabelledImage) -> LabelledImage:
    """A person's objects, under the names that ``result`` gives them."""
    instances = [
        Instance(one.xy, one.visible, one.box, name or one.identity, area=one.area)
        for one, name in zip_longest(label.objects, result.identities or ())
    ]
    return replace(blank, instances=instances, size=result.size, **label.details)
