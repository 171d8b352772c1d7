import copy
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from films import figure_film
from matplotlib.figure import Figure
from PIL import Image
from threadpoolctl import threadpool_info

import partwise as pw
from partwise.detector.search import ScoredImage
from partwise.media.images import write_image
from partwise.support.threads import one_blas_thread
from partwise.tasks.demo.synthetic import draw_figures


@pytest.fixture(scope="module")
def unseen():
    """Two pictures' pixels and truth."""
    return [(pw.read_image(i.source), i.instances[0].xy) for i in draw_figures(2, 3)]


def error(pose, truth):
    return np.linalg.norm(pose.xy - truth, axis=1).mean()


def test_every_public_name_resolves():
    assert all(getattr(pw, name).__name__ == name for name in pw.__all__)
    assert pw.__version__


def test_evaluate_matches_points_by_name(figure_model):
    labels = draw_figures(4, 2)
    straight = pw.evaluate(figure_model, labels)
    assert straight["mean"] < 2
    labels.skeleton = pw.Skeleton(labels.skeleton.names[::-1])
    for image in labels:
        image.instances[0].xy = image.instances[0].xy[::-1]
    assert pw.evaluate(figure_model, labels).parts == straight.parts
    labels.skeleton = pw.Skeleton(tuple("abcdefghijk"))
    with pytest.raises(pw.InputError, match="same names"):
        pw.evaluate(figure_model, labels)


def test_a_pin_reuses_the_appearance_scores(figure_model, unseen, monkeypatch):
    pixels, truth = unseen[0]
    figure_model.locate(pixels)
    monkeypatch.delattr(ScoredImage, "_score_levels")
    pose = figure_model.locate(pixels.copy(), pin={"head": truth[2] + 1}, hidden=["left_hand"])
    np.testing.assert_allclose(pose["head"], truth[2] + 1)
    assert pose.confidence[2] == 1 and not pose.visible[4]
    assert figure_model.posterior(pixels, pin={"head": truth[2]}).sample(3).shape == (3, 11, 2)
    with pytest.raises(pw.InputError, match="No point is named"):
        figure_model.locate(pixels, pin={"tail": (0, 0)})


def test_a_pin_chooses_between_two_objects(figure_model):
    image = draw_figures(1, 4, objects=2).images[0]
    for one in image.instances:
        assert error(figure_model.locate(image.source, pin={"hip": one.xy[0]}), one.xy) < 3


def test_a_changed_array_is_looked_at_again(figure_model, unseen):
    (first, first_truth), (second, second_truth) = unseen
    buffer = first.copy()
    figure_model.locate(buffer)
    buffer[:] = second
    # Neither the key nor the remembered pixels may be the caller's buffer.
    assert error(figure_model.locate(first, pin={"hip": first_truth[0] + 3}), first_truth) < 3
    assert error(figure_model.locate(buffer), second_truth) < 2


def test_a_rewritten_file_is_looked_at_again(figure_model, unseen, tmp_path):
    path = tmp_path / "camera.bmp"
    for pixels, truth in unseen:
        write_image(path, pixels)
        os.utime(path, (1, 1))
        assert error(figure_model.locate(path), truth) < 2
    path.unlink()
    with pytest.raises(pw.InputError):
        figure_model.locate(path)


@pytest.mark.parametrize("objects", [0, 1, 3])
def test_locate_all_counts_the_objects(figure_model, objects):
    image = draw_figures(1, 6, objects=objects).images[0]
    poses = figure_model.locate_all(image.source)
    assert len(poses) == objects
    assert all(min(error(pose, one.xy) for pose in poses) < 2 for one in image.instances)
    if not objects:
        assert figure_model.locate(image.source).confidence.max() < 0.2


def test_track_gives_a_pose_per_frame(figure_model, tmp_path):
    truth = figure_film(tmp_path / "one.mp4", 6)
    poses = list(figure_model.track(tmp_path / "one.mp4"))
    assert max(error(pose, xy[0]) for pose, xy in zip(poses, truth, strict=True)) < 3
    (tmp_path / "bad.mp4").write_text("no video")
    with pytest.raises(pw.InputError, match=r"bad\.mp4"):
        next(figure_model.track(tmp_path / "bad.mp4"))


def test_track_all_keeps_each_name_on_one_figure(figure_model, tmp_path):
    truth = figure_film(tmp_path / "two.mp4", 8, objects=2)
    frames = list(figure_model.track_all(tmp_path / "two.mp4"))
    assert all(sorted(frame) == ["individual1", "individual2"] for frame in frames)
    for name in frames[0]:
        gaps = [[error(f[name], xy) for xy in both] for f, both in zip(frames, truth, strict=True)]
        assert np.max(gaps, axis=0).min() < 3


def test_poses_and_posteriors_draw_themselves(figure_model, unseen):
    pixels, truth = unseen[0]
    pose, posterior = figure_model.locate(pixels), figure_model.posterior(pixels)
    ax = pose.plot(Figure().subplots(), pixels)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), pose.xy)
    assert len(ax.patches) == 11 and ax.yaxis_inverted()

    cloud = posterior.plot(Figure().subplots()).images[0]
    opacity, (left, right, bottom, top) = cloud.get_array()[..., 3], cloud.get_extent()
    columns, rows = ((truth - (left, top)) / (right - left, bottom - top) * opacity.shape[::-1]).T
    assert opacity[rows.astype(int), columns.astype(int)].min() > 0.5 > 3 * opacity.mean()

    assert posterior._repr_png_().startswith(b"\x89PNG")
    hostile = replace(pose.skeleton, names=("<b>$\\bad$", *pose.skeleton.names[1:]))
    assert "&lt;b&gt;" in replace(pose, skeleton=hostile)._repr_html_()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_calls_give_back_the_callers_blas_threads(figure_model, unseen):
    before = threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(figure_model.locate, [pixels for pixels, _ in unseen] * 3))
        assert threadpool_info() == before


def test_blas_is_limited_on_any_thread_whichever_came_first():
    def limited():
        with one_blas_thread():
            return min(blas_threads())

    before = threadpool_info()
    with ThreadPoolExecutor(1) as pool:
        assert [limited(), pool.submit(limited).result(), limited()] == [1, 1, 1]
        assert threadpool_info() == before


def test_the_library_leaves_other_libraries_settings_alone(figure_model_file):
    code = """
import sys, cv2, numpy
from PIL import Image
cv2.setNumThreads(3)
before = cv2.getNumThreads(), Image.MAX_IMAGE_PIXELS
import partwise
partwise.load(sys.argv[1]).locate(numpy.zeros((64, 64), numpy.uint8))
assert before == (cv2.getNumThreads(), Image.MAX_IMAGE_PIXELS)
"""
    subprocess.run([sys.executable, "-c", code, figure_model_file], check=True)


def test_an_answer_does_not_depend_on_earlier_questions(figure_model):
    image = draw_figures(1, 4, objects=2).images[0]
    pixels, hip = pw.read_image(image.source), image.instances[0].xy[0]
    questions = [
        lambda model: model.locate(pixels, pin={"hip": hip + 3}).xy,
        lambda model: [pose.xy for pose in model.locate_all(pixels)],
        lambda model: model.locate(pixels, pin={"hip": hip}).xy,
        lambda model: model.locate(pixels, hidden=["head"]).xy,
        lambda model: model.locate(pixels).xy,
    ]
    used = pw.Model(figure_model.detector)
    for ask in questions:
        np.testing.assert_array_equal(ask(used), ask(pw.Model(figure_model.detector)))


def test_a_used_model_and_its_answers_can_be_pickled(figure_model, unseen):
    pixels, _ = unseen[0]
    size = len(pickle.dumps(pw.Model(figure_model.detector)))
    pose, posterior = figure_model.locate(pixels), figure_model.posterior(pixels)
    assert len(pickle.dumps(figure_model)) < size + pixels.nbytes
    for twin in (pickle.loads(pickle.dumps(figure_model)), copy.deepcopy(figure_model)):
        np.testing.assert_array_equal(twin.locate(pixels).xy, pose.xy)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(pose)).xy, pose.xy)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(posterior)).mean, posterior.mean)


def test_an_opencv_array_gives_the_points_of_its_rgb_picture(figure_model, unseen, caplog):
    model = pw.Model(figure_model.detector)
    expected = [model.locate(pixels).xy for pixels, _ in unseen]
    model.locate(pw.read_image(draw_figures(1, 6, objects=0).images[0].source))
    assert not caplog.records
    np.testing.assert_array_equal([model.locate(p[..., ::-1]).xy for p, _ in unseen], expected)
    assert ["BGR" in record.message for record in caplog.records] == [True]


def test_a_palette_image_is_seen_in_its_colours(figure_model, unseen):
    pixels, truth = unseen[0]
    assert error(figure_model.locate(Image.fromarray(pixels).quantize()), truth) < 2


def test_evaluation_counts_the_training_images_under_any_name(figure_model_file):
    model, labels = pw.load(figure_model_file), draw_figures(2, 9)
    assert "trained on" not in str(pw.evaluate(model, labels))
    labels.images += [replace(i, source=replace(i.source, name="x.png")) for i in draw_figures(3)]
    evaluation = pw.evaluate(model, labels)
    assert evaluation.as_dict()["training_images"] == 3
    assert "trained on 3 of these 5 images" in str(evaluation)
