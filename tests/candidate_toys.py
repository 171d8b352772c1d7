"""Tiny models over lists of candidates, and the max-margin problem written out pose by pose."""

import itertools

import numpy as np

from partwise.features.hog import CHANNELS, TURNS
from partwise.inference.tree import Tree
from partwise.learning.margin.problem import Negative, Positive, Problem
from partwise.model.appearance.rectangles import CellMaps, Rectangles
from partwise.model.candidates import Candidates
from partwise.model.pairwise.hinges import Distance, Hinge, Potts
from partwise.model.parts import PartModel
from partwise.model.terms import EncodedView

BRANCHING = Tree((-1, 0, 1, 0))
_VIEW = (12, 12)


def potts(rng, density=0.5):
    steps = np.mgrid[:TURNS, -3:4, -3:4].reshape(3, -1).T
    return Potts(hinge(rng), steps[rng.random(len(steps)) < density])


def distance(rng, power, cap):
    return Distance(hinge(rng), power, 1.3, 2.0, cap)


def hinge(rng):
    return Hinge(tuple(rng.normal(0, 2, 2)), tuple(rng.normal(0, 2, 2)), rng.normal(), 4.0)


def candidate_model(rng, pair=potts, tree=BRANCHING, hideable=True):
    """One-cell parts with random weights."""
    parts = len(tree)
    boxes, turns = np.tile([8, 1, 1], (parts, 1)), np.ones((parts, TURNS), bool)
    appearance = Rectangles(boxes, turns, 0.3, (hideable,) * parts)
    model = PartModel(tree, appearance, tuple(None if p < 0 else pair(rng) for p in tree.parents))
    return model.with_weights(rng.normal(size=model.size))


def candidate_scene(model, rng, count=3):
    """Random poses, each on its own cell. A part's first looks a little like the object."""
    parts = len(model.tree)
    values = np.zeros((parts, count, CHANNELS), np.int8)
    values[..., :3] = rng.integers(-127, 127, (parts, count, 3))
    states = tuple(
        Candidates(
            (rng.uniform(0, _VIEW, (count, 2)) @ (1, 1j)).astype(np.complex64),
            np.sort(rng.integers(TURNS, size=count)).astype(np.int32),
            np.column_stack([part * count + np.arange(count), np.ones(count)]).astype(np.int32),
            _VIEW,
            0.3,
            4.0,
            hideable,
        )
        for part, hideable in enumerate(model.appearance.hideable)
    )
    skin = rng.random((parts, count), np.float32)
    skin[:, 0] += 0.9
    return EncodedView(states, CellMaps(values.reshape(-1, CHANNELS), skin.ravel()))


def every_pose(encoded):
    return np.array(list(itertools.product(*(range(s.shape[0]) for s in encoded.states))))


def pose_features(model, encoded, poses):
    """Each pose's features, put together from its parts' and its edges'."""
    features = np.zeros((len(poses), model.size))
    for part, (states, at) in enumerate(zip(encoded.states, model.appearance.spans, strict=True)):
        table = model.appearance.describe(encoded, part, np.arange(len(states)))
        features[:, at] = np.vstack([table, np.eye(table.shape[1])[-1]])[poses[:, part]]
    for parent, child in model.tree.edges:
        pair, at = model.pair_terms[child]
        ends = encoded.states[parent], encoded.states[child]
        features[:, at] = pair.features(*ends, poses[:, parent], poses[:, child])
    return features


def toy_problem(seed, occluded=0.25, penalty=1.0, rule="any-wrong", pair=potts, images=5):
    """First states are true, or hidden with some probability. The last image is a background."""
    rng = np.random.default_rng(seed)
    model = candidate_model(rng, pair)
    positives, negatives = [], []
    for _ in range(images):
        encoded = candidate_scene(model, rng)
        pose = np.where(rng.random(len(model.tree)) < occluded, 3, 0)
        positives.append(Positive(encoded, pose))
        wrong = {part: np.arange(4) != state for part, state in enumerate(pose)}
        barred = {part: np.array([0]) for part in np.flatnonzero(pose == 0)}
        kinds = {"any-wrong": (wrong, {}), "all-wrong": (None, barred), "every": (None, {})}
        negatives.append(Negative(encoded, *kinds[rule]))
    negatives.append(Negative(candidate_scene(model, rng)))
    return Problem(model, positives, negatives, penalty)


def negative_poses(negative):
    poses = every_pose(negative.encoded)
    for part, states in negative.barred.items():
        poses = poses[~np.isin(poses[:, part], states)]
    if negative.wrong is None:
        return poses
    return poses[np.any([mask[poses[:, p]] for p, mask in negative.wrong.items()], axis=0)]


def enumerated_optimum(problem):
    """Objective (8)-(11) with a row for every pose: its least value and weights."""
    tables = [pose_features(problem.model, n.encoded, negative_poses(n)) for n in problem.negatives]
    positives = [pose_features(problem.model, s, pose[None]) for s, pose in problem.positives]
    return margin_optimum(positives, tables, problem.penalty)


def margin_optimum(positives, negatives, penalty):
    """By Clarabel, for tables of features whose rows each share one slack."""
    import clarabel
    from scipy import sparse

    tables = [*positives, *negatives]
    slacks = np.repeat(np.eye(len(tables)), [len(table) for table in tables], axis=0)
    signs = np.where(slacks.argmax(axis=1) < len(positives), -1.0, 1.0)[:, None]
    size = tables[0].shape[1]
    margins = np.hstack([signs * np.vstack(tables), signs, -slacks])
    rows = np.vstack([margins, -np.eye(margins.shape[1])[size + 1 :]])
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solution = clarabel.DefaultSolver(
        sparse.diags(np.r_[np.ones(size), np.zeros(len(tables) + 1)], format="csc"),
        np.r_[np.zeros(size + 1), np.full(len(tables), penalty)],
        sparse.csc_matrix(rows),
        np.r_[-np.ones(len(margins)), np.zeros(len(tables))],
        [clarabel.NonnegativeConeT(len(rows))],
        settings,
    ).solve()
    assert solution.status == clarabel.SolverStatus.Solved
    return solution.obj_val, np.array(solution.x[:size])
