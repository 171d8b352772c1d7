"""Which options each recipe takes. One that would have no effect is refused, not ignored."""

from typing import get_args

from partwise.data.errors import InputError
from partwise.recipes.options import (
    Covariance,
    Kernel,
    Optimiser,
    Options,
    Pairs,
    PointEstimate,
    Recipe,
    Rivals,
    Solver,
    Step,
    Structure,
)

_MARGIN = ("solver", "step", "penalty", "gap", "budget", "negatives", "rivals")
#: The recipes that use each option; those not listed apply to all.
_USED_BY: dict[str, tuple[Recipe, ...]] = {
    "effort": ("auto",),
    "backbone": ("auto",),
    "optimiser": ("auto", "patches", "limbs"),
    "covariance": ("patches", "limbs"),
    "structure": ("patches", "limbs"),
    "estimate": ("patches", "limbs"),
    "spread": ("patches", "limbs"),
    "mirror": ("auto", "limbs", "rectangles"),
    **dict.fromkeys(_MARGIN, ("patches", "limbs", "rectangles")),
    **dict.fromkeys(("candidates", "pairs", "kernel", "skin", "skin_masks"), ("rectangles",)),
}
_CHOICES = {
    "optimiser": Optimiser,
    "covariance": Covariance,
    "structure": Structure,
    "estimate": PointEstimate,
    "solver": Solver,
    "step": Step,
    "rivals": Rivals,
    "pairs": Pairs,
    "kernel": Kernel,
}


def refuse_unused(options: Options) -> None:
    """Raise `InputError` for a setting that the recipe, or another setting, leaves no use for."""
    for name, recipes in _USED_BY.items():
        value = getattr(options, name)
        if value == getattr(Options, name):
            continue
        if options.recipe not in recipes:
            raise InputError(
                f"--{name.replace('_', '-')} does not apply to --recipe {options.recipe}. Leave it "
                f"out, or use --recipe {' or '.join(recipes)}."
            )
        choices = get_args(_CHOICES.get(name))
        if choices and value not in choices:
            raise InputError(f"There is no {name} {value!r}. Use {', '.join(choices)}.")
    if options.features == "deep" and options.recipe != "auto":
        raise InputError(
            f"--recipe {options.recipe} has its own features. Leave out --features deep, or use "
            "--recipe auto."
        )
    if options.optimiser and options.learner not in (None, "conditional"):
        raise InputError(
            f"--optimiser does not apply to --learner {options.learner}. Leave it out, or use "
            "--learner conditional."
        )
    if options.structure and options.tree is not None:
        raise InputError("--structure learns a tree and --tree gives one. Use only one of them.")
    if options.spread is not None and not 0 < options.spread < float("inf"):
        raise InputError(f"The spread is {options.spread}. Use a number of pixels above 0.")
    _refuse_unused_by_margin(options)


def _refuse_unused_by_margin(options: Options) -> None:
    margin = options.learner == "margin" or (options.recipe == "rectangles" and not options.learner)
    for name in _MARGIN:
        if getattr(options, name) is not None and not margin:
            raise InputError(f"--{name} needs --learner margin. Add that, or leave it out.")
    if options.step and options.solver != "decomposition":
        raise InputError("--step needs --solver decomposition. Add that, or leave it out.")
    if options.rivals == "none" and options.negatives is None:
        raise InputError("--rivals none leaves no negatives. Give a folder with --negatives.")
    if options.skin is not None and options.skin_masks is not None:
        raise InputError("--skin and --skin-masks both say what skin is. Use only one of them.")
    for name, low, high in (("penalty", 0, 1e6), ("gap", 1e-7, 1), ("budget", 0, 1e9)):
        value = getattr(options, name)
        if value is not None and not low < value < high:
            raise InputError(f"The {name} is {value}. Use a number between {low:g} and {high:g}.")
    if options.candidates is not None and options.candidates < 2:
        raise InputError(f"Cannot learn from {options.candidates} candidates. Ask for 2 or more.")
