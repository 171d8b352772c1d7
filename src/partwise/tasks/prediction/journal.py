"""A checkpoint of a run's results on disk, so that it can resume after any interruption.

SQLite gives what a plain file would not: whole records after a kill or a full disk, and a lock
against a second run on the same output.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np

from partwise.data.pose import ORIENTATIONS, Pose
from partwise.data.skeleton import Skeleton
from partwise.support.errors import InputError
from partwise.tasks.prediction.per_image import ImageResult

#: The most work that a kill can lose.
_COMMIT_SECONDS = 0.5
_TABLES = """
    CREATE TABLE IF NOT EXISTS run (fingerprint);
    CREATE TABLE IF NOT EXISTS finished (clip PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS pictures (
        clip, number, width, height, time, problem, poses, descriptors, thumbnail,
        PRIMARY KEY (clip, number)
    );
"""
#: Per point: x, y, confidence, visible, the covariance, and the pose's score and orientation.
_COLUMNS = 10


class Journal:
    """Results by clip, each clip's in order from its first picture."""

    def __init__(self, database: sqlite3.Connection, skeleton: Skeleton) -> None:
        self._database, self._skeleton = database, skeleton
        self._committed = time.monotonic()
        counts = database.execute("SELECT clip, count(*) FROM pictures GROUP BY clip")
        self.counts: dict[int, int] = dict(counts)
        self.finished = {clip for (clip,) in database.execute("SELECT clip FROM finished")}

    def add(self, clip: int, result: ImageResult) -> None:
        number = self.counts.get(clip, 0)
        poses = b"".join(map(_packed, result.poses))
        thumbnail = None if result.thumbnail is None else result.thumbnail.tobytes()
        problem = result.problem and result.problem.encode(errors="backslashreplace").decode()
        descriptors = b"".join(
            p.descriptor.tobytes() for p in result.poses if p.descriptor is not None
        )
        row = (clip, number, *(result.size or (None, None)), result.time, problem)
        self._database.execute(
            "INSERT INTO pictures VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, poses, descriptors, thumbnail),
        )
        self.counts[clip] = number + 1
        if time.monotonic() - self._committed > _COMMIT_SECONDS:
            self.commit()

    def finish(self, clip: int) -> None:
        self._database.execute("INSERT OR IGNORE INTO finished VALUES (?)", (clip,))
        self.finished.add(clip)

    def commit(self) -> None:
        self._database.commit()
        self._committed = time.monotonic()

    def results(self, clip: int) -> Iterator[ImageResult]:
        query = "SELECT * FROM pictures WHERE clip = ? ORDER BY number"
        for row in self._database.execute(query, (clip,)):
            *_, width, height, seconds, problem, poses, descriptors, thumbnail = row
            tables = np.frombuffer(poses).reshape(-1, len(self._skeleton), _COLUMNS)
            looks = np.frombuffer(descriptors, np.float32).reshape(len(tables) or 1, -1)
            yield ImageResult(
                [_unpacked(self._skeleton, *one) for one in zip(tables, looks, strict=False)],
                None if width is None else (width, height),
                seconds,
                problem,
                None if thumbnail is None else np.frombuffer(thumbnail, np.uint8),
            )

    def times(self, clip: int) -> Iterator[tuple[int, float]]:
        """Each frame's number and seconds."""
        query = "SELECT number, time FROM pictures WHERE clip = ? AND time NOT NULL ORDER BY number"
        return self._database.execute(query, (clip,))

    def readable(self, clip: int) -> list[int]:
        """The numbers of the pictures that could be read."""
        query = "SELECT number FROM pictures WHERE clip = ? AND problem IS NULL"
        return [number for (number,) in self._database.execute(query, (clip,))]

    def cut_short(self, clip: int) -> bool:
        """Whether a video failed as a whole, rather than in some of its frames."""
        query = "SELECT 1 FROM pictures WHERE clip = ? AND problem NOT NULL AND time IS NULL"
        return self._database.execute(query, (clip,)).fetchone() is not None

    def problems(self, clip: int) -> list[str]:
        query = "SELECT problem FROM pictures WHERE clip = ? AND problem NOT NULL ORDER BY number"
        return [problem for (problem,) in self._database.execute(query, (clip,))]


def journal_path(out: Path) -> Path:
    return out.with_name(f".{out.name}.resume")


@contextmanager
def open_journal(out: Path, fingerprint: str, skeleton: Skeleton) -> Iterator[Journal]:
    """The journal for ``out``, emptied unless it is of the same run.

    It is removed on success, or if it holds nothing to resume from.
    """
    path, wanted = journal_path(out), True
    try:
        with closing(_connect(path, fingerprint)) as database:
            journal = Journal(database, skeleton)
            try:
                yield journal
                wanted = False
            except (KeyboardInterrupt, InputError):
                database.commit()
                wanted = bool(journal.counts)
                raise
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another run is writing {out}. Wait for it to end.") from None
        if error.sqlite_errorcode == sqlite3.SQLITE_CORRUPT:
            raise InputError(f"{path} is damaged. Delete it to start again.") from None
        raise InputError(
            f"Cannot write beside {out}: {error}. Free space, then run the same command to resume."
        ) from error
    finally:
        if not wanted:
            with suppress(OSError):
                path.unlink()


def _connect(path: Path, fingerprint: str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=0)
    try:
        database.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_TABLES}")
        if database.execute("SELECT fingerprint FROM run").fetchall() != [(fingerprint,)]:
            for table in ("run", "finished", "pictures"):
                database.execute(f"DROP TABLE {table}")
            for statement in _TABLES.split(";"):
                database.execute(statement)
            database.execute("INSERT INTO run VALUES (?)", (fingerprint,))
        database.commit()
    except sqlite3.DatabaseError as error:
        database.close()
        if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        path.unlink()
        return _connect(path, fingerprint)
    return database


def _packed(pose: Pose) -> bytes:
    table = np.empty((len(pose.xy), _COLUMNS))
    table[:, :2], table[:, 2], table[:, 3] = pose.xy, pose.confidence, pose.visible
    table[:, 4:8], table[:, 8] = pose.covariance.reshape(-1, 4), pose.score
    table[:, 9] = ORIENTATIONS.index(pose.orientation)
    return table.tobytes()


def _unpacked(skeleton: Skeleton, table: np.ndarray, descriptor: np.ndarray) -> Pose:
    points = table[:, :2], table[:, 2], table[:, 4:8].reshape(-1, 2, 2), table[:, 3] > 0
    score, orientation = float(table[0, 8]), ORIENTATIONS[int(table[0, 9])]
    return Pose(
        skeleton, *points, score, None, descriptor if descriptor.size else None, orientation
    )
