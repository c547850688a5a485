// The tables below the maps.

import { button, byId, element, fill, table } from "./dom.js";
import { ENDINGS, VERDICTS, clock, dated, kind, percent, place, stretch } from "./words.js";

const MOST_DETECTORS = 200;
const FAULTS = {
  silent: "No records",
  unusable: "No usable reading",
  stuck_on: "Stuck on",
  dead: "Dead: counts nothing",
  flat: "Flat: never changes",
  chattering: "Chattering: counts too many",
  intermittent: "Intermittent",
};

export function showHistory(history, act) {
  const rows = history.map((alarm) => [
    dated(alarm.raised_at),
    kind(alarm),
    place(alarm),
    alarm.why,
    alarm.cleared_at ? `${clock(alarm.cleared_at)}, ${ENDINGS[alarm.reason]}` : "Open",
    alarm.acknowledged ?? (alarm.silenced ? "Silenced" : "–"),
    button(VERDICTS[alarm.verdict] ?? "Give one", `history ${alarm.alarm}`, () => act.judge(alarm)),
  ]);
  const headings = ["Raised", "Kind", "Where", "Why", "Cleared", "Acknowledged", "Verdict"];
  fill(byId("history"), table(headings, rows, "No alarms."));
}

export function showDetectors(failures, status) {
  const silent = status.corridors.filter((each) => each.silent);
  const rows = [
    ...silent.map((each) => [each.name, "All", FAULTS.silent, each.data_time]),
    ...failures.map((each) => [each.corridor, each.station + (each.lane ? `, lane ${each.lane}` : ""), FAULTS[each.fault], each.last_good]),
  ].map((row) => row.with(3, row[3] ? dated(row[3]) : "Never"));
  const fine = status.data_time ? "No detector has failed." : "No data yet.";
  fill(
    byId("detectors"),
    rows.length > MOST_DETECTORS && element("p", {}, `The first ${MOST_DETECTORS} of ${rows.length}:`),
    table(["Corridor", "Detector", "Fault", "Last good"], rows.slice(0, MOST_DETECTORS), fine),
  );
}

export function showSilences(silences, act) {
  const rows = silences.map((each) => [
    `${each.corridor}, ${stretch(each.mileposts)}`,
    dated(each.until),
    [each.operator, each.note].filter(Boolean).join(": "),
    button("End", `end ${each.number}`, () => act.endSilence(each)),
  ]);
  fill(byId("silences"), table(["Where", "Until", "By", "Action"], rows, "None is in force."));
}

export function showCrashes(roads, act) {
  const rows = roads.flatMap((road) =>
    road.crashes.map((crash) => [
      clock(crash.time),
      `${road.name}, ${crash.milepost}`,
      crash.id.startsWith("console-")
        ? button("Withdraw", `withdraw ${crash.id} ${crash.logged_at}`, () => act.withdraw(road, crash))
        : "Crash feed",
    ]),
  );
  fill(byId("crashes"), table(["Time", "Where", "Source"], rows, "None in the last two hours."));
}

export function showRates(rates, status) {
  const three = (each) => [each.crash, each.noncrash, each.overall].map(percent).join(" / ");
  const shown = [status.operator_model, "incident"];
  const rows = rates.map(({ model, counts, alarm, balanced }) => [
    shown.includes(model) ? element("b", {}, model) : `${model} (shadow)`,
    `${counts.crashes_caught} of ${counts.crashes + counts.crashes_unscored}`,
    counts.false_alarms,
    three(alarm),
    three(balanced),
  ]);
  const errors = (at) => `Crash / non-crash / overall error, ${at} threshold`;
  const headings = ["Model", "Crashes caught", "False alarms", errors("alarm"), errors("balanced")];
  fill(byId("rates"), table(headings, rows));
}
