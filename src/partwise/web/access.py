"""Access control: host, origin and token checks, and security headers."""

import secrets
from urllib.parse import parse_qs

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

#: A hundred objects of the most points fit.
MAX_REQUEST_BYTES = 40_000_000

_LOOPBACK = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class AccessControl:
    """Refuses a request for another host, from another page, or without the token.

    The token is the link's ``?token=``, or the first step of the path for all that the page loads.
    A cookie would also be sent to every other server on this machine.

    Attributes
    ----------
    ticket
        ``/?ticket=`` leads to the link once. A browser is started with this, as other users of
        the machine can read its command line.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        self.ticket: str | None = secrets.token_urlsafe()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, query = Headers(scope=scope), parse_qs(scope["query_string"].decode("latin-1"))
        host = headers.get("host", "")
        # Any port will do, so that an SSH tunnel may use another.
        name, _, port = host.partition(":")
        local = name in _LOOPBACK and (port.isdecimal() or not port)
        if not local or headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("This server answers only its own page.", 403)
        if self.ticket and _holds(query.get("ticket", []), self.ticket):
            self.ticket = None
            return RedirectResponse(f"/?token={self._token}")
        if not _holds([*query.get("token", []), *scope["path"].split("/")[1:2]], self._token):
            return PlainTextResponse("Open the link that 'partwise label' printed.", 403)
        length = headers.get("content-length", "0")
        if "transfer-encoding" in headers or int(length) > MAX_REQUEST_BYTES:
            return PlainTextResponse(f"State a length of up to {MAX_REQUEST_BYTES:,} bytes.", 413)
        return None


def _holds(offers: list[str], secret: str) -> bool:
    return any(secrets.compare_digest(offer.encode(), secret.encode()) for offer in offers)
