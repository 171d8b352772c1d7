// Everything around the picture.

import { counted, find, fitted, html, ifChanged, svg } from "./dom.js";
import { colourOf } from "./marks.js";
import { kindOf } from "./sketch.js";

export const NEW_NAME = "new";
/** The pixels beside a name in a list, and beside the title. */
const NAME_MARGINS = 84;
const TITLE_MARGINS = 160;

export function showSketch(sketch, individuals, picking) {
  const { picture, names, points, objects, selected } = sketch;
  const list = find("#parts");
  const room = find("#left").clientWidth - NAME_MARGINS;
  ifChanged("names", [names, room], () => {
    const row = (name, index) => html("li", { "data-index": index }, html("i"), fitted(name, room, "#parts"), html("small"));
    list.replaceChildren(...names.map(row));
  });
  list.hidden = !objects.length;
  points.forEach((point, index) => {
    const [row, kind] = [list.children[index], kindOf(point)];
    const percent = point.confidence === null ? "" : `${Math.min(Math.round(100 * point.confidence), 99)}%`;
    row.dataset.kind = kind;
    row.setAttribute("aria-current", index === selected);
    row.lastChild.textContent = kind === "hidden" ? "hidden" : percent;
  });
  ifChanged("selected", selected, () => list.children[selected]?.scrollIntoView({ block: "nearest" }));
  const width = find(".heading").clientWidth - TITLE_MARGINS;
  ifChanged("title", [picture.title, width], () => find("#title").replaceChildren(fitted(picture.title, width, "#title")));
  document.title = `${picture.title} · partwise`;
  const state = sketch.edited ? "edited" : picture.revision ? "saved" : sketch.tracked ? "tracked" : "new";
  find("#state").dataset.state = state;
  find("#state").textContent = { edited: "not yet accepted", saved: "labelled", tracked: "as tracked", new: "not labelled" }[state];
  find("#hint").replaceChildren(...hint(sketch, picking));
  find("#hint").title = find("#hint").textContent;
  showObjects(sketch, individuals, room);
  enable({
    hide: selected !== null,
    unpin: sketch.point?.pinned || sketch.point?.hidden,
    swapPoints: selected !== null || sketch.suspect?.swaps?.length || points.length === 2,
    join: selected !== null,
    addObject: names.length > 0,
    removeObject: objects.length > 1 || picture.revision || (sketch.tracked && objects.length),
  });
}

export function enable(possible) {
  for (const [action, can] of Object.entries(possible)) find(`[data-do=${action}]`).disabled = !can;
}

function showObjects({ objects, active, object, tracked }, individuals, room) {
  const identities = objects.map(({ identity }) => identity);
  ifChanged("objects", [identities, active, individuals], () => {
    const rows = identities.map((identity, index) => {
      const name = fitted(identity ?? `Object ${index + 1}`, room, "#objects");
      const row = html("li", { "data-object": index, "aria-current": index === active }, html("i"), name);
      row.style.setProperty("--object", colourOf(identity, index, individuals));
      return row;
    });
    find("#objects").replaceChildren(...rows);
    rows[active]?.scrollIntoView({ block: "nearest" });
    const known = [...new Set([...individuals, ...identities].filter(Boolean))];
    find("#identity").replaceChildren(
      ...(tracked && object?.identity ? [] : [html("option", { value: "" }, "No name")]),
      ...known.map((name) => html("option", { value: `=${name}` }, name)),
      html("option", { value: NEW_NAME }, tracked ? "Rename…" : "New name…"),
    );
  });
  // Setting it would close its list.
  if (document.activeElement !== find("#identity")) find("#identity").value = object?.identity ? `=${object.identity}` : "";
  find("#identity").disabled = !object;
}

function hint(sketch, picking) {
  const { names, points, point, selected, mode, picture, edited, suspect } = sketch;
  const name = html("b", {}, names[selected] ?? "");
  if (!names.length) return ["Name the parts to begin."];
  if (picking) return [picking.prompt, " Esc cancels."];
  if (sketch.placing && point.xy) return ["Click ", name, ", or drag what is off and press Enter."];
  if (sketch.placing) return ["Click ", name, ", or press H if it is hidden."];
  if (mode === "moving") return ["Drag ", name, ", click where it belongs, or nudge it with the arrow keys."];
  if (suspect && !edited) {
    const mend = suspect.swaps?.length ? "T swaps them" : suspect.identity ? "I swaps identities from here on" : "Drag what is off";
    return [html("b", {}, suspect.reason), `. ${mend}; Enter says it is right.`];
  }
  if (points.some((one) => kindOf(one) === "open")) return ["Select a part, then click it."];
  if (sketch.tracked) return [edited ? "Enter keeps this correction, also as a label." : "Space plays. D goes to the next doubtful place, R to the worst."];
  if (picture.revision && !edited) return ["Enter keeps this label and goes on."];
  return ["Drag any point that is off, then press Enter."];
}

/** A video's frames go by the numbers that they have in every file, from 0. */
export function placeOf({ number, recording }, pictures) {
  if (!recording) return { noun: "Picture", first: 1, last: pictures, offset: -1, value: number + 1 };
  const [start, stop] = recording;
  return { noun: "Frame", first: 0, last: stop - start - 1, offset: start, value: number - start };
}

export function showPlace(picture, pictures) {
  const { noun, first, last, value } = placeOf(picture, pictures);
  ifChanged("place", picture.number, () => Object.assign(find("#place"), { min: first, max: last, value }));
  find("#noun").textContent = noun;
  find("#count").textContent = ` of ${first ? "" : "0–"}${last.toLocaleString("en")}`;
}

export function showStatus({ labelled, curve, learnedFrom, activity, problem, leftOut }) {
  find("#labelled").textContent = labelled.length.toLocaleString("en");
  find("#error").textContent = curve.length ? `${curve.at(-1)[1].toFixed(1)} px` : "–";
  const known = learnedFrom ? `Predicting from ${counted(learnedFrom, "label")}.` : "No model yet.";
  const idle = labelled.length ? "" : "One label is enough to start.";
  find("#model").textContent = problem ?? `${known} ${activity ? `${activity.title}…` : idle}`;
  find("#model").dataset.kind = problem ? "doubtful" : activity ? "pinned" : learnedFrom ? "sure" : "open";
  ifChanged("curve", curve, () => drawCurve(curve));
  ifChanged("leftOut", leftOut, () => {
    find("#left-out").hidden = !leftOut.length;
    find("#left-out ul").replaceChildren(...leftOut.map((text) => html("li", {}, text)));
  });
}

export function showSuspects(suspects, note) {
  const item = ({ title, reason }, index) =>
    html("li", {}, html("button", { "data-suspect": index }, title, html("small", {}, reason)));
  ifChanged("suspects", suspects, () => find("#suspects").replaceChildren(...suspects.map(item)));
  find("#suspects-note").textContent = note;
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
