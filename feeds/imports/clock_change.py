"""Which pass of the repeated autumn hour a record without an offset belongs to."""

from dataclasses import replace

import numpy as np

from feeds.arrays import DAY, Ints
from feeds.records import Records


def by_order(records: Records, again: Ints) -> Records:
    """The rows that their order in the file settles: a detector's stamps run through it twice.

    Each is stamped with its first pass, and `again` has the seconds to its second.
    """
    night = records.time // DAY << 24 | records.detector
    order = np.argsort(night, kind="stable")
    records, again = records[order], again[order]
    _, starts, group = np.unique(night[order], return_index=True, return_inverse=True)
    steps = np.diff(records.time, prepend=0)
    steps[starts] = 0
    back = np.cumsum(steps < 0)
    second = back - back[starts][group]
    # One step back, with steps forward on both sides: a file that is newest first has none.
    passes = [np.bincount(group, (steps > 0) & (second == each)) > 0 for each in (0, 1)]
    settled = passes[0] & passes[1] & (np.bincount(group, steps < 0) == 1)
    return replace(records, time=records.time + again * second)[settled[group]]


def by_arrival(records: Records, again: Ints, received: float) -> Records | None:
    """All the rows, if they are a live feed's, and so of the pass that has just happened."""
    time = records.time + again * (received - records.time > again * 3 / 4)
    recent = np.abs(received - time) <= again / 4
    return replace(records, time=time) if recent[again > 0].all() else None
