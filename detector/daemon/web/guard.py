"""Who may ask what over HTTP."""

import base64
import binascii

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from detector.daemon.keys import Caller, Keys
from detector.daemon.status import Status

IRIS_FEED = "/iris/incidents"

_HEADERS = frozendict(
    {
        "content-security-policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
        "x-content-type-options": "nosniff",
        "cache-control": "no-store",
    }
)


class Guard:
    def __init__(self, app: ASGIApp, *, status: Status, host: str) -> None:
        self._app = app
        self._status = status
        self._hosts = {host, "localhost", "127.0.0.1"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request) -> Response | None:
        keys, host = self._status.keys, request.headers.get("host", "")
        request.state.caller = caller = _caller(request, keys) if keys else None
        # A page whose own name has been pointed at this machine has no token, but needs none here.
        if not keys and not {host, host.rpartition(":")[0]} & self._hosts:
            return _refuse(400, "without keys, ask for this daemon as localhost or by its address")
        if keys and not caller and request.scope["path"] != "/healthz":
            response = _refuse(401, "give a token, as a bearer token or as the password")
            response.headers["www-authenticate"] = 'Basic realm="crashcast"'
            return response
        if request.method in ("GET", "HEAD"):
            return None
        if caller and caller.role != "operators":
            return _refuse(403, "this token may only read")
        if _foreign(request):
            return _refuse(403, "another site's page may not act here")
        # No page can send this type to another site without asking first, and is never told yes.
        if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
            return _refuse(415, "send application/json")
        return None


def _caller(request: Request, keys: Keys) -> Caller | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    match scheme.lower():
        case "bearer":
            return keys.caller(token.strip().encode())
        case "basic":
            try:
                return keys.caller(base64.b64decode(token.encode()).partition(b":")[2].strip())
            except binascii.Error:
                return None
    # IRIS can be given only a URL. As URLs get logged, no token that can act is taken in one.
    caller = keys.caller(request.query_params.get("token", "").encode())
    polling = request.scope["path"] == IRIS_FEED
    return caller if polling and caller and caller.role == "readers" else None


def _foreign(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _refuse(status: int, why: str) -> Response:
    return JSONResponse({"error": why}, status)
