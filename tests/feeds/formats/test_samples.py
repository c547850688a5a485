"""Each agency's real sample, against its raw text as other code reads it."""

import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.imports import CHICAGO, MEASURES
from tests.support import real_data, sample


def attributes(path, tag):
    return pd.DataFrame(each.attrib for each in ET.parse(path).iter(tag))


def assert_records(imported, expected):
    expected = expected.dropna(subset=MEASURES, how="all").sort_values(["time", "station", "lane"])
    found = imported.records
    for key in ("time", "station", "lane"):
        assert found[key].tolist() == expected[key].tolist()
    assert_allclose(found[MEASURES], expected[MEASURES].astype(float), rtol=1e-6)


def test_pems_raw(imported):
    raw = pd.read_csv(path := sample("pems_station_raw/*"), header=None, dtype={1: str})
    time = pd.to_datetime(raw[0]).dt.tz_localize("America/Los_Angeles")
    lanes = pd.concat(
        pd.DataFrame({"time": time, "station": raw[1], "lane": k + 1}).assign(
            volume=raw[2 + 3 * k], occupancy=raw[3 + 3 * k] * 100, speed=raw[4 + 3 * k]
        )
        for k in range(8)
    ).reset_index(drop=True)
    lanes.loc[(lanes.volume == 0) & (lanes.speed == 0), "speed"] = np.nan
    assert_records(imported(path), lanes)
    assert imported.rows[2] == ("08:00:21", "500001", 3, 1, 0.78, 46)
    assert imported(path).account.records == {"read": 65_941, "added": 0, "conflicting": 0}
    assert len(imported.account.unplaced) == 10


@pytest.mark.parametrize("district", ["d05", "d12"])
def test_pems_metadata(imported, district):
    raw = pd.read_csv(path := sample(f"pems_station_meta/{district}*"), sep="\t", dtype=str)
    mainline = raw[raw.Type == "ML"].set_index("ID")
    found = imported(path).stations.loc[mainline.index]
    assert len(imported.stations) == len(mainline) == len(raw) - imported.account.left_out.total()
    assert (found.road.tolist(), found.direction.tolist()) == ([*mainline.Fwy], [*mainline.Dir])
    theirs = mainline[["Abs_PM", "Lanes", "Latitude", "Longitude"]].astype(float)
    assert_allclose(found[["milepost", "lanes", "latitude", "longitude"]], theirs)


def test_chp_incidents(imported):
    raw = pd.read_csv(path := sample("pems_chp*/*"), header=None, dtype={0: str, 14: str})
    raw = raw[raw[4].str.match(r"(1179|118[0-3]|2000[12])-")].set_index(0)
    found = imported(path, sample("pems_station_meta/d12*")).crashes.set_index("id")
    theirs = raw.loc[found.index]
    assert len(raw) == imported.account.crashes["read"] == 304
    assert pd.to_datetime(found.time).tolist() == [*pd.to_datetime(theirs[3] + " -0700")]
    assert found[["road", "direction", "milepost"]].values.tolist() == (
        theirs[[14, 15, 17]].values.tolist()
    )
    merged, unmatched = imported.left_out("merged"), len(imported.account.unmatched)
    assert merged + unmatched + imported.account.crashes["matched"] == 304
    assert len(pd.read_csv(imported.out / "unmatched.csv")) == unmatched
    # Each that is gone has an earlier one within a mile and 15 minutes.
    raw["at"] = pd.to_datetime(raw[3])
    for name, crash in raw.drop(found.index).dropna(subset=15).iterrows():
        others = raw.drop(name)
        near = (others[14] == crash[14]) & ((others[17] - crash[17]).abs() <= 1.000001)
        assert (near & (crash["at"] - others["at"]).between(*pd.to_timedelta([0, 15], "m"))).any()
    assert imported(path).crashes.set_index("id").equals(found)


def test_pems_realtime_line(imported):
    rows = imported(sample("pems_realtime_csv/*")).rows
    assert rows == [("17:06:43", "1018510", n, 15, 0.3, 50 + 10 * n) for n in (1, 2, 3)]


def test_iris_configuration(imported):
    stations = imported(path := sample("iris_config/*")).stations
    for corridor in ET.parse(path).iter("corridor"):
        nodes = [n for n in corridor if n.get("station_id") and n.get("active") == "t"]
        names = [node.get("station_id") for node in nodes if node.get("n_type") == "Station"]
        road, direction = corridor.get("route"), corridor.get("dir")[0]
        own = stations[(stations.road == road) & (stations.direction == direction)]
        assert own.index.tolist() == names
        assert (np.diff(own.milepost) * (1 if direction in "NE" else -1) > 0).all()
    # 0.0073 degrees due north, with a shape point a little to the east between them.
    assert stations.milepost["S71"] - stations.milepost["S911"] == pytest.approx(0.507, abs=0.003)
    assert stations.loc["S911", ["lanes", "field_length"]].tolist() == [3, 25.3]


def test_iris_detectors(imported):
    config, path = sample("iris_config/*"), sample("iris_det_sample/*")
    raw = attributes(path, "sample").set_index("sensor").replace("UNKNOWN", np.nan).astype(float)
    found = imported(path, config).records.set_index(["station", "lane"])
    assert set(found.time) == {pd.Timestamp("2018-10-07 21:22:29", tz=CHICAGO)}
    checked = 0
    for node in ET.parse(config).iter("r_node"):
        own = [each for each in node.iter("detector") if each.get("abandoned") == "f"]
        lanes = sorted(int(each.get("lane")) for each in own if not each.get("category"))
        if node.get("active") == "t" and lanes == list(range(1, int(node.get("lanes")) + 1)):
            for each in own if node.get("station_id") else ():
                if not each.get("category") and each.get("name") in raw.dropna(how="all").index:
                    flow, speed, occupancy = raw.loc[each.get("name"), ["flow", "speed", "occ"]]
                    ours = found.loc[node.get("station_id"), len(lanes) + 1 - int(each.get("lane"))]
                    assert_allclose([*ours[MEASURES]], [flow / 120, occupancy, speed], rtol=1e-6)
                    checked += 1
    assert checked > 500
    assert len(found) + imported.account.left_out.total() - 11 == len(raw)


def test_iris_stations(imported):
    raw = attributes(path := sample("iris_stat_sample/*"), "sample").set_index("sensor")
    found = imported(path, sample("iris_config/*")).records.set_index("station")
    raw = raw.replace("UNKNOWN", np.nan).astype(float).loc[found.index]
    lanes = imported.stations.lanes[found.index].replace(0, np.nan)
    expected = np.transpose([raw.flow * lanes / 120, raw.occ, raw.speed])
    assert_allclose(found[MEASURES], expected, rtol=1e-6)
    assert (set(found.lane), found.volume.count()) == ({0}, 350)


def test_iris_incidents(imported):
    (crash,) = imported(sample("iris_incident/*"), sample("iris_config/*")).crashes.itertuples()
    assert (crash.id, crash.time) == ("L004_9962803", "2018-10-11T22:09:12Z")
    own = imported.stations.query("road == @crash.road and direction == 'N'")
    nearest = ((own.latitude - 44.97381) ** 2 + (own.longitude + 93.24942) ** 2).idxmin()
    assert abs(own.milepost[nearest] - crash.milepost) < 0.3
    assert len(imported.account.unmatched) == 5


def test_the_i24_table(imported):
    raw = pd.read_csv(path := sample("i24_rds/*"), dtype={"tdot_milemarker": str})
    time = pd.to_datetime(raw.time_unix_fix, unit="s", utc=True)
    lanes = pd.concat(
        pd.DataFrame({"time": time, "station": raw.tdot_milemarker, "lane": k}).assign(
            **{m: raw[f"lane{k}_{m.replace('occupancy', 'occ')}"] for m in MEASURES}
        )
        for k in (1, 2, 3, 4)
    ).reset_index(drop=True)
    lanes.loc[(lanes.volume == 0) & (lanes.speed == 0), "speed"] = np.nan
    mapping = """[records]
        station = "tdot_milemarker"
        road = { value = "I-24" }
        direction = { value = "W" }"""
    assert_records(imported(path, mapping=mapping, timezone=CHICAGO), lanes)
    assert imported.stations.milepost.tolist() == sorted(set(raw.milemarker), reverse=True)


def test_sumo(imported):
    raw = attributes(path := sample("sumo/e1*"), "interval")
    station, _, index = raw.id.str.rpartition("_").T.values
    expected = pd.DataFrame({"station": station, "lane": 3 - index.astype(int)}).assign(
        time=pd.Timestamp("2024-05-01", tz="UTC") + pd.to_timedelta(raw.begin.astype(float), "s"),
        volume=raw.nVehContrib,
        occupancy=raw.occupancy,
        speed=raw.speed.astype(float).replace(-1, np.nan) * 3600 / 1609.344,
    )
    loops = "".join(
        f"<inductionLoop id='s{pos}_{n}' lane='fwy_{n}' pos='{pos}'/>"
        for pos in range(500, 3000, 500)
        for n in range(3)
    )
    assert_records(imported(path, sample("sumo/collisions.xml"), start="2024-05-01"), expected)
    assert len(imported.account.unmatched) == 1
    imported(files={"loops.add.xml": f"<additional>{loops}</additional>"})
    assert imported.stations.milepost["s2000"] == pytest.approx(1.242742)
    (crash,) = imported.crashes.itertuples()
    assert (crash.time, crash.lane, crash.milepost) == ("2024-05-01T00:09:52Z", 3, 1.239629)
    assert "simulated = true" in (imported.out / "dataset.toml").read_text()


def test_a_real_district_written_as_pems_files_imports_as_itself(imported):
    orange = real_data("orange")
    records, stations = (
        pd.read_parquet(orange / "records.parquet"),
        pd.read_csv(orange / "stations.csv"),
    )
    records = records.astype({"station": str}).query("time < '2022-01-04T08:00Z'")
    (downloads := imported.folder / "downloads").mkdir()
    codes, times = pd.factorize(records.time)
    lines = pd.DataFrame(
        {"time": times.strftime("%m/%d/%Y %H:%M:%S")[codes]}, records.index
    ).assign(
        station=records.station,
        district=12,
        road=5,
        direction="N",
        type="ML",
        miles=1,
        samples=40,
        observed=100,
        volume=records.volume,
        occupancy=records.occupancy / 100,
        speed=records.speed,
    )
    lines.to_csv(downloads / "d12_text_station_5min.txt.gz", header=False, index=False)
    names = {"station": "ID", "road": "Fwy", "direction": "Dir", "milepost": "Abs_PM"}
    stations.rename(columns=names).assign(Type="ML").to_csv(downloads / "meta.txt", sep="\t")
    imported(downloads)
    assert_records(imported, records.assign(lane=0, speed=records.speed.where(records.volume != 0)))
    assert len(imported.stations) == len(stations)
