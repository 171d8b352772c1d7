"""What a user may choose about training."""

from dataclasses import dataclass
from typing import Literal

Recipe = Literal["auto", "patches", "limbs", "rectangles"]
Learner = Literal["generative", "conditional", "margin"]
FeatureChoice = Literal["auto", "classic", "deep"]
Missing = Literal["hidden", "unknown"]
Optimiser = Literal["lbfgs", "two-stage"]
Covariance = Literal["diagonal", "full"]
Structure = Literal["rigid", "star"]
PointEstimate = Literal["best", "mean"]
Solver = Literal["cutting-plane", "decomposition", "compact-qp", "isvm1", "isvm2"]
Step = Literal["admm", "subgradient"]
Rivals = Literal["any-wrong", "all-wrong", "none"]
Pairs = Literal["potts", "linear", "quadratic", "truncated-linear", "truncated-quadratic"]
Kernel = Literal["linear", "rbf"]


@dataclass(frozen=True)
class Options:
    """Settings for `partwise.train`. The defaults suit every data set.

    Attributes
    ----------
    learner
        None takes the recipe's own.
    first
        Train on only the first so many labelled images.
    missing
        Whether a point left out of a label is hidden, or merely not labelled.
    tree
        Pairs of part names that join all the parts; learned from the labels if None.
    accept_predictions
        Allow labels that a model made.
    effort
        Scales the time that ``auto`` spends; 0.1 gives a quick draft.
    backbone
        A folder holding DINOv2 weights, in place of a download.
    optimiser
        For ``conditional``: L-BFGS if None, or the 2006 paper's fixed steps in two stages.
    covariance
        The springs' covariance; if None, diagonal for ``patches`` and full for ``limbs``.
    structure
        The most rigid spanning tree if None, or the star of highest conditional likelihood.
    estimate
        The best pose or the posterior mean; if None, the mean only for ``limbs``.
    spread
        The least standard deviation of a spring, in the labelled images' pixels. With one
        example it is the whole of it. If None it shrinks as examples are added.
    mirror
        Also train on mirror images; if None, where they look like the labelled poses.
    solver, step
        For ``margin``: cutting planes if None. ``decomposition`` takes ADMM steps if None.
    penalty, gap, budget
        For ``margin``: the objective's C; the certified relative gap to stop at, 1e-3 if None; and
        the most seconds for each solve.
    negatives
        For ``margin``: a folder of images without the object.
    rivals
        For ``margin``: the labelled images' poses that are negatives. If None, those with every
        part wrong, or with any part wrong where parts hide and such poses can be told apart.
    candidates
        For ``rectangles``: the poses of each part that training keeps in an image; 1500 if None.
    pairs, kernel
        For ``rectangles``: the pair term, Potts if None, and the kernel, linear if None.
    skin, skin_masks
        For ``rectangles``: the parts that show skin, by default "head"; or a folder of masks that
        are named like the images.
    """

    recipe: Recipe = "auto"
    learner: Learner | None = None
    features: FeatureChoice = "auto"
    first: int | None = None
    seed: int = 0
    missing: Missing = "hidden"
    tree: tuple[tuple[str, str], ...] | None = None
    accept_predictions: bool = False
    effort: float = 1.0
    backbone: str | None = None
    optimiser: Optimiser | None = None
    covariance: Covariance | None = None
    structure: Structure | None = None
    estimate: PointEstimate | None = None
    spread: float | None = None
    mirror: bool | None = None
    solver: Solver | None = None
    step: Step | None = None
    penalty: float | None = None
    gap: float | None = None
    budget: float | None = None
    negatives: str | None = None
    rivals: Rivals | None = None
    candidates: int | None = None
    pairs: Pairs | None = None
    kernel: Kernel | None = None
    skin: tuple[str, ...] | None = None
    skin_masks: str | None = None
