"""Stored dataclasses as plain JSON records and named arrays, and back.

Each dataclass is one record, listed after those it refers to, so the root comes last and an object
that is used twice is still one object when it comes back.
"""

import hashlib
import json
import math
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np

from partwise.data.stored import STORED_CLASSES

Record = dict[str, Any]

#: Where stored classes are defined. A file never names a module, so it cannot import another.
_PACKAGES = ("partwise.model", "partwise.features", "partwise.inference", "partwise.recipes")


class UnknownRecordError(LookupError):
    """A class or field that this version does not have."""


def to_records(root: object) -> tuple[list[Record], dict[str, np.ndarray]]:
    """Flatten a stored dataclass and everything it holds."""
    tags = {cls: tag for tag, cls in STORED_CLASSES.items()}
    records: list[Record] = []
    arrays: dict[str, np.ndarray] = {}
    numbers: dict[int, int] = {}

    def encode(value: Any, name: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, np.ndarray):
            key = f"{len(arrays)}.{name}"
            arrays[key] = np.asarray(value, order="C")
            return {"array": key}
        if isinstance(value, tuple | list):
            return [encode(item, name) for item in value]
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": {key: encode(item, name) for key, item in value.items()}}
        if type(value) not in tags:
            raise TypeError(f"{name} holds a {type(value).__name__}, which cannot be stored.")
        if id(value) not in numbers:
            tag = tags[type(value)]
            names = [field.name for field in fields(value) if field.init]
            content = {key: encode(getattr(value, key), f"{tag}.{key}") for key in names}
            numbers[id(value)] = len(records)
            records.append({"class": tag, "fields": content})
        return {"record": numbers[id(value)]}

    encode(root, "root")
    return records, arrays


def from_records(records: Sequence[Record], arrays: Mapping[str, np.ndarray]) -> list[Any]:
    """The object of each record. Fields that a record lacks take their defaults."""
    built: list[Any] = []

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"record": int(number)}:
                return built[number]
            case {"array": str(key)}:
                return arrays[key]
            case {"float": str(text)}:
                return float(text)
            case {"dict": dict(content)}:
                return {key: decode(item) for key, item in content.items()}
            case dict():
                raise ValueError("a value is of no known kind")
        return value

    for record in records:
        cls = _stored_class(record["class"])
        if unknown := record["fields"].keys() - {field.name for field in fields(cls)}:
            raise UnknownRecordError(f"{record['class']}.{min(unknown)}")
        built.append(cls(**{key: decode(value) for key, value in record["fields"].items()}))
    return built


def checksum(records: Sequence[Record], arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of the records, and of each array's name, type, shape and bytes."""
    digest = hashlib.sha256(json.dumps(records, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _stored_class(tag: str) -> Any:
    """The class with this tag, importing our own modules only until it is registered."""
    modules = (
        module.name
        for package in _PACKAGES
        for module in pkgutil.iter_modules(import_module(package).__path__, f"{package}.")
    )
    while tag not in STORED_CLASSES:
        if (module := next(modules, None)) is None:
            raise UnknownRecordError(tag)
        import_module(module)
    return STORED_CLASSES[tag]
