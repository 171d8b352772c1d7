"""The JSON bodies of requests and responses."""

from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat

from partwise.data.labels import Instance
from partwise.formats import WRITABLE_FORMATS
from partwise.formats.common.registry import FORMATS
from partwise.tasks.labelling import Session
from partwise.tasks.labelling.tiles import TILE

XY = tuple[FiniteFloat, FiniteFloat]
Content = dict[str, Any]

_SHOWN = 50
_TITLES = {"table": "Table, a row per object", "long-table": "Table, a row per point"}


class InstanceBody(BaseModel):
    xy: list[XY | None]
    visible: list[bool]
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None
    identity: str | None = None

    def as_instance(self) -> Instance:
        xy = np.array([point or (np.nan, np.nan) for point in self.xy]).reshape(-1, 2)
        return Instance(xy, np.array(self.visible, bool), self.box, self.identity)


class NamesRequest(BaseModel):
    text: str
    replacing: list[str]


class PredictRequest(BaseModel):
    pin: dict[str, XY] = {}
    hidden: list[str] = []
    others: list[InstanceBody] = []


class AcceptRequest(BaseModel):
    objects: list[InstanceBody]
    revision: str
    names: list[str]


class RemoveRequest(BaseModel):
    revision: str


class FinishRequest(BaseModel):
    format: str
    smooth: bool = False


def object_content(instance: Instance) -> Content:
    xy = zip(instance.xy.tolist(), instance.located, strict=True)
    confidence = instance.confidence
    return {
        "xy": [point if located else None for point, located in xy],
        "visible": instance.visible.tolist(),
        "confidence": None if confidence is None else np.nan_to_num(confidence).tolist(),
        "box": instance.box,
        "identity": instance.identity,
    }


def setup_content(session: Session) -> Content:
    """What stays the same while the server runs."""
    return {
        "pictures": len(session.pictures),
        "video": any(clip.video for clip in session.pictures.clips),
        "results": str(session.results.absolute()),
        "formats": {name: _TITLES.get(name, FORMATS[name].title) for name in WRITABLE_FORMATS},
        "tile": TILE,
    }


def picture_content(session: Session, number: int) -> Content:
    tiled, (objects, revision) = session.tiled(number), session.label(number)
    return {
        "number": number,
        "title": session.title(number),
        "names": session.skeleton.names,
        "size": tiled.size,
        "levels": tiled.levels,
        "objects": list(map(object_content, objects)),
        "revision": revision,
        "guesses": [] if objects else list(map(object_content, session.propose(number))),
    }


def status_content(session: Session, showing: int | None) -> Content:
    status, finish = session.status(), None
    if outcome := status.finish.outcome:
        files = [str(path.relative_to(session.results)) for path in outcome.files]
        finish = {"files": files, "pictures": outcome.pictures, "skipped": outcome.skipped[:_SHOWN]}
    suspects = [
        {"number": number, "title": session.title(number), "reason": one.reason, "parts": one.parts}
        for number, one in (status.suspects or [])[:_SHOWN]
    ]
    return {
        "names": session.skeleton.names,
        "edges": [(int(start), int(end)) for start, end in session.skeleton.edges],
        "labelled": status.labelled,
        "skipped": status.skipped,
        "upcoming": session.upcoming(showing),
        "learnedFrom": status.learned_from,
        "activity": status.activity and asdict(status.activity),
        "problem": status.problem,
        "leftOut": session.problems[-_SHOWN:],
        "curve": status.curve,
        "suspects": None if status.suspects is None else suspects,
        "finish": {
            "activity": status.finish.activity and asdict(status.finish.activity),
            "problem": status.finish.problem,
            "outcome": finish,
        },
    }
