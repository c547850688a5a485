"""How long a record's period is, and which step of the grid suits it."""

import math
from collections.abc import Sequence

import numpy as np

from feeds.arrays import MINUTE, Bools, Ints
from feeds.durable import Durable
from feeds.errors import BadInput
from feeds.records import SLOTS, Records
from feeds.settings import PERIODS, FeedSettings
from feeds.stations import Network

JITTER = 2  # seconds by which a controller's stamps may wander
_ENOUGH = 10  # gaps between a station's stamps, before they say anything of its period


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


def check_periods(records: Records, names: Sequence[str], periods: Ints, declared: Ints) -> None:
    """Refuse a station whose stamps belie its period, as its volumes would be misread."""
    detector, gaps = _gaps(records)
    station = detector // SLOTS
    total = np.bincount(station)
    fitting = np.bincount(station, _fit(gaps, periods[station]))
    for number in np.flatnonzero((total >= _ENOUGH) & (fitting < total / 2)).tolist():
        own = gaps[station == number]
        usual = _usual(own) or (0 if fitting[number] else int(np.median(own)))
        # Stamps further apart than a declared period are only missing records.
        if usual and (usual < periods[number] or (usual > periods[number] > declared[number])):
            raise BadInput(
                f"station {names[number]} reports every {usual} s, not every "
                f"{periods[number]} s; give its period in the stations table"
            )


class PeriodWatch(Durable):
    """Finds the stations of a live feed whose stamps belie the period inferred from the others."""

    _proven: Bools
    _belied: Bools
    _unproven: list[Records]

    def __init__(self, network: Network, period: int) -> None:
        self._network = network
        self._period = period
        self._proven = np.zeros(len(network.stations), bool)
        self._belied = np.zeros(len(network.stations), bool)
        self._unproven = []

    def sift(self, records: Records) -> tuple[Records, list[str]]:
        """The rows that can be read at the period, and a complaint for each other station."""
        doubtful = ~self._proven[records.station]
        if not doubtful.any():
            return records, []
        heard = Records.join([*self._unproven, records[doubtful]]).in_order()
        detector, gaps = _gaps(heard)
        station = detector // SLOTS
        # One fitting gap is proof, so a station that was only dropping records comes back.
        self._proven[station[_fit(gaps, self._period)]] = True
        self._belied |= np.bincount(station, minlength=len(self._belied)) >= _ENOUGH
        self._belied &= ~self._proven
        self._unproven = [_newest(heard[~self._proven[heard.station]])]
        belied = self._belied[records.station]
        return records[~belied], [
            f"station {self._network.stations[number]} does not report every {self._period} s, "
            "so its records are stored but not scored; give each period in the stations table"
            for number in np.unique(records.station[belied]).tolist()
        ]


def _fit(gaps: Ints, period: Ints | int) -> Bools:
    """Which gaps are one period long, as both of their stamps may wander."""
    return np.asarray(np.abs(gaps - period) <= 2 * JITTER)


def _newest(records: Records) -> Records:
    """Of rows in order of time, the last few of each detector."""
    records = records[np.argsort(records.detector, kind="stable")]
    detector = records.detector
    keep = np.ones(len(records), bool)
    keep[:-_ENOUGH] = detector[:-_ENOUGH] != detector[_ENOUGH:]
    return records[keep]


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
