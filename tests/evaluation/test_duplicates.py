import cv2
import numpy as np
import pytest

from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton
from partwise.evaluation import duplicates
from partwise.evaluation.splits import groups
from partwise.media.images import read_image
from partwise.media.pyramid import ImagePyramid


def arena(places, size=(1280, 960), floor=160, animal=60, noise=0.0):
    """Frames from a fixed camera of an animal 18 px long, and its two ends in each."""
    rng = np.random.default_rng(0)
    texture = rng.normal(floor, floor / 12, (size[1] // 20, size[0] // 20))
    background = cv2.resize(texture, size, interpolation=cv2.INTER_CUBIC)
    for x, y in places:
        frame = cv2.ellipse(background.copy(), (x, y), (9, 4), 0, 0, 360, animal, -1)
        frame += rng.normal(0, noise, frame.shape) if noise else 0
        yield frame.clip(0, 255).astype(np.uint8), np.array([[x - 9.0, y], [x + 9.0, y]])


def labelled(frames, last=".bmp"):
    images = []
    for number, (pixels, xy) in enumerate(frames, 1):
        suffix = last if number == len(frames) else ".bmp"
        data = cv2.imencode(suffix, pixels, [cv2.IMWRITE_JPEG_QUALITY, 60] * (suffix == ".jpg"))[1]
        source = ImageSource(f"{number}{suffix}", data=data.tobytes())
        images.append(LabelledImage(source, [Instance(xy, np.ones(2, bool))]))
    previews = [duplicates.preview(ImagePyramid(read_image(image.source))) for image in images]
    return Labels(Skeleton(("nose", "tail")), images), previews


@pytest.mark.parametrize("step", [2, 70])
@pytest.mark.parametrize("look", [{}, {"noise": 2}, {"animal": 130}, {"floor": 20, "animal": 8}])
def test_frames_in_which_only_a_small_animal_moved_are_all_different(step, look):
    frames = list(arena([(100 + step * n, 300 + step * n) for n in range(8)], **look))
    assert groups(*labelled(frames)).tolist() == list(range(8))


@pytest.mark.parametrize(
    ("zoom", "suffix"), [(1, ".png"), (1, ".jpg"), (0.4, ".jpg"), (1.5, ".png")]
)
def test_a_copy_among_such_frames_stays_with_its_original(zoom, suffix):
    frames = list(arena([(100 + 70 * n, 300) for n in range(8)], noise=2))
    pixels, xy = frames[4]
    frames.append((cv2.resize(pixels, None, fx=zoom, fy=zoom), xy * zoom))
    assert groups(*labelled(frames, suffix)).tolist() == [*range(8), 4]


def test_a_copy_is_found_whatever_its_labels_say():
    frames = list(arena([(40 + 30 * n, 100) for n in range(8)], (320, 240)))
    frames.append((frames[6][0], frames[0][1]))
    assert duplicates.duplicate_pairs(*labelled(frames, ".jpg")) == [(6, 8)]


def test_many_similar_frames_are_not_read_again(monkeypatch):
    places = [(x, y) for x in range(20, 300, 14) for y in range(20, 220, 14)]
    labels, previews = labelled(list(arena([*places, places[17]], (320, 240))))
    read = []
    monkeypatch.setattr(
        duplicates, "read_images", lambda some, **_: read.extend(some) or map(read_image, some)
    )
    assert duplicates.duplicate_pairs(labels, previews) == [(17, len(places))]
    assert len(read) == 2
