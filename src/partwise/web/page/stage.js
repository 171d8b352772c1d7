// The picture with its points: zooming, panning, the loupe, and what the pointer does.

import { clamp, find, freshContext, svg } from "./dom.js";
import { mark, nameTags } from "./marks.js";
import { Tiles } from "./tiles.js";

const GRAB = 11;
const DRAG = 2.5;
const MOST_ZOOM = 48;
const MOST_NAMED = 20;
const LOUPE = 3.5;
const MARGIN = 12;

export class Stage {
  sketch = null;
  edges = [];
  /** Whether names are drawn; null leaves that to their number. */
  named = null;
  bare = false;
  /** Where Space would place a point that has no position, if the arrow keys chose a place. */
  aim = null;
  #element = find("#stage");
  #view = { zoom: 1, x: 0, y: 0 };
  /** How each new picture is shown, and whether the view has been left as that made it. */
  #framing = "picture";
  #framed = true;
  #tiles = null;
  #gesture = null;
  #pointer = null;
  #inspecting = false;
  #frame = null;
  #drawn = "";

  /** `on` has `grab()` and `drag(xy)` for the selected point, `click(xy)` and `select()`. */
  constructor(tileSide, on) {
    Object.assign(this, { tileSide, on });
    const listen = (name, handle) => this.#element.addEventListener(name, (e) => this.sketch && handle(e));
    listen("pointerdown", (event) => this.#press(event));
    listen("pointermove", (event) => this.#move(event));
    listen("pointerup", (event) => this.#release(event));
    listen("pointercancel", () => (this.#gesture = null));
    listen("pointerleave", () => this.#hover(null));
    listen("contextmenu", (event) => event.preventDefault());
    listen("wheel", (event) => {
      event.preventDefault();
      const rate = (event.deltaMode ? 0.05 : 0.002) * (event.ctrlKey ? 4 : 1);
      this.zoomBy(Math.exp(clamp(-event.deltaY * rate, -0.4, 0.4)), this.#at(event));
    });
    new ResizeObserver(() => {
      if (this.sketch && this.#framed) this.#view = this.#framingOf(this.sketch);
      this.render();
    }).observe(this.#element);
  }

  /** Load a sketch's pixels. Calling the result then shows both at once. */
  async prepare(sketch) {
    const tiles = new Tiles(sketch.picture, this.tileSide, () => this.#repaint());
    const sides = this.#size.map((side) => side * devicePixelRatio);
    await tiles.load(scaled(this.#framingOf(sketch), devicePixelRatio), ...sides);
    return () => {
      Object.assign(this, { sketch, aim: null });
      this.#tiles = tiles;
      this.#gesture = null;
      this.#inspecting = false;
      this.frame(this.#framing);
      this.#repaint();
    };
  }

  get dragging() {
    return this.#gesture?.kind === "point";
  }

  /** Picture pixels for one press of an arrow key: one, unless that would not show. */
  get step() {
    return Math.max(Math.round(1 / this.#view.zoom), 1);
  }

  get showsNames() {
    return this.named ?? this.sketch.names.length <= MOST_NAMED;
  }

  get centre() {
    return this.#toPicture(this.#size.map((side) => side / 2));
  }

  /** Show the whole "picture" or just the "object", for this picture and the following ones. */
  frame(framing) {
    this.#framing = framing;
    this.#framed = true;
    this.#view = this.#framingOf(this.sketch);
    this.render();
  }

  zoomBy(factor, about) {
    const focus = this.#focus;
    const [x, y] = about ?? this.#toScreen(focus ?? this.centre);
    const view = this.#view;
    const zoom = clamp(view.zoom * factor, Math.min(this.#whole(this.sketch).zoom / 2, 1), MOST_ZOOM);
    const change = zoom / view.zoom;
    this.#view = { zoom, x: x + (view.x - x) * change, y: y + (view.y - y) * change };
    this.pan(0, 0);
  }

  /** Some of the picture always stays in view. */
  pan(dx, dy) {
    const { zoom, x, y } = this.#view;
    const kept = (offset, axis) =>
      clamp(offset, 60 - this.sketch.picture.size[axis] * zoom, this.#size[axis] - 60);
    this.#view = { zoom, x: kept(x + dx, 0), y: kept(y + dy, 1) };
    this.#framed = false;
    this.render();
  }

  /** Bring the selected point into view and under the loupe. */
  inspect() {
    this.#inspecting = true;
    if (this.#focus) {
      const at = this.#toScreen(this.#focus);
      const outside = at.some((value, axis) => value < MARGIN || value > this.#size[axis] - MARGIN);
      if (outside) this.pan(...at.map((value, axis) => this.#size[axis] / 2 - value));
    }
    this.render();
  }

  inside(xy) {
    return xy.map((value, axis) => {
      const kept = clamp(value, -0.5, this.sketch.picture.size[axis] - 0.5);
      return Math.round(kept * 100) / 100;
    });
  }

  render() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (!this.sketch) return;
      const state = JSON.stringify([this.#view, this.#size, devicePixelRatio]);
      if (state !== this.#drawn) {
        this.#tiles.draw(freshContext(find("#pixels")), scaled(this.#view, devicePixelRatio));
        find("#zoom").textContent = `${Math.round(100 * this.#view.zoom)}%`;
        this.#drawn = state;
      }
      this.#drawMarks();
      this.#drawLoupe();
    });
  }

  #repaint() {
    this.#drawn = "";
    this.render();
  }

  get #size() {
    return [this.#element.clientWidth, this.#element.clientHeight];
  }

  get #focus() {
    const { points, selected } = this.sketch;
    return selected === null ? null : (points[selected].xy ?? this.aim);
  }

  #whole(sketch) {
    return this.#showing([0, 0], sketch.picture.size);
  }

  #framingOf(sketch) {
    const placed = sketch.points.map((point) => point.xy).filter(Boolean);
    if (this.#framing === "picture" || placed.length < 2) return this.#whole(sketch);
    const corner = (pick) => [0, 1].map((axis) => pick(...placed.map((xy) => xy[axis] + 0.5)));
    const [low, high] = [corner(Math.min), corner(Math.max)];
    const room = 0.15 * Math.max(high[0] - low[0], high[1] - low[1]) + 8;
    return this.#showing(low.map((value) => value - room), high.map((value) => value + room));
  }

  #showing(low, high) {
    const fits = this.#size.map((side, axis) => (side - 2 * MARGIN) / (high[axis] - low[axis]));
    const zoom = clamp(Math.min(...fits), 1e-4, MOST_ZOOM);
    const [x, y] = this.#size.map((side, axis) => (side - (low[axis] + high[axis]) * zoom) / 2);
    return { zoom, x, y };
  }

  // (0, 0) is the centre of the top-left pixel, half a pixel in from the picture's corner.
  #toScreen([x, y]) {
    const view = this.#view;
    return [view.x + (x + 0.5) * view.zoom, view.y + (y + 0.5) * view.zoom];
  }

  #toPicture([x, y]) {
    const view = this.#view;
    return [(x - view.x) / view.zoom - 0.5, (y - view.y) / view.zoom - 0.5];
  }

  #at(event) {
    const box = this.#element.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  #nearest(at) {
    let best = null;
    this.sketch.objects.forEach(({ points }, object) =>
      points.forEach(({ xy }, index) => {
        const gap = xy ? distance(this.#toScreen(xy), at) : Infinity;
        if (gap < (best?.gap ?? GRAB)) best = { object, index, gap, xy };
      }),
    );
    return best;
  }

  #press(event) {
    this.#element.setPointerCapture(event.pointerId);
    const at = this.#at(event);
    const primary = event.button === 0;
    this.#gesture = { kind: "click", primary, start: at, last: at, hit: primary && this.#nearest(at) };
  }

  #move(event) {
    const [at, gesture] = [this.#at(event), this.#gesture];
    if (gesture?.kind === "click" && distance(at, gesture.start) > (gesture.hit ? 1 : 2) * DRAG) {
      gesture.kind = gesture.hit ? "point" : "pan";
      if (gesture.hit) {
        this.sketch.select(gesture.hit.index, gesture.hit.object);
        this.on.grab();
        // The point keeps its distance from the pointer, so it does not jump when grabbed.
        gesture.offset = this.#toScreen(gesture.hit.xy).map((v, axis) => v - gesture.start[axis]);
      }
    }
    if (gesture?.kind === "pan") {
      this.pan(at[0] - gesture.last[0], at[1] - gesture.last[1]);
      gesture.last = at;
    } else if (this.dragging) {
      this.on.drag(this.inside(this.#toPicture(at.map((v, axis) => v + gesture.offset[axis]))));
    }
    this.#hover(at);
  }

  #release(event) {
    const { kind, primary, hit, start } = this.#gesture ?? {};
    const { sketch } = this;
    this.#gesture = null;
    if (kind === "click" && primary) {
      const xy = this.#toPicture(start);
      const own = hit?.object === sketch.active && hit.index === sketch.selected;
      if (hit && !own && !sketch.placing) {
        sketch.select(hit.index, hit.object);
        this.on.select();
      } else if (distance(xy, this.inside(xy)) < 0.1) this.on.click(this.inside(xy));
    }
    this.#hover(this.#at(event));
  }

  #hover(at) {
    this.#pointer = at;
    this.#inspecting = false;
    const over = at && !this.sketch.placing && this.#nearest(at);
    const held = { point: "none", pan: "pan" }[this.#gesture?.kind];
    this.#element.dataset.cursor = held ?? (over ? "grab" : "");
    this.render();
  }

  #drawMarks() {
    const { objects, active, selected, names } = this.sketch;
    const hovered = this.#pointer && !this.#gesture && this.#nearest(this.#pointer);
    const radius = names.length > MOST_NAMED ? 4.5 : 7;
    const tags = [];
    const groups = objects.map(({ points }, object) => {
      const at = points.map(({ xy }) => xy && this.#toScreen(xy));
      const group = svg("g", { class: object === active ? "active" : "other" });
      for (const [from, to] of this.edges.filter((ends) => ends.every((end) => at[end]))) {
        group.append(svg("line", { x1: at[from][0], y1: at[from][1], x2: at[to][0], y2: at[to][1] }));
      }
      points.forEach((point, index) => {
        const chosen = object === active && index === selected;
        const place = at[index] ?? (chosen && this.aim && this.#toScreen(this.aim));
        if (!place) return;
        const pointed = hovered?.object === object && hovered.index === index;
        group.append(mark(point, index, place, radius, chosen));
        if (chosen || pointed || (this.showsNames && object === active)) {
          tags.push({ name: names[index], at: place, gap: radius + (chosen ? 4 : 0), foremost: chosen || pointed });
        }
      });
      return group;
    });
    find("#marks").replaceChildren(...(this.bare ? [] : groups));
    find("#tags").replaceChildren(...(this.bare ? [] : nameTags(tags)));
  }

  #drawLoupe() {
    const loupe = find("#loupe");
    const aiming = this.sketch.placing && this.#pointer && this.#gesture?.kind !== "pan";
    const xy = this.dragging || this.#inspecting ? this.#focus : aiming && this.#toPicture(this.#pointer);
    const near = this.#view.zoom > Math.max(LOUPE * this.#whole(this.sketch).zoom, 1);
    loupe.hidden = !xy || near || distance(xy, this.inside(xy)) > 0.1;
    if (loupe.hidden) return;
    const [x, y] = this.#toScreen(xy);
    loupe.classList.toggle("left", x > this.#size[0] - 260 && y < 260);
    const context = loupe.firstElementChild.getContext("2d");
    const side = context.canvas.width;
    const zoom = (side / loupe.clientWidth) * LOUPE * this.#view.zoom;
    context.clearRect(0, 0, side, side);
    this.#tiles.draw(context, { zoom, x: side / 2 - (xy[0] + 0.5) * zoom, y: side / 2 - (xy[1] + 0.5) * zoom });
  }
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

const scaled = ({ zoom, x, y }, factor) => ({ zoom: zoom * factor, x: x * factor, y: y * factor });
