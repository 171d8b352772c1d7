// What the user's actions do: editing the open sketch, and moving between pictures.

import { ask, askForNames, showFinish } from "./dialogs.js";
import { clamp, find, toast } from "./dom.js";
import { showSketch, showStatus } from "./panels.js";
import { get, post, Refusal } from "./server.js";
import { kindOf, Sketch } from "./sketch.js";
import { Stage } from "./stage.js";

export class Editor {
  status = null;
  /** Edits that were left without being accepted, by picture. They last as long as the tab. */
  #unfinished = new Map();
  #visited = [];
  #turning = false;
  #asking = false;
  #askAgain = false;
  #nudged = null;
  #polls = 0;
  #warmed = null;

  constructor(setup) {
    this.setup = setup;
    this.stage = new Stage(setup.tile, {
      grab: () => this.#remember(),
      drag: (xy) => this.#drag(xy),
      click: (xy) => this.place(xy),
      select: () => this.render(),
    });
  }

  get sketch() {
    return this.stage.sketch;
  }

  get number() {
    return this.sketch?.picture.number;
  }

  get unsaved() {
    return this.sketch?.edited || this.#unfinished.size > 0;
  }

  /** Whether one picture is giving way to another, when an edit would be lost. */
  get turning() {
    return this.#turning;
  }

  render() {
    if (this.sketch) showSketch(this.sketch);
    this.stage.render();
  }

  async poll() {
    const poll = ++this.#polls;
    const status = await get(this.sketch ? `status?showing=${this.number}` : "status");
    if (poll !== this.#polls && this.status) return;
    const learned = status.learnedFrom !== this.status?.learnedFrom;
    this.status = status;
    this.stage.edges = status.edges;
    showStatus(status, this.setup.pictures, this.number);
    showFinish(status.finish);
    if (!this.sketch) return;
    // A newer model fills gaps, but never moves points that the user may just have checked.
    if (this.#renamed(this.sketch) || (learned && this.sketch.gap)) this.#changed();
    if (status.upcoming !== null && status.upcoming !== this.#warmed && !this.#turning) {
      this.#warmed = status.upcoming;
      get(`pictures/${status.upcoming}`).catch(() => {}); // It is reported if its turn comes.
    }
  }

  async name() {
    await askForNames(this.status.names);
    await this.poll();
  }

  // Editing

  select(index, object) {
    this.sketch.select(index, object);
    this.stage.inspect();
    this.render();
  }

  selectBy(step) {
    const { selected, points } = this.sketch;
    const from = selected ?? (step > 0 ? -1 : 0);
    if (points.length) this.select((from + step + points.length) % points.length);
  }

  /** The least sure of the predicted points, and then the next least. */
  selectWeakest() {
    const { points, selected } = this.sketch;
    const order = [...points.keys()]
      .filter((index) => !points[index].pinned && kindOf(points[index]) !== "hidden")
      .sort((a, b) => points[a].confidence - points[b].confidence);
    if (order.length) this.select(order[(order.indexOf(selected) + 1) % order.length]);
  }

  place(xy) {
    if (!this.sketch.names.length) return this.name();
    this.#edit((sketch) => {
      sketch.pin(xy);
      sketch.advance();
    });
  }

  /** Pin the selected point where it is, or where the arrow keys have aimed. */
  pinHere() {
    const xy = this.sketch.points[this.sketch.selected]?.xy ?? this.stage.aim;
    if (!xy && this.sketch.selected !== null) return toast("Aim with the arrow keys first.");
    this.place(xy);
  }

  /** Move the selected point, or the aim if it has no position, or else the picture. */
  nudge(dx, dy, far) {
    const { sketch, stage } = this;
    if (sketch.selected === null) return stage.pan(-dx * (far ? 240 : 60), -dy * (far ? 240 : 60));
    const point = sketch.points[sketch.selected];
    const [x, y] = point.xy ?? stage.aim ?? stage.centre.map(Math.round);
    const step = stage.step * (far ? 10 : 1);
    const xy = stage.inside([x + dx * step, y + dy * step]);
    if (point.xy) {
      if (this.#nudged !== point) this.#remember();
      this.#nudged = point;
      sketch.pin(xy);
      this.#changed();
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

  travel(direction) {
    if (this.stage.dragging) return;
    this.sketch[direction]();
    this.#nudged = null;
    if (this.sketch.gap) this.#changed();
    else this.render();
  }

  addObject() {
    if (!this.sketch.names.length) return this.name();
    return this.#turn(async () => {
      const { guess } = await post(`pictures/${this.number}/predict`, { others: this.sketch.label });
      this.#remember();
      this.sketch.addObject(guess);
      this.render();
    });
  }

  nextObject() {
    this.select(null, (this.sketch.active + 1) % this.sketch.objects.length);
    if (this.sketch.gap) this.#changed();
  }

  async removeObject() {
    const { objects, picture } = this.sketch;
    if (objects.length > 1) {
      this.#remember();
      this.sketch.removeObject();
      return this.render();
    }
    if (!picture.revision) return toast("This is the only object. Press S to skip the picture.");
    const answers = { no: "Keep it", yes: "Remove the label" };
    if ((await ask("Remove this label?", "The picture will count as skipped.", answers)) !== "yes") return;
    await this.#turn(async () => {
      await post(`pictures/${picture.number}/remove`, { revision: picture.revision });
      await this.#goOn();
    });
  }

  // Moving between pictures

  accept() {
    const { sketch } = this;
    if (!sketch.names.length) return this.name();
    if (sketch.gap) {
      sketch.selectGap();
      this.render();
      return toast(`Click ${sketch.names[sketch.selected]} first, or press H if it is hidden.`);
    }
    return this.#turn(async () => {
      // What is saved is what was on the screen, not a prediction that is still on its way.
      sketch.epoch++;
      this.#askAgain = false;
      const { number, revision } = sketch.picture;
      const label = { objects: sketch.label, names: sketch.names };
      const save = (revision) => post(`pictures/${number}/accept`, { ...label, revision });
      try {
        await save(revision);
      } catch (error) {
        const latest = error.conflict && (await get(`pictures/${number}`)).revision;
        if (latest === false || latest === revision) throw error;
        const choice = await ask(
          "This label has changed",
          "Another tab or program saved this picture after you opened it. Yours has not been saved.",
          { theirs: "Show the other", mine: "Replace it with mine" },
        );
        if (choice === "theirs") await this.#show(number, { discard: true });
        if (choice !== "mine") return;
        await save(latest);
      }
      await this.#goOn();
    });
  }

  skip() {
    return this.#turn(async () => {
      await post(`pictures/${this.number}/skip`);
      await this.#goOn();
    });
  }

  start() {
    return this.#turn(async () => this.#show((await get("next")).number ?? this.status.labelled[0] ?? 0));
  }

  open(number) {
    return this.#turn(() => this.#show(clamp(number, 0, this.setup.pictures - 1)));
  }

  /** The neighbouring picture in file order, passing over any that cannot be read. */
  step(direction) {
    return this.#turn(async () => {
      for (let n = this.number + direction; n >= 0 && n < this.setup.pictures; n += direction) {
        try {
          return await this.#show(n);
        } catch (error) {
          if (!error.refused) throw error;
          toast(error.message);
        }
      }
    });
  }

  back() {
    return this.#turn(async () => {
      if (this.#visited.length) await this.#show(this.#visited.pop(), { back: true });
    });
  }

  async review(suspect) {
    if (!suspect) return toast("No label is suspect.");
    const { number, parts } = suspect;
    await this.open(number);
    if (this.number === number && this.sketch.names.includes(parts[0])) {
      this.select(this.sketch.names.indexOf(parts[0]));
    }
  }

  async #goOn() {
    const { number } = await get(`next?after=${this.number}`);
    await this.#show(number ?? this.number, { discard: true });
    if (number === null) toast("Every picture is labelled or skipped.");
  }

  async #show(number, { discard = false, back = false } = {}) {
    const previous = this.sketch;
    if (previous && discard) this.#unfinished.delete(this.number);
    else if (previous?.edited) this.#unfinished.set(this.number, previous);
    const picture = await get(`pictures/${number}`);
    const sketch = this.#unfinished.get(number) ?? new Sketch(picture);
    (await this.stage.prepare(sketch))();
    this.#unfinished.delete(number);
    if (previous && !back && previous.picture.number !== number) this.#visited.push(previous.picture.number);
    if (sketch.gap) this.#changed();
    this.render();
    this.poll().catch(() => {}); // The regular poll says when the server has gone.
  }

  /** One at a time, so that a second press of Enter cannot accept a picture that nobody saw. */
  async #turn(job) {
    if (this.#turning || this.stage.dragging) return;
    const slow = setTimeout(() => find("#stage").classList.add("slow"), 150);
    this.#turning = find("#stage").inert = true;
    try {
      await job();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      toast(error.message);
    } finally {
      clearTimeout(slow);
      find("#stage").classList.remove("slow");
      this.#turning = find("#stage").inert = false;
    }
  }

  #renamed(sketch) {
    const same = JSON.stringify(sketch.names) === JSON.stringify(this.status.names);
    if (!same) sketch.rename(this.status.names);
    return !same;
  }

  #remember() {
    this.#nudged = null;
    this.sketch.remember();
  }

  #drag(xy) {
    if (this.sketch.selected === null) return;
    this.sketch.pin(xy);
    this.#changed();
  }

  #edit(change) {
    if (this.sketch.selected === null) return toast("Select a point first: click it, or press N.");
    this.#remember();
    change(this.sketch);
    this.#changed();
  }

  /** Show the change now, then predict the other points, with one request at a time. */
  async #changed() {
    this.render();
    this.#askAgain = true;
    if (this.#asking) return;
    this.#asking = true;
    try {
      while (this.#askAgain) {
        this.#askAgain = false;
        const { sketch } = this;
        const { epoch } = sketch;
        if (sketch.points.every((point) => point.pinned)) continue;
        const { guess } = await post(`pictures/${this.number}/predict`, sketch.predictRequest);
        if (sketch.epoch === epoch) sketch.follow(guess);
        this.render();
      }
    } catch (error) {
      toast(error.message);
    } finally {
      this.#asking = false;
    }
  }
}
