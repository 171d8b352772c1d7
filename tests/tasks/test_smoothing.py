from itertools import count, pairwise, product

import numpy as np
import pytest
from films import pair_at, pose_of, write_overlay_video

from partwise.tasks.demo.synthetic import moving_figures
from partwise.tasks.prediction.per_image import ImageResult
from partwise.tasks.tracking import smoothing
from partwise.tasks.tracking.scene_cuts import find_scene_cuts
from partwise.tasks.tracking.smoothing import smoothed


def frame(*poses, grey=0):
    ranked = sorted(poses, key=lambda pose: -pose.score)
    return ImageResult(ranked, (640, 480), thumbnail=np.full(16, grey, np.uint8))


def overlap(one, other, size):
    return np.abs(one.xy.mean(axis=0) - other.xy.mean(axis=0)).max() < 10


def heads(frames, number=1, threshold=0.0):
    return [
        [p.xy[0].tolist() for p in seen.poses]
        for seen, _ in smoothed(frames, number, overlap, threshold)
    ]


def test_brief_distractors_are_ignored_wherever_the_windows_fall():
    frames = [
        frame(pair_at(t, 0, 5), pair_at(t, 200, 6.5 if t % 7 in (3, 4) else 2)) for t in range(700)
    ]
    assert heads(frames) == [[[t, 0]] for t in range(700)]


def test_a_darting_object_does_not_lose_to_a_still_one():
    xs = np.cumsum([1] * 40 + [25] * 15 + [1] * 40).tolist()
    assert heads([frame(pair_at(x, 0, 5), pair_at(60, 30, 4.5)) for x in xs]) == [
        [[x, 0]] for x in xs
    ]


def test_a_cut_does_not_drag_the_pose():
    def video(grey):
        after = frame(pair_at(300, 300, 5), pair_at(0, 0, 4.5), grey=grey)
        return [frame(pair_at(0, 0, 5))] * 20 + [after] * 5

    assert heads(video(grey=80))[20:] == [[[300, 300]]] * 5
    assert heads(video(grey=0))[20:] == [[[0, 0]]] * 5


def test_a_flash_or_a_pan_is_no_cut():
    levels = [10] * 8 + [200] + [10] * 8 + [90] * 8 + list(range(100, 250, 10))
    thumbnails = [np.full(4, level, np.uint8) for level in levels]
    thumbnails[3] = None
    assert np.flatnonzero(find_scene_cuts(thumbnails)).tolist() == [17]


@pytest.mark.parametrize("seed", range(5))
def test_the_path_is_the_cheapest_by_enumeration(seed):
    rng = np.random.default_rng(seed)
    frames = [
        frame(
            *(pair_at(*rng.normal(0, 2, 2) + rng.choice([0, 60]), rng.normal(0, 3)) for _ in "abc")
        )
        for _ in range(6)
    ]
    points = [np.array([pose.xy for pose in seen.poses]) for seen in frames]
    scales = smoothing._motion_scales(frames, points, np.zeros(6, bool))
    moves = [smoothing._move_costs(*points[t - 1 : t + 1], scales[t]) for t in range(1, 6)]
    gains = [smoothing._gains(seen, 0) for seen in frames]

    def cost(path):
        steps = sum(move[pair] for move, pair in zip(moves, pairwise(path), strict=True))
        return steps - sum(gain[i] for gain, i in zip(gains, path, strict=True))

    best = min(product(range(3), repeat=6), key=cost)
    assert heads(frames) == [[xy[i, 0].tolist()] for xy, i in zip(points, best, strict=True)]


def test_only_a_window_is_read_ahead():
    numbers = count()
    stream = smoothed((frame(pair_at(t, 0)) for t in numbers), 1, overlap)
    for _ in range(600):
        next(stream)
    assert next(numbers) < 600 + 300


def test_flickers_are_removed_when_the_number_is_open():
    frames = [
        frame(
            pair_at(t, 0, -0.5 if t == 10 else 2),
            *[pair_at(300, 300, 1)] * (t == 20),
            *[pair_at(t, 100, 2)] * (t >= 30),
        )
        for t in range(40)
    ]
    assert [len(poses) for poses in heads(frames, None)] == [1] * 30 + [2] * 10


def test_two_objects_beat_a_brief_third_and_lost_frames_stay_in_place():
    frames = [
        frame(pair_at(t, 0, 4), pair_at(t, 90, 5), pair_at(300, 300, 6 if t == 9 else 1))
        for t in range(20)
    ]
    frames[15] = ImageResult(problem="damaged")
    expected = [[] if t == 15 else [[t, 90], [t, 0]] for t in range(20)]
    assert heads(frames, 2) == expected


def test_a_briefly_reversed_animal_is_turned_back_and_never_counted_twice():
    def reversed_at(x, score):
        return pose_of(pair_at(x, 0).xy[::-1], score)

    frames = [
        frame(pair_at(t, 0, 5), reversed_at(t, 5.5 if t in (8, 9) else 4.5), pair_at(t, 90, 3))
        for t in range(20)
    ]
    assert heads(frames, 2) == [[[t, 0], [t, 90]] for t in range(20)]


def test_a_rival_figure_in_one_real_frame_is_ignored(figure_model, tmp_path):
    frames, truth = [], []
    for number, (pixels, xy) in enumerate(moving_figures(9)):
        beside = np.full_like(pixels, 128)
        if number == 4:
            beside, pixels = pixels, pixels.copy()
            x, y = xy[0, 4].astype(int)
            pixels[y - 6 : y + 6, max(x - 6, 0) : x + 6] = 128
        frames.append(np.hstack([pixels, beside]))
        truth.append(xy[0, 0])
    video = write_overlay_video(tmp_path / "rival.mp4", frames)
    raw, smooth = (
        np.abs([pose["hip"] for pose in figure_model.track(video, smooth=on)] - np.array(truth))
        for on in (False, True)
    )
    assert raw[4].max() > 100 and smooth.max() < 4
