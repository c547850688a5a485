"""A PeMS raw day to Parquet, as an analyst would write it. It checks no input.

python -m benchmarks.peer_import DAY OUT
"""

import sys

import numpy as np
import pandas as pd

day, out = sys.argv[1:]
types = dict.fromkeys(range(26), "float32") | {0: "category", 1: "category"}
raw = pd.read_csv(day, header=None, dtype=types)
times = pd.to_datetime(raw[0].cat.categories, format="%m/%d/%Y %H:%M:%S")
lanes = raw.iloc[:, 2:].to_numpy().reshape(-1, 8, 3)
row, lane = np.nonzero(~np.isnan(lanes).all(axis=2))
volume, occupancy, speed = lanes[row, lane].T
columns = {
    "time": times.tz_localize("America/Los_Angeles").take(raw[0].cat.codes.to_numpy()[row]),
    "station": raw[1].array.take(row),
    "lane": (lane + 1).astype(np.int8),
    "volume": volume,
    "occupancy": occupancy * 100,
    "speed": np.where((volume == 0) & (speed == 0), np.nan, speed),
}
pd.DataFrame(columns).to_parquet(out, index=False)
