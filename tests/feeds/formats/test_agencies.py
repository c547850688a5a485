"""The agencies' layouts that have no real sample, their traps, and both clock changes."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from feeds.errors import BadInput
from feeds.imports.clock_change import by_arrival
from tests.imports import CHICAGO, IRIS_CONFIG, iris_incidents
from tests.support import T0, records

META = """ID\tFwy\tDir\tDistrict\tCounty\tCity\tState_PM\tAbs_PM\t\
Latitude\tLongitude\tLength\tType\tLanes
5000010092\t5\tN\t12\t59\t\tR1\t10.5\t33.60\t-117.7\t.5\tML\t2\t
2\t5\tN\t12\t59\t\tR2\t11.5\t33.61\t-117.7\t\tOR\t1
3\t55\tS\t12\t59\t\tR2\t4\t33.61\t-117.8\t.5\tML\t2
"""


def raw(*stamps, station=3):
    return "".join(f"{stamp},{station},{n},.1,60{',' * 21}\n" for n, stamp in enumerate(stamps, 1))


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def chp(name, clock, kind="1183-Trfc Collision", location="Sr55 S", milepost=4.2):
    place = f"33.6,-117.8,12,59,,55,S,R2,{milepost}"
    return f"{name},OCCC,240527,05/27/2024 {clock}:00,{kind},{location},Area,,,{place},,9\n"


def test_pems_five_minutes_keeps_only_what_was_observed(imported):
    rest = ",,,,0" + ",,,,,0" * 5
    lines = [
        f"07/01/2024 06:00:00,3,12,55,S,ML,.5,10,50,150,.06,61,10,80,.05,65,1,0,70,.07,57,0,{rest}",
        f"07/01/2024 06:05:00,3,12,55,S,ML,.5,0,0,150,.06,61,0,80,.05,65,0,0,70,.07,57,0,{rest}",
        f"07/01/2024 06:05:00,2,12,5,N,OR,,10,100,9,.01,,10,9,.01,,1,,,,,0,{rest}",
        "07/01/2024 06:10:00,3,12,55,S,ML,.5,20,100,160,.06,61",
        "07/01/2024 06:15:00,3,12,55,S,ML,.5,10,50,160,.06,61",
    ]
    imported(files={"day.txt.gz": gzip.compress("\n".join(lines).encode())})
    assert imported.rows == [("13:00:00", "3", 1, 80, 5, 65), ("13:10:00", "3", 0, 160, 6, 61)]
    assert (imported.left_out("imputed"), imported.left_out("mainline")) == (4, 1)
    assert imported.stations.period["3"] == 300
    with pytest.raises(BadInput, match="every 30 s here, but every 300 s in the dataset"):
        imported(files={"raw.txt": raw("07/02/2024 06:00:00")})


def test_ramps_and_other_roads_are_left_out(imported):
    day = "".join(raw("07/01/2024 06:00:00", station=each) for each in (5000010092, 2, 3, 9))
    imported(files={"raw.txt": day, "meta.txt": META}, roads=["I-5"])
    assert imported.records.station.tolist() == ["5000010092"]
    assert imported.left_out("station that is on an on-ramp") == 1
    assert imported.left_out("--road") == 2


def test_a_bad_first_row_is_not_taken_for_a_title(imported):
    rows = raw("07/01/2024 06:00:00", station="") + raw(
        "07/01/2024 06:00:30", "07/01/2024 06:01:00"
    )
    imported(files={"raw.txt": "District 12, 07/01/2024 06:00\n" + rows})
    assert (len(imported.rows), imported.account.left_out.total()) == (2, 1)


def test_the_newest_metadata_wins_in_whatever_order_it_comes(imported):
    imported(files={"d12_text_meta_2024_03_01.txt": META.replace("10.5", "10.7")})
    imported(files={"d12_text_meta_2023_12_01.txt": META})
    assert imported.stations.milepost["5000010092"] == 10.7


def test_a_chp_zip_with_broken_lines_doubles_and_overlaps(imported):
    day = chp(1, "10:05") + chp(2, "10:00", "1179-Enrt", "Sr55 S /\nMain St", 4.9)
    day += chp(3, "12:00", "1125-Traffic Hazard") + chp(4, "13:00", "20002-Hit and Run")
    details = "1,77,05/27/2024 10:06:00,Unit assigned\n"
    members = {"day.txt.gz": day, "det_day.txt.gz": details}
    download = zipped({name: gzip.compress(text.encode()) for name, text in members.items()})
    imported(files={"all_text_chp_incidents_day.txt.zip": download, "month.txt": day})
    imported(files={"meta.txt": META})
    assert imported.crashes[["id", "time", "severity"]].values.tolist() == [
        ["2", "2024-05-27T17:00:00Z", "injury"],
        ["4", "2024-05-27T20:00:00Z", "no injury"],
    ]


def test_merging_does_not_chain_and_keeps_the_worst_severity(imported):
    kinds = ("1182-No Inj", "1180-Major Inj")
    day = "".join(chp(n, f"10:{12 * n:02}", kinds[n % 2], milepost=n * 0.9) for n in range(4))
    crashes = imported(files={"chp.txt": day}).crashes
    assert (crashes.id.tolist(), set(crashes.severity)) == (["0", "2"], {"major injury"})


def test_the_repeated_hour_is_told_apart_by_its_order(imported):
    clocks = ("00:59:30", "01:00:00", "01:59:30", "01:00:00", "01:59:30", "02:00:00")
    imported(files={"raw.txt": raw(*(f"11/03/2024 {clock}" for clock in clocks))})
    utc = ("07:59:30", "08:00:00", "08:59:30", "09:00:00", "09:59:30", "10:00:00")
    assert [(row[0], row[3]) for row in imported.rows] == [(t, n) for n, t in enumerate(utc, 1)]


@pytest.mark.parametrize(
    ("day", "clocks", "why"),
    [
        ("11/03", ("01:00:00", "01:00:30"), "clock repeats"),
        ("11/03", ("01:30:00", "01:00:30", "01:00:00"), "clock repeats"),
        ("03/10", ("02:00:00", "02:59:30"), "clock change"),
    ],
)
def test_stamps_that_a_clock_change_leaves_unknown_are_left_out(imported, day, clocks, why):
    sound = ("00:59:00", "00:59:30", "03:00:00")
    imported(files={"raw.txt": raw(*(f"{day}/2024 {clock}" for clock in (*sound, *clocks)))})
    assert (imported.records.volume.tolist(), imported.left_out(why)) == ([1, 2, 3], len(clocks))


@pytest.mark.parametrize(("arrival", "time"), [(40, 0), (3640, 3600), (1800, None), (9000, None)])
def test_a_live_stamp_is_of_the_pass_that_has_just_happened(arrival, time):
    settled = by_arrival(records([(0, 0, 1, 5, 5, 50)]), np.array([3600]), T0 + arrival)
    assert (settled and settled.time[0] - T0) == time


def traffic(**more):
    counts, scans = np.full(2880, -1, "i1"), np.full(2880, -1, ">i2")
    counts[[0, 120, 240, 360]], scans[[0, 120, 240, 360]] = (5, 6, 7, 8), (180, 1800, 1801, 9)
    members = {"11.v30": counts.tobytes(), "11.c30": scans.tobytes(), "x.v30": counts.tobytes()}
    return zipped(members | more)


@pytest.mark.parametrize(
    ("day", "times"),
    [
        ("20240701", ["05:00:00", "06:00:00", "07:00:00", "08:00:00"]),
        ("20241103", ["05:00:00", "07:00:00", "08:00:00", "09:00:00"]),
        ("20240310", ["06:00:00", "07:00:00", None, "08:00:00"]),
    ],
)
def test_an_iris_archive_goes_by_the_local_clock(imported, day, times):
    more = {"11.s30": bytes([55]), "12.vlog": b"?", "21.v30": bytes(2881)}
    imported(files={f"{day}.traffic": traffic(**more), "c.xml": IRIS_CONFIG}, timezone=CHICAGO)
    values = [(5, 10, 55), (6, 100, None), (7, None, None), (8, 0.5, None)]
    assert imported.rows == [(t, "S1", 2, *v) for t, v in zip(times, values, strict=True) if t]
    assert [imported.left_out(why) for why in ("travel lane", "by vehicle", "size")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"20240701.traffic": traffic()}, {}, "IRIS's configuration"),
        ({"20240701.traffic": traffic(), "c": IRIS_CONFIG}, {}, "--timezone"),
        ({"day.traffic": traffic(), "c": IRIS_CONFIG}, {"timezone": "UTC"}, "gives its day"),
        ({"c": IRIS_CONFIG}, {"form": "pems"}, "not recognised as pems"),
        ({"c": IRIS_CONFIG}, {"form": "datex"}, "not one of"),
        ({"c": IRIS_CONFIG}, {"timezone": "Central"}, "not a time zone"),
        ({"raw": "".join(raw(*[f"7/1/2024 6:0{n}"] * 2) for n in range(9))}, {}, "the seconds"),
    ],
)
def test_what_cannot_be_read_is_refused_and_leaves_nothing(imported, files, options, message):
    with pytest.raises(BadInput, match=message):
        imported(files=files, **options)
    assert not imported.out.exists()


@pytest.mark.parametrize(("zone", "utc"), [("CDT", "06:29:30"), ("CST", "07:29:30")])
@pytest.mark.parametrize("timezone", ["", CHICAGO, "UTC"])
def test_an_iris_abbreviation_tells_the_repeated_hour_apart(imported, zone, utc, timezone):
    root = f"<traffic_sample time_stamp='Sun Nov 03 01:30:00 {zone} 2024' period='30'>"
    samples = root + "<sample sensor='12' flow='240' occ='1.5' speed='UNKNOWN'/></traffic_sample>"
    imported(files={"c.xml": IRIS_CONFIG, "d.xml": samples}, timezone=timezone)
    assert imported.rows == [(utc, "S1", 1, 2, 1.5, None)]


def test_iris_incidents_follow_their_replacements_across_imports(imported):
    first = [("a", "", "STALL", "17:00:00", 45.02), ("w", "", "CRASH", "09:00:00", 45.0)]
    first += [("L1_cc-abcdef", "", "HAZARD", "12:00:00", 45.0)]
    second = [("b", "a", "CRASH", "17:05:00", 45.02), ("x", "w", "STALL", "09:02:00", 45.0)]
    second += [("e", "L1_cc-abcdef", "CRASH", "12:05:00", 45.0)]
    third = [("c", "b", "CRASH", "17:09:00", 45.01), ("f", "e", "CRASH", "12:09:00", 45.0)]
    for rows in (third, first, second, first):
        imported(files={"i.xml": iris_incidents(*rows), "c.xml": IRIS_CONFIG})
    assert imported.crashes[
        ["id", "time", "logged_at", "milepost", "withdrawn"]
    ].values.tolist() == [
        ["w", "2018-10-11T14:00:00Z", "2018-10-11T14:02:00Z", 0, True],
        ["a", "2018-10-11T22:00:00Z", "2018-10-11T22:09:00Z", 0.691, False],
    ]


def test_a_real_milepost_is_not_taken_for_a_measured_one(imported):
    log = "time,road,direction,milepost,lat,lon\n2024-07-01T06:00Z,I35W,S,1,,\n"
    log += "2024-07-01T09:00Z,I35W,S,17.2,45.01,-93.0\n"
    imported(files={"c.xml": IRIS_CONFIG, "log.csv": log})
    assert imported.crashes.milepost.tolist() == [0.691]
    assert "needs coordinates" in pd.read_csv(imported.out / "unmatched.csv").why[0]


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
HOSTILE = {
    "external entity": '<!DOCTYPE d [<!ENTITY e SYSTEM "secret.txt">]><collisions>&e;</collisions>',
    "amplification": f'<!DOCTYPE d [<!ENTITY e0 "ha">{LAUGHS}]><collisions a="&e12;"/>',
    "nested deeper": "<collisions>" + "<a>" * 1000,
    "no element found": "<collisions><collision time='1' lane='e_0' pos='1'/>",
    "times its size": zipped({"1.v30": bytes(70 * 2**20)}),
    "limit of 200": gzip.compress(b"<collisions>" + (b"<a/>" + b" " * 2**20) * 70, 6),
    "ended before": gzip.compress(raw("07/01/2024 06:00:00").encode())[:-9],
    "not a zip": zipped({"a.txt": META})[:-30],
    "a line is over": raw("07/01/2024 06:00:00") + "1" * 10**7,
}


@pytest.mark.parametrize("message", HOSTILE)
def test_a_hostile_or_damaged_file_is_refused(imported, message):
    (imported.folder / "secret.txt").write_text("<collision time='1' lane='e_0' pos='1'/>")
    with pytest.raises(BadInput, match=message):
        imported(files={"file": HOSTILE[message]})


def test_an_external_dtd_is_not_opened(imported):
    (imported.folder / "broken.dtd").write_text("<!not a DTD")
    text = '<!DOCTYPE collisions SYSTEM "broken.dtd"><collisions>'
    imported(files={"c.xml": text + "<collision time='0:01:05' lane='e_0' pos='0'/></collisions>"})
    assert imported.crashes.time.tolist() == ["2000-01-01T00:01:05Z"]
