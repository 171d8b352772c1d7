"""The routes. Pictures are asked for by number, so no request can name a file."""

import json
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError

from partwise.support.errors import InputError
from partwise.tasks.labelling import ConflictError, Session, parse_names
from partwise.web import messages
from partwise.web.guard import AccessControl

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

    app.include_router(_routes(session), prefix=f"/{token}")
    return AccessControl(app, token)


def _routes(session: Session) -> APIRouter:
    routes = APIRouter()

    @routes.get("/setup")
    def setup() -> Response:
        return _json(messages.setup_content(session))

    @routes.get("/status")
    def status(showing: int | None = None) -> Response:
        return _json(messages.status_content(session, showing))

    @routes.post("/names")
    def name(naming: messages.Naming) -> Response:
        session.name_points(parse_names(naming.text), naming.replacing)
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
    def predict(number: int, asking: messages.Asking) -> Response:
        others = [other.as_instance() for other in asking.others]
        guess = session.predict(number, pin=asking.pin, hidden=asking.hidden, others=others)
        return _json({"guess": guess and messages.object_content(guess)})

    @routes.post("/pictures/{number}/accept")
    def accept(number: int, label: messages.Accepting) -> Response:
        objects = [one.as_instance() for one in label.objects]
        return _json({"revision": session.accept(number, objects, label.revision, label.names)})

    @routes.post("/pictures/{number}/skip")
    def skip(number: int) -> Response:
        session.skip(number)
        return _json({})

    @routes.post("/pictures/{number}/remove")
    def remove(number: int, removing: messages.Removing) -> Response:
        session.remove(number, removing.revision)
        return _json({})

    @routes.post("/finish")
    def finish(finishing: messages.Finishing) -> Response:
        session.finish(finishing.format, smooth=finishing.smooth)
        return _json({})

    @routes.post("/finish/stop")
    def stop() -> Response:
        session.stop_finish()
        return _json({})

    return routes


def _json(content: object, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")
