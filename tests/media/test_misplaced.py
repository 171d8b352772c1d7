import numpy as np
import pytest

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.media.images import require_labelled_sizes, write_image
from partwise.support.errors import InputError
from partwise.support.limits import MAX_OBJECTS, require_objects


def bars(folder, length, corners):
    """Labelled ends of a dark bar on noisy ground, 640 by 480."""
    images, rng = [], np.random.default_rng(0)
    for number, (x, y) in enumerate(corners):
        pixels = rng.integers(150, 170, (480, 640), np.uint8)
        pixels[y : y + length // 3, x : x + length] = 40
        write_image(path := folder / f"{number}.bmp", pixels)
        xy = np.array([[x, y + length / 6], [x + length, y + length / 6]])
        images.append(LabelledImage(ImageSource(path.name, path), [Instance(xy, np.ones(2, bool))]))
    return Labels(Skeleton(("nose", "tail")), images)


@pytest.fixture
def labels(tmp_path):
    return bars(tmp_path, 90, [(265, 200), (400, 310), (150, 120), (330, 90)])


@pytest.mark.parametrize("visible", [True, False])
@pytest.mark.parametrize("x", [26542.8, 2654.28, -2654.28])
def test_a_slipped_decimal_point_is_named(labels, x, visible):
    one = labels.images[2].instances[0]
    one.xy[1, 0], one.visible[1] = x, visible
    for some in (labels, labels.subset([2])):
        with pytest.raises(InputError, match=rf"tail of 2\.bmp .* \({x}, 135\), far outside"):
            require_labelled_sizes(some)


def test_a_point_a_little_outside_is_allowed(labels):
    labels.images[0].instances[0].xy[0] = -60, 530
    require_labelled_sizes(labels)


@pytest.mark.parametrize(
    ("divisor", "units"),
    [
        ((640, 480), "fractions"),
        ((6.4, 4.8), "percentages"),
        (4, "millimetres"),
        (10, "millimetres"),
        (72, "other units"),
        (0.2, "outside"),
    ],
)
def test_other_units_are_refused(labels, divisor, units):
    for image in labels:
        image.instances[0].xy /= divisor
    with pytest.raises(InputError, match="not in pixels") as error:
        require_labelled_sizes(labels)
    assert units in str(error.value)


@pytest.mark.parametrize("length", [6, 18])
@pytest.mark.parametrize("corners", [[(5, 4), (30, 12), (9, 40)], [(5, 4), (300, 200)]])
def test_truly_small_objects_pass_even_in_the_corner(tmp_path, length, corners):
    require_labelled_sizes(bars(tmp_path, length, corners))


def test_too_many_objects_are_refused():
    require_objects("a.png", MAX_OBJECTS)
    with pytest.raises(InputError, match=r"a\.png has 10,001 objects"):
        require_objects("a.png", MAX_OBJECTS + 1)
