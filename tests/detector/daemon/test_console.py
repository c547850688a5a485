"""The console, in a real browser."""

import time

import pytest
from playwright.sync_api import expect, sync_playwright

from crashcast import Model, Settings
from detector.harm import Harm
from feeds.arrays import HOUR
from feeds.stamps import iso
from tests.daemon import wait_for
from tests.live import CORRIDOR, Road
from tests.support import QUIET_CHROMIUM, program

expect.set_options(timeout=20_000)

PIXELS = """(canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [yellow, white] = [0, 0];
    for (let n = 0; n < data.length; n += 4) {
        yellow += data[n] > 200 && data[n + 1] > 180 && data[n + 2] < 120;
        white += data[n] + data[n + 1] + data[n + 2] === 765;
    }
    return [yellow, white];
}"""


@pytest.fixture
def page():
    """Fails the test on any error in a script, or any request beyond this machine."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=QUIET_CHROMIUM
        )
        page, faults = browser.new_page(viewport={"width": 1600, "height": 900}), []
        page.on("pageerror", faults.append)
        page.on("request", lambda r: "://127.0.0.1:" in r.url or faults.append(r.url))
        yield page
        browser.close()
    assert faults == []


def test_an_operator_works_an_alarm_by_keyboard(page, start_daemon, tmp_path):
    road = Road(start_daemon, tmp_path)
    daemon, keys, signs = road.daemon, page.keyboard, page.locator("#signs")
    page.goto(daemon.endpoints["http"])
    expect(signs).to_contain_text("No data yet")
    road.drive(10, jammed=True)
    card = page.locator(".alarm")
    expect(card).to_contain_text("closing on a queue at 12 mph")
    expect(card).to_contain_text(CORRIDOR)
    expect(card.get_by_role("row").nth(1).get_by_role("cell")).to_have_text(
        ["65", "65", "12", "12"]
    )
    expect(signs).to_contain_text("Uncalibrated")
    expect(signs).not_to_contain_text("Not live")
    queue, outline = page.locator("canvas").first.evaluate(PIXELS)
    assert queue > 1000
    assert outline > 50

    def tab_to(name):
        for _ in range(25):
            keys.press("Tab")
            if page.evaluate("document.activeElement.textContent") == name:
                return keys.press("Enter")
        pytest.fail(f"the keyboard cannot reach {name}")

    for key in ("Tab", "Tab"):
        keys.press(key)
    keys.type("<i>desk</i>")
    tab_to("Acknowledge")
    expect(card).to_contain_text("✓ <i>desk</i>")
    expect(card.get_by_role("button", name="Verdict")).to_be_focused()

    for key in ("Enter", "ArrowDown", "Enter"):
        keys.press(key)
    expect(page.locator("#history")).to_contain_text("A real hazard")
    expect(card.get_by_role("button", name="Verdict: A real hazard")).to_be_focused()

    tab_to("Log a crash")
    page.get_by_label("Milepost", exact=True).fill("77")
    keys.press("Enter")
    expect(page.locator("dialog[open] output")).to_contain_text("stations only from milepost 0")
    page.get_by_label("Milepost", exact=True).fill("1")
    keys.press("Enter")
    expect(page.locator("#crashes")).to_contain_text("Withdraw")

    tab_to("Silence")
    tab_to("Silence")
    expect(card).to_contain_text("Silenced")
    tab_to("End")
    expect(card).not_to_contain_text("Silenced")
    page.get_by_role("button", name="Withdraw").press("Enter")
    expect(page.locator("#crashes")).to_contain_text("None")

    actions = daemon.json("/api/actions")[::-1]
    done = ["acknowledge", "verdict", "crash", "silence", "end_silence", "crash"]
    assert [(a["kind"], a["operator"]) for a in actions] == [(kind, "<i>desk</i>") for kind in done]
    assert (page.locator("img, i").count(), page.title()) == (0, "crashcast")

    daemon.kill()
    expect(signs).to_contain_text("No connection")


def test_a_replay_that_stops_is_signed_as_simulated_and_stale(page, start_daemon, day, model_file):
    config = "daemon.corridor_silence = 0.05"
    daemon = start_daemon(day.folder / "stations.csv", model_file, config=config)
    page.goto(daemon.endpoints["http"])
    rows = day.records[0].read()
    daemon.send("crashes", [report.to_row() for report in day.reports()])
    daemon.send_records(rows[rows.time < day.start + 17 * HOUR], day.network)
    wait_for(lambda: daemon.metrics()["stale_corridors",] == 2)
    for place, text in [
        ("#signs", "Simulated"),
        ("#signs .grave", "No records from SIM1-1 N, SIM1-2 N"),
        ("#alarms", "Data lost at 17:00: not known to be safe"),
        ("#history", "DATA LOST"),
        ("#detectors", "No records"),
        ("#rates", f"{daemon.counts()['qda'].rates('balanced')['noncrash']:.1%}"),
    ]:
        expect(page.locator(place)).to_contain_text(text)
    page.get_by_label("Show").select_option("SIM1-2 N")
    expect(page.locator(".road h2")).to_have_text(["SIM1-2 Nno data"])
    page.set_viewport_size({"width": 700, "height": 900})
    assert page.evaluate("document.documentElement.scrollWidth") <= 700


def test_alarms_are_listed_by_expected_harm(page, start_daemon, tmp_path):
    # Injury is likelier the emptier the road, so harm alone puts that road first.
    weights = [[-6, 0, -3, 0]]
    harm = Harm(costs={"O": 1, "K": 1000}, shares=[0.5, 0.5], typical=[0] * 3, weights=weights)
    Model.day_one(Settings()).model_copy(update={"harm": harm}).save(tmp_path / "harm.json")
    places = [(road, n) for road in ("Busy", "Empty") for n in range(4)]
    lines = (f"{road}{n},{road},N,{n / 2},60\n" for road, n in places)
    (tmp_path / "roads.csv").write_text("station,road,direction,milepost,period\n" + "".join(lines))
    daemon = start_daemon(tmp_path / "roads.csv", tmp_path / "harm.json")
    start = int(time.time()) // 60 * 60 - 720

    def jam(minutes):
        rows = [
            {"time": iso(start + 60 * minute), "station": f"{road}{n}", "volume": 20}
            | {
                "speed": 12 if n > 1 and minute >= 0 else 65,
                "occupancy": 45 if n > 1 else 8 + 8 * (road == "Busy"),
            }
            for minute in minutes
            for road, n in places
        ]
        assert daemon.send("records", rows)["accepted"] == len(rows)
        daemon.send("end")
        return daemon.json("/api/alarms")

    first, second = jam(range(-10, 10))
    assert (first["road"], second["road"]) == ("Empty", "Busy")
    page.goto(daemon.endpoints["http"])
    expect(page.locator(".alarm h3")).to_contain_text(["Empty", "Busy"])
    expect(page.locator(".alarm .harm").first).to_contain_text("36% chance of injury")

    config = tmp_path / "config.toml"
    config.write_text(f"severity.costs = {{ O = 1, K = 5 }}\n{config.read_text()}")
    assert daemon.post("/api/reload")[0] == 200
    assert {each["alarm"] for each in jam([10])} == {first["alarm"], second["alarm"]}
