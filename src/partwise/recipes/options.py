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
        Report the best pose if None, or the posterior mean.
    spread
        The least standard deviation of a spring, in the labelled images' pixels. With one
        example it is the whole of it. If None it shrinks as examples are added.
    mirror
        Also train on mirror images; if None, where they look like the labelled poses.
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
