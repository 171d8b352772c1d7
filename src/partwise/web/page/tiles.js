// A picture of any size, fetched in squares at the detail that each view needs.

import { clamp } from "./dom.js";
import { bitmap } from "./server.js";

const MOST_KEPT = 160;

export class Tiles {
  #tiles = new Map();

  /** `onLoad` is called whenever there is more detail to draw. */
  constructor(picture, side, onLoad) {
    Object.assign(this, { picture, side, onLoad });
  }

  /** Resolves when `view` can be drawn in full. A view is {zoom, x, y} in the canvas's pixels. */
  load(view, width, height) {
    const levels = [this.picture.levels - 1, this.#level(view.zoom)];
    const places = levels.flatMap((level) => this.#covering(level, view, width, height));
    return Promise.all(places.map((place) => this.#fetch(place).loaded));
  }

  /** Coarser tiles stand in for those that are still on their way. */
  draw(context, view) {
    const { width, height } = context.canvas;
    const wanted = this.#level(view.zoom);
    const [right, bottom] = this.picture.size.map((side) => side * view.zoom);
    context.save();
    context.beginPath();
    context.rect(view.x, view.y, right, bottom);
    context.clip();
    const fine = this.#covering(wanted, view, width, height);
    const complete = fine.map((place) => this.#fetch(place)).every((tile) => tile.image);
    for (let level = complete ? wanted : this.picture.levels - 1; level >= wanted; level--) {
      const scale = view.zoom * 2 ** level;
      // Far in, the user is choosing between pixels and should see them as they are.
      context.imageSmoothingEnabled = level > 0 || scale < 12;
      for (const place of this.#covering(level, view, width, height)) {
        const image = this.#tiles.get(place.join("/"))?.image;
        if (!image) continue;
        const [x, y] = [view.x + place[1] * this.side * scale, view.y + place[2] * this.side * scale];
        // Whole pixels leave no seams between tiles.
        const [left, top] = [Math.round(x), Math.round(y)];
        const across = Math.round(x + image.width * scale) - left;
        context.drawImage(image, left, top, across, Math.round(y + image.height * scale) - top);
      }
    }
    context.restore();
  }

  #level(zoom) {
    return clamp(Math.floor(-Math.log2(zoom)), 0, this.picture.levels - 1);
  }

  #covering(level, view, width, height) {
    const span = this.side * 2 ** level;
    const range = (offset, canvas, picture) => {
      const first = Math.max(Math.floor(-offset / view.zoom / span), 0);
      const end = Math.ceil(Math.min((canvas - offset) / view.zoom, picture) / span);
      return Array.from({ length: Math.max(end - first, 0) }, (_, step) => first + step);
    };
    const rows = range(view.y, height, this.picture.size[1]);
    const columns = range(view.x, width, this.picture.size[0]);
    return columns.flatMap((column) => rows.map((row) => [level, column, row]));
  }

  #fetch(place) {
    const key = place.join("/");
    let tile = this.#tiles.get(key);
    if (!tile) {
      tile = { coarsest: place[0] === this.picture.levels - 1 };
      tile.loaded = bitmap(`pictures/${this.picture.number}/tiles/${key}`).then((image) => {
        tile.image = image;
        this.onLoad();
      });
      tile.loaded.catch(() => this.#tiles.delete(key));
    }
    // A map keeps its order, so the tile that was used longest ago comes first.
    this.#tiles.delete(key);
    this.#tiles.set(key, tile);
    if (this.#tiles.size > MOST_KEPT) {
      this.#tiles.delete([...this.#tiles].find(([, { coarsest }]) => !coarsest)[0]);
    }
    return tile;
  }
}

/** A frame that came in one piece, for playing. */
export class Preview {
  constructor(picture, image) {
    Object.assign(this, { picture, image });
  }

  draw(context, { x, y, zoom }) {
    context.drawImage(this.image, x, y, ...this.picture.size.map((side) => side * zoom));
  }
}
