"""Which options each recipe takes. One that would have no effect is refused, not ignored."""

from typing import get_args

from partwise.data.errors import InputError
from partwise.recipes.options import (
    Covariance,
    Optimiser,
    Options,
    PointEstimate,
    Recipe,
    Structure,
)

#: The recipes that use each option; those not listed apply to all.
_USED_BY: dict[str, tuple[Recipe, ...]] = {
    "effort": ("auto",),
    "backbone": ("auto",),
    "optimiser": ("patches", "limbs"),
    "covariance": ("patches", "limbs"),
    "structure": ("patches", "limbs"),
    "estimate": ("patches", "limbs"),
    "spread": ("patches", "limbs"),
    "mirror": ("limbs",),
}
_CHOICES = {
    "optimiser": Optimiser,
    "covariance": Covariance,
    "structure": Structure,
    "estimate": PointEstimate,
}


def refuse_unused(options: Options) -> None:
    """Raise `InputError` for a setting that the recipe, or another setting, leaves no use for."""
    for name, recipes in _USED_BY.items():
        value = getattr(options, name)
        if value == getattr(Options, name):
            continue
        if options.recipe not in recipes:
            raise InputError(
                f"--{name} does not apply to --recipe {options.recipe}. Leave it out, or use "
                f"--recipe {' or '.join(recipes)}."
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
