"""The HTTP port: metrics, health, and alarms for a consumer that missed some."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from detector.daemon.journal import Journal
from detector.daemon.metrics import Metrics
from detector.daemon.status import Status

EVENTS_PER_PAGE = 1000


@contextmanager
def serving(listener: socket.socket, status: Status, journal: Journal) -> Iterator[str]:
    """Serve from a thread until the block ends. Gives the address."""
    host, port = listener.getsockname()[:2]
    host = f"[{host}]" if ":" in host else host
    config = uvicorn.Config(
        _application(status, journal, host),
        log_level="warning",
        lifespan="off",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield f"http://{host}:{port}"
    finally:
        server.should_exit = True
        thread.join()


def _application(status: Status, journal: Journal, host: str) -> Starlette:
    def index(_: Request) -> Response:
        about = {"operator_model": status.operator_model, "simulated": status.simulated}
        about["calibrated"] = status.calibrated
        paths = [route.path for route in routes]
        return JSONResponse(status.endpoints | about | {"workers": status.workers, "paths": paths})

    def metrics(_: Request) -> Response:
        return Response(generate_latest(Metrics(status)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    def ready(_: Request) -> Response:
        return PlainTextResponse(status.trouble or "ready", 503 if status.trouble else 200)

    def events(request: Request) -> Response:
        after = request.query_params.get("after", "0")
        if not after.isdecimal() or len(after) > 18:
            return JSONResponse({"error": "after must be an event's number"}, 400)
        return JSONResponse(journal.events(int(after), EVENTS_PER_PAGE))

    routes = [
        Route("/", index),
        Route("/metrics", metrics),
        Route("/healthz", lambda _: PlainTextResponse("alive")),
        Route("/readyz", ready),
        Route("/api/alarms", lambda _: JSONResponse(list(status.open_alarms.values()))),
        Route("/api/events", events),
    ]
    # Keeps out a web page whose own name has been pointed at this machine.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", "127.0.0.1"])
    return Starlette(routes=routes, middleware=[hosts])
