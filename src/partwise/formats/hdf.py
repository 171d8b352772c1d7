"""DeepLabCut's ``.h5`` files, which are pandas tables."""

import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from partwise.data.errors import InputError, missing_extra
from partwise.data.limits import require_total

_KEY = "df_with_missing"
#: NumPy's own strings are the only objects that DeepLabCut's column names are pickled as.
_HARMLESS = {
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy._core.multiarray", "scalar"),
    ("_codecs", "encode"),
}


def read_frame(path: Path) -> tuple[str, list[tuple[str, str, str]], list[str], np.ndarray]:
    """The scorer, each column's (individual, part, coordinate), each row's name, and the values."""
    pandas = _pandas(f"Reading {path}")
    _require_plain_data(path)
    try:
        frame = pandas.read_hdf(path)
        names = frame.columns.names
    except Exception:  # PyTables has errors of its own for each kind of damage.
        names = []
    if "bodyparts" not in names or "coords" not in names:
        raise InputError(f"{path} is not a DeepLabCut table. Use its CSV file, or SLEAP's .slp.")

    def level(name: str) -> list[str]:
        return list(map(str, frame.columns.get_level_values(name))) if name in names else blank

    blank = [""] * frame.shape[1]
    columns = list(zip(level("individuals"), level("bodyparts"), level("coords"), strict=True))
    index = ["/".join(map(str, row)) if isinstance(row, tuple) else str(row) for row in frame.index]
    return level("scorer")[0], columns, index, frame.to_numpy(np.float64)


def write_frame(
    path: Path, levels: dict[str, tuple[str, ...]], rows: Iterator[tuple[str | int, str]]
) -> None:
    """Store rows of comma-joined numbers under the header ``levels``."""
    pandas = _pandas("Writing DeepLabCut's .h5")
    index: list[Any] = []
    values = []
    for name, numbers in rows:
        index.append(name)
        values.append(np.array([cell or "nan" for cell in numbers.split(",")], np.float64))
    steps = [str(name).split("/") for name in index]
    if steps and all(len(step) == 3 and step[0] == "labeled-data" for step in steps):
        index = pandas.MultiIndex.from_tuples(steps)
    columns = pandas.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
    table = np.reshape(values, (len(values), len(columns)))
    # Newer pandas marks its own string type in a way that DeepLabCut's older pandas cannot read.
    with pandas.option_context("future.infer_string", False):
        frame = pandas.DataFrame(table, _as_objects(pandas, index), _as_objects(pandas, columns))
        frame.to_hdf(path, key=_KEY, mode="w")


def _as_objects(pandas: Any, index: Any) -> Any:
    if isinstance(index, pandas.MultiIndex):
        return index.set_levels([level.astype(object) for level in index.levels])
    return pandas.Index(index)


def _pandas(purpose: str) -> Any:
    try:
        import h5py  # noqa: F401
        import pandas
        import tables  # noqa: F401
    except ImportError:
        raise missing_extra("dlc", purpose) from None
    return pandas


class _NamesCodeError(Exception):
    """A pickle would import something."""


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise _NamesCodeError
        return super().find_class(module, name)


def _require_plain_data(path: Path) -> None:
    """PyTables unpickles parts of a file as it opens them, which can run code. So look first."""
    import h5py

    def inspect(node: Any) -> None:
        for value in node.attrs.values():
            if isinstance(value, str | bytes):
                _try_unpickling(value.encode(errors="replace") if isinstance(value, str) else value)
        if isinstance(node, h5py.Dataset):
            require_total(path, (node.nbytes or 0) // 24)
            if node.dtype.hasobject or node.external or node.is_virtual:
                raise _NamesCodeError
        elif any(not isinstance(node.get(key, getlink=True), h5py.HardLink) for key in node):
            raise _NamesCodeError

    try:
        with h5py.File(path, "r") as file:
            inspect(file)
            file.visititems(lambda _, node: inspect(node))
    except _NamesCodeError:
        raise InputError(
            f"{path} holds Python objects or links, which partwise does not load. Use the CSV file."
        ) from None
    except (OSError, RuntimeError):
        raise InputError(f"{path} is not a whole HDF5 file. Use the CSV file beside it.") from None


def _try_unpickling(data: bytes) -> None:
    for encoding in ("latin1", "bytes"):  # As PyTables tries them.
        try:
            _PlainUnpickler(io.BytesIO(data), encoding=encoding).load()
        except _NamesCodeError:
            raise
        except Exception:  # Most attributes are ordinary text.
            continue
