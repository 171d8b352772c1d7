// Everything around the picture.

import { counted, find, freshContext, html, svg } from "./dom.js";
import { kindOf } from "./sketch.js";

const shown = new Map();

/** Redrawing what has not changed would take away the focus, or a click that is under way. */
function ifChanged(key, content, draw) {
  const text = JSON.stringify(content);
  if (shown.get(key) !== text) draw();
  shown.set(key, text);
}

export function showSketch(sketch) {
  const { picture, names, points, objects, selected } = sketch;
  const list = find("#parts");
  ifChanged("names", names, () => {
    const row = (name, index) =>
      html("li", { "data-index": index, title: name }, html("i"), html("span", {}, name), html("small"));
    list.replaceChildren(...names.map(row));
  });
  points.forEach((point, index) => {
    const [row, kind] = [list.children[index], kindOf(point)];
    const percent = point.confidence === null ? "" : `${Math.min(Math.round(100 * point.confidence), 99)}%`;
    row.dataset.kind = kind;
    row.setAttribute("aria-current", index === selected);
    row.lastChild.textContent = kind === "hidden" ? "hidden" : percent;
  });
  ifChanged("selected", selected, () => list.children[selected]?.scrollIntoView({ block: "nearest" }));
  ifChanged("picture", picture.number, () => (find("#place").value = picture.number + 1));

  find("#title").textContent = find("#title").title = picture.title;
  document.title = `${picture.title} · partwise`;
  const state = sketch.edited ? "edited" : picture.revision ? "saved" : "new";
  find("#state").dataset.state = state;
  find("#state").textContent = { edited: "not yet accepted", saved: "labelled", new: "not labelled" }[state];
  find("#objects").textContent = objects.length > 1 ? `${sketch.active + 1} of ${objects.length}` : "Object";
  find("#hint").replaceChildren(...hint(sketch));
  const possible = {
    undo: sketch.edited,
    redo: sketch.canRedo,
    hide: selected !== null,
    unpin: points[selected]?.pinned || points[selected]?.hidden,
    addObject: names.length > 0,
    removeObject: objects.length > 1 || picture.revision,
  };
  for (const [action, can] of Object.entries(possible)) find(`[data-do=${action}]`).disabled = !can;
  find("[data-do=nextObject]").hidden = objects.length < 2;
}

function hint({ names, points, selected, placing, picture, edited }) {
  const name = html("b", {}, names[selected] ?? "");
  if (!names.length) return ["Name the parts to begin."];
  if (placing && points[selected].xy) return ["Click ", name, ", or drag what is off and press Enter."];
  if (placing) return ["Click ", name, ", or press H if it is hidden."];
  if (selected !== null) return ["Drag ", name, ", click where it belongs, or nudge it with the arrow keys."];
  if (points.some((point) => kindOf(point) === "open")) return ["Select a part, then click it."];
  if (picture.revision && !edited) return ["Enter keeps this label and goes on."];
  return ["Drag any point that is off, then press Enter."];
}

export function showStatus(status, pictures, current) {
  const { labelled, curve, learnedFrom, activity, problem, suspects, leftOut } = status;
  find("#labelled").textContent = labelled.length.toLocaleString("en");
  find("#count").textContent = ` of ${pictures.toLocaleString("en")}`;
  find("#error").textContent = curve.length ? `${curve.at(-1)[1].toFixed(1)} px` : "–";
  const known = learnedFrom ? `Predicting from ${counted(learnedFrom, "label")}.` : "No model yet.";
  const idle = labelled.length ? "" : "One label is enough to start.";
  find("#model").textContent = problem ?? `${known} ${activity ? `${activity.title}…` : idle}`;
  find("#model").dataset.kind = problem ? "doubtful" : activity ? "pinned" : learnedFrom ? "sure" : "open";
  ifChanged("curve", curve, () => drawCurve(curve));
  ifChanged("suspects", suspects, () => listSuspects(suspects));
  ifChanged("leftOut", leftOut, () => {
    find("#left-out").hidden = !leftOut.length;
    find("#left-out ul").replaceChildren(...leftOut.map((text) => html("li", {}, text)));
  });
  drawTimeline(status, pictures, current);
}

function listSuspects(suspects) {
  const item = ({ title, reason }, index) =>
    html("li", {}, html("button", { "data-suspect": index }, title, html("small", {}, reason)));
  find("#suspects").replaceChildren(...(suspects ?? []).map(item));
  const found = suspects?.length ? "Correct a label, or accept it as it is, to clear it." : "Nothing looks wrong.";
  find("#suspects-note").textContent = suspects ? found : "From 5 labels on, they are checked against each other.";
}

function drawCurve(curve) {
  const [left, right, top, bottom] = [26, 232, 10, 112];
  const most = Math.max(5, ...curve.map(([count]) => count));
  const worst = Math.max(...curve.map(([, error]) => error), curve.length ? 0.1 : 2);
  const highest = Math.ceil(worst / niceStep(worst)) * niceStep(worst);
  const x = (count) => left + ((right - left) * count) / most;
  const y = (error) => bottom - ((bottom - top) * error) / highest;
  const chart = find("#curve");
  chart.replaceChildren(svg("text", { x: right, y: 138, "text-anchor": "end" }, "labelled pictures"));
  for (let error = 0; error <= highest * 1.001; error += niceStep(worst)) {
    const text = curve.length ? `${+error.toPrecision(3)}` : "";
    chart.append(
      svg("line", { x1: left, x2: right, y1: y(error), y2: y(error) }),
      svg("text", { x: left - 5, y: y(error) + 3, "text-anchor": "end" }, text),
    );
  }
  for (let count = 0; count <= most; count += niceStep(most)) {
    chart.append(svg("text", { x: x(count), y: bottom + 13, "text-anchor": "middle" }, `${count}`));
  }
  find("#curve-note").textContent = curve.length
    ? "Pixels, on labels the model was not shown. It jumps while they are few; once it levels off, you have enough."
    : "Appears once there are enough labels to hold some out.";
  if (!curve.length) return;
  const points = curve.map(([count, error]) => `${x(count)},${y(error)}`).join(" ");
  const floor = `${x(curve.at(-1)[0])},${bottom} ${x(curve[0][0])},${bottom}`;
  chart.append(svg("polygon", { points: `${points} ${floor}` }), svg("polyline", { points }));
  for (const [count, error] of curve) {
    const title = svg("title", {}, `${error.toFixed(2)} px with ${counted(count, "label")}`);
    chart.append(svg("circle", { cx: x(count), cy: y(error), r: curve.length > 30 ? 1.5 : 3 }, title));
  }
}

/** 1, 2 or 5 times a power of ten, that cuts `range` into at most five. */
function niceStep(range) {
  const power = 10 ** Math.floor(Math.log10(range / 5));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => range / step <= 5);
}

function drawTimeline({ labelled, skipped }, pictures, current) {
  const context = freshContext(find("#timeline"));
  const { width, height } = context.canvas;
  const theme = getComputedStyle(document.body);
  const paint = (name) => (context.fillStyle = theme.getPropertyValue(name));
  const each = width / pictures;
  const across = Math.max(each - devicePixelRatio, 2 * devicePixelRatio);
  const tick = (number, inset) =>
    context.fillRect(Math.min(number * each, width - across), inset * height, across, (1 - 2 * inset) * height);
  paint("--line");
  context.fillRect(0, 0.3 * height, width, 0.4 * height);
  paint("--muted");
  skipped.forEach((number) => tick(number, 0.3));
  paint("--good");
  labelled.forEach((number) => tick(number, 0.3));
  paint("--text");
  const middle = Math.min(Math.max((current + 0.5) * each - devicePixelRatio, 0), width - 2 * devicePixelRatio);
  if (current !== undefined) context.fillRect(middle, 0, 2 * devicePixelRatio, height);
}
