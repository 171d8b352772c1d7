"""The default recipe: a search, a closer look and a polish, all set from the labels."""

from partwise.recipes.auto.training import fit

__all__ = ["fit"]
