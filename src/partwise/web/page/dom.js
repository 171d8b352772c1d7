// Elements are built from nodes and text, never from markup, so that a name stays a name.

export const find = (selector) => document.querySelector(selector);

export const html = (tag, ...rest) => filled(document.createElement(tag), ...rest);

export const svg = (tag, ...rest) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), ...rest);

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Long names tend to differ at their ends, so it is the middle that goes. */
export function shortened(name, most) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return [...letters.slice(0, most >> 2), "…", ...letters.slice((most >> 2) + 1 - most)].join("");
}

const ruler = document.createElement("canvas").getContext("2d");

/** An element with as much of a name as fits in `width` pixels, in the font of `parent`. */
export function fitted(name, width, parent) {
  const { fontWeight, fontSize, fontFamily } = getComputedStyle(find(parent));
  ruler.font = `${fontWeight} ${fontSize} ${fontFamily}`;
  let most = Math.min(name.length, 200);
  while (most > 8 && ruler.measureText(shortened(name, most)).width > width) most--;
  return html("span", { class: "fitted", title: name }, shortened(name, most));
}

const drawn = new Map();

/** Redrawing what has not changed would take away the focus, or a click that is under way. */
export function ifChanged(key, content, draw) {
  const text = JSON.stringify(content);
  if (drawn.get(key) !== text) draw();
  drawn.set(key, text);
}

/** A canvas's context, cleared, with a pixel for each of the screen's. */
export function freshContext(canvas) {
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  return canvas.getContext("2d");
}

let toastTimer;

export function toast(text) {
  Object.assign(find("#toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (find("#toast").hidden = true), 2500 + 40 * text.length);
}

function filled(element, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
