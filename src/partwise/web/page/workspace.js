// What labelling and proofreading share: the open picture, moving between pictures, and the status.

import { showFinish } from "./dialogs.js";
import { clamp, find, toast } from "./dom.js";
import { Editor } from "./editor.js";
import { editParts } from "./naming.js";
import { enable, showPlace, showSketch, showStatus } from "./panels.js";
import { get, post, Refusal } from "./server.js";
import { Sketch } from "./sketch.js";
import { drawTimeline } from "./timeline.js";

/** Nobody has looked at a picture in less time than this. */
const GLANCE_MILLISECONDS = 700;

/** A subclass adds `start`, `accept`, `review`, `suspects`, `takeBack`, `repeat` and the objects' actions. */
export class Workspace {
  status = null;
  /** Edits that were left without being accepted, by picture. They last as long as the tab. */
  unfinished = new Map();
  #visited = [];
  #turning = false;
  #polls = 0;

  constructor(setup) {
    this.setup = setup;
    this.editor = new Editor(setup.tile, {
      render: () => this.render(),
      unnamed: () => this.editParts(),
      interrupt: () => this.pause(),
    });
    this.stage = this.editor.stage;
  }

  get sketch() {
    return this.stage.sketch;
  }

  get number() {
    return this.sketch?.picture.number;
  }

  /** The pictures whose edits would be lost with the tab, unless the user skipped them. */
  get unaccepted() {
    const sketches = [this.sketch, ...this.unfinished.values()];
    return sketches.filter((sketch) => sketch?.edited && !sketch.skipped).map(({ picture }) => picture);
  }

  /** Whether one picture is giving way to another, when an edit would be lost. */
  get turning() {
    return this.#turning;
  }

  /** Whether a key came so soon after the points appeared that it was meant for the picture before. */
  get unseen() {
    const early = performance.now() - this.sketch.appeared < GLANCE_MILLISECONDS;
    if (early) toast("This has only just appeared. Look at it, then press again.");
    return early;
  }

  render() {
    const { sketch, status } = this;
    if (sketch) {
      showSketch(sketch, status.individuals, this.editor.picking);
      showPlace(sketch.picture, this.setup.pictures);
      enable({ back: this.#visited.length, undo: sketch.edited || this.canTakeBack, redo: sketch.canRedo || this.canRepeat });
    }
    showFinish(status.finish, this.unaccepted);
    drawTimeline(status, this.setup.pictures, this.number, this.lanes);
    this.stage.render();
  }

  async poll() {
    const poll = ++this.#polls;
    const status = await get(this.sketch ? `status?showing=${this.number}` : "status");
    if (poll !== this.#polls && this.status) return;
    const earlier = this.status;
    this.status = status;
    Object.assign(this.stage, { edges: status.edges, individuals: status.individuals });
    showStatus(status);
    if (this.sketch?.reshape(status)) this.editor.fill();
    await this.onStatus(status, earlier);
    this.render();
  }

  async editParts() {
    await editParts();
    await this.poll();
  }

  join() {
    const { names } = this.sketch;
    this.editor.withSecondPoint("join to", (...ends) =>
      this.turn(async () => {
        await post("join", { ends: ends.map((end) => names[end]) });
        await this.poll();
      }),
    );
  }

  /** The open picture's edits come first, and then what was saved. A held key stops at that. */
  undo(held) {
    if (this.sketch.edited) this.editor.travel("undo");
    else if (!held && this.canTakeBack) return this.turn(() => this.takeBack());
  }

  redo(held) {
    if (this.sketch.canRedo) this.editor.travel("redo");
    else if (!held && this.canRepeat) return this.repeat();
  }

  pause() {}

  open(number) {
    return this.turn(() => this.show(clamp(number, 0, this.setup.pictures - 1)));
  }

  /** The neighbouring picture in file order, passing over any that cannot be read. */
  step(direction) {
    return this.turn(async () => {
      for (let n = this.number + direction; n >= 0 && n < this.setup.pictures; n += direction) {
        try {
          return await this.show(n);
        } catch (error) {
          if (!error.refused) throw error;
          await this.poll(); // This fails too if the cause is not the picture.
          toast(error.message);
        }
      }
    });
  }

  back() {
    return this.turn(async () => {
      if (this.#visited.length) await this.show(this.#visited.at(-1), { back: true });
    });
  }

  load(number) {
    return get(`pictures/${number}`);
  }

  /** Open a picture, or a `sketch` of it. The open one's edits are kept unless they are `done` with. */
  async show(number, { done = false, back = false, sketch = null } = {}) {
    const previous = this.sketch;
    const keep = previous?.edited && !done;
    sketch ??= keep && number === this.number ? previous : this.unfinished.get(number);
    sketch?.reshape(this.status);
    sketch ??= new Sketch(await this.load(number));
    const reveal = await this.stage.prepare(sketch);
    if (keep) this.unfinished.set(this.number, previous);
    reveal();
    this.unfinished.delete(number);
    sketch.skipped = false;
    this.editor.picking = null;
    if (back) this.#visited.pop();
    else if (previous && previous.picture.number !== number) this.#visited.push(previous.picture.number);
    this.editor.fill();
    this.poll().catch(() => {}); // The regular poll says when the server has gone.
  }

  /** One at a time, with the picture out of reach meanwhile. */
  async turn(job) {
    if (this.#turning || this.stage.dragging) return;
    const slow = setTimeout(() => find("#stage").classList.add("slow"), 250);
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
      this.render();
    }
  }
}
