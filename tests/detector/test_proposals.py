import numpy as np

from partwise.data.pose import object_size
from partwise.detector.nms import SAME_OBJECT
from partwise.detector.proposals import ProposalQueue
from partwise.detector.search import ScoredImage
from partwise.media.images import read_image
from partwise.tasks.demo.synthetic import draw_figures


def searched(model):
    pixels = read_image(draw_figures(1, 5, objects=3).images[0].source)
    scored = ScoredImage(model.detector, pixels)
    return scored.detection().passes[0].heatmaps, scored.size


def test_they_are_the_poses_that_inference_after_each_suppression_gives(figure_model):
    heatmaps, size = searched(figure_model)
    proposals = ProposalQueue([heatmaps], "best", size)
    for _ in range(7):
        beliefs, proposal = heatmaps.beliefs(soft=False), proposals.next()
        xy = heatmaps.points(beliefs.decode()[None])[0]
        assert np.allclose(proposal.xy, xy)
        assert np.isclose(proposal.score, beliefs.total / len(xy), atol=1e-3)
        radius = max(SAME_OBJECT * object_size(xy, size), 1.5 * heatmaps.stride)
        heatmaps = heatmaps.suppressed(xy, radius)
    assert proposals.next(least=proposal.score + 0.01) is None


def test_no_part_lands_on_a_claimed_point(figure_model):
    heatmaps, size = searched(figure_model)
    proposals = ProposalQueue([heatmaps], "best", size)
    proposals.claim(claimed := proposals.next().xy)
    for _ in range(4):
        gaps = np.linalg.norm(proposals.next().xy[:, None] - claimed, axis=2)
        assert gaps.min() >= SAME_OBJECT * object_size(claimed, size)
