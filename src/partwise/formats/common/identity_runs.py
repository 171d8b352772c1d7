"""Identity confidence for formats without it: runs of frames that are in doubt, or are not."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import IO, Any

from partwise.data.labels import Instance, LabelledImage, Labels
from partwise.data.pose import DOUBTFUL
from partwise.formats.common.arrays import make_number

Run = dict[str, Any]


class IdentityRuns:
    """Gathers the runs in flat memory. Still images are counted in the place of frames."""

    def __init__(self, spool: IO[str]) -> None:
        self._spool = spool
        self._open: dict[str, Run] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def add(self, image: LabelledImage, row: int) -> None:
        video, frame = _place(image, row)
        for one in image.instances:
            confidence = make_number(one.identity_confidence)
            if one.identity is None or confidence is None:
                continue
            run, in_doubt = self._open.get(one.identity), confidence < DOUBTFUL
            if run and (run["video"], run["in_doubt"]) == (video, in_doubt) and frame > run["last"]:
                run["last"], run["lowest"] = frame, min(run["lowest"], confidence)
                continue
            if run:
                self._spool.write(json.dumps(run) + ",\n")
            self._open[one.identity] = {
                "individual": one.identity,
                "first": frame,
                "last": frame,
                "in_doubt": in_doubt,
                "lowest": confidence,
                "video": video,
            }

    def json_lines(self) -> Iterator[str]:
        """All the runs, as a JSON list."""
        self._spool.seek(0)
        yield "[\n"
        yield from self._spool
        yield ",\n".join(map(json.dumps, self._open.values())) + "\n]"


def apply_runs(labels: Labels, runs: list[Run]) -> None:
    """Give each object the lowest confidence of its run."""
    # DeepLabCut's results for one video do not name it.
    one_video = len({run["video"] for run in runs}) == 1
    tracks: dict[tuple[object, object], list[tuple[int, Instance]]] = {}
    for row, image in enumerate(labels if runs else ()):
        video, frame = _place(image, row)
        for one in image.instances:
            tracks.setdefault((one_video or video, one.identity), []).append((frame, one))

    def frame_of(entry: tuple[int, Instance]) -> int:
        return entry[0]

    for track in tracks.values():
        track.sort(key=frame_of)
    for run in runs:
        track = tracks.get((one_video or run["video"], run["individual"]), [])
        start = bisect_left(track, run["first"], key=frame_of)
        for _, one in track[start : bisect_right(track, run["last"], key=frame_of)]:
            one.identity_confidence = make_number(run["lowest"])


def _place(image: LabelledImage, row: int) -> tuple[str | None, int]:
    source = image.source
    return (None, row) if source.frame is None else (source.name, source.frame)
