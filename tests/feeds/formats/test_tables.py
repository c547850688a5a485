"""Anyone's tables, as people save and type them."""

import csv
import datetime
import io
from contextlib import suppress

import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from feeds import table_files
from feeds.dataset import read_dataset
from feeds.errors import BadInput
from feeds.imports import spool
from feeds.settings import FeedSettings
from tests.feeds.test_dataset import RECORDS, SAVED_AS, STATIONS, assert_clean, stamped
from tests.imports import CHICAGO, Imported
from tests.support import crashcast

CLOCKS = [f"06:{second // 60:02}:{second % 60:02}" for second in range(0, 600, 30)]
WORDS = ["time", "date", "station", "lane", "lane1", "speed", "volume", "occ", "road", "dir", "mp"]
WORDS += ["lat", "lon", "id", "detector", "km", "utc", "mi", "%", "vph", "m/s", "end", "2", "am/pm"]
CELLS = ["2024-07-18 06:00", "7", "1", "I-5 N", "12", "", "45.5"]


def table(header, row):
    """Twenty periods, in which `n` vehicles pass."""
    return "\n".join([header, *(row(f"2024-07-18 {t}", 6 + n % 5) for n, t in enumerate(CLOCKS))])


def plain(volume=1, occupancy=1, speed=60):
    row = lambda t, n: f"{t},a,1,{n * volume},{n * occupancy:g},{speed}"  # noqa: E731
    return table("time,station,lane,volume,occupancy,speed", row)


MORE_FORMS = {
    "date and time": stamped("7/18/2024,6:00:{} AM").replace("time", "Date,Time"),
    "abbreviation": stamped("2024-07-18 06:00:{} CDT"),
    "headings with units": RECORDS.replace(
        "time,station,lane,volume,occupancy,speed",
        "Start Time,Station ID,Lane #,Count,Occ (%),Avg Speed [mph]",
    ),
    "full-width digits": RECORDS.replace(",10,", ",\N{FULLWIDTH DIGIT ONE}0,"),
    "spare separators": RECORDS.replace("61.5", "61.5,,"),
}


@pytest.mark.parametrize("form", SAVED_AS | MORE_FORMS)
def test_a_file_as_people_save_it_imports_as_the_clean_one(imported, form):
    files = {"r.csv": (SAVED_AS | MORE_FORMS)[form], "s.csv": STATIONS}
    assert_clean(read_dataset(imported(files=files, timezone=CHICAGO).out, FeedSettings()))


def test_a_workbook_with_a_sheet_for_each_table(imported):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        book.add_worksheet("Notes").write(0, 0, "Exported in July")
        style = book.add_format({"num_format": "d/m/yy h:mm"})
        sheets = {"stations": STATIONS, "records": RECORDS}
        for name, text in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.write(0, 0, "A title")
            for number, row in enumerate(csv.reader(text.splitlines()), 2):
                sheet.write_row(number, 1, [float(c) if c[-2:] == ".5" else c for c in row])
                if row[0].startswith("2024"):
                    sheet.write(number, 1, datetime.datetime.fromisoformat(row[0][:19]), style)
        sheet = book.add_worksheet("crashes")
        sheet.write_row(0, 0, ["Date", "Time", "Route", "MM"])
        sheet.write_row(1, 0, [datetime.date(2024, 7, 8), datetime.time(0, 5)], style)
        sheet.write_row(1, 2, ["I-24 WB", 54])
    imported(files={"book.xlsx": content.getvalue()}, timezone=CHICAGO)
    assert_clean(read_dataset(imported.out, FeedSettings()))
    assert imported.crashes.time.tolist() == ["2024-07-08T05:05:00Z"]
    assert any("Notes" in note for note in imported.account.notes)


def test_a_wide_table_in_other_terms(imported):
    header = "Zeit;Ort;q0;q1;b0;b1;v0;v1;ok"
    row = lambda t, n: f"{t};a;1.{n}00;-1;0,{n:02};ERR;96,56;255;{int(n > 6)}"  # noqa: E731
    mapping = """[records]
        time = "Zeit"
        station = "Ort"
        volume = "q{lane}"
        occupancy = "b{lane}"
        speed = "v{lane}"
        lanes = { value = 3 }
        volume_unit = "veh/h"
        occupancy_unit = "fraction"
        speed_unit = "km/h"
        missing = [-1, 255, "err"]
        decimal = ","
        lane_side = "right"
        first_lane = 0
        stamp = "end"
        timezone = "Europe/Berlin"
        only = { ok = [1] }"""
    imported(files={"t.csv": table(header, row).replace("1.1000", "1.000")}, mapping=mapping)
    assert imported.rows[0] == ("04:00:00", "a", 3, 14.17, 7, 60)
    assert (len(imported.rows), imported.left_out("does not keep")) == (16, 4)


@pytest.mark.parametrize(
    ("measure", "heading", "written"),
    [
        ("speed", "Speed (km/h)", {"speed": 96.56}),
        ("speed", "speed_kph", {"speed": 96.56}),
        ("speed", "Speed in m/s", {"speed": 26.8224}),
        ("speed", "Speed [MPH]", {}),
        ("volume", "flow_vph", {"volume": 120}),
        ("volume", "Flow (veh/hr)", {"volume": 120}),
        ("volume", "Volume (vehicles)", {}),
        ("occupancy", "occ_fraction", {"occupancy": 0.01}),
        ("occupancy", "Occupancy %", {}),
    ],
)
def test_a_heading_gives_its_unit(imported, measure, heading, written):
    text = plain(**written).replace(measure, heading).replace("time", "Time (UTC)")
    assert imported(files={"t.csv": text}).rows[0] == ("06:00:00", "a", 1, 6, 6, 60)


@pytest.mark.parametrize(
    ("heading", "miles"), [("Milepost (km)", 5), ("km", 5), ("MP (mi)", 8.04672)]
)
def test_a_heading_gives_the_unit_of_a_milepost(imported, heading, miles):
    stations = imported(files={"s.csv": f"station,road,{heading}\na,A4 EB,8.04672"}).stations
    assert stations.milepost["a"] == miles


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3), min_size=1, max_size=7))
def test_no_heading_gives_a_traceback(tmp_path_factory, headings):
    lines = [",".join(map(" ".join, headings)), *[",".join(CELLS[: len(headings)])] * 2]
    with suppress(BadInput):
        imported = Imported(tmp_path_factory.mktemp("headings"))
        assert (
            imported(files={"t.csv": "\n".join(lines)}, timezone="UTC").account.files.total() == 1
        )


def test_records_by_detector_go_through_the_station_list(imported):
    stations = "detectorid,stationid,lanenumber,highway,milepost\n7,a,1,I-5 NB,3\n8,a,2,I 5 N,3"
    records = table("starttime,detectorid,volume", lambda t, n: f"{t}-07,{7 + n % 3},{n}")
    mapping = "[stations]\nlane_side = 'right'\n[records]\nperiod = 30"
    imported(
        files={"r.csv": records, "s.csv": stations.replace("I 5 N", "I-5 NB")}, mapping=mapping
    )
    assert [row[1:4] for row in imported.rows[:3]] == [("a", 2, 6), ("a", 1, 7), ("a", 2, 9)]
    assert imported.left_out("no list") == 4


@pytest.mark.parametrize(
    ("text", "setting", "cure"),
    [
        (plain(speed=96.56), "speed_unit", '"km/h"'),
        (plain(speed=26.8224), "speed_unit", '"m/s"'),
        (plain(occupancy=0.01), "occupancy_unit", '"fraction"'),
        (plain(occupancy=10), "occupancy_unit", '"per-mille"'),
        (plain(volume=120), "volume_unit", '"veh/h"'),
        (plain().replace("2024-07-18", "07/08/2024"), "date_order", '"day-first"'),
        (
            plain().replace("2024-07-18 06:", "2024071806").replace(":", ""),
            "time_format",
            '"%Y%m%d%H%M%S"',
        ),
        (plain().replace("speed", "Mean vehicle speed"), "speed", '"Mean vehicle speed"'),
        (plain().replace("lane", "Site").replace("station", "VDS"), "station", '"VDS"'),
    ],
    ids=lambda value: value[-20:],
)
def test_what_is_ambiguous_names_the_setting_that_settles_it(imported, text, setting, cure):
    with pytest.raises(BadInput, match=rf"set {setting}\b.* under \[records\] in a --mapping"):
        imported(files={"t.csv": text}, timezone="UTC")
    imported(files={"t.csv": text}, timezone="UTC", mapping=f"[records]\n{setting} = {cure}")
    assert [(row[0], *row[3:]) for row in imported.rows[:2]] == [
        ("06:00:00", 6, 6, 60),
        ("06:00:30", 7, 7, 60),
    ]


@pytest.mark.parametrize(
    ("text", "mapping", "message"),
    [
        (plain(), "", "no UTC offset.*--timezone"),
        (plain(), "speed = 'v'", "no column 'v', which the mapping names"),
        (plain(), "sped = 'v'", "records.sped: unknown key"),
        (plain(), "timezone = 'UTC'\nlane_side = 'right'", "need the station's number of lanes"),
        (plain().replace(",60", ",fast"), "timezone = 'UTC'", "line 2: speed 'fast'.*20 bad rows"),
        (
            plain() + "".join(plain().replace(",a,1", f",a,{n}")[40:] for n in (0, 2)),
            "timezone = 'UTC'",
            "lane 0 may be a lane",
        ),
        ("a,b\n1,2", "", "not recognised, from 'a', 'b'"),
        ("", "", "is empty"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_table_is_refused(imported, text, mapping, message):
    with pytest.raises(BadInput, match=message):
        imported(files={"t.csv": text}, mapping=f"[records]\n{mapping}")


def test_spreadsheet_serials_and_formatted_ids(imported):
    text = 'date,time,station,volume\n45491,6:00,"1,205,320",5\n45491,6:05,1205320.0,6'
    with pytest.raises(BadInput, match='"excel"'):
        imported(files={"t.csv": text}, timezone="UTC")
    imported(files={"t.csv": text}, timezone="UTC", mapping="records.time_format = 'excel'")
    assert [row[:2] for row in imported.rows] == [("06:00:00", "1205320"), ("06:05:00", "1205320")]
    assert str(imported.records.time[0].date()) == "2024-07-18"


def test_a_few_bad_rows_are_left_out_by_cause(imported):
    text = plain().replace("06:01:00,a,1,8", "06:01:00,a,1,eight") + "\n2024-07-18 06:10:00,a,1,3"
    account = imported(files={"t.csv": text}, timezone="UTC").account
    assert len(imported.rows) == 19
    assert [example.split("t.csv, ")[1] for example in account.examples.values()] == [
        "line 22: 4 fields, but the header has 6",
        "line 4: volume 'eight' is not a plain number",
    ]


def test_a_date_late_in_a_long_file_settles_the_earlier_ones(imported, monkeypatch):
    monkeypatch.setattr(table_files, "PIECE_TEXT", 200)
    text = plain().replace("2024-07-18", "02/07/2024") + '\n18/07/2024 06:00:00,"a",1,5,5,"6\n0"'
    imported(files={"t.csv": text}, timezone="UTC")
    assert set(imported.records.time.dt.month) == {7}
    assert "line 22: speed '6\\n0'" in str(*imported.account.examples.values())


@settings(max_examples=15)
@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 99), st.sampled_from("abc")), min_size=1), max_size=4
    )
)
def test_overlapping_imports_hold_each_record_once(tmp_path_factory, batches):
    imported = Imported(tmp_path_factory.mktemp("overlap"))
    start = pd.Timestamp("2024-07-18T20:00Z")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "HELD", 3)
        patch.setattr(table_files, "PIECE_TEXT", 100)
        for rows in batches:
            lines = (f"{start + pd.Timedelta(minutes=5 * n)},{name},{n + 1}" for n, name in rows)
            files = {"t.csv": "\n".join(["time,station,volume", *lines])}
            imported(files=files, mapping="[records]\nperiod = 300")
    if expected := sorted({(n + 1, name) for rows in batches for n, name in rows}):
        assert list(zip(imported.records.volume, imported.records.station, strict=True)) == expected


SITES = """Site,Route,Dir,Mile Marker,Lat,Long,Lanes
a,I-66,Eastbound,50,38.80,-77.50,3
b,I 66 EB,,51,38.80,-77.48,3
c,US 29,N,7,38.90,-77.30,2
"""


@pytest.mark.parametrize(
    "row",
    [
        "7/18/2024,14:35,I-66,E,50.5,,",
        "18-Jul-24,2:35 PM,I-66 EB,,50.5,,",
        "2024-07-18 00:00,1435,Interstate 66,East Bound,50.5,,",
        "20240718,14.35,EB I66,,50.5,,",
        '"July 18, 2024",2:35pm,i-66e,,"50,5",,',
        "7/18/24,14:35:00,66,E/B,50.5,0,0",
        "7/18/2024,14:35,I-66 (Eastbound),,,38.8003,-77.49",
        "7/18/2024,14:35,I-66,E,50.5,4291234.5,#REF!",
        "7/18/2024,14:35,I-66,E,,38.8,\N{MINUS SIGN}77.49",
        "7/18/2024,14:35,,EB,N/A,38.8,-77.49",
    ],
)
def test_a_crash_as_people_type_it(imported, row):
    log = f"Crash Date,Crash Time,Route,Direction,Milepost,Latitude,Longitude\n{row}"
    imported(files={"log.csv": log}, timezone="America/New_York")
    (crash,) = imported(files={"sites.csv": SITES}).crashes.values.tolist()
    assert crash[:4] == ["2024-07-18T18:35:00Z", "I-66", "E", 50.5]


@pytest.mark.parametrize(
    ("row", "why"),
    [
        ("=1,7/18/2024,14:35,I-66 EB,W,50.5,,", "no direction"),
        ("=1,7/18/2024,14:35,I-66,W,50.5,,", "no station is on that road"),
        ("=1,7/18/2024,14:35,I-29,N,7,,", "no station is on that road"),
        ("=1,7/18/2024,14:35,I-66,E,60,,", "within 1 mi"),
        ("=1,7/18/2024,14:35,I-66,E,,38.9,-77.49", "no stretch"),
        ("=1,7/18/2024,,I-66,E,50,,", "line 3: time"),
        ("=1,11/3/2024,1:30,I-66,E,50,,", "clock change"),
        ("=1,3/10/2024,2:30,I-66,E,50,,", "clock change"),
    ],
)
def test_each_crash_that_matches_no_station_is_listed(imported, row, why):
    log = f"id,date,time,road,dir,mp,lat,lon\n2,7/19/2024,9:00,I-66,E,50,,\n{row}"
    imported(files={"log.csv": log, "sites.csv": SITES}, timezone="America/New_York")
    (listed,) = (imported.out / "unmatched.csv").read_text().splitlines()[1:]
    assert why in listed
    assert not listed.lstrip('"').startswith("=")
    assert imported.account.crashes["matched"] == 1


def test_a_report_number_corrects_a_crash_unless_it_is_used_again_later(imported):
    logs = [
        f"id,time,road,mp\n7,{time}Z,I-66 EB,{mp}"
        for time, mp in (
            ("2023-07-18T10:00", 50),
            ("2023-07-18T10:10", 51),
            ("2024-07-18T10:00", 50.5),
        )
    ]
    for log in (*logs, *logs):
        imported(files={"log.csv": log, "sites.csv": SITES})
    assert imported.crashes.milepost.tolist() == [51, 50.5]
    assert imported.crashes.id.is_unique


@pytest.mark.parametrize(
    ("columns", "rows", "clocks"),
    [
        ("Date,Time", ["7/18/24,14.35", "7/18/24,16.3", "7/18/24,17"], ["14:35", "16:30", "17:00"]),
        ("Date,Time", ["7/18/24,0.25", "7/18/24,0.607639"], ["06:00", "14:35"]),
        ("Date,Crash Military Time", ["7/18/24 0:00,5", "7/18/24,935"], ["00:05", "09:35"]),
        ("Date,Time,AM/PM", ["7/18/24,2:35,PM"], ["14:35"]),
        ("Date,End Time", ["7/18/24 14:35,7/18/24 16:00"], ["14:35"]),
        ("Report No,Date,Time,Station,Vehicles,Speed", ["1,7/18/24,9:00,B,2,55"], ["09:00"]),
        ("Id,Date,Time", ["tbd,7/18/24,8:10", "tbd,7/18/24,17:40"], ["08:10", "17:40"]),
        ("Date,Time", ["7/18/24,14"], "time_format"),
        ("Date,Time", ["7/18/24,14.5", "7/18/24,9.25"], "time_format"),
        ("Date,Hour", ["7/18/24 0:00,14:35"], "other than midnight"),
        ("Date,Report Time", ["7/18/24 14:35,7/19/24 9:00"], "may be that in"),
        ("Date,Report Time,Time Occurred", ["7/18/24,9:00,8:00"], "time may be"),
    ],
)
def test_a_crashs_time_is_read_right_or_refused(imported, columns, rows, clocks):
    lines = [f"{row},I-66 EB,MM 5{number}" for number, row in enumerate(rows)]
    files = {"log.csv": "\n".join([f"{columns},Route,MP", *lines])}
    if isinstance(clocks, str):
        with pytest.raises(BadInput, match=clocks):
            imported(files=files, timezone="UTC")
    else:
        times = imported(files=files, timezone="UTC").crashes.time
        assert times.tolist() == [f"2024-07-18T{clock}:00Z" for clock in clocks]


def test_one_name_on_both_carriageways_is_two_stations(imported):
    header = "time,site,road,mp,volume"
    files = {
        f"{way}.csv": table(header, lambda t, n, way=way: f"{t}Z,a,I-66 {way},5,{n + len(way)}")
        for way in ("E", "WB")
    }
    with pytest.raises(BadInput, match="'a' is in both directions; set by_direction = true"):
        imported(files=files)
    with pytest.raises(BadInput, match="50% of the records repeat"):
        imported(files=files, mapping="records.road = ''")
    imported(files=files, mapping="records.by_direction = true")
    assert [row[1:4] for row in imported.rows[:2]] == [("a E", 0, 7), ("a W", 0, 8)]
    assert imported.stations.direction.to_dict() == {"a E": "E", "a W": "W"}


def test_a_single_period_and_a_dated_station_list(imported):
    files = {"r.csv": "\n".join(plain().splitlines()[:2])}
    files["s.csv"] = "ID,Route,Milepost,Lanes,Start Date\na,I-66 EB,5,3,1/2/2019"
    assert imported(files=files, timezone="UTC").rows == [("06:00:00", "a", 1, 6, 6, 60)]
    assert imported.stations.road.to_dict() == {"a": "I-66"}
    with pytest.raises(BadInput, match="no station list has the road 'I-6'"):
        imported(files=files, timezone="UTC", roads=["I-66", "I-6"])


def test_a_bad_coordinate_beside_a_milepost_is_reported_and_its_station_kept(imported):
    stations = imported(files={"sites.csv": SITES.replace("-77.30", "(77.30)")}).stations
    assert (len(stations), stations.longitude.count(), imported.left_out("longitude")) == (3, 2, 1)


def test_stations_with_only_coordinates_are_put_in_the_order_of_travel(imported):
    sites = "id,road,lat,lon\nb,I-66 WB,38.81,-77.5\nc,I-66 WB,38.81,-77.52\na,I-66 WB,38.8,-77.49"
    stations = imported(files={"sites.csv": sites}).stations
    assert stations.index.tolist() == ["a", "b", "c"]
    assert stations.milepost.tolist() == pytest.approx([1.953, 1.077, 0], abs=0.002)


def test_a_failed_import_changes_nothing_and_a_users_own_tables_are_kept(imported):
    imported(files={"r.csv": RECORDS, "s.csv": STATIONS})
    before = {path: path.read_bytes() for path in imported.out.rglob("*") if path.is_file()}
    with pytest.raises(BadInput):
        imported(files={"more.csv": RECORDS.replace("07-18", "07-19"), "bad.csv": plain()})
    assert {p: p.read_bytes() for p in imported.out.rglob("*") if p.is_file()} == before
    (imported.out / "imported.json").unlink()
    with pytest.raises(BadInput, match="import did not write this"):
        imported(files={"r.csv": RECORDS})


def test_the_command_ends_with_its_account(tmp_path):
    (tmp_path / "r.csv").write_text(RECORDS + "soon,007,1,1,1,1\n" + RECORDS.splitlines()[1])
    (tmp_path / "c.csv").write_text("id,time,road,mp\n[b]x,2024-07-18T06:00Z,I-9 N,4")
    result = crashcast("import", "r.csv", "c.csv", "--out", "roads", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    for words in ("3 new, and 1 duplicates", "line 5: time 'soon'", "[b]x", "no place: 007, Cañón"):
        assert words in result.stdout
    refused = crashcast("train", "roads", "--out", "model.json", cwd=tmp_path)
    assert "no station has a place" in refused.stderr
