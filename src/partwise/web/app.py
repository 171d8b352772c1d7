"""The routes. Images are asked for by number, so no request can name a file."""

from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError

from partwise.support.errors import InputError
from partwise.tasks.labelling import ConflictError, Session, parse_names
from partwise.tasks.labelling.reshaping import label_counts
from partwise.web import messages, proofreading
from partwise.web.access import AccessControl
from partwise.web.messages import as_json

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
        return as_json({"error": str(error)}, 409 if isinstance(error, ConflictError) else 400)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return as_json({"error": f"Malformed request: {error.errors()[0]['msg']}."}, 422)

    routes = APIRouter(prefix=f"/{token}")

    @routes.get("/setup")
    def setup() -> Response:
        return as_json(messages.setup_content(session))

    @routes.get("/status")
    def status(showing: int | None = None) -> Response:
        return as_json(messages.status_content(session, showing))

    @routes.get("/points")
    def points() -> Response:
        return as_json(list(label_counts(session.skeleton, session.labels).items()))

    @routes.post("/names")
    def name(body: messages.NamesRequest) -> Response:
        pairs = [*body.kept, *((None, name) for name in parse_names(body.text))]
        names, was = [name.strip() for _, name in pairs], [old for old, _ in pairs]
        session.name_points(names, body.replacing, was=was)
        return as_json({})

    @routes.post("/join")
    def join(body: messages.JoinRequest) -> Response:
        session.join(*body.ends)
        return as_json({})

    @routes.get("/next")
    def choose(after: int | None = None) -> Response:
        return as_json({"number": session.next(after)})

    @routes.get("/pictures/{number}")
    def picture(number: int) -> Response:
        return as_json(messages.picture_content(session, number))

    @routes.get("/pictures/{number}/tiles/{level}/{column}/{row}")
    def tile(number: int, level: int, column: int, row: int) -> Response:
        content, media_type = session.tiled(number).tile(level, column, row)
        return Response(content, media_type=media_type)

    @routes.post("/pictures/{number}/predict")
    def predict(number: int, body: messages.PredictRequest) -> Response:
        others = [other.as_instance() for other in body.others]
        guess = session.predict(number, pin=body.pin, hidden=body.hidden, others=others)
        return as_json({"guess": guess and messages.object_content(guess)})

    @routes.post("/pictures/{number}/accept")
    def accept(number: int, body: messages.AcceptRequest) -> Response:
        objects = [one.as_instance() for one in body.objects]
        revision = session.accept(number, objects, body.revision, body.names, checked=body.checked)
        return as_json({"revision": revision})

    @routes.post("/pictures/{number}/take-back")
    def take_back(number: int, body: messages.RevisionRequest) -> Response:
        return as_json({"revision": session.take_back(number, body.revision)})

    @routes.post("/pictures/{number}/skip")
    def skip(number: int) -> Response:
        session.skip(number)
        return as_json({})

    @routes.post("/pictures/{number}/remove")
    def remove(number: int, body: messages.RevisionRequest) -> Response:
        session.remove(number, body.revision)
        return as_json({})

    @routes.post("/finish")
    def finish(body: messages.FinishRequest) -> Response:
        session.finish(body.format, smooth=body.smooth)
        return as_json({})

    @routes.post("/finish/stop")
    def stop() -> Response:
        session.stop_finish()
        return as_json({})

    app.include_router(routes)
    if session.proofreader is not None:
        tracks = proofreading.routes(session, session.proofreader)
        app.include_router(tracks, prefix=f"/{token}/tracks")
    return AccessControl(app, token)
