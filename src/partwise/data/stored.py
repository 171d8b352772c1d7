"""The register of dataclasses that a model file may hold.

A file names classes only by these tags, so loading one can build nothing else. The tags and the
classes' field names are the file format: changing either needs a migration.
"""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

STORED_CLASSES: dict[str, type] = {}


def stored(tag: str) -> Callable[[Class], Class]:
    """Let a dataclass be saved under ``tag``.

    Its ``init`` fields may hold None, bool, int, float, str, arrays, tuples, dicts with string
    keys, and other stored dataclasses. Sequences come back as tuples.
    """

    def register(cls: Class) -> Class:
        STORED_CLASSES[tag] = cls
        return cls

    return register
