"""DeepLabCut's ``.h5`` files, which are pandas tables in either of pandas's two layouts.

They are not read with pandas, which unpickles parts of a file and so could run code from it.
"""

import io
import pickle
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from partwise.formats.common.other_tools import other_tool
from partwise.support.errors import as_input_error, missing_extra
from partwise.support.limits import require_total

Labelled = tuple[list[tuple[str, ...]], list[tuple[str, ...]], np.ndarray]

_KEY = "df_with_missing"
_BYTES_PER_POINT = 24
#: Column names may be NumPy's own strings; nothing else needs a class.
_HARMLESS = {
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "scalar"),
    ("numpy._core.multiarray", "scalar"),
    ("_codecs", "encode"),
}


def read_frame(path: Path) -> tuple[str, list[tuple[str, str, str]], list[str], np.ndarray]:
    """The scorer, each column's (individual, part, coordinate), each row's name, and the values."""
    tables = _library("tables", f"Reading {path}")
    not_a_table = f"{path} is not a DeepLabCut table of plain numbers."
    with as_input_error(f"{not_a_table} Use the CSV file or SLEAP's .slp."):
        with tables.open_file(path, allow_pickle=False) as file:
            if {"tracks", "node_names"} <= file.root._v_children.keys():
                raise other_tool(path, "SLEAP's analysis HDF5", "Give its .slp or analysis CSV.")
            if {"images", "annotations"} <= file.root._v_children.keys():
                raise other_tool(path, "from DeepPoseKit", "Import it into SLEAP, and save a .slp.")
            (group,) = file.root._v_groups.values()
            stored = sum(leaf.size_in_memory for leaf in group._v_leaves.values())
            require_total(path, stored // _BYTES_PER_POINT)
            rows, columns, values = _appendable(group) if "table" in group else _fixed(group)
        if len(columns[0]) not in (3, 4) or values.shape != (len(rows), len(columns)):
            raise ValueError
    described = [(names[1] if len(names) == 4 else "", names[-2], names[-1]) for names in columns]
    return columns[0][0], described, ["/".join(row) for row in rows], values


def _appendable(group: Any) -> Labelled:
    table = group.table
    blocks = [name for name in table.colnames if name.startswith("values_block_")]
    columns = [
        tuple(map(str, column))
        for block in blocks
        for column in _PlainUnpickler(io.BytesIO(table.attrs[f"{block}_kind"])).load()
    ]
    values = np.column_stack([table.col(block) for block in blocks]).astype(np.float64)
    return [(name,) for name in _texts(table.col("index"))], columns, values


def _fixed(group: Any) -> Labelled:
    def axis(key: str) -> list[tuple[str, ...]]:
        if key in group:
            return [(name,) for name in _texts(group[key].read())]
        levels = [
            np.array(_texts(group[f"{key}_level{i}"].read()), object)[group[f"{key}_label{i}"][:]]
            for i in range(group._v_attrs[f"{key}_nlevels"])
        ]
        return list(zip(*levels, strict=True))

    blocks = range(group._v_attrs["nblocks"])
    columns = [column for block in blocks for column in axis(f"block{block}_items")]
    values = np.column_stack([group[f"block{block}_values"].read() for block in blocks])
    return axis("axis1"), columns, values.astype(np.float64)


def _texts(values: np.ndarray) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in values.tolist()]


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
        return super().find_class(module, name)


def write_frame(
    path: Path, levels: dict[str, tuple[str, ...]], rows: Iterable[tuple[str | int, str]]
) -> None:
    """Store rows of comma-joined numbers under the header ``levels``."""
    pandas, tables = writing_libraries()
    index: list[str | int] = []
    values = []
    for name, numbers in rows:
        index.append(name)
        values.append(np.array([cell or "nan" for cell in numbers.split(",")], np.float64))
    steps = [str(name).split("/") for name in index]
    in_project = steps and all(len(step) == 3 and step[0] == "labeled-data" for step in steps)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tables.PickleSecurityWarning)
        columns = pandas.MultiIndex.from_arrays(list(levels.values()), names=list(levels))
        table = np.reshape(values, (len(values), len(columns)))
        names = pandas.MultiIndex.from_tuples(steps) if in_project else index
        # PyTables says nothing when the disk fills, so the file is made in memory.
        with pandas.HDFStore(path, "w", driver="H5FD_CORE", driver_core_backing_store=0) as store:
            store.put(_KEY, pandas.DataFrame(table, names, columns), track_times=False)
            path.write_bytes(store.root._v_file.get_file_image())


def writing_libraries() -> list[Any]:
    """pandas and PyTables, or the error that names their extra."""
    return [_library(name, "Writing DeepLabCut's .h5") for name in ("pandas", "tables")]


def _library(name: str, purpose: str) -> Any:
    try:
        # Before 3.12, PyTables takes ``allow_pickle`` and ignores it.
        from tables import PickleNotAllowedError  # noqa: F401

        return import_module(name)
    except ImportError:
        raise missing_extra("dlc", purpose) from None
