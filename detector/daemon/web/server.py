"""The web server, in a thread of its own, and what it has at each path."""

import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from detector.daemon.outputs import iris
from detector.daemon.state.database import CannotStore
from detector.daemon.status import NotReady, Status
from detector.daemon.web import commands, queries
from detector.daemon.web.guard import IRIS_FEED, Guard
from detector.daemon.web.metrics import Metrics
from feeds.errors import BadInput

MAX_BODY = 16 * 1024
STUCK = 300  # seconds in one turn of the main loop, after which the daemon is not healthy

_CONSOLE = Path(__file__).parent / "console"
_STATUSES = frozendict({BadInput: 400, NotReady: 503, CannotStore: 507})


@contextmanager
def serving(
    listener: socket.socket, certificate: Path | str, status: Status, submit: commands.Submit
) -> Iterator[str]:
    """Serve until the block ends. Gives the address."""
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    config = uvicorn.Config(
        _application(status, submit, host),
        log_config=None,
        log_level="warning",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
        ssl_certfile=certificate or None,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise BadInput(f"{certificate}: not a PEM file with a certificate and its key") from error
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"{'https' if certificate else 'http'}://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()


def _application(status: Status, submit: commands.Submit, host: str) -> Starlette:
    def metrics(_: Request) -> Response:
        return Response(generate_latest(Metrics(status)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def alive(_: Request) -> Response:
        stuck = not status.phase and time.monotonic() > status.turned + STUCK
        return PlainTextResponse("stuck" if stuck else "alive", 503 if stuck else 200)

    def ready(_: Request) -> Response:
        return PlainTextResponse(status.trouble or "ready", 503 if status.trouble else 200)

    def incidents(_: Request) -> Response:
        pipeline = status.pipeline
        if not pipeline.setup.settings.outputs.iris:
            raise HTTPException(404, "set outputs.iris to serve this")
        return PlainTextResponse(
            iris.page(pipeline.publisher.open.values(), pipeline.setup.network)
        )

    routes = [
        Route("/", lambda _: FileResponse(_CONSOLE / "index.html")),
        Mount("/console", StaticFiles(directory=_CONSOLE)),
        Route("/metrics", metrics),
        Route("/healthz", alive),
        Route("/readyz", ready),
        Route(IRIS_FEED, incidents),
        *queries.routes(status),
        *commands.routes(status, submit),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(Guard, status=status, host=host)],
        exception_handlers=dict.fromkeys((*_STATUSES, HTTPException), _refusal),
        max_body_size=MAX_BODY,
    )


def _refusal(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": str(error)}, _STATUSES[type(error)])
