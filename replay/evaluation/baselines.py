"""What an agency could use with no model at all."""

import numpy as np

from detector.model import Model
from detector.risk.normals import slots
from detector.windows import Frame
from feeds.arrays import NEVER, Floats, Ints, ratio
from feeds.stations import Corridor

# Each baseline, and the model whose job it does. None is the operators' model.
RIVALS = frozendict(history=None, occupancy=None, california7="incident")

OCCUPANCY_MINUTES = 10
# Algorithm 7's second and third tests. The first, on the difference itself, is the threshold.
RELATIVE_DIFFERENCE, DOWNSTREAM_OCCUPANCY = 0.3, 17.0


def readings(frame: Frame) -> Floats:
    """By time and station: the newest speed and occupancy, and the mean occupancy."""
    spans = (("speed", 1), ("occupancy", 1), ("occupancy", OCCUPANCY_MINUTES))
    return np.stack([frame.trailing(m, "mean", minutes) for m, minutes in spans], dtype=np.float32)


def history(model: Model, corridor: Corridor, times: Ints, watched: Floats) -> dict[str, Floats]:
    """The training days' crash rate for each place and hour, wherever `watched` has a score."""
    if model.history is None:
        return {}
    rate = model.history.at(corridor, slots(times, model.timezone)).astype(np.float32)
    return {"history": np.where(watched == watched, rate, np.nan)}


class California7:
    """The highest threshold on the occupancy difference at which algorithm 7 reports an incident.

    A step that passes all three tests is tentative. The next confirms it, and the incident lasts,
    for as long as the relative difference holds.

    >>> occupancy, test = np.array([[9.0, 9], [30, 8], [28, 18], [9, 9]]), California7(60)
    >>> [float(test.levels(np.array([60 * n]), occupancy[n, None])[0, 0]) for n in range(4)]
    [0.0, 0.0, 22.0, 0.0]
    """

    def __init__(self, step: int) -> None:
        self._step = step
        self._newest = NEVER
        self._pending: Floats | float = 0  # the level that the next step would confirm

    def levels(self, times: Ints, occupancy: Floats) -> Floats:
        downstream = np.pad(occupancy[:, 1:], ((0, 0), (0, 1)), constant_values=np.nan)
        difference = occupancy - downstream
        holds = ratio(difference, occupancy) >= RELATIVE_DIFFERENCE
        tentative = np.where(holds & (downstream < DOWNSTREAM_OCCUPANCY), difference, 0)
        holds &= (np.diff(times, prepend=self._newest) == self._step)[:, None]
        before = np.roll(tentative, 1, axis=0)
        before[0] = self._pending
        # Lifting each unbroken run above all earlier ones restarts the running maximum.
        lift = np.cumsum(~holds, axis=0) * 128.0
        level = np.maximum.accumulate(before * holds + lift) - lift
        self._newest, self._pending = int(times[-1]), np.maximum(level[-1], tentative[-1])
        return np.where(difference == difference, level, np.nan).astype(np.float32)
