// The picture with its points: zooming, panning, the loupe, and what the pointer does.

import { clamp, find, freshContext, svg } from "./dom.js";
import { colourOf, mark, nameTags, objectTag, trail } from "./marks.js";
import { Tiles } from "./tiles.js";

const GRAB = 11;
const DRAG = 2.5;
const MOST_ZOOM = 48;
const MOST_NAMED = 20;
const LOUPE = 3.5;
const MARGIN = 12;
const DOUBLE_CLICK_MILLISECONDS = 500;

export class Stage {
  sketch = null;
  edges = [];
  individuals = [];
  /** While a video plays, a press on the picture only stops it. */
  playing = false;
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
  #clicked = null;
  #inspecting = false;
  #frame = null;
  #drawn = "";

  /** `on` has `grab(hit)`, `drag(xy)` and `drop()` for a point, `click(xy, hit)` and `interrupt()`. */
  constructor(tileSide, on) {
    Object.assign(this, { tileSide, on });
    const listen = (name, handle) => this.#element.addEventListener(name, (e) => this.sketch && handle(e));
    listen("pointerdown", (event) => this.#press(event));
    listen("pointermove", (event) => this.#move(event));
    listen("pointerup", (event) => this.#release(event));
    listen("pointercancel", () => {
      if (this.dragging) this.on.drop();
      this.#gesture = null;
    });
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
    const view = this.#keepsView(sketch) ? this.#view : this.#framingOf(sketch);
    await tiles.load(scaled(view, devicePixelRatio), ...sides);
    return () => this.show(sketch, tiles);
  }

  /** `pixels` has `draw(context, view)`. */
  show(sketch, pixels) {
    const keepsView = this.#keepsView(sketch);
    Object.assign(this, { sketch, aim: null });
    this.#tiles = pixels;
    this.#gesture = this.#clicked = null;
    this.#inspecting = false;
    if (!keepsView) this.frame(this.#framing);
    this.#repaint();
  }

  /** The screen's pixels to one of the picture's. */
  get zoom() {
    return this.#view.zoom;
  }

  /** Fill the view with some objects and their surroundings, until it is next framed. */
  closeIn(objects) {
    const view = this.#around(objects, 0.6);
    if (view) Object.assign(this.#view, view.zoom > this.#whole(this.sketch).zoom ? view : this.#whole(this.sketch));
    this.#framed = false;
    this.render();
  }

  get dragging() {
    return this.#gesture?.kind === "point";
  }

  /** Picture pixels for one press of an arrow key: one, unless that would not show. */
  get step() {
    return Math.max(Math.round(1 / this.#view.zoom), 1);
  }

  get showsNames() {
    return this.named ?? (this.sketch.names.length <= MOST_NAMED && !this.sketch.tracked);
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
    const { point } = this.sketch;
    return point ? (point.xy ?? this.aim) : null;
  }

  #whole(sketch) {
    return this.#showing([0, 0], sketch.picture.size);
  }

  /** A video's frames keep a view that the user has set. */
  #keepsView(sketch) {
    return sketch.tracked && !this.#framed;
  }

  #framingOf(sketch) {
    const objects = sketch.tracked ? sketch.objects : [sketch.object];
    return (this.#framing === "object" && this.#around(objects, sketch.tracked ? 0.6 : 0.15)) || this.#whole(sketch);
  }

  #around(objects, share) {
    const placed = objects.flatMap(({ points }) => points.map((point) => point.xy)).filter(Boolean);
    if (placed.length < 2) return null;
    const corner = (pick) => [0, 1].map((axis) => pick(...placed.map((xy) => xy[axis] + 0.5)));
    const [low, high] = [corner(Math.min), corner(Math.max)];
    const room = share * Math.max(high[0] - low[0], high[1] - low[1]) + 8;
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
    if (this.playing) return this.on.interrupt();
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
        this.on.grab(gesture.hit);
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
    this.#gesture = null;
    if (kind === "point") this.on.drop();
    if (kind === "click" && primary) {
      const last = this.#clicked;
      const double = last && event.timeStamp - last.time < DOUBLE_CLICK_MILLISECONDS && distance(start, last.at) < DRAG;
      this.#clicked = { time: event.timeStamp, at: start };
      const xy = this.#toPicture(start);
      if (!double) this.on.click(distance(xy, this.inside(xy)) < 0.1 ? this.inside(xy) : null, hit || null);
    }
    this.#hover(this.#at(event));
  }

  #hover(at) {
    this.#pointer = at;
    this.#inspecting = false;
    const over = at && this.sketch.mode !== "placing" && this.#nearest(at);
    const held = { point: "none", pan: "pan" }[this.#gesture?.kind];
    this.#element.dataset.cursor = held ?? (over ? "grab" : "");
    this.render();
  }

  #drawMarks() {
    const { objects, selected, names, picture, tracked } = this.sketch;
    const active = this.playing ? null : this.sketch.active;
    const hovered = this.#pointer && !this.#gesture && !this.playing && this.#nearest(this.#pointer);
    const radius = names.length > MOST_NAMED || tracked ? 4.5 : 7;
    const distinct = tracked || objects.length > 1;
    const [tags, objectTags] = [[], []];
    const places = objects.map(({ points }) => points.map(({ xy }) => xy && this.#toScreen(xy)));
    const everyone = places.flat().filter(Boolean);
    const groups = objects.map(({ points, identity }, object) => {
      const at = places[object];
      const group = svg("g", { class: object === active ? "active" : "other" });
      const colour = colourOf(identity, object, this.individuals);
      if (distinct) group.style.setProperty("--object", colour);
      if ((objects.length > 1 || identity) && at.some(Boolean)) {
        objectTags.push(objectTag(identity ?? `Object ${object + 1}`, at.filter(Boolean), everyone, colour, object === active));
      }
      for (const [from, to] of this.edges.filter((ends) => ends.every((end) => at[end]))) {
        const ends = { x1: at[from][0], y1: at[from][1], x2: at[to][0], y2: at[to][1] };
        group.append(svg("line", { ...ends, class: "shade" }), svg("line", ends));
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
    const trails = (picture.trails ?? []).map(({ identity, xy }) =>
      trail(xy.map((at) => this.#toScreen(at)), colourOf(identity, 0, this.individuals)),
    );
    find("#marks").replaceChildren(...(this.bare ? [] : [...trails, ...groups]));
    find("#tags").replaceChildren(...(this.bare ? [] : [...nameTags(tags), ...objectTags]));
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
