"""Serving the page on this machine alone."""

import asyncio
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable

import uvicorn

from partwise.support.errors import InputError
from partwise.tasks.labelling import Session
from partwise.web.app import create_app

_HOST = "127.0.0.1"


def serve(session: Session, port: int, announce: Callable[[str], None], browser: bool) -> None:
    """Serve until interrupted, on any free port if ``port`` is 0. ``announce`` gets the link."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise InputError(f"Cannot listen on port {port}: {cause}. Choose another --port.") from None
    with listener:
        # Otherwise each small answer waits 40 ms for the browser to acknowledge its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        token, address = secrets.token_urlsafe(), f"http://{_HOST}:{listener.getsockname()[1]}"
        app = create_app(session, token)
        announce(f"{address}/?token={token}")
        if browser:
            link = f"{address}/?ticket={app.ticket}"
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        # No access log: every line of it would hold the token.
        config = uvicorn.Config(
            app, lifespan="off", ws="none", proxy_headers=False, access_log=False, log_level="error"
        )
        # Windows's default loop prints a traceback whenever a browser drops a connection.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(uvicorn.Server(config).serve([listener]))
