import gzip

import numpy as np
import pandas as pd
import pytest

from feeds.dataset import read_dataset
from feeds.errors import BadInput
from feeds.settings import FeedSettings

STATIONS = "station,road,direction,milepost,lanes\n007,I-24,W,53.3,2\nCañón,I-24,W,54.5,2\n"
RECORDS = """time,station,lane,volume,occupancy,speed
2024-07-18T06:00:00-05:00,007,1,10,5.5,61.5
2024-07-18T06:00:30-05:00,007,1,12,6.5,
2024-07-18T06:00:00-05:00,Cañón,2,8,4.5,58.5
"""
SIX = 1721300400


def read(folder, records=RECORDS, *, feed=None, **files):
    for name, content in ({"records": records, "stations": STATIONS} | files).items():
        path = folder / (name if "." in name else f"{name}.csv")
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_dataset(folder, FeedSettings(**feed or {}))


def assert_clean(dataset):
    rows = dataset.records[0].read()
    assert dataset.network.stations == ["Cañón", "007"]
    assert (rows.time - SIX).tolist() == [0, 0, 30]
    assert (rows.station.tolist(), rows.lane.tolist()) == ([0, 1, 1], [2, 1, 1])
    assert (rows.volume.tolist(), rows.occupancy.tolist()) == ([8, 10, 12], [4.5, 5.5, 6.5])
    np.testing.assert_equal(rows.speed, [58.5, 61.5, np.nan])
    assert dataset.periods.tolist() == [30, 30]


def stamped(form):
    return RECORDS.replace("2024-07-18T06:00:00-05:00", form.format("00")).replace(
        "2024-07-18T06:00:30-05:00", form.format("30")
    )


SAVED_AS = {
    "clean": RECORDS,
    "semicolons and decimal commas": RECORDS.replace(",", ";").replace(".", ","),
    "tabs": RECORDS.replace(",", "\t"),
    "spaces": RECORDS.replace(",", " , "),
    "windows": RECORDS.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": RECORDS.encode("utf-16"),
    "cp1252": RECORDS.encode("cp1252"),
    "title": "Detector export, July\n\n" + RECORDS,
    "empty rows": RECORDS.replace("\n", "\n\n,,,,,\n  \n"),
    "no last newline": RECORDS.strip(),
    "headings": RECORDS.replace("time,station,lane,volume", "Time,STATION,Lane,Volume"),
    "extra column": RECORDS.replace("\n", ",note\n"),
    "NA": RECORDS.replace("6.5,", "6.5,N/A"),
    "sent twice": RECORDS + "2024-07-18T11:00:00Z,007,1,99,99,99\n",
    "utc": stamped("2024-07-18 11:00:{}Z"),
    "local": stamped("2024-07-18 06:00:{}"),
    "american": stamped("7/18/2024 6:00:{} AM"),
    "european": stamped("18.07.24 06:00:{}"),
    "words": stamped("18 Jul 2024 06:00:{} GMT-05:00"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, form):
    assert_clean(read(tmp_path, SAVED_AS[form], feed={"timezone": "America/Chicago"}))


def test_gzip_and_a_folder_of_files(tmp_path):
    header, first, *rest = RECORDS.splitlines(keepends=True)
    (tmp_path / "records").mkdir()
    files = {
        "records/a.csv.gz": gzip.compress((header + first).encode()),
        "records/b.CSV": header + "".join(rest),
        "records/.DS_Store": b"\0",
    }
    assert_clean(read(tmp_path, None, **files))


def test_the_zone_is_the_datasets_then_the_columns_then_the_configurations(tmp_path):
    feed = {"timezone": "Asia/Tokyo"}
    assert read(tmp_path).feed.timezone == ""
    assert read(tmp_path, feed=feed).feed.timezone == "Asia/Tokyo"
    table = pd.read_csv(tmp_path / "records.csv", dtype={"station": str}, parse_dates=["time"])
    table["time"] = table.time.dt.tz_convert("America/Chicago")
    (tmp_path / "records.csv").unlink()
    table.to_parquet(tmp_path / "records.parquet")
    assert_clean(dataset := read(tmp_path, None, feed=feed))
    assert dataset.feed.timezone == "America/Chicago"
    described = read(tmp_path, None, feed=feed, **{"dataset.toml": 'timezone = "Europe/Oslo"'})
    assert described.feed.timezone == "Europe/Oslo"


def test_date_order_settles_an_ambiguous_date(tmp_path):
    feed = {"timezone": "UTC", "date_order": "day-first"}
    dataset = read(tmp_path, stamped("08/07/2024 11:00:{}"), feed=feed)
    assert dataset.span[0] == SIX - 10 * 86400


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ("", "is empty"),
        (RECORDS.splitlines()[0], "holds no records"),
        (RECORDS.replace("speed", "mph"), "no column speed; it has 'time'"),
        (RECORDS.replace("lane", "Lane No"), "rename 'lane_no'"),
        (RECORDS.replace("lane", "speed"), "more than one column is named speed"),
        (RECORDS.replace("Cañón", "ghost"), "line 4: station 'ghost' is not in the stations table"),
        (
            "Title\n\n" + RECORDS.replace("12", "many"),
            "line 5: volume 'many' is not a plain number",
        ),
        (RECORDS.replace("12", '"1,234"'), "line 3: volume '1,234' may be thousands"),
        (RECORDS.replace(",2,8", ",3,8"), "lane '3' is more than the 2"),
        (RECORDS.replace(",2,8", ",1.5,8"), "lane '1.5' is not a whole number"),
        (RECORDS.replace("6.5,", "6.5"), "line 3: 5 fields, but the header has 6"),
        (RECORDS.replace("61.5", '"61.5'), "line 2: a quote is opened and never closed"),
        (stamped("2024-07-18"), "is not a date and time"),
        (stamped("06:00:{}"), "is not a date and time"),
        (stamped("2024-18-07 06:00:{}Z"), "is not a date and time"),
        (stamped("1024-07-18 06:00:{}Z"), "not between 1980 and 2100"),
        (stamped("2024-07-18 06:00:{}"), "has no UTC offset"),
        (stamped("2024-07-18 06:00:{} CST"), "zone abbreviation"),
        (stamped("07/08/2024 06:00:{}Z"), "day first or month first"),
        (RECORDS.replace(":30-", ":43-"), "no regular period"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "records.csv"),
    ],
)
def test_bad_records_are_refused_with_place_and_cause(tmp_path, records, message):
    with pytest.raises(BadInput, match=r"records\.csv") as error:
        read(tmp_path, records)
    assert message in str(error.value)


@pytest.mark.parametrize("stamp", ["2024-11-03 01:30:{}", "2024-03-10 02:30:{}"])
def test_a_local_time_in_a_clock_change_is_refused(tmp_path, stamp):
    with pytest.raises(BadInput, match="clock change"):
        read(tmp_path, stamped(stamp), feed={"timezone": "America/Chicago"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"stations": STATIONS + "007,I-24,W,1,2"}, "line 4: station '007' is listed twice"),
        ({"stations": STATIONS.replace("W", "up")}, "direction 'up' is not N, E"),
        ({"stations": STATIONS.replace("53.3", "")}, "line 2: milepost is empty"),
        ({"stations": None}, "no stations.csv"),
        ({"stations": None, "stations.xlsx": b"PK"}, "save it as one of"),
        ({"records.parquet": b"PAR1"}, "keep one"),
        ({"records": None, "records.parquet": b"PAR1"}, "cannot be read"),
        ({"records": None, "records.csv.gz": gzip.compress(RECORDS.encode())[:-9]}, "ended before"),
        ({"dataset.toml": 'timezone = "Mars"'}, "not a time zone"),
        ({"dataset.toml": "format_version = 2"}, "format_version"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, files, message):
    with pytest.raises(BadInput, match=message):
        read(tmp_path, **files)


def test_a_station_with_another_period_must_declare_it(tmp_path):
    rows = [(t, "007") for t in range(0, 3600, 30)] + [(t, "Cañón") for t in range(0, 3600, 300)]
    lines = [f"{pd.Timestamp(SIX + t, unit='s', tz='UTC')},{name},1,5,5,50" for t, name in rows]
    records = "\n".join([RECORDS.splitlines()[0], *lines])
    with pytest.raises(BadInput, match="Cañón reports every 300 s, not every 30 s"):
        read(tmp_path, records)
    stations = "station,road,direction,milepost,period\n007,I,N,1,\nCañón,I,N,2,300\n"
    assert read(tmp_path, records, stations=stations).periods.tolist() == [30, 300]


def test_a_station_with_an_unheard_of_period_is_refused(tmp_path):
    rows = [(t, "007") for t in range(0, 3600, 30)] + [(t, "Cañón") for t in range(0, 3600, 90)]
    lines = [f"{pd.Timestamp(SIX + t, unit='s', tz='UTC')},{name},1,5,5,50" for t, name in rows]
    with pytest.raises(BadInput, match="Cañón reports every 90 s, not every 30 s"):
        read(tmp_path, "\n".join([RECORDS.splitlines()[0], *lines]))


def test_corridors_run_with_the_traffic_however_they_are_spelled(tmp_path):
    stations = STATIONS + "a,i-24,Westbound,60,\nb,I-24,EB,9,\nc,I-24,e,2,\n"
    corridors = read(tmp_path, stations=stations).network.corridors
    assert [each.stations for each in corridors] == [("c", "b"), ("a", "Cañón", "007")]


def test_reports_come_in_the_order_logged_and_a_later_row_corrects(tmp_path):
    crashes = """time,road,direction,milepost,id
2024-07-18T11:20Z,I-24,W,54,a
2024-07-18T11:10Z,I-24,W,50,b
2024-07-18T11:00Z,I-24,W,55,a
"""
    reports = read(tmp_path, crashes=crashes).reports()
    assert [(r.milepost, (r.logged_at - SIX) // 60) for r in reports] == [
        (50, 15),
        (54, 25),
        (55, 25),
    ]


def test_crashes_with_a_placeholder_for_an_id_stay_apart(tmp_path):
    rows = [f"2024-07-18T1{hour}:00Z,I-24,W,54,NULL" for hour in range(3)]
    reports = read(
        tmp_path, crashes="\n".join(["time,road,direction,milepost,id", *rows])
    ).reports()
    assert len({report.key for report in reports}) == 3
