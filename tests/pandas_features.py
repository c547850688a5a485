"""The features, worked out the plain way."""

import numpy as np
import pandas as pd

MEASURES = ["volume", "occupancy", "speed"]


def minutes(records, *, period, lanes):
    """A frame of time by (measure, station, lane), from lane-level records."""
    r = records.astype(dict.fromkeys(MEASURES, float))
    r[MEASURES] = r[MEASURES].where(r[MEASURES] >= 0)
    r["volume"] = r.volume.where(r.volume * 3600 / period <= 4500)
    r["occupancy"] = r.occupancy.where(r.occupancy <= 100)
    r["occupancy"] = r.occupancy.mask((r.occupancy == 0) & (r.volume * 3600 / period > 1200))
    r["speed"] = r.speed.where((r.speed > 0) & (r.speed <= 120) & (r.volume != 0))
    r["time"] = r.time.dt.floor("min") + pd.Timedelta(minutes=1)
    r["weight"] = r.volume.where(r.speed.notna())
    r["weighted"] = r.weight * r.speed
    r["uncounted"] = r.speed.notna() & r.volume.isna()

    def speed(group):
        weighted = group.weighted.sum() / group.weight.sum().replace(0, np.nan)
        return weighted.mask(group.uncounted.any(), group.speed.mean())

    by_lane = r.groupby(["time", "station", "lane"])
    lane = by_lane[["volume", "occupancy"]].mean().assign(speed=speed(by_lane))
    lane["volume"] *= 60 / period
    station = lane.groupby(["time", "station"]).mean()
    station["volume"] *= lanes
    station["speed"] = speed(r.groupby(["time", "station"]))
    both = pd.concat([station.assign(lane=0).set_index("lane", append=True), lane])
    return both.unstack(["station", "lane"]).sort_index(axis=1).asfreq("min")


def trailing(wide, interval):
    half = -(-interval // 2)
    result = {"mean": wide.rolling(interval, min_periods=half).mean()}
    if interval > 1:
        result["var"] = wide.rolling(interval, min_periods=max(half, 2)).var()
    return result
