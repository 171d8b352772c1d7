"""Given predictions, which are offered as starting poses with the least sure picture first."""

from collections.abc import Mapping

from partwise.data.labels import Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.tasks.labelling.catalogue import Catalogue
from partwise.tasks.labelling.reshaping import PointChange
from partwise.tasks.prediction.review import doubt_in


class Proposals:
    """The objects of a file of predictions by picture. It is empty for labels, or for None."""

    def __init__(self, given: Labels | None, pictures: Catalogue) -> None:
        predicted = given if given is not None and given.predicted else Labels(Skeleton(()), [])
        numbered = ((pictures.number(image.source), image) for image in predicted)
        self._skeleton = predicted.skeleton
        self._images = {number: image for number, image in numbered if number is not None}
        expected = int(all(len(image.objects) <= 1 for image in predicted))

        def rank(number: int) -> tuple[bool, float]:
            """Those that `predict` names come first, in its order."""
            image = self._images[number]
            doubt = doubt_in(image, predicted.skeleton.names, expected)
            return (False, doubt.confidence) if doubt else (True, _sureness(image))

        self.order = sorted(self._images, key=rank)

    def objects(
        self, number: int, skeleton: Skeleton, renamed: Mapping[str, str | None]
    ) -> list[Instance]:
        """With the points of ``skeleton``, some of which may have been ``renamed``."""
        image, same = self._images.get(number), skeleton.names == self._skeleton.names
        if image is None or same:
            return image.objects if image else []
        return PointChange.by_name(self._skeleton, skeleton.names, renamed).image(image).objects


def _sureness(image: LabelledImage) -> float:
    """A format without confidences leaves out the points that were in doubt."""
    values = (one.located if one.confidence is None else one.confidence for one in image.objects)
    return min((float(some.mean()) for some in values), default=1.0)
