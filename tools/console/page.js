"use strict";
// Every name in the data is a user's text, and only ever becomes a text node or canvas text.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const PALETTE = ["#2468c4", "#e07b00", "#1f9d55", "#d1343c", "#8a56c2", "#0a9bb0", "#c94fa3", "#7d6608", "#5b7f1a",
  "#123c7a", "#8c3b12", "#e0b000", "#00695c", "#ff8a80", "#6d9eeb", "#4a148c"];
const HEAT = [[13, 8, 60], [84, 20, 130], [190, 55, 110], [248, 140, 45], [252, 250, 170]];
const WIDE = 840;
const colours = new Map([["unknown", "#9aa3ae"]]);
const last = (list) => list[list.length - 1];
const labelOf = (track) => last(track.label) ?? "unknown";
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const extent = (values) => values.reduce(([a, b], v) => (v === null ? [a, b] : [Math.min(a, v), Math.max(b, v)]), [Infinity, -Infinity]);

function colour(name) {
  if (!colours.has(name)) colours.set(name, PALETTE[(colours.size - 1) % PALETTE.length]);
  return colours.get(name);
}

function element(tag, children = [], className = "") {
  const made = document.createElement(tag);
  made.append(...[children].flat());
  made.className = className;
  return made;
}

function named(name, tint = colour(name)) {
  const swatch = element("span", [], "swatch");
  swatch.style.background = tint;
  return element("span", [swatch, name]);
}

const figure = (caption, ...parts) => element("figure", [element("figcaption", caption), ...parts]);
const legend = (entries) => element("div", entries, "legend");

function ticks(from, to, count) {
  const [low, high] = extent([from, to]), rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough), first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, n) => +((first + n) * step).toPrecision(10));
}

// A canvas with axes. Each axis is [name, from, to]; a y axis with no name has no ticks.
function plot(width, height, across, up, left = 52) {
  const spread = ([name, from, to]) => (from === to ? [name, from - 0.5, to + 0.5] : [name, from, to]);
  const [xName, x0, x1] = spread(across), [yName, y0, y1] = spread(up);
  const canvas = element("canvas"), pen = canvas.getContext("2d"), sharpness = Math.max(2, devicePixelRatio);
  Object.assign(canvas, { width: width * sharpness, height: height * sharpness });
  canvas.style.width = `${width}px`;
  pen.scale(sharpness, sharpness);
  const box = { left, top: 8, width: width - left - 14, height: height - 44 };
  const x = (v) => left + (box.width * (v - x0)) / (x1 - x0), y = (v) => box.top + box.height * (1 - (v - y0) / (y1 - y0));
  const text = (words, atX, atY, align, room) => {
    Object.assign(pen, { font: "12px system-ui, sans-serif", fillStyle: "#4a5563", textAlign: align, textBaseline: "middle" });
    pen.fillText(words, atX, atY, room);
  };
  const line = (xs, ys, tint, thickness = 1.6) => {
    Object.assign(pen, { strokeStyle: tint, lineWidth: thickness, lineJoin: "round", lineCap: "round" });
    pen.beginPath();
    xs.forEach((v, n) => ys[n] === null || pen[n && ys[n - 1] !== null ? "lineTo" : "moveTo"](x(v), y(ys[n])));
    if (xs.length === 1) pen.arc(x(xs[0]), y(ys[0]), 2, 0, 7);
    pen.stroke();
  };
  for (const v of ticks(x0, x1, box.width / 70)) {
    line([v, v], [y0, y1], "#e6e9ed", 1);
    text(v, x(v), height - 26, "center");
  }
  for (const v of yName ? ticks(y0, y1, box.height / 35) : []) {
    line([x0, x1], [v, v], "#e6e9ed", 1);
    text(v, left - 5, y(v), "right");
  }
  text(xName, left + box.width / 2, height - 9, "center");
  pen.save();
  pen.rotate(-Math.PI / 2);
  text(yName, -box.top - box.height / 2, 8, "center");
  pen.restore();
  return { canvas, pen, box, x, y, line, text };
}

function beliefFigure(track, time, since) {
  const t = track.t.map(since), chart = plot(WIDE, 230, time, ["", 0, 1], 190);
  for (const v of [0, 0.25, 0.5, 0.75, 1]) {
    chart.line(time.slice(1), [v, v], "#e6e9ed", 1);
    chart.text(v, 185, chart.y(v), "right");
  }
  const declared = (values) => values.map((v, n) => (track.label[n] === "unknown" ? null : v));
  for (const [name, values] of Object.entries(track.probability)) chart.line(t, values, colour(name));
  chart.pen.setLineDash([2, 4]);
  chart.line(t, track.conflict, "#7a8491");
  chart.pen.setLineDash([7, 5]);
  chart.line(t, declared(track.belief), "#1c2530", 2);
  const entries = [named("belief in the label (dashed)", "#1c2530"), named("conflict (dotted)", "#7a8491")];
  return figure("Probability of the likeliest classes, and belief", chart.canvas, legend([...Object.keys(track.probability).map((name) => named(name)), ...entries]));
}

function saidFigure(track, time, since) {
  const lanes = [["declared", track.t.map((t, n) => [t, track.label[n], 1])], ...Object.entries(track.said)];
  const chart = plot(WIDE, 44 + 24 * lanes.length, time, ["", lanes.length, 0], 190), seen = new Set();
  lanes.forEach(([name, marks], lane) => {
    chart.text(name, 185, chart.y(lane + 0.5), "right", 180);
    const usual = marks.length > 1 ? (chart.x(since(last(marks)[0])) - chart.x(since(marks[0][0]))) / (marks.length - 1) : 8;
    for (const [t, node, mass] of marks) {
      seen.add(node);
      chart.pen.fillStyle = colour(node);
      chart.pen.fillRect(chart.x(since(t)) - 1, chart.y(lane + 1) - 2, Math.min(12, Math.max(2, usual + 0.5)), -20 * mass);
    }
  });
  return figure("What each source said by itself (height is mass)", chart.canvas, legend([...seen].map((name) => named(name))));
}

function imageFigure(view, since) {
  const down = view.y[0] === "t" ? ["time, s", since(view.y[1]), since(view.y[2])] : view.y;
  const chart = plot(256, 250, view.x, [down[0], down[2], down[1]]), image = new ImageData(...view.size);
  [...atob(view.pixels)].forEach((pixel, n) => {
    const place = (pixel.charCodeAt(0) / 256) * (HEAT.length - 1), low = Math.floor(place);
    image.data.set([...HEAT[low].map((v, part) => v + (HEAT[low + 1][part] - v) * (place - low)), 255], 4 * n);
  });
  const source = Object.assign(element("canvas"), { width: image.width, height: image.height });
  source.getContext("2d").putImageData(image, 0, 0);
  chart.pen.imageSmoothingEnabled = view.y[0] !== "t";
  chart.pen.drawImage(source, chart.box.left, chart.box.top, chart.box.width, chart.box.height);
  return figure(view.title, chart.canvas, legend([element("span", `${view.channel}, ${view.db.toFixed(0)} to 0 dB`)]));
}

function curvesFigure(views, since) {
  const chart = plot(405, 270, ["time, s", ...extent(views.flatMap((v) => v.t.map(since)))], [views[0].unit, ...extent(views.flatMap((v) => v.x))]);
  views.forEach((view, n) => chart.line(view.t.map(since), view.x, PALETTE[n], 1.2));
  return figure(views[0].title, chart.canvas, legend(views.map((view, n) => named(view.channel, PALETTE[n]))));
}

const paths = data.tracks.flatMap((track) => track.views.filter((view) => view.as === "path").map((view) => ({ track, view })));
const origin = data.site ?? paths.find(({ view }) => view.degrees)?.view.points[0].slice().reverse();
for (const path of paths) {
  const km = ([a, b]) => (path.view.degrees
    ? [(((a - origin[1] + 540) % 360) - 180) * 111.2 * Math.cos((origin[0] * Math.PI) / 180), (b - origin[0]) * 111.2]
    : [a / 1000, b / 1000]);
  [path.east, path.north] = [0, 1].map((axis) => path.view.points.map((point) => km(point)[axis]));
}

function drawPlan(chosen) {
  if (!paths.length) return;
  const hasSite = data.site || paths.some(({ view }) => !view.degrees);
  const [east, north] = ["east", "north"].map((axis) => extent([...paths.flatMap((path) => path[axis]), ...(hasSite ? [0] : [])]));
  const half = 0.53 * Math.max(east[1] - east[0], north[1] - north[0], 0.1);
  const axis = (name, [low, high]) => [name, (low + high) / 2 - half, (low + high) / 2 + half];
  const chart = plot(492, 420, axis("east, km", east), axis("north, km", north));
  for (const path of [...paths, ...paths.filter(({ track }) => track === chosen)]) {
    chart.line(path.east, path.north, path.track === chosen ? "#1c2530" : colour(labelOf(path.track)), path.track === chosen ? 3 : 1.2);
    chart.line([last(path.east)], [last(path.north)], colour(labelOf(path.track)), 3);
  }
  if (hasSite) chart.text("✚ site", chart.x(0) - 5, chart.y(0), "left");
  chart.canvas.onclick = ({ offsetX, offsetY }) => {
    const scale = 492 / chart.canvas.clientWidth;
    const away = (path) => extent(path.east.map((v, n) => Math.hypot(chart.x(v) - offsetX * scale, chart.y(path.north[n]) - offsetY * scale)))[0];
    choose(paths.reduce((a, b) => (away(a) <= away(b) ? a : b)).track);
  };
  byId("plan").replaceChildren(figure("Plan view (a dot is where a track ends)", chart.canvas));
}

let chosenTrack;
function choose(track) {
  chosenTrack?.row.classList.remove("chosen");
  (chosenTrack = track).row.classList.add("chosen");
  const starts = track.views.map((view) => (view.as === "curve" ? view.t[0] : view.y?.[0] === "t" ? view.y[1] : null));
  const [start, end] = extent([...track.t, ...starts]), since = (t) => t - start;
  const from = start > 1e8 && start < 1e11 ? new Date(start * 1000).toISOString() : `t = ${start}`;
  const time = [`seconds from ${from}`, 0, end - start], curves = track.views.filter((view) => view.as === "curve");
  const truth = track.truth === null ? "" : `, truly ${track.truth}`, intent = track.intent === "unknown" ? "" : `, intent ${track.intent}`;
  byId("track").replaceChildren(
    element("h2", `Track ${track.track}: ${labelOf(track)}${intent}${truth}`),
    element("div", [
      ...(track.t.length ? [beliefFigure(track, time, since), saidFigure(track, time, since)] : [element("p", "No row gave evidence.")]),
      ...track.views.filter((view) => view.as === "image").map((view) => imageFigure(view, since)),
      ...[...new Set(curves.map((view) => view.title))].map((title) => curvesFigure(curves.filter((view) => view.title === title), since)),
      ...track.views.filter((view) => view.as === "failure").map((view) => element("p", `The picture of ${view.channel} failed: ${view.title}`)),
    ], "figures"),
  );
  drawPlan(track);
}

function listTracks() {
  const beliefOf = (track) => (labelOf(track) === "unknown" ? "" : last(track.belief).toFixed(2));
  const columns = Object.entries({
    track: (track) => track.track,
    ...(data.tracks.some((track) => track.truth !== null) ? { truth: (track) => track.truth ?? "" } : {}),
    label: labelOf,
    belief: beliefOf,
    ...(data.tracks.some((track) => track.intent !== "unknown") ? { intent: (track) => track.intent.replace(/^unknown$/, "") } : { rows: (track) => `${track.rows}` }),
  });
  const body = document.querySelector("#list tbody"), order = new Intl.Collator("en", { numeric: true }).compare;
  let shown = [];
  const fill = () => {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    shown = data.tracks.filter((track) => words.every((word) => columns.some(([, cell]) => cell(track).toLowerCase().includes(word))));
    body.replaceChildren(...shown.map((track) => track.row));
  };
  const sortBy = (cell) => {
    cell.sign = -(cell.sign ?? -1);
    data.tracks.sort((a, b) => cell.sign * order(cell(a), cell(b)));
    fill();
  };
  for (const track of data.tracks) {
    track.row = element("tr", columns.map(([name, cell]) => element("td", name === "label" ? named(cell(track)) : cell(track))));
    track.row.onclick = () => choose(track);
  }
  document.querySelector("#list thead").append(element("tr", columns.map(([name, cell]) => Object.assign(element("th", name), { onclick: () => sortBy(cell) }))));
  byId("filter").oninput = fill;
  byId("list").onkeydown = (event) => {
    const next = shown[shown.indexOf(chosenTrack) + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    choose(next);
    next.row.scrollIntoView({ block: "nearest" });
  };
  sortBy(columns[0][1]);
}

function showScores(scores) {
  const lines = [
    ["Likeliest class right, by row", percent(scores.accuracy)], ["by track", percent(scores.track_accuracy)],
    ["Tracks declared right", percent(scores.declared_right)], ["as a parent", percent(scores.declared_parent)],
    ["wrong", percent(scores.declared_wrong)], ["not at all", percent(scores.undeclared)],
    ["Calibration error, by row", percent(scores.calibration_error)], ["by track", percent(scores.track_calibration_error)],
  ];
  const truths = Object.entries(scores.confusion), leaves = Object.keys(truths[0][1]);
  const matrix = element("table", [
    element("thead", element("tr", ["", ...leaves].map((name) => element("th", name)))),
    element("tbody", truths.map(([truth, counts]) => element("tr", [element("th", truth), ...leaves.map((leaf) => {
      const cell = element("td", `${counts[leaf] || ""}`), total = Object.values(counts).reduce((a, b) => a + b);
      cell.style.background = `rgb(${leaf === truth ? "36 104 196" : "209 52 60"} / ${0.6 * Math.sqrt(counts[leaf] / total)})`;
      return cell;
    })]))),
  ], "matrix");
  const chart = plot(320, 298, ["confidence", 0, 1], ["accuracy", 0, 1]);
  chart.line([0, 1], [0, 1], "#9aa3ae", 1);
  chart.line(...["confidence", "accuracy"].map((key) => scores.reliability.map((bin) => bin[key])), PALETTE[0]);
  for (const bin of scores.reliability) chart.line([bin.confidence], [bin.accuracy], PALETTE[0], 1 + 12 * Math.sqrt(bin.rows / scores.rows));
  byId("scores").append(
    figure(`${scores.rows} rows of ${scores.tracks} tracks`, element("table", lines.map((line) => element("tr", line.map((cell) => element("td", cell)))))),
    figure("Confusion by row: truth down, likeliest across", matrix),
    figure("Reliability by row (area is rows)", chart.canvas),
  );
}

document.title = `nctr: ${data.title}`;
byId("title").textContent = data.title;
const declaredCount = data.tracks.filter((track) => labelOf(track) !== "unknown").length;
byId("totals").textContent = `${data.tracks.length} tracks, ${declaredCount} declared${data.left_out ? `; ${data.left_out} more are not shown` : ""}`;
if (data.scores) showScores(data.scores);
listTracks();
if (data.tracks.length) choose(data.tracks.find((track) => `#${encodeURIComponent(track.track)}` === location.hash) ?? data.tracks[0]);
