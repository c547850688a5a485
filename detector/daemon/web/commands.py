"""The API's POSTs. Each is an order for the main loop, and is answered once it is on disk."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from detector.daemon import orders
from detector.daemon.state.actions import Action
from detector.daemon.status import NotReady, Status
from feeds.errors import BadInput, explain

WAIT = 10  # seconds for the main loop to take an order up

type Submit = Callable[[tuple[orders.Order, Future[Action]]], None]

_PATHS: frozendict[str, type[orders.Order]] = frozendict(
    {
        "/api/acknowledgements": orders.Acknowledge,
        "/api/verdicts": orders.Verdict,
        "/api/silences": orders.Silence,
        "/api/silences/end": orders.EndSilence,
        "/api/crashes": orders.LogCrash,
        "/api/reload": orders.Reload,
    }
)


def routes(status: Status, submit: Submit) -> list[Route]:
    async def post(request: Request) -> Response:
        try:
            order = _PATHS[request.scope["path"]].model_validate_json(await request.body() or b"{}")
        except ValidationError as error:
            raise BadInput(explain(error)) from error
        if caller := request.state.caller:
            order = order.model_copy(update={"operator": caller.name})
        outcome = Future[Action]()
        submit((order, outcome))
        waited = asyncio.wrap_future(outcome)
        await asyncio.wait([waited], timeout=WAIT)
        # An order that was answered with an error must never be carried out later.
        if outcome.cancel():
            raise NotReady(f"not done, as the daemon is {status.phase or 'busy'}; try again")
        return JSONResponse(await waited)

    return [Route(path, post, methods=["POST"]) for path in _PATHS]
