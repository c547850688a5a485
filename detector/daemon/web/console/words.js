// How times, places and alarms are put to an operator.

let zone; // the browser's own, unless the road's is known
export const setZone = (name) => (zone = name ?? undefined);

const format = (time, options) =>
  new Date(time).toLocaleString("en-US", { timeZone: zone, hourCycle: "h23", ...options });
const CLOCK = { hour: "2-digit", minute: "2-digit" };

export const clock = (time) => format(time, CLOCK);
export const dated = (time) => format(time, { month: "short", day: "numeric", ...CLOCK });
export const inFull = (time) =>
  format(time, { weekday: "short", year: "numeric", month: "short", day: "numeric", ...CLOCK, timeZoneName: "short" });

export const corridorOf = (alarm) => `${alarm.road} ${alarm.direction}`;
export const stretch = (mileposts) => [...new Set(mileposts)].join(" to ");
export const place = (alarm) => `${corridorOf(alarm)}, milepost ${stretch(alarm.mileposts)}`;
export const kind = (alarm) => (alarm.model === "incident" ? "◆ Possible crash" : "▲ Crash risk");
export const sentence = (text = "") => text && `${text[0].toUpperCase()}${text.slice(1)}.`;
export const percent = (rate) =>
  rate === undefined ? "–" : `${(100 * rate).toFixed(rate > 0 && rate < 0.01 ? 2 : 1)}%`;

export function listed(corridors) {
  const more = corridors.length > 4 ? ` and ${corridors.length - 4} more` : "";
  return corridors.slice(0, 4).map((each) => each.name).join(", ") + more;
}

export const VERDICTS = { crash: "A crash", hazard: "A real hazard", false: "False alarm", unsure: "Could not tell" };
export const ENDINGS = {
  calm: "risk fell",
  no_data: "DATA LOST, not known to be safe",
  merged: "merged",
  reconfigured: "scoring restarted, not known to be safe",
};
