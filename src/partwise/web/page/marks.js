// How points, objects and their names are drawn.

import { html, shortened, svg } from "./dom.js";
import { kindOf } from "./sketch.js";

const TAG_HEIGHT = 15;
const LETTER_WIDTH = 6.4;
const CORNERS = [[1, -1], [-1, -1], [1, 1], [-1, 1]];
const MOST_LETTERS = 30;

let colours = [];

/** Those of the overlays, as red, green and blue from 0 to 1. */
export function useColours(triples) {
  colours = triples.map((triple) => `color(srgb ${triple.join(" ")})`);
}

/** A named object has its name's colour in every picture. */
export function colourOf(identity, place, individuals) {
  const known = individuals.indexOf(identity);
  return colours[(known >= 0 ? known : individuals.length + place) % colours.length];
}

/** An object's name, on the first side of its `places` where it covers none of `everyone`'s points. */
export function objectTag(name, places, everyone, colour, active) {
  const text = shortened(name, MOST_LETTERS);
  const [xs, ys] = [0, 1].map((axis) => places.map((place) => place[axis]));
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const [x, y, half] = [(left + right) / 2, (top + bottom) / 2, 0.6 * LETTER_WIDTH * text.length + 8];
  const middles = [[x, top - 35], [x, bottom + 35], [left - half - 20, y], [right + half + 20, y]];
  const clear = (at) => at[1] > 10 && !everyone.some((point) => Math.abs(point[0] - at[0]) < half + 10 && Math.abs(point[1] - at[1]) < 22);
  const tag = html("span", { class: active ? "object active" : "object" }, text);
  tag.style.setProperty("--object", colour);
  tag.style.translate = (middles.find(clear) ?? middles[0]).map((value) => `calc(${Math.round(value)}px - 50%)`).join(" ");
  return tag;
}

export function trail(places, colour) {
  const line = svg("polyline", { class: "trail", points: places.join(" ") });
  line.style.setProperty("--object", colour);
  return line;
}

/** A ring or, if pinned, a square, open so that the pixels under it can be seen. */
export function mark(point, index, [x, y], radius, chosen) {
  const outline = (paint) =>
    svg("rect", {
      class: paint,
      x: -radius,
      y: -radius,
      width: 2 * radius,
      height: 2 * radius,
      rx: point.pinned ? 2 : radius,
    });
  const attributes = { transform: `translate(${x} ${y})`, "data-kind": kindOf(point), "data-index": index };
  const group = svg("g", attributes, outline("shade"), outline("ring"), svg("circle", { class: "dot", r: 1.5 }));
  if (chosen) group.append(svg("circle", { class: "halo", r: radius + 5.5 }));
  return group;
}

/**
 * Each name in the first corner where it covers no other name or point. Without one it is left
 * out, unless it is `foremost`.
 */
export function nameTags(tags) {
  const taken = tags.map(({ at: [x, y], gap }) => [x - gap, y - gap, x + gap, y + gap]);
  const free = ([left, top, right, bottom]) =>
    !taken.some((box) => left < box[2] && right > box[0] && top < box[3] && bottom > box[1]);
  return tags.flatMap(({ name, at: [x, y], gap, foremost }) => {
    const width = LETTER_WIDTH * Math.min(name.length, MOST_LETTERS) + 8;
    const boxes = CORNERS.map(([across, down]) => {
      const [left, top] = [x + across * (gap + 1), y + down * (gap + 1)];
      const corner = [across > 0 ? left : left - width, down > 0 ? top : top - TAG_HEIGHT];
      return [...corner, corner[0] + width, corner[1] + TAG_HEIGHT];
    });
    const box = boxes.find(free) ?? (foremost && boxes[0]);
    if (!box) return [];
    taken.push(box);
    const tag = html("span", { class: foremost ? "foremost" : "" }, shortened(name, MOST_LETTERS));
    const left = box[0] > x ? `${Math.round(box[0])}px` : `calc(${Math.round(box[2])}px - 100%)`;
    tag.style.translate = `${left} ${Math.round(box[1])}px`;
    return [tag];
  });
}
