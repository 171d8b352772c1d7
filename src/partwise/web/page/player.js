// Playing a video with its tracks. It keeps time, and leaves out the frames that would come late.

import { find } from "./dom.js";
import { bitmap, get } from "./server.js";
import { Sketch } from "./sketch.js";
import { Preview } from "./tiles.js";

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Show frame after frame while `stage.playing`, up to `last`. `onFrame` is called after each. */
export async function play(stage, rate, last, onFrame) {
  let { picture } = stage.sketch;
  let [position, clock, shown] = [picture.number, performance.now(), null];
  while (stage.playing && picture.number < last) {
    const perMillisecond = (rate * find("#speed").value) / 1000;
    const now = performance.now();
    position += (now - clock) * perMillisecond;
    clock = now;
    const number = Math.min(Math.max(Math.ceil(position), picture.number + 1), last);
    const width = Math.ceil(picture.size[0] * stage.zoom * devicePixelRatio);
    const [frame, image] = await Promise.all([
      get(`tracks/frames/${number}`),
      bitmap(`tracks/frames/${number}/preview?width=${width}`).catch((error) => {
        if (!error.refused) throw error; // A damaged frame is passed over.
      }),
    ]);
    await sleep(clock + (number - position) / perMillisecond - performance.now());
    picture = { ...picture, revision: "", ...frame };
    if (!stage.playing || !image) continue;
    stage.show(new Sketch(picture), new Preview(picture, image));
    shown?.close();
    shown = image;
    onFrame();
  }
}
