"""The API's GETs."""

import time
from collections.abc import Callable
from itertools import compress
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from detector.counts import THRESHOLDS
from detector.daemon.state.events import PAGE
from detector.daemon.status import Status
from detector.desk import Event, by_harm
from detector.export import HARM_COLUMNS, alarm_row, spreadsheet
from detector.view import LAYERS, SPAN
from feeds.arrays import NEVER
from feeds.errors import BadInput
from feeds.stamps import iso

MAX_EXPORT = 50_000  # alarms in one CSV

_LAST = 10**17
_COLUMNS = (
    *("number", "alarm", "model", "raised_at", "cleared_at", "reason", "road", "direction"),
    *("first_milepost", "last_milepost", "multiple", "why", "calibrated", "simulated"),
    *("historical", "silenced", "acknowledged", "verdict", "verdict_by", "note"),
    *HARM_COLUMNS,
)


def routes(status: Status) -> list[Route]:
    api = _Queries(status)
    paths: dict[str, Callable[[Request], object]] = {
        "status": api.overview,
        "alarms": api.alarms,
        "events": lambda request: status.state.events.after(_number(request, "after", 0)),
        "history": lambda request: api.history(request, PAGE),
        "road": api.road,
        "detectors": api.detectors,
        "error-rates": api.error_rates,
        "silences": lambda _: status.state.actions.silences(),
        "actions": lambda request: status.state.actions.history(**_page(request, PAGE)),
    }

    def as_json(query: Callable[[Request], object]) -> Callable[[Request], Response]:
        return lambda request: Response(
            to_json(query(request), inf_nan_mode="null"), media_type="application/json"
        )

    def export(request: Request) -> Response:
        headers = {"content-disposition": 'attachment; filename="alarms.csv"'}
        text = spreadsheet(_COLUMNS, map(alarm_row, api.history(request, MAX_EXPORT)))
        return Response(text, headers=headers, media_type="text/csv")

    queries = (Route(f"/api/{name}", as_json(query)) for name, query in paths.items())
    return [*queries, Route("/api/history.csv", export)]


class _Queries:
    def __init__(self, status: Status) -> None:
        self._status = status

    def overview(self, request: Request) -> object:
        status, pipeline = self._status, self._status.pipeline
        setup, standings = pipeline.setup, pipeline.standings
        corridors = []
        for number, corridor in enumerate(setup.network.corridors):
            standing = standings.get(number)
            now = standing.now if standing else NEVER
            corridors.append(
                {
                    "name": corridor.name,
                    "data_time": _stamp(now),
                    "silent": number in pipeline.dispatcher.silent,
                    "historical": now > NEVER and setup.historical(now),
                    "coverage": pipeline.coverage(number),
                    "calibrated": setup.calibrated[number],
                }
            )
        caller = request.state.caller
        return status.endpoints | {
            "workers": pipeline.pool.pids,
            "operator_model": setup.model.operator_model,
            "simulated": setup.simulated,
            "calibrated": all(corridor["calibrated"] for corridor in corridors),
            "timezone": setup.model.timezone or None,
            "now": iso(int(time.time())),
            "data_time": _stamp(max((each.now for each in standings.values()), default=NEVER)),
            "backlog": pipeline.pool.backlog,
            "trouble": status.trouble,
            "reload_error": status.reload_error,
            "crash_feed_live": pipeline.dispatcher.crash_feed_live,
            "outputs": [{"name": each.name, "error": each.error} for each in status.couriers],
            "sources": [
                {"name": each.name, "error": each.error, "stale": each.stale, "age": int(each.age)}
                for each in status.sources
            ],
            "caller": caller and caller._asdict(),
            "corridors": corridors,
        }

    def alarms(self, _: Request) -> object:
        alarms = self._status.pipeline.publisher.open
        verdicts = self._status.state.actions.latest("verdict", alarms)
        return [
            event | {"verdict": verdicts.get(event["alarm"], {}).get("verdict")}
            for event in sorted(alarms.values(), key=_priority)
        ]

    def history(self, request: Request, most: int) -> list[dict[str, Any]]:
        state = self._status.state
        raised = state.events.history(**_page(request, most))
        alarms = [event["alarm"] for event in raised]
        newest, verdicts = state.events.newest(alarms), state.actions.latest("verdict", alarms)
        rows = []
        for event in raised:
            last, verdict = newest[event["alarm"]], verdicts.get(event["alarm"], {})
            outcome = {name: last.get(name) for name in ("reason", "acknowledged", "historical")}
            outcome |= {name: verdict.get(name) for name in ("verdict", "note")}
            outcome["cleared_at"] = last["time"] if last["kind"] == "cleared" else None
            rows.append(event | outcome | {"verdict_by": verdict.get("operator")})
        return rows

    def road(self, request: Request) -> object:
        pipeline = self._status.pipeline
        network, model = pipeline.setup.network, pipeline.setup.model
        number = network.named(request.query_params.get("corridor", ""))
        corridor, levels = network.corridors[number], model.thresholds[model.operator_model]
        road = {
            "name": corridor.name,
            "stations": corridor.stations,
            "mileposts": corridor.mileposts.tolist(),
            "model": model.operator_model,
            "thresholds": {"alarm": levels.alarm, "balanced": levels.balanced},
            "step": pipeline.dispatcher.step,
            "span": SPAN,
        }
        if not (standing := pipeline.standings.get(number)) or standing.now == NEVER:
            lists = ("times", *LAYERS, "estimated_speed", "crashes")
            return road | {name: [] for name in lists} | {"alarms": {}}
        alarms: dict[str, list[Event]] = {}
        span = (standing.now - SPAN, standing.now)
        for event in self._status.state.events.lives(*span, standing.open_alarms):
            if network.corridor(event["road"], event["direction"]) == number:
                alarms.setdefault(event["alarm"], []).append(event)
        layers = zip(LAYERS, standing.view.layers.astype(float), strict=True)
        return road | {
            "times": list(map(iso, standing.view.times.tolist())),
            **{name: each.round(7 if name == "score" else 1).tolist() for name, each in layers},
            "estimated_speed": list(compress(corridor.stations, standing.view.estimated)),
            "alarms": alarms,
            "crashes": [report.to_row() for report in standing.reports],
        }

    def detectors(self, _: Request) -> object:
        pipeline = self._status.pipeline
        return [
            failure._asdict()
            | {
                "corridor": pipeline.setup.network.corridors[number].name,
                "last_good": _stamp(failure.last_good),
            }
            for number, standing in sorted(pipeline.standings.items())
            for failure in standing.view.failures
        ]

    def error_rates(self, _: Request) -> object:
        return [
            {"model": model, "counts": counts} | {at: counts.rates(at) for at in THRESHOLDS}
            for model, counts in self._status.pipeline.counts.items()
        ]


def _priority(event: Event) -> tuple[object, ...]:
    """What nobody has seen, then the most harm, a possible crash, and the most unusual traffic."""
    waiting = (event["shadow"], event["silenced"], bool(event["acknowledged"]))
    odd = (event["model"] != "incident", -(event["multiple"] or 0))
    return *waiting, *by_harm(event), *odd, event["alarm"]


def _stamp(time: int) -> str | None:
    return iso(time) if time > NEVER else None


def _page(request: Request, most: int) -> dict[str, int]:
    limit = min(_number(request, "limit", most), most)
    return {"before": _number(request, "before", _LAST), "limit": limit}


def _number(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, str(default))
    if not text.isdecimal() or len(text) > 18:
        raise BadInput(f"{name} must be a whole number")
    return int(text)
