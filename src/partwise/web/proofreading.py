"""The routes for proofreading tracks, and what they send."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from heapq import nlargest

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, FiniteFloat

from partwise.data.labels import Instance
from partwise.media.folders import video_file
from partwise.support.errors import InputError
from partwise.tasks.labelling import Session
from partwise.tasks.labelling.proofreading.doubts import IDENTITY_KINDS, DoubtfulPlace, Place
from partwise.tasks.labelling.proofreading.proofreader import Proofreader
from partwise.tasks.labelling.proofreading.tracks import Tracks
from partwise.tasks.labelling.tiles import preview
from partwise.web import messages
from partwise.web.messages import Content, InstanceBody, as_json

_LISTED = 50
#: The timeline has this many steps, however long the video is.
_BINS = 1000
_TRAIL_FRAMES = 25
_STACK_RATE = 10
_REASONS = {
    "trade": "{} trade places",
    "jump": "{} jumps",
    "identity": "the tracker is unsure that this is {}",
    "handover": "{} may be one track, broken here",
    "end": "the track of {} ends",
    "contact": "{} overlap",
    "missing": "{} is missing",
    "pose": "{point} of {} jumps",
    "point": "low confidence in {point} of {}",
    "confidence": "low confidence in {}",
}


class ScoredBody(InstanceBody):
    confidence: list[FiniteFloat]

    def as_instance(self) -> Instance:
        return replace(super().as_instance(), confidence=np.array(self.confidence))


class Step(BaseModel):
    version: int


class FrameStep(Step):
    frame: int


class SwapRequest(FrameStep):
    names: tuple[str, str]


class RenameRequest(Step):
    old: str | None
    new: str


class CorrectRequest(FrameStep):
    objects: list[ScoredBody]


class CheckRequest(Step):
    place: Place


class SaveRequest(BaseModel):
    format: str


def routes(session: Session, proofreader: Proofreader) -> APIRouter:
    router, pictures = APIRouter(), session.pictures

    @router.get("")
    def overview() -> Response:
        video, saved = video_file(pictures[0]), proofreader.saved
        worst = nlargest(_LISTED, proofreader.doubts, key=lambda doubt: doubt.score)
        content = {
            "version": proofreader.version,
            "names": proofreader.tracks.names,
            "rate": pictures.video(video).rate if video else _STACK_RATE,
            "format": proofreader.format,
            "folder": str(session.path.parent.absolute()),
            "saved": saved and saved.relative_to(session.path.parent).as_posix(),
            "steps": proofreader.steps,
            "undone": proofreader.undone,
            "changes": proofreader.changes,
            "count": len(proofreader.doubts),
            "worst": [_doubt_content(session, proofreader.tracks, doubt) for doubt in worst],
            "lanes": _lanes(proofreader.doubts, len(pictures)),
        }
        return as_json(content)

    @router.get("/frames/{frame}")
    def frame(frame: int) -> Response:
        version, tracks = proofreader.version, proofreader.tracks
        content = {
            "number": frame,
            "title": session.title(frame),
            "version": version,
            "objects": [],
            "guesses": list(map(messages.object_content, tracks.objects(frame))),
            "offered": True,
            "doubts": [
                _doubt_content(session, tracks, doubt) for doubt in proofreader.doubts_at(frame)
            ],
            "trails": _trails(tracks, frame),
        }
        return as_json(content)

    @router.get("/frames/{frame}/preview")
    def frame_preview(frame: int, width: int) -> Response:
        if not 0 <= frame < len(pictures):
            raise InputError(f"There is no frame {frame}. Reload the page.")
        content, media_type = preview(pictures.pixels(frame), width)
        return Response(content, media_type=media_type)

    @router.get("/next")
    def next_doubt(after: int, backwards: bool = False) -> Response:
        doubts = proofreader.doubts
        place = (bisect_left if backwards else bisect_right)(doubts, after, key=lambda d: d.frame)
        found = doubts[(place - backwards) % len(doubts)] if doubts else None
        return as_json(found and _doubt_content(session, proofreader.tracks, found))

    @router.post("/swap")
    def swap(body: SwapRequest) -> Response:
        proofreader.swap(body.frame, *body.names, body.version)
        return as_json({})

    @router.post("/rename")
    def rename(body: RenameRequest) -> Response:
        proofreader.rename(body.old, body.new, body.version)
        return as_json({})

    @router.post("/correct")
    def correct(body: CorrectRequest) -> Response:
        proofreader.correct(body.frame, [one.as_instance() for one in body.objects], body.version)
        return as_json({})

    @router.post("/check")
    def check(body: CheckRequest) -> Response:
        proofreader.check(body.place, body.version)
        return as_json({})

    @router.post("/undo")
    def undo(body: Step) -> Response:
        return as_json({"frame": proofreader.undo(body.version)})

    @router.post("/redo")
    def redo(body: Step) -> Response:
        return as_json({"frame": proofreader.redo(body.version)})

    @router.post("/save")
    def save(body: SaveRequest) -> Response:
        proofreader.save(body.format)
        return as_json({})

    return router


def _doubt_content(session: Session, tracks: Tracks, doubt: DoubtfulPlace) -> Content:
    names = [tracks.names[track] for track in doubt.tracks]
    called = (f"track {n}" if n and n.isdecimal() else n or "the object" for n in names)
    point = None if doubt.point is None else session.skeleton.names[doubt.point]
    span = f"Frames {doubt.start} to {doubt.stop - 1}"
    return {
        "number": doubt.frame,
        "title": span if doubt.stop - doubt.start > 1 else f"Frame {doubt.frame}",
        "reason": _REASONS[doubt.kind].format(" and ".join(called), point=point),
        "place": doubt.place,
        "names": names,
        "point": doubt.point,
        "identity": doubt.kind in IDENTITY_KINDS,
    }


def _lanes(doubts: list[DoubtfulPlace], frames: int) -> Content:
    """For each step of the timeline, from 0 to 1, how bad the worst doubt in it is."""
    bins = min(_BINS, frames)
    lanes = {"identity": np.zeros(bins), "pose": np.zeros(bins)}
    for doubt in doubts:
        lane = lanes["identity" if doubt.kind in IDENTITY_KINDS else "pose"]
        covered = lane[doubt.start * bins // frames : (doubt.stop - 1) * bins // frames + 1]
        np.maximum(covered, min(0.3 + doubt.score / 3, 1), out=covered)
    return {name: lane.round(2).tolist() for name, lane in lanes.items()}


def _trails(tracks: Tracks, frame: int) -> list[Content]:
    """Where each track's centre has just been."""
    rows = tracks.rows(frame - _TRAIL_FRAMES, frame + 1)
    track, centres = tracks.track[rows], tracks.centres(rows).astype(float).round(1)
    return [
        {"identity": tracks.names[one], "xy": centres[track == one].tolist()}
        for one in np.unique(track).tolist()
    ]
