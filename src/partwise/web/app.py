"""The routes. Images are asked for by number, so no request can name a file."""

import json
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError

from partwise.support.errors import InputError
from partwise.tasks.labelling import ConflictError, Session, parse_names
from partwise.web import messages
from partwise.web.access import AccessControl

_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def create_app(session: Session, token: str) -> AccessControl:
    """The page at ``/?token=``, and everything that it uses under ``/token/``."""
    # Without a schema there are no generated documentation pages, which load from the network.
    app = FastAPI(openapi_url=None)
    page = {file.name: file.read_bytes() for file in (files(__package__) / "page").iterdir()}
    index = page.pop("index.html").replace(b"TOKEN", token.encode())

    @app.get("/")
    async def front() -> Response:
        return Response(index, media_type="text/html")

    @app.get(f"/{token}/page/{{name}}")
    async def asset(name: str) -> Response:
        if name not in page:
            raise HTTPException(404)
        return Response(page[name], media_type=_MEDIA_TYPES[PurePath(name).suffix])

    @app.exception_handler(InputError)
    async def refused(_: Request, error: InputError) -> Response:
        return _json({"error": str(error)}, 409 if isinstance(error, ConflictError) else 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return _json({"error": f"Malformed request: {error.errors()[0]['msg']}."}, 422)

    routes = APIRouter(prefix=f"/{token}")

    @routes.get("/setup")
    def setup() -> Response:
        return _json(messages.setup_content(session))

    @routes.get("/status")
    def status(showing: int | None = None) -> Response:
        return _json(messages.status_content(session, showing))

    @routes.post("/names")
    def name(body: messages.NamesRequest) -> Response:
        session.name_points(parse_names(body.text), body.replacing)
        return _json({})

    @routes.get("/next")
    def choose(after: int | None = None) -> Response:
        return _json({"number": session.next(after)})

    @routes.get("/pictures/{number}")
    def picture(number: int) -> Response:
        return _json(messages.picture_content(session, number))

    @routes.get("/pictures/{number}/tiles/{level}/{column}/{row}")
    def tile(number: int, level: int, column: int, row: int) -> Response:
        content, media_type = session.tiled(number).tile(level, column, row)
        return Response(content, media_type=media_type)

    @routes.post("/pictures/{number}/predict")
    def predict(number: int, body: messages.PredictRequest) -> Response:
        others = [other.as_instance() for other in body.others]
        guess = session.predict(number, pin=body.pin, hidden=body.hidden, others=others)
        return _json({"guess": guess and messages.object_content(guess)})

    @routes.post("/pictures/{number}/accept")
    def accept(number: int, body: messages.AcceptRequest) -> Response:
        objects = [one.as_instance() for one in body.objects]
        return _json({"revision": session.accept(number, objects, body.revision, body.names)})

    @routes.post("/pictures/{number}/skip")
    def skip(number: int) -> Response:
        session.skip(number)
        return _json({})

    @routes.post("/pictures/{number}/remove")
    def remove(number: int, body: messages.RemoveRequest) -> Response:
        session.remove(number, body.revision)
        return _json({})

    @routes.post("/finish")
    def finish(body: messages.FinishRequest) -> Response:
        session.finish(body.format, smooth=body.smooth)
        return _json({})

    @routes.post("/finish/stop")
    def stop() -> Response:
        session.stop_finish()
        return _json({})

    app.include_router(routes)
    return AccessControl(app, token)


def _json(content: object, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")
