"""Labelling with a model that learns alongside: everything behind ``partwise label``."""

from partwise.tasks.labelling.names import parse_names
from partwise.tasks.labelling.session import Session
from partwise.tasks.labelling.store import ConflictError

__all__ = ["ConflictError", "Session", "parse_names"]
