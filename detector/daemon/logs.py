"""The daemon's log: one JSON object a line, on standard error."""

import logging

from pythonjsonlogger.json import JsonFormatter


def log_as_json() -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.formatter = JsonFormatter(
        ["levelname", "name", "message"], rename_fields=names, timestamp="time"
    )
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # It would log each URL, and a webhook's is often its secret.
    logging.getLogger("httpx").setLevel(logging.WARNING)
