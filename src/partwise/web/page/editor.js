// Editing the open sketch: what clicks, drags and keys do to its points and objects.

import { toast } from "./dom.js";
import { post } from "./server.js";
import { kindOf } from "./sketch.js";
import { Stage } from "./stage.js";

/** In the screen's pixels: a click this near a point is on it, or else is meant for it. */
const ON_POINT = 3;
const NEAR_POINT = 25;

export class Editor {
  /** Set while an action waits for a second point: `{ prompt, take({ object, index }) }`. */
  picking = null;
  #asking = false;
  #askAgain = false;
  #nudged = null;
  #interrupted = null;

  /** `on` has `render()`, `unnamed()` for when there are no parts yet, and the stage's `interrupt()`. */
  constructor(tileSide, on) {
    this.on = on;
    this.stage = new Stage(tileSide, {
      grab: (hit) => this.#grab(hit),
      drag: (xy) => this.#drag(xy),
      drop: () => this.#drop(),
      click: (xy, hit) => this.#click(xy, hit),
      interrupt: on.interrupt,
    });
  }

  get sketch() {
    return this.stage.sketch;
  }

  select(index, object = this.sketch.active) {
    if (this.picking && index !== null) return this.#pick({ object, index });
    this.picking = null;
    this.sketch.select(index, object);
    this.stage.inspect();
    this.on.render();
  }

  selectBy(step) {
    const { selected, points } = this.sketch;
    const from = selected ?? (step > 0 ? -1 : 0);
    if (!points.length) return;
    // While a second point is wanted, these keys choose it and the first key again takes it.
    this.sketch.select((from + step + points.length) % points.length);
    this.stage.inspect();
    this.on.render();
  }

  /** The least sure of the predicted points, and then the next least. */
  selectWeakest() {
    const { points, selected } = this.sketch;
    const order = [...points.keys()]
      .filter((index) => !points[index].pinned && kindOf(points[index]) !== "hidden")
      .sort((a, b) => points[a].confidence - points[b].confidence);
    if (order.length) this.select(order[(order.indexOf(selected) + 1) % order.length]);
  }

  selectObject(object) {
    if (this.picking?.ofObjects) return this.#pick({ object });
    this.picking = null;
    this.sketch.highlight(null, object);
    if (this.sketch.gap?.object === object) this.sketch.selectGap();
    this.fill();
  }

  nextObject() {
    const { active, objects } = this.sketch;
    if (!objects.length) return;
    if (!this.picking?.ofObjects) return this.selectObject((active + 1) % objects.length);
    this.sketch.highlight(null, (active + 1) % objects.length);
    this.on.render();
  }

  /** Pin the selected point where it is, or where the arrow keys have aimed. */
  pinHere() {
    const xy = this.sketch.point?.xy ?? this.stage.aim;
    if (!xy && this.sketch.point) return toast("Aim with the arrow keys first.");
    this.#place(xy);
  }

  /** Move the selected point, or the aim if it has no position, or else the picture. */
  nudge(dx, dy, far) {
    const { sketch, stage } = this;
    const { point } = sketch;
    if (!point) return stage.pan(-dx * (far ? 240 : 60), -dy * (far ? 240 : 60));
    const [x, y] = point.xy ?? stage.aim ?? stage.centre.map(Math.round);
    const step = stage.step * (far ? 10 : 1);
    const xy = stage.inside([x + dx * step, y + dy * step]);
    if (point.xy) {
      if (this.#nudged !== point) this.remember();
      this.#nudged = point;
      sketch.pin(xy);
      if (sketch.mode === "moving") sketch.mode = null;
      this.changed();
    } else stage.aim = xy;
    stage.inspect();
  }

  hide() {
    this.#edit((sketch) => {
      sketch.toggleHidden();
      sketch.advance();
    });
  }

  unpin() {
    this.#edit((sketch) => sketch.unpin());
  }

  /** The pairs that the audit names, or the only two, or else the selected point and one more. */
  swapPoints() {
    const { sketch } = this;
    const swap = (pairs) => {
      this.remember();
      pairs.forEach((pair) => sketch.swap(...pair));
      this.changed();
    };
    const { suspect } = sketch;
    const reviewing = suspect?.swaps?.length && !sketch.edited && !sketch.mode && sketch.active === (suspect.object ?? 0);
    if (reviewing && !this.picking) return swap(suspect.swaps.map((pair) => pair.map((name) => sketch.names.indexOf(name))));
    if (sketch.points.length === 2) return swap([[0, 1]]);
    this.withSecondPoint("swap with", (first, second) => swap([[first, second]]));
  }

  /** Ask for another point of the object. Called again meanwhile, it takes the selected one. */
  withSecondPoint(purpose, use) {
    const { selected, active, names } = this.sketch;
    if (selected === null) return toast("Select a point first: click it, or press N.");
    if (this.picking?.purpose === purpose) return this.#pick({ object: active, index: selected });
    const take = ({ object, index }) => {
      if (object !== active) toast("That point is another object's.");
      else if (index !== selected) {
        this.sketch.highlight(index);
        use(selected, index);
      }
    };
    this.picking = { purpose, take, prompt: `Click the point to ${purpose} ${names[selected]}.` };
    this.on.render();
  }

  /** Likewise for another object. */
  withSecondObject(prompt, use) {
    const { active } = this.sketch;
    if (this.picking?.ofObjects) return this.#pick({ object: active });
    this.picking = { ofObjects: true, prompt, take: ({ object }) => object !== active && use(active, object) };
    this.on.render();
  }

  identify(identity) {
    this.remember();
    this.sketch.identify(identity);
    this.on.render();
  }

  travel(direction) {
    if (this.stage.dragging) return;
    this.sketch[direction]();
    this.#nudged = this.picking = null;
    this.fill();
  }

  addObject(guess) {
    this.remember();
    this.sketch.addObject(guess);
    this.on.render();
  }

  removeObject() {
    this.remember();
    this.sketch.removeObject();
    this.on.render();
  }

  /** Whether every point is dealt with. If not, the first that is not is asked for. */
  requireComplete() {
    const { sketch } = this;
    if (sketch.gap) {
      sketch.selectGap();
      this.on.render();
      toast(`Click ${sketch.names[sketch.selected]} first, or press H if it is hidden.`);
      return false;
    }
    // What is saved is what was on the screen, not a prediction that is still on its way.
    sketch.epoch++;
    this.#askAgain = false;
    return true;
  }

  remember() {
    this.#nudged = this.picking = null;
    this.sketch.remember();
  }

  /** Predict any points that have no position, and leave the rest as the user has seen them. */
  fill() {
    if (this.sketch.gap?.object === this.sketch.active) this.changed();
    else this.on.render();
  }

  /** Show the change now, then predict the other points, with one request at a time. */
  async changed() {
    this.on.render();
    this.#askAgain = true;
    if (this.#asking) return;
    this.#asking = true;
    try {
      while (this.#askAgain) {
        this.#askAgain = false;
        const { sketch } = this;
        const { epoch } = sketch;
        if (sketch.tracked || !sketch.needsPrediction) continue;
        const { guess } = await post(`pictures/${sketch.picture.number}/predict`, sketch.predictRequest);
        if (sketch.epoch === epoch) sketch.follow(guess);
        this.on.render();
      }
    } catch (error) {
      toast(error.message);
    } finally {
      this.#asking = false;
    }
  }

  /** `xy` is null beside the picture, and `hit` is the point under the pointer, if there is one. */
  #click(xy, hit) {
    const { sketch } = this;
    const { mode, point } = sketch;
    if (!sketch.names.length) return this.on.unnamed();
    if (this.picking) return hit ? this.#pick(hit) : toast(this.picking.prompt);
    const own = hit?.object === sketch.active && hit.index === sketch.selected;
    const near = (at) => !at || (xy && Math.hypot(at[0] - xy[0], at[1] - xy[1]) * this.stage.zoom < NEAR_POINT);
    const forSelected = mode === "placing" ? near(point.xy) : own && mode !== null;
    if (hit && !forSelected) {
      // Someone who was placing points may click on without looking, so that click must move nothing.
      if (mode === "placing") sketch.highlight(hit.index, hit.object);
      else sketch.select(hit.index, hit.object);
      return this.on.render();
    }
    if (!xy) return;
    if (hit && !own && hit.gap < ON_POINT && sketch.objects[hit.object].points[hit.index].pinned) {
      return toast(`${sketch.names[hit.index]} is there already. Drag it to move it, or zoom in to place another so close.`);
    }
    if (mode === null && point) sketch.resume();
    if (sketch.mode === null) return toast("To move a point, drag it, or click it and then where it belongs.");
    this.#place(xy);
  }

  #pick(hit) {
    const { take } = this.picking;
    this.picking = null;
    take(hit);
    this.on.render();
  }

  #place(xy) {
    if (!this.sketch.names.length) return this.on.unnamed();
    this.#edit((sketch) => {
      const { placing } = sketch;
      sketch.pin(xy);
      if (placing) sketch.advance();
      else sketch.resume();
    });
  }

  #grab({ index, object }) {
    const { sketch } = this;
    this.#interrupted = object === sketch.active ? sketch.selected : null;
    this.remember();
    sketch.highlight(index, object);
  }

  #drag(xy) {
    if (!this.sketch.point) return;
    this.sketch.pin(xy);
    this.changed();
  }

  #drop() {
    this.sketch.resume(this.#interrupted);
    this.on.render();
  }

  #edit(change) {
    if (!this.sketch.point) return toast("Select a point first: click it, or press N.");
    this.remember();
    change(this.sketch);
    this.changed();
  }
}
