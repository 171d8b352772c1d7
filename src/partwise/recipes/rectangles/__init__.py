"""Kumar, Zisserman and Torr's model."""

from partwise.recipes.rectangles.body import recipe

__all__ = ["recipe"]
