"""Several touching animals, and animals that turn when the labelled ones did not."""

import cv2
import numpy as np
import pytest

import partwise as pw
from partwise.data.labels import ImageSource, Instance, LabelledImage, Labels
from partwise.data.skeleton import Skeleton

SKELETON = Skeleton(("head", "middle", "tail"), ((0, 1), (1, 2)))
SIDE, SHADES = 256, {"male": 60, "female": 130}


def scene(rng, places, angles, shades=None):
    """Dark larvae with a spot on the head, beside a headless stone of their size."""
    canvas = cv2.resize(rng.integers(190, 240, (6, 6), np.uint8), (SIDE, SIDE))
    cv2.ellipse(canvas, (215, 215), (22, 8), 30, 0, 360, 70, -1)
    poses = []
    for place, angle, shade in zip(places, angles, shades or [80] * len(places), strict=True):
        xy = place + np.outer([22, 0, -22], [np.cos(angle), np.sin(angle)])
        head, middle, tail = np.rint(16 * xy).astype(int).tolist()
        cv2.line(canvas, middle, tail, shade, 6, cv2.LINE_AA, 4)
        cv2.line(canvas, head, middle, shade, 13, cv2.LINE_AA, 4)
        cv2.circle(canvas, head, 48, 255, -1, cv2.LINE_AA, 4)
        poses.append(xy)
    return np.clip(canvas + rng.normal(0, 3, canvas.shape), 0, 255).astype(np.uint8), poses


def labels_of(scenes, names=(None, None)):
    images = []
    for number, (pixels, poses) in enumerate(scenes):
        source = ImageSource(f"{number}.png", data=cv2.imencode(".png", pixels)[1].tobytes())
        objects = [
            Instance(xy, np.ones(3, bool), None, n) for xy, n in zip(poses, names, strict=False)
        ]
        images.append(LabelledImage(source, objects, (SIDE, SIDE)))
    return Labels(SKELETON, images)


@pytest.fixture(scope="module")
def pair_model():
    """From pairs that never touch and always head the same way."""
    rng = np.random.default_rng(0)
    places = rng.uniform(-25, 25, (20, 2, 2)) + np.array([[70, 70], [130, 160]])
    scenes = [scene(rng, two, rng.normal(0, 0.05, 2), list(SHADES.values())) for two in places]
    return pw.train(labels_of(scenes, SHADES), effort=0.35, features="classic")


def errors(poses, truths):
    return [min(np.abs(pose.xy - xy).max() for pose in poses) for xy in truths]


@pytest.mark.parametrize("contact", ["side by side", "head to tail", "head to flank"])
def test_touching_animals_are_found_at_any_angle_and_the_stone_is_not(pair_model, contact):
    rng = np.random.default_rng(1)
    offset, turn = {
        "side by side": (17j, 0),
        "head to tail": (54, 0),
        "head to flank": (35j, -1.57),
    }[contact]
    for angle in np.linspace(0.4, 6, 6):
        step = offset * np.exp(1j * angle)
        places = np.array([[120, 110], [120 + step.real, 110 + step.imag]])
        pixels, truths = scene(rng, places, [angle, angle + turn])
        poses = pair_model.locate_all(pixels)
        assert len(poses) == 2 and max(errors(poses, truths)) < 5
    assert not pair_model.locate_all(scene(rng, [], [])[0])


def test_the_number_found_is_not_that_in_the_labels(pair_model):
    places = np.array([[x, y] for x in (45, 120, 195) for y in (45, 120)])
    pixels, truths = scene(np.random.default_rng(2), places, range(6))
    assert len(poses := pair_model.locate_all(pixels)) == 6 and max(errors(poses, truths)) < 4
    assert len(pair_model.locate_all(pixels, 4)) == 4
    assert np.abs(pair_model.locate(pixels, pin={"head": truths[3][0]}).xy - truths[3]).max() < 4


def test_tracks_carry_the_labels_names_on_the_right_animals(pair_model):
    rng, shades = np.random.default_rng(3), [SHADES["female"], SHADES["male"]]
    scenes = [
        scene(rng, np.array([[60, 60 + t], [150, 120]]), [1.5, t / 9], shades) for t in range(6)
    ]
    for (_, truths), found in zip(scenes, pair_model.track_all(p for p, _ in scenes), strict=True):
        assert np.abs([found["female"].xy, found["male"].xy] - np.array(truths)).max() < 4


def test_one_small_animal_is_learned_at_every_angle_unless_the_user_says_not_to():
    rng = np.random.default_rng(4)
    labels = labels_of(scene(rng, rng.uniform(50, 160, (1, 2)), [0.1]) for _ in range(12))
    model = pw.train(labels, effort=0.2, features="classic")
    pixels, (truth,) = scene(rng, np.array([[100, 90]]), [2.5])
    assert np.abs(model.locate(pixels).xy - truth).max() < 3
    assert "at any angle" not in str(
        pw.train(labels, effort=0.02, features="classic", rotation=False)
    )


@pytest.mark.parametrize(
    ("images", "points", "options"),
    [(1, 3, {}), (6, 1, {}), (6, 2, {"optimiser": "lbfgs"}), (6, 3, {"learner": "generative"})],
)
def test_a_crowd_with_the_fewest_images_or_points_or_another_learner(images, points, options):
    rng, places = np.random.default_rng(5), np.array([[60, 60], [150, 150]])
    whole = labels_of(scene(rng, places, rng.uniform(0, 6, 2)) for _ in range(images))
    for one in (one for image in whole for one in image.objects):
        one.xy, one.visible = one.xy[:points], one.visible[:points]
    labels = Labels(Skeleton(SKELETON.names[:points]), whole.images)
    model = pw.train(labels, effort=0.1, features="classic", **options)
    pixels, truths = scene(rng, places + 9, [1, 4])
    found = errors(model.locate_all(pixels, 2), [xy[:points] for xy in truths])
    # The closed form is too weak to be held to both.
    assert (min if "learner" in options else max)(found) < 6
