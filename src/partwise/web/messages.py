"""The JSON bodies of requests and responses."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
from fastapi import Response
from pydantic import BaseModel, FiniteFloat

from partwise.data.labels import Instance
from partwise.formats import WRITABLE_FORMATS
from partwise.formats.common.registry import FORMATS
from partwise.support.palette import object_colour
from partwise.tasks.labelling import Session
from partwise.tasks.labelling.audit import Suspect
from partwise.tasks.labelling.results import TRAINING
from partwise.tasks.labelling.tiles import TILE
from partwise.tasks.labelling.trainer import Finish

XY = tuple[FiniteFloat, FiniteFloat]
Content = dict[str, Any]

_SHOWN = 50
_COLOURS = 24
_DISPUTED = "changed both here and in the label file"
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
    """The points to keep, each with its old name and its new one, and then more as typed."""

    kept: list[tuple[str | None, str]]
    text: str
    replacing: list[str]


class JoinRequest(BaseModel):
    ends: tuple[str, str]


class PredictRequest(BaseModel):
    pin: dict[str, XY] = {}
    hidden: list[str] = []
    others: list[InstanceBody] = []


class AcceptRequest(BaseModel):
    objects: list[InstanceBody]
    revision: str
    names: list[str]
    checked: list[int | None] = []


class RevisionRequest(BaseModel):
    revision: str


class FinishRequest(BaseModel):
    format: str
    smooth: bool = False


def as_json(content: object, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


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
        "colours": [object_colour(index) for index in range(_COLOURS)],
        "proofreading": session.proofreader is not None,
    }


def points_content(session: Session) -> Content:
    return {"names": session.skeleton.names, "ids": session.point_ids}


def picture_content(session: Session, number: int) -> Content:
    (objects, revision), tiled = session.label(number), session.tiled(number)
    recording, theirs = session.pictures.recording(number), session.disputed(number)
    return points_content(session) | {
        "number": number,
        "title": session.title(number),
        "recording": recording and (recording.start, recording.stop),
        "size": tiled.size,
        "levels": tiled.levels,
        "objects": list(map(object_content, objects)),
        "revision": revision,
        "guesses": [] if objects else list(map(object_content, session.propose(number))),
        "offered": bool(session.offered(number)),
        "theirs": None if theirs is None else list(map(object_content, theirs)),
    }


def status_content(session: Session, showing: int | None) -> Content:
    status = session.status()
    disputes = [
        {"number": number, "title": session.title(number), "reason": _DISPUTED}
        for number in status.disputed[:_SHOWN]
    ]
    suspects = [_suspect_content(session, *one) for one in (status.suspects or [])[:_SHOWN]]
    return points_content(session) | {
        "edges": [(int(start), int(end)) for start, end in session.skeleton.edges],
        "individuals": session.individuals,
        "labelled": status.labelled,
        "skipped": status.skipped,
        "upcoming": session.upcoming(showing),
        "learnedFrom": status.learned_from,
        "activity": status.activity and asdict(status.activity),
        "problem": status.problem,
        "leftOut": session.problems[-_SHOWN:],
        "curve": status.curve,
        "audited": status.suspects is not None,
        "suspects": disputes + suspects,
        "finish": _finish_content(session, status.finish),
        "tracksVersion": session.proofreader and session.proofreader.version,
    }


def _suspect_content(session: Session, number: int, suspect: Suspect) -> Content:
    which = ""
    if suspect.instance is not None:
        named = [one.identity for one in session.label(number)[0][suspect.instance :]]
        which = f"{next(iter(named), None) or f'Object {suspect.instance + 1}'}: "
    return {
        "number": number,
        "title": session.title(number),
        "reason": which + suspect.reason,
        "object": suspect.instance,
        "parts": suspect.parts,
        "swaps": suspect.swaps,
    }


def _finish_content(session: Session, finish: Finish) -> Content:
    activity, outcome = finish.activity, finish.outcome
    return {
        "activity": activity and asdict(activity),
        "training": bool(activity and activity.title.startswith(TRAINING)),
        "problem": finish.problem,
        "outdated": finish.outdated,
        "outcome": outcome
        and {
            "files": [str(path.relative_to(session.results)) for path in outcome.files],
            "pictures": outcome.pictures,
            "skipped": outcome.skipped[:_SHOWN],
            "notes": finish.notes,
        },
    }
