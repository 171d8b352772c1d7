"""A detector on disk: safetensors with a JSON header. Loading one runs no code from it."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from partwise.detector.detector import Detector
from partwise.detector.stage import Stage
from partwise.features import dino
from partwise.model.appearance.network import LearnedAppearance
from partwise.model.parts import PartModel
from partwise.storage.migrations import migrate
from partwise.storage.records import UnknownRecordError, checksum, from_records, to_records
from partwise.storage.tags import FORMAT_VERSION
from partwise.support.errors import InputError, missing_extra
from partwise.support.outputs import Guard, OutputFile

SUFFIX = ".partwise"
#: The largest models, with thousands of points, are a tenth of this.
MAX_MODEL_BYTES = 2_000_000_000

_KEY = "partwise"
_OPENING = f'{{"__metadata__":{{"{_KEY}":'.encode()
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError)


def save_model(detector: Detector, path: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write atomically. The same detector always gives the same bytes."""
    records, arrays = to_records(detector)
    header = {"version": FORMAT_VERSION, "checksum": checksum(records, arrays), "records": records}
    with Guard(overwrite).writing(model_target(path)) as temporary:
        temporary.write_bytes(save(arrays, {_KEY: json.dumps(header, separators=(",", ":"))}))


def load_model(path: str | os.PathLike[str]) -> Detector:
    """Read a model file, or raise ``InputError`` saying why it is not a usable one."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
    except OSError as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. Check the path."
        ) from None
    if size > MAX_MODEL_BYTES:
        raise InputError(
            f"{path} is larger than the limit of {MAX_MODEL_BYTES:,} bytes for a model. "
            "Give the file that 'partwise train' wrote."
        )
    try:
        return _read(path)
    except UnknownRecordError as error:
        raise InputError(
            f"{path} uses {error.args[0]!r}, which needs a newer partwise. Upgrade it."
        ) from None
    except _UnusableError as error:
        raise InputError(f"{path} {error}") from None
    except (SafetensorError, *_MALFORMED) as error:
        if not is_model_file(path):
            raise InputError(f"{path} {_FOREIGN}") from error
        cause = "cut short or damaged" if isinstance(error, SafetensorError) else "damaged"
        raise InputError(f"The model {path} is {cause}. Copy or train it again.") from error


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """Whether ``path`` starts as a model file does, whatever its name."""
    try:
        with Path(path).open("rb") as file:
            return file.read(8 + len(_OPENING))[8:] == _OPENING
    except OSError:
        return False


def model_target(path: str | os.PathLike[str]) -> OutputFile:
    """A model file as an output. Its own checksum shows whether an earlier one is as written."""
    return OutputFile(Path(path), "a model", is_kind=is_model_file, is_intact=_is_intact)


def fingerprint(detector: Detector) -> str:
    """A digest that differs between any two models that could predict differently."""
    return checksum(*to_records(detector))


_FOREIGN = "is not a partwise model. Give the file that 'partwise train' wrote."


class _UnusableError(Exception):
    """The rest of a sentence about the file."""


def _is_intact(path: Path) -> bool:
    with suppress(OSError, SafetensorError, _UnusableError, *_MALFORMED):
        return is_model_file(path) and bool(_checked_content(path))
    return False


def _checked_content(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[_KEY])
        if header["version"] > FORMAT_VERSION:
            raise _UnusableError(
                f"has format version {header['version']}, and this partwise reads up to "
                f"{FORMAT_VERSION}. Upgrade it."
            )
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118  (not a dict)
    if checksum(header["records"], arrays) != header["checksum"]:
        raise ValueError("the checksum differs")
    return header, arrays


def _read(path: str | os.PathLike[str]) -> Detector:
    header, arrays = _checked_content(path)
    migrate(header["version"], header["records"], arrays)
    objects = from_records(header["records"], arrays)
    detector = objects[-1]
    if not isinstance(detector, Detector) or not all(_fits(one, detector) for one in objects):
        raise ValueError("the records do not fit together")
    if any(isinstance(one, dino.Dino) for one in objects) and not dino.is_installed():
        raise _UnusableError(str(missing_extra("deep", f"uses {dino.BACKBONE}, which")))
    return detector


def _fits(stored: Any, detector: Detector) -> bool:
    """The sizes that compiled kernels take on trust."""
    if isinstance(stored, PartModel):
        parts = len(stored.tree.order)
        return len(stored.pairs) == parts and stored.weights.shape == (stored.size,)
    if isinstance(stored, LearnedAppearance):
        return stored.network is not None and len(stored.network.biases[-1]) == sum(stored.types)
    if isinstance(stored, Stage):
        carried = (part for attachments in stored.attachments for part, _ in attachments)
        return len(stored.attachments) == len(detector.skeleton) and all(
            0 <= part < len(stored.model.tree) for part in carried
        )
    return True
