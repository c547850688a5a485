// A time-space heat map. Traffic runs up the picture, and brighter is always worse.

import { clock } from "./words.js";

const MINUTE = 60_000;
const HALF_BAND = 0.5; // miles, at most, that a station is drawn to each side

// Each gives a value's share of the ramp, whose lightness only rises.
const SCALES = {
  speed: () => ({
    ramp: [[14, 34, 70], [62, 82, 112], [140, 138, 120], [206, 186, 98], [255, 240, 110]],
    share: (mph) => 1 - mph / 70,
    ticks: [[0, "70"], [2 / 7, "50"], [4 / 7, "30"], [1, "0"]],
  }),
  score: ({ model, thresholds: { alarm, balanced } }) => ({
    ramp: [[16, 12, 36], [78, 24, 110], [176, 56, 118], [248, 136, 96], [253, 248, 200]],
    // A chance spans orders of magnitude, and a classifier's score is a logarithm already.
    share: (score) =>
      model === "risk"
        ? 0.6 + Math.log2(score / alarm) / 8
        : 0.2 + (0.4 * (score - balanced)) / (alarm - balanced),
    ticks: [[0, "low"], [0.6, "alarm"], [1, "high"]],
  }),
};

function colour(ramp, share) {
  const at = Math.min(Math.max(share || 0, 0), 0.9999) * (ramp.length - 1);
  const [low, high] = ramp.slice(Math.floor(at));
  return `rgb(${low.map((part, n) => part + (high[n] - part) * (at % 1)).join()})`;
}

export function draw(canvas, road, layer) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  const em = parseFloat(getComputedStyle(canvas).fontSize);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `${0.85 * em}px system-ui, sans-serif`;
  pen.textBaseline = "middle";
  const box = { left: 3.2 * em, top: 0.4 * em, right: width - 3.9 * em, bottom: height - 1.5 * em };
  const frame = frameOf(road, box);
  const scale = SCALES[layer](road);

  pen.save();
  pen.rect(box.left, box.top, box.right - box.left, box.bottom - box.top);
  pen.clip();
  hatch(pen, box, em);
  cells(pen, road, road[layer], frame, scale);
  pen.restore();
  for (const events of Object.values(road.alarms)) outline(pen, events, road, frame, em);
  for (const crash of road.crashes) cross(pen, frame.x(Date.parse(crash.time)), frame.y(crash.milepost), box, em);
  if (road.times.length) axes(pen, road, frame, box, em);
  legend(pen, scale, box, em);
}

function frameOf(road, box) {
  const { mileposts } = road;
  const sign = mileposts.at(-1) < mileposts[0] ? -1 : 1;
  const along = mileposts.map((milepost) => milepost * sign);
  const half = (gap) => Math.min(Number.isNaN(gap) ? HALF_BAND / 2 : gap / 2, HALF_BAND);
  const bands = along.map((at, n) => [at - half(at - along[n - 1]), at + half(along[n + 1] - at)]);
  const [first, last] = [bands[0][0], bands.at(-1)[1]];
  const end = Date.parse(road.times.at(-1));
  const start = end - 1000 * road.span;
  const up = (at) => box.bottom - ((at - first) / (last - first)) * (box.bottom - box.top);
  return {
    start,
    end,
    x: (time) => box.left + ((time - start) / (end - start)) * (box.right - box.left),
    y: (milepost) => up(milepost * sign),
    bands: bands.map((band) => band.map((at) => Math.round(up(at)))),
  };
}

// What shows through wherever there is no data.
function hatch(pen, box, em) {
  const rise = box.bottom - box.top;
  pen.beginPath();
  for (let x = box.left - rise; x < box.right; x += 0.45 * em) {
    pen.moveTo(x, box.bottom);
    pen.lineTo(x + rise, box.top);
  }
  pen.strokeStyle = "#6b7785";
  pen.stroke();
}

function cells(pen, road, values, frame, scale) {
  road.times.map(Date.parse).forEach((time, row) => {
    const [left, right] = [time - 1000 * road.step, time].map((each) => Math.round(frame.x(each)));
    frame.bands.forEach(([bottom, top], station) => {
      if (values[row][station] === null) return;
      pen.fillStyle = colour(scale.ramp, scale.share(values[row][station]));
      pen.fillRect(left, top, right - left, bottom - top);
    });
  });
}

// White on black shows against every colour of both ramps.
function stroke(pen, path, width, dash = []) {
  for (const [style, thickness, pattern] of [["#000", 2.2 * width, []], ["#fff", width, dash]]) {
    Object.assign(pen, { strokeStyle: style, lineWidth: thickness });
    pen.setLineDash(pattern);
    pen.stroke(path);
  }
}

// An alarm's stretch may move, so its outline steps from one event to the next.
function outline(pen, events, road, frame, em) {
  const x = (time) => frame.x(Math.min(Math.max(time, frame.start), frame.end));
  const [upper, lower] = [[], []];
  events.forEach((event, n) => {
    const edges = event.stations.flatMap((name) => frame.bands[road.stations.indexOf(name)] ?? []);
    const next = events[n + 1];
    // A step is drawn before the time at which it was scored.
    const start = Date.parse(event.time) - 1000 * road.step;
    const end = next ? Date.parse(next.time) - (next.kind === "cleared" ? 0 : 1000 * road.step) : frame.end;
    if (event.kind === "cleared" || !edges.length || end <= frame.start) return;
    upper.push(`${x(start)} ${Math.min(...edges)} ${x(end)} ${Math.min(...edges)}`);
    lower.unshift(`${x(end)} ${Math.max(...edges)} ${x(start)} ${Math.max(...edges)}`);
  });
  const path = new Path2D(`M${[...upper, ...lower].join(" ")}Z`);
  stroke(pen, path, 0.13 * em, events[0].model === "incident" ? [0.35 * em, 0.25 * em] : []);
}

function cross(pen, x, y, box, em) {
  const within = (value, low, high) => Math.min(Math.max(value, low), high);
  [x, y] = [within(x, box.left, box.right), within(y, box.top, box.bottom)];
  const arm = 0.5 * em;
  const path = `M${x - arm} ${y - arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`;
  stroke(pen, new Path2D(path), 0.24 * em);
}

function axes(pen, road, frame, box, em) {
  Object.assign(pen, { fillStyle: "#c9d2dc", textAlign: "center" });
  const every = 30 * MINUTE;
  for (let time = Math.ceil(frame.start / every) * every; time <= frame.end; time += every) {
    pen.fillRect(frame.x(time), box.bottom, 1, 0.3 * em);
    pen.fillText(clock(time), frame.x(time), box.bottom + 0.95 * em);
  }
  pen.textAlign = "right";
  let below = Infinity;
  for (const milepost of road.mileposts) {
    if (frame.y(milepost) > below - 1.6 * em) continue;
    below = frame.y(milepost);
    pen.fillText(milepost.toFixed(1), box.left - 0.4 * em, below);
  }
}

function legend(pen, scale, box, em) {
  const [left, height] = [box.right + 0.6 * em, box.bottom - box.top];
  for (let up = 0; up < height; up++) {
    pen.fillStyle = colour(scale.ramp, up / height);
    pen.fillRect(left, box.bottom - up - 1, 0.6 * em, 1.5);
  }
  Object.assign(pen, { fillStyle: "#c9d2dc", textAlign: "left" });
  for (const [share, text] of scale.ticks) pen.fillText(text, left + 0.8 * em, box.bottom - share * height);
}
