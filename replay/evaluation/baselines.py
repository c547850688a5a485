"""What an agency could use with no model at all."""

import numpy as np

from detector.model import Model
from detector.risk.normals import slots
from detector.windows import Frame
from feeds.arrays import Floats, Ints, ratio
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


def california7(times: Ints, occupancy: Floats, step: int) -> Floats:
    """The highest threshold on the occupancy difference at which algorithm 7 reports an incident.

    A step that passes all three tests is tentative. The next confirms it, and the incident lasts,
    for as long as the relative difference holds.

    >>> occupancy = np.array([[9.0, 9], [30, 8], [28, 18], [9, 9]])
    >>> california7(np.arange(4) * 60, occupancy, 60)[:, 0].tolist()
    [0.0, 0.0, 22.0, 0.0]
    """
    downstream = np.pad(occupancy[:, 1:], ((0, 0), (0, 1)), constant_values=np.nan)
    difference = occupancy - downstream
    holds = ratio(difference, occupancy) >= RELATIVE_DIFFERENCE
    tentative = np.where(holds & (downstream < DOWNSTREAM_OCCUPANCY), difference, 0)
    holds &= (np.diff(times, prepend=times[0]) == step)[:, None]
    # Lifting each unbroken run above all earlier ones restarts the running maximum.
    lift = np.cumsum(~holds, axis=0) * 128.0
    level = np.maximum.accumulate(np.roll(tentative, 1, axis=0) * holds + lift) - lift
    return np.where(difference == difference, level, np.nan).astype(np.float32)
