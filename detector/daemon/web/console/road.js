// The top of the page: the signs, the open alarms and each corridor's maps.

import { button, byId, element, fill } from "./dom.js";
import { draw } from "./heatmap.js";
import { VERDICTS, clock, corridorOf, inFull, kind, listed, place, sentence } from "./words.js";

const EARLIER = 10; // minutes back, for the traffic behind an alarm
const LOST_FOR = 30; // minutes for which an alarm that lost its data stays in sight

export const sign = (weight, title, text) =>
  element("p", { className: `sign ${weight}` }, element("b", {}, title), " ", text);

export function signs(status) {
  const where = (test) => status.corridors.filter(test);
  const silent = where((each) => each.silent);
  const behind = where((each) => each.historical && !each.silent);
  const sparse = where((each) => each.data_time && !each.silent && each.coverage < 0.5);
  const guessed = where((each) => !each.calibrated);
  const failing = status.outputs.filter((each) => each.error);
  const stale = status.sources.filter((each) => each.stale);
  const broken = status.sources.filter((each) => each.error);
  return [
    status.trouble && sign("grave", "Not taking data", sentence(status.trouble)),
    silent.length && sign("grave", "Stale data", `No records from ${listed(silent)}. No alarm there does not mean safe.`),
    !status.data_time && !silent.length && sign("grave", "No data yet", "Nothing has been scored."),
    behind.length && sign("", "Not live", `A replay or a late feed: ${listed(behind)} at ${inFull(behind[0].data_time)}.`),
    sparse.length && sign("", "Little data", `Most stations on ${listed(sparse)} give no reading.`),
    status.simulated && sign("", "Simulated", "The road or the model is not real."),
    guessed.length && sign("", "Uncalibrated", `Risk is not fitted to the crashes of ${listed(guessed)}.`),
    stale.length && sign("", "Source stale", `Nothing new from ${listed(stale)}.`),
    ...broken.map((each) => sign("mild", "Source failing", `${each.name}: ${each.error}`)),
    failing.length && sign("", "Output down", `Alarms are not reaching ${listed(failing)}.`),
    status.reload_error && sign("mild", "Reload refused", status.reload_error),
    !status.crash_feed_live && sign("mild", "No crash feed", "Error rates and learning are paused."),
  ];
}

// An alarm that ended for want of data must not just vanish, as if the road were safe.
export const lostSight = (history, status) =>
  history.filter((each) => each.reason === "no_data" && Date.parse(status.data_time) - Date.parse(each.cleared_at) < LOST_FOR * 60_000);

const lostCard = (alarm) =>
  element(
    "li",
    { className: "alarm unresolved" },
    element("p", { className: "kind" }, `? Data lost at ${clock(alarm.cleared_at)}: not known to be safe`),
    element("p", {}, `${kind(alarm)}, ${place(alarm)}`),
  );

export function showAlarms(alarms, lost, roads, act) {
  const cards = alarms.map((alarm) => card(alarm, roads.get(corridorOf(alarm)), act));
  fill(byId("alarms"), cards.length ? cards : element("li", { className: "all-clear" }, "No alarm is open."), lost.map(lostCard));
  const unseen = alarms.filter(isNew);
  const newest = unseen.length ? `${kind(unseen[0])} on ${corridorOf(unseen[0])}` : "";
  if (byId("announcer").textContent !== newest) byId("announcer").textContent = newest;
  byId("alarm-heading").textContent = `Open alarms: ${alarms.length}`;
  document.title = unseen.length ? `(${unseen.length}) crashcast` : "crashcast";
}

const isNew = (alarm) => !alarm.acknowledged && !alarm.silenced;

function card(alarm, road, act) {
  const state = alarm.silenced ? "Silenced" : alarm.acknowledged ? `✓ ${alarm.acknowledged}` : "NEW";
  const worth = [
    alarm.multiple && `${alarm.multiple} times the normal risk here.`,
    sentence(alarm.track_record),
    !alarm.calibrated && "Uncalibrated.",
  ];
  const acknowledge = button("Acknowledge", `acknowledge ${alarm.alarm}`, () => act.acknowledge(alarm));
  const verdict = alarm.verdict ? `Verdict: ${VERDICTS[alarm.verdict]}` : "Verdict";
  return element(
    "li",
    { className: `alarm ${isNew(alarm) ? "new" : ""} ${alarm.model === "incident" ? "incident" : ""}` },
    element("p", { className: "kind" }, element("span", {}, `${kind(alarm)} since ${clock(alarm.raised_at)}`), element("span", {}, state)),
    element("h3", {}, place(alarm)),
    element("p", { className: "why" }, sentence(alarm.why)),
    alarm.injury_chance != null && element("p", { className: "harm" }, `A crash here would have a ${Math.round(100 * alarm.injury_chance)}% chance of injury.`),
    element("p", { className: "quiet" }, worth.filter(Boolean).join(" ")),
    road?.times.length && traffic(alarm, road),
    element(
      "p",
      { className: "buttons" },
      !alarm.acknowledged && acknowledge,
      button(verdict, `verdict ${alarm.alarm}`, () => act.judge(alarm)),
      button("Log a crash", `crash ${alarm.alarm}`, () => act.logCrash(alarm)),
      button("Silence", `silence ${alarm.alarm}`, () => act.silence(alarm)),
    ),
  );
}

// The alarm's stations and their neighbours, in the direction of travel.
function traffic(alarm, road) {
  const own = alarm.stations.map((name) => road.stations.indexOf(name));
  const around = [...road.stations.keys()].filter((n) => n >= own[0] - 1 && n <= own.at(-1) + 2);
  const stations = around.filter((_, n) => n % Math.ceil(around.length / 7) === 0);
  const now = road.times.length - 1;
  const before = road.times.findLastIndex((time) => Date.parse(road.times[now]) - Date.parse(time) >= EARLIER * 60_000);
  const estimated = (n) => road.estimated_speed.includes(road.stations[n]);
  const cell = (value, digits, marked) => (value == null ? "–" : `${marked ? "≈" : ""}${value.toFixed(digits)}`);
  const row = (title, values, digits = 0, marks = null) =>
    element(
      "tr",
      {},
      element("th", {}, title),
      stations.map((n) => element("td", { className: own.includes(n) ? "own" : "" }, cell(values?.[n], digits, marks?.(n)))),
    );
  return element(
    "table",
    {},
    row("Milepost →", road.mileposts, 1),
    row(`mph at ${clock(road.times[now])}`, road.speed[now], 0, estimated),
    before >= 0 && row(`mph at ${clock(road.times[before])}`, road.speed[before], 0, estimated),
    row("Occupancy, %", road.occupancy[now]),
  );
}

export function showRoads(corridors, roads) {
  const parent = byId("roads");
  parent.style.setProperty("--roads", corridors.length);
  parent.replaceChildren(...corridors.map((corridor) => maps(corridor, roads.get(corridor.name))));
  corridors.forEach((corridor, n) => {
    const [speed, risk] = parent.children[n].querySelectorAll("canvas");
    draw(speed, roads.get(corridor.name), "speed");
    draw(risk, roads.get(corridor.name), "score");
  });
}

function maps(corridor, road) {
  const speeds = road.speed.at(-1) ?? [];
  const slowest = Math.min(...speeds.filter((each) => each !== null));
  const guessed = road.estimated_speed.length;
  const figure = (title, key, ariaLabel) =>
    element("figure", {}, element("figcaption", {}, title, element("span", {}, key)), element("canvas", { role: "img", ariaLabel }));
  const state = corridor.data_time
    ? `${corridor.silent ? "STALE since" : "as of"} ${clock(corridor.data_time)}, ${Math.round(100 * corridor.coverage)}% of stations reporting`
    : "no data";
  return element(
    "article",
    { className: `road ${corridor.silent ? "silent" : ""}` },
    element("h2", {}, corridor.name, element("small", {}, state)),
    element(
      "div",
      { className: "maps" },
      figure(`Speed, mph${guessed ? `, estimated at ${guessed} of ${road.stations.length} stations` : ""}`, "by milepost, traffic ↑   ▨ no data", slowest < Infinity ? `Slowest now: ${slowest} mph at milepost ${road.mileposts[speeds.indexOf(slowest)]}` : "No speeds"),
      figure("Risk", "━ risk alarm   ╍ possible crash   ✕ crash report", `${Object.keys(road.alarms).length} alarms and ${road.crashes.length} crash reports in two hours`),
    ),
  );
}
