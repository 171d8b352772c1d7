// The bar that shows all the pictures: what is labelled or skipped and, in tracks, what is in doubt.

import { clamp, find, freshContext } from "./dom.js";

const LANES = { identity: ["--bad", 0.06], pose: ["--warn", 0.38] };

export function drawTimeline({ labelled, skipped }, pictures, current, lanes) {
  const context = freshContext(find("#timeline"));
  const { width, height } = context.canvas;
  const theme = getComputedStyle(document.body);
  const paint = (name) => (context.fillStyle = theme.getPropertyValue(name));
  const tick = (number, count, top, depth, gap = 0) => {
    const across = Math.max(width / count - gap, 3 * devicePixelRatio);
    context.fillRect(Math.min((number * width) / count, width - across), top * height, across, depth * height);
  };
  const band = lanes ? [0.7, 0.24] : [0.2, 0.6];
  paint("--line");
  tick(0, 1, ...band);
  for (const [name, values] of Object.entries(lanes ?? {})) {
    const [colour, top] = LANES[name];
    paint("--line");
    tick(0, 1, top, 0.26);
    paint(colour);
    values.forEach((value, bin) => {
      context.globalAlpha = value;
      if (value) tick(bin, values.length, top, 0.26);
    });
    context.globalAlpha = 1;
  }
  for (const [colour, numbers] of [["--muted", skipped], ["--good", labelled]]) {
    paint(colour);
    numbers.forEach((number) => tick(number, pictures, ...band, devicePixelRatio));
  }
  paint("--text");
  const middle = clamp(((current + 0.5) * width) / pictures - devicePixelRatio, 0, width - 2 * devicePixelRatio);
  if (current !== undefined) context.fillRect(middle, 0, 2 * devicePixelRatio, height);
}
