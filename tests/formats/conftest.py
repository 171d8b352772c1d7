import numpy as np
import pytest

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.media.images import write_image


@pytest.fixture
def put(tmp_path):
    """Write text, or a blank picture of a given (width, height), under the temporary folder."""

    def write(name, content=(100, 80)):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, tuple):
            write_image(path, np.zeros(content[::-1], np.uint8))
        else:
            path.write_bytes(content.encode())
        return path

    return write


@pytest.fixture
def labels(put):
    """Three images with awkward names, two sizes, two objects in one, and every kind of point."""

    def instance(xy, visible):
        return Instance(np.array(xy, float), np.array(visible, bool))

    nan = np.nan
    objects = {
        "day1/img 1.png": [instance([[10.25, 20.5], [30, 40], [50.125, 7]], [1, 0, 1])],
        "day2/img 1.png": [
            instance([[nan, nan], [3.5, 4], [0, 0]], [0, 1, 1]),
            instance([[70, 60.75], [nan, nan], [90, 10]], [0, 0, 1]),
        ],
        "day2/=größe,2.jpg": [instance([[1, 2], [3, 4], [5, 6]], [1, 1, 1])],
    }
    images = [
        LabelledImage(ImageSource(name, put(name, (100 + 20 * n, 80))), instances, scale=scale)
        for n, ((name, instances), scale) in enumerate(
            zip(objects.items(), [0.00125, None, 2.0], strict=True)
        )
    ]
    names = ("tail, tip", "=nose()", 'oreille "é"')
    return Labels(Skeleton(names, ((0, 1),), (("back", 1, 2),), "mouse"), images)
