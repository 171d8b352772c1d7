"""The default recipe: a search, a closer look and a polish, all set from the labels."""

from partwise.recipes.auto.selection import Auto as recipe

__all__ = ["recipe"]
