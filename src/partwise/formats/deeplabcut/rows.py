"""Changing the rows of one folder's table, with each animal in its own columns."""

from pathlib import Path

import numpy as np

from partwise.data.labels import Instance, LabelledImage
from partwise.data.skeleton import Skeleton
from partwise.formats.common.spreadsheets import number_cells
from partwise.formats.deeplabcut.config import FRAMES, Config
from partwise.formats.deeplabcut.tables import SINGLE, Column, read_collected, write_table
from partwise.formats.deeplabcut.writer import individuals_in, unique_parts_of
from partwise.support.errors import InputError

Cells = dict[Column, float]

_SAME_PLACE = 1e-4
#: Further than any two points, so that an individual with no earlier place comes last.
_FAR = 1e10


class FolderTable:
    """The labels in one folder of a project, which may have none yet.

    Attributes
    ----------
    guessed
        The rows in which an object was given an individual that nothing spoke for.
    """

    def __init__(self, folder: Path, config: Config) -> None:
        self._config = config
        self._files = [folder / f"CollectedData_{config.scorer}{end}" for end in (".csv", ".h5")]
        self._columns = config.columns
        self._rows: dict[str, Cells] = {}
        self._changed = False
        self.guessed: list[str] = []
        if file := next(filter(Path.exists, self._files), None):
            self._load(file)

    def _load(self, file: Path) -> None:
        table = read_collected(file)
        if any(owner for owner, _, _ in table.columns) != bool(self._config.individuals):
            raise InputError(
                f"{file} and config.yaml disagree on whether there are several individuals. "
                "Convert the project in DeepLabCut first."
            )
        whole = set(self._columns) <= set(table.columns)
        self._columns = table.columns if whole else [*dict.fromkeys(self._columns + table.columns)]
        for name, values in zip(table.index, table.values.tolist(), strict=True):
            steps = name.replace("\\", "/").split("/")
            # Paths from elsewhere, or as a spreadsheet retyped them, are to this folder's files.
            folder = steps[-2] if len(steps) > 1 else file.parent.name
            folder = folder if file.parent.with_name(folder).is_dir() else file.parent.name
            cells = self._rows.setdefault(f"{FRAMES}/{folder}/{steps[-1]}", {})
            cells |= {
                c: value for c, value in zip(table.columns, values, strict=True) if value == value
            }

    def put(self, row: str, image: LabelledImage, skeleton: Skeleton) -> None:
        """Give a row the image's objects. Parts that ``skeleton`` lacks are kept."""
        config, old = self._config, self._rows.get(row, {})
        unique = config.holds_as_unique(skeleton)
        owners = [SINGLE] if unique else config.individuals or [""]
        objects = image.objects
        new = {
            column: value
            for column, value in old.items()
            if not objects or column[0] not in owners or column[1] not in skeleton.names
        }
        for owner, one in self._assigned(row, image, skeleton, owners).items():
            for part, xy, visible in zip(skeleton.names, one.xy.tolist(), one.visible, strict=True):
                # DeepLabCut trains on every position as on something to be seen.
                new |= {(owner, part, "x"): xy[0], (owner, part, "y"): xy[1]} if visible else {}
        for part, (x, y) in unique_parts_of(image).items():
            if part in config.unique_parts and (SINGLE, part, "x") not in old:
                new |= {(SINGLE, part, "x"): float(x), (SINGLE, part, "y"): float(y)}
        new |= {column: old[column] for column in old if column[2] not in "xy"}
        same = new.keys() == old.keys() and all(abs(new[c] - old[c]) < _SAME_PLACE for c in old)
        if not same or row not in self._rows:
            self._rows[row], self._changed = new, True

    def _assigned(
        self, row: str, image: LabelledImage, skeleton: Skeleton, owners: list[str]
    ) -> dict[str, Instance]:
        """An object without a known name is the individual it lies on, or else a free one."""
        from scipy.optimize import linear_sum_assignment

        pairs = list(zip(individuals_in(image, image.objects), image.objects, strict=True))
        named = {name: one for name, one in pairs if name is not None and name in owners}
        nameless = [one for name, one in pairs if name not in named]
        free, old = [owner for owner in owners if owner not in named], self._rows.get(row, {})

        def gap(one: Instance, owner: str) -> float:
            before = [[old.get((owner, part, a), np.nan) for a in "xy"] for part in skeleton.names]
            gaps = np.hypot(*(one.xy - before).T)
            return (
                float(np.nanmedian(gaps)) if np.isfinite(gaps).any() else _FAR + free.index(owner)
            )

        gaps = np.array([gap(one, owner) for one in nameless for owner in free])
        gaps = gaps.reshape(len(nameless), len(free))
        chosen = linear_sum_assignment(gaps)
        if len(free) > 1 and (gaps[chosen] >= _FAR).any():
            self.guessed.append(row)
        return named | {free[owner]: nameless[one] for one, owner in zip(*chosen, strict=True)}

    def outdated_files(self) -> list[Path]:
        """Both files if a row has changed, so that they stay in step; else any that is absent."""
        return [file for file in self._files if self._changed or not file.exists()]

    def write(self, path: Path) -> None:
        rows = (
            (name, ",".join(number_cells(map(self._rows[name].get, self._columns))))
            for name in sorted(self._rows)
        )
        write_table(path, self._config.scorer, self._columns, rows, path_columns=3)
