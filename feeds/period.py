"""How long a record's period is, and which step of the grid suits it."""

import math

import numpy as np

from feeds.arrays import MINUTE, Ints
from feeds.errors import BadInput
from feeds.records import SLOTS, Records
from feeds.settings import PERIODS, FeedSettings
from feeds.stations import Network

JITTER = 2  # seconds by which a controller's stamps may wander
_STRETCH = 100_000  # rows


def grid_step(periods: Ints) -> int:
    """The shortest step, of a minute or more, that every period fills evenly."""
    return math.lcm(MINUTE, *np.unique(periods).tolist())


def check_step(periods: Ints, step: int) -> None:
    if step % grid_step(periods):
        raise BadInput(
            f"the data comes every {grid_step(periods)} s, which cannot be combined into the "
            f"{step} s steps that the model was trained on; train a model on data of this period"
        )


def declared_periods(network: Network, feed: FeedSettings) -> Ints:
    """Each station's period from the stations table, else the configuration, else 0."""
    return np.where(network.periods > 0, network.periods, feed.period)


def infer_period(records: Records, *, grace: int, final: bool) -> int:
    """The step between a feed's first stamps, or 0 while there are too few to tell.

    Rows may be shuffled within the grace, so the stamps must span well beyond it, unless these
    are the `final` ones.
    """
    detector, gaps = _gaps(records.in_order())
    if not len(gaps):
        return 0
    if not final and (np.bincount(detector).max() < 3 or np.ptp(records.time) < 2 * grace):
        return 0
    return _usual(gaps)


def check_periods(records: Records, network: Network, periods: Ints, declared: Ints) -> None:
    """Refuse a station whose stamps belie its period, as its volumes would be misread."""
    # A tenth of a long record is enough to tell.
    starts = range(0, len(records), 10 * _STRETCH)
    detector, gaps = _gaps(Records.join([records[at : at + _STRETCH] for at in starts]))
    station = detector // SLOTS
    total = np.bincount(station)
    fitting = np.bincount(station, np.abs(gaps - periods[station]) <= 2 * JITTER)
    for number in np.flatnonzero((total >= 10) & (fitting < total / 2)).tolist():
        usual = _usual(gaps[station == number])
        # Stamps further apart than a declared period are only missing records.
        if usual and (usual < periods[number] or (usual > periods[number] > declared[number])):
            raise BadInput(
                f"station {network.stations[number]} reports every {usual} s, not every "
                f"{periods[number]} s; give its period in the stations table"
            )


def _gaps(records: Records) -> tuple[Ints, Ints]:
    """The seconds between one detector's successive stamps, with the detector of each."""
    detector = records.detector
    low = detector.min(initial=2**30)
    narrow = (detector - low).astype(np.min_scalar_type(max(detector.max(initial=0) - low, 0)))
    order = np.argsort(narrow, kind="stable")
    detector = detector[order]
    same = detector[1:] == detector[:-1]
    return detector[1:][same], np.diff(records.time[order])[same]


def _usual(gaps: Ints) -> int:
    """The shortest period that many gaps show. Longer gaps are missing records."""
    for period in PERIODS:
        if np.mean(np.abs(gaps - period) <= JITTER) >= 0.2:
            return period
    return 0
