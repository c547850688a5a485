"""What the daemon shows of itself. Its main loop writes here, and the web server reads."""

from collections import Counter
from dataclasses import dataclass, field

from detector.daemon.workers import Standing
from detector.desk import Event


@dataclass
class Status:
    models: list[str]
    operator_model: str
    simulated: bool
    calibrated: bool
    endpoints: dict[str, str] = field(default_factory=dict)
    trouble: str = "starting"  # why it is not ready, if it is not
    rows: Counter[tuple[str, str]] = field(default_factory=Counter)  # by table and outcome
    late_records: int = 0
    bad_requests: int = 0
    alarms_raised: Counter[str] = field(default_factory=Counter)
    alarms_capped: int = 0
    open_alarms: dict[str, Event] = field(default_factory=dict)
    standings: dict[int, Standing] = field(default_factory=dict)
    backlog: int = 0
    stale_corridors: int = 0
    crash_feed_live: bool = False
    workers: list[int | None] = field(default_factory=list)
    worker_restarts: int = 0
