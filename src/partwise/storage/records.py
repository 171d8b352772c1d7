"""Stored dataclasses as plain JSON records and named arrays, and back.

Each dataclass is one record, listed after those it refers to, so the root comes last and an object
that is used twice is still one object when it comes back.
"""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from partwise.storage.tags import TAGS

Record = dict[str, Any]


class UnknownRecordError(LookupError):
    """A class or field that this version does not have."""


def to_records(root: object) -> tuple[list[Record], dict[str, np.ndarray]]:
    """Flatten a stored dataclass and everything it holds."""
    tags = {cls: tag for tag, (cls, _) in TAGS.items()}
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
        if type(value) not in tags:
            raise TypeError(f"{name} holds a {type(value).__name__}, which cannot be stored.")
        if id(value) not in numbers:
            tag = tags[type(value)]
            names = TAGS[tag][1].split()
            content = {key: encode(getattr(value, key), f"{tag}.{key}") for key in names}
            numbers[id(value)] = len(records)
            records.append({"class": tag, "fields": content})
        return {"record": numbers[id(value)]}

    encode(root, "root")
    return records, arrays


def from_records(records: Sequence[Record], arrays: Mapping[str, np.ndarray]) -> list[Any]:
    """The object of each record."""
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
            case dict():
                raise ValueError("a value is of no known kind")
        return value

    for record in records:
        tag, content = record["class"], record["fields"]
        if tag not in TAGS:
            raise UnknownRecordError(tag)
        cls, names = TAGS[tag]
        if unknown := content.keys() - names.split():
            raise UnknownRecordError(f"{tag}.{min(unknown)}")
        built.append(cls(**{name: decode(content[name]) for name in names.split()}))
    return built


def checksum(records: Sequence[Record], arrays: Mapping[str, np.ndarray]) -> str:
    """SHA-256 of the records, and of each array's name, type, shape and bytes."""
    digest = hashlib.sha256(json.dumps(records, sort_keys=True).encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
