// The console's life: it polls the API, shows what that gives, and posts what the operator does.

import { byId, element, fill } from "./dom.js";
import * as panels from "./panels.js";
import { lostSight, showAlarms, showRoads, sign, signs } from "./road.js";
import { corridorOf, inFull, setZone } from "./words.js";

const POLL = 2000; // milliseconds
const SLOW_POLL = 10_000; // for what is costly and changes little
const MAPS = 3; // corridors at once
const HISTORY = 25; // alarms on a page

const cache = new Map();
let status, alarms, history, before, refusal;
let turn = 0;

async function ask(path, body) {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  // By way of the origin, as fetch refuses a page's address if that has a password in it.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const reply = await fetch(url, { ...post, signal: AbortSignal.timeout(body ? 20_000 : 6000) });
  const answer = await reply.json();
  if (!reply.ok) throw new Error(answer.error);
  return answer;
}

// Asks again only when `version` has changed, or some time has passed.
async function remembered(path, version) {
  const stamp = `${version} ${Math.floor(Date.now() / SLOW_POLL)}`;
  if (cache.get(path)?.stamp !== stamp) cache.set(path, { stamp, answer: await ask(path) });
  return cache.get(path).answer;
}

async function refresh() {
  const mine = ++turn;
  try {
    const [latest, open, silences] = await Promise.all(["status", "alarms", "silences"].map((path) => ask(path)));
    const shown = open.filter((alarm) => !alarm.shadow);
    const version = shown.map((alarm) => alarm.number).join();
    const named = new Map(latest.corridors.map((each) => [each.name, each]));
    const alarmed = shown.map(corridorOf).filter((name) => named.has(name));
    const chosen = new URLSearchParams(location.hash.slice(1)).getAll("corridor").filter((name) => named.has(name));
    const first = new Set([...new Set([...alarmed, ...named.keys()])].slice(0, MAPS));
    const mapped = latest.corridors.filter(({ name }) => (chosen.length ? chosen.includes(name) : first.has(name)));
    const wanted = [...new Set([...mapped.map((each) => each.name), ...alarmed])];
    const road = (name) => remembered(`road?${new URLSearchParams({ corridor: name })}`, named.get(name).data_time + version);
    const [recent, older, failures, rates, ...fetched] = await Promise.all([
      remembered(`history?limit=${HISTORY}`, version),
      before && remembered(`history?limit=${HISTORY}&before=${before}`, version),
      remembered("detectors", latest.data_time),
      remembered("error-rates", latest.data_time),
      ...wanted.map(road),
    ]);
    if (mine !== turn) return;
    [status, alarms, history] = [latest, shown, older ?? recent];
    const roads = new Map(wanted.map((name, n) => [name, fetched[n]]));
    setZone(status.timezone);
    showHeader(chosen);
    fill(byId("signs"), refusal && sign("grave", "Not done", refusal), signs(status));
    showAlarms(alarms, lostSight(recent, status), roads, act);
    showRoads(mapped, roads);
    panels.showHistory(history, act);
    panels.showDetectors(failures, status);
    panels.showSilences(silences, act);
    panels.showCrashes(mapped.map((each) => roads.get(each.name)), act);
    panels.showRates(rates, status);
    document.body.classList.remove("lost");
  } catch (error) {
    if (mine !== turn) return;
    document.body.classList.add("lost");
    const since = status ? ` since ${inFull(status.now)}` : "";
    fill(byId("signs"), sign("grave", "No connection", `This page is frozen${since} (${error.message}).`));
  }
}

function showHeader(chosen) {
  const options = () => status.corridors.map(({ name }) => element("option", { value: name }, name));
  byId("clock").textContent = status.data_time ? `Data as of ${inFull(status.data_time)}` : "";
  const count = status.corridors.length;
  const some = count > MAPS ? `${MAPS} of ${count} corridors, alarms first` : "All corridors";
  fill(byId("shown"), element("option", { value: "" }, some), options());
  byId("shown").value = chosen[0] ?? "";
  for (const select of document.querySelectorAll("[name=corridor]")) fill(select, options());
  if (status.caller) Object.assign(byId("operator"), { value: status.caller.name, readOnly: true });
  byId("newer").disabled = !before;
  byId("older").disabled = history.length < HISTORY;
}

async function order(path, body) {
  await ask(path, { operator: byId("operator").value, ...body });
  cache.clear();
}

// For a button with no form to show a refusal in.
async function orderAtOnce(path, body) {
  refusal = await order(path, body).then(() => "", (error) => error.message);
  if (refusal) setTimeout(() => (refusal = ""), SLOW_POLL);
  await refresh();
}

// Wires a dialog to the order that its fields make, and gives the function that opens it.
function dialog(id, path, orderOf) {
  const [box, form] = [byId(id), byId(id).querySelector("form")];
  form.querySelector(".cancel").onclick = () => box.close();
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      await order(path, orderOf(Object.fromEntries(new FormData(form))));
      box.close();
      await refresh();
    } catch (error) {
      form.querySelector("output").value = error.message;
    }
  };
  return (fields) => {
    form.reset();
    for (const [name, value] of Object.entries(fields)) form.elements[name].value = value;
    box.showModal();
  };
}

const askVerdict = dialog("verdict-dialog", "verdicts", (fields) => fields);
const askSilence = dialog("silence-dialog", "silences", ({ corridor, from, to, hours, note }) => (
  { corridor, mileposts: [+from, +to], minutes: 60 * hours, note }
));
const askCrash = dialog("crash-dialog", "crashes", ({ corridor, milepost, ago, note }) => {
  // In a replay, now is where the replay has reached.
  const own = status.corridors.find((each) => each.name === corridor);
  const now = Date.parse(own.historical && !own.silent ? own.data_time : status.now);
  return { corridor, milepost: +milepost, time: new Date(now - 60_000 * ago).toISOString(), note };
});

// As it is now, and not as it was when its button was made.
const current = (alarm) => alarms.find((each) => each.alarm === alarm.alarm) ?? alarm;

const act = {
  async acknowledge({ alarm }) {
    await orderAtOnce("acknowledgements", { alarm });
    // Its button has gone, and a second press must not acknowledge the next alarm unread.
    byId(`verdict ${alarm}`)?.focus({ preventScroll: true });
  },
  judge: ({ alarm }) => askVerdict({ alarm }),
  logCrash: (alarm) => askCrash({ corridor: corridorOf(alarm), milepost: current(alarm).mileposts[1] }),
  silence(alarm) {
    const [from, to] = current(alarm).mileposts;
    askSilence({ corridor: corridorOf(alarm), from, to });
  },
  endSilence: ({ number }) => orderAtOnce("silences/end", { silence: number }),
  withdraw: (road, { id, time, milepost }) =>
    orderAtOnce("crashes", { corridor: road.name, id, time, milepost, withdrawn: true }),
};

function turnPage(number) {
  before = number;
  refresh();
}

byId("log-crash").onclick = () => askCrash({});
byId("add-silence").onclick = () => askSilence({});
byId("older").onclick = () => turnPage(history.at(-1).number);
byId("newer").onclick = () => turnPage(undefined);
byId("shown").onchange = ({ target }) => (location.hash = target.value && new URLSearchParams({ corridor: target.value }));
byId("operator").value = localStorage.getItem("operator") ?? "";
byId("operator").oninput = ({ target }) => localStorage.setItem("operator", target.value);
window.onhashchange = refresh;

while (true) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL));
}
