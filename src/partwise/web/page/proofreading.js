// Proofreading a video's tracks: going to the doubtful places, and mending them.

import { askForName, formatOptions } from "./dialogs.js";
import { find, toast } from "./dom.js";
import { showSuspects } from "./panels.js";
import { play } from "./player.js";
import { get, post } from "./server.js";
import { Workspace } from "./workspace.js";

export class Proofreading extends Workspace {
  /** The server's overview of the tracks. */
  #tracks = null;
  #playing = null;
  #worstFirst = false;

  get suspects() {
    return this.#tracks.worst;
  }

  get lanes() {
    return this.#tracks?.lanes;
  }

  get canTakeBack() {
    return this.#tracks.steps > 0;
  }

  get canRepeat() {
    return this.#tracks.undone > 0;
  }

  async onStatus({ tracksVersion }) {
    if (tracksVersion === this.#tracks?.version) return;
    await this.#refresh();
    const stale = this.sketch && this.sketch.picture.version !== this.#tracks.version;
    if (stale && !this.sketch.edited && !this.#playing) await this.open(this.number);
  }

  start() {
    const select = find("#saving select");
    select.append(...formatOptions(this.setup.formats));
    select.value = this.#tracks.format;
    find("#saving code").textContent = this.#tracks.folder;
    find("#saving form").onsubmit = (event) => {
      event.preventDefault();
      this.#save(select.value);
    };
    return this.open(0);
  }

  async load(number) {
    const [picture, frame] = await Promise.all([super.load(number), get(`tracks/frames/${number}`)]);
    return { ...picture, ...frame };
  }

  /** The object that was active stays so from frame to frame, unless another is in doubt. */
  async show(number, { doubt, ...options } = {}) {
    const identity = this.sketch?.object?.identity;
    await super.show(number, options);
    const { sketch } = this;
    sketch.suspect = doubt ?? sketch.picture.doubts[0] ?? null;
    if (sketch.edited) return;
    const wanted = doubt?.names.find((name) => sketch.objects.some((one) => one.identity === name)) ?? identity;
    const object = sketch.objects.findIndex((one) => one.identity === wanted);
    sketch.highlight(object < 0 ? null : (doubt?.point ?? null), Math.max(object, 0));
    if (!doubt) return;
    const named = sketch.objects.filter((one) => doubt.names.includes(one.identity));
    if (named.length) this.stage.closeIn(doubt.identity && sketch.objects.length === 2 ? sketch.objects : named);
    else this.stage.frame("picture");
    sketch.appeared = performance.now();
  }

  togglePlaying() {
    if (this.#playing) return this.pause();
    if (this.sketch.edited) return toast("Accept this correction with Enter first, or undo it with Z.");
    this.#playing = this.#play();
  }

  /** Resolves once the frame that was showing is open for editing. */
  pause() {
    this.stage.playing = false;
    return this.#playing;
  }

  nextDoubt(backwards) {
    this.#worstFirst = false;
    return this.turn(() => this.#goOn(backwards));
  }

  review(doubt) {
    this.#worstFirst = true;
    return this.turn(() => this.#goTo(doubt));
  }

  /** Keep a correction. Without one, say that the doubtful place is right, and go on to the next. */
  accept() {
    const { sketch } = this;
    if (sketch.edited) {
      if (!this.editor.requireComplete()) return;
      return this.turn(async () => {
        const confidence = ({ points }) => points.map((point) => point.confidence ?? 1);
        const objects = sketch.label.map((one, index) => ({ ...one, confidence: confidence(sketch.objects[index]) }));
        await this.#send("correct", { objects });
        await this.show(this.number, { done: true });
        this.sketch.appeared = performance.now();
      });
    }
    if (this.unseen) return;
    if (!sketch.suspect) return toast("Nothing is in doubt here. D goes to the next doubtful place.");
    return this.turn(async () => {
      await this.#send("check", { place: sketch.suspect.place });
      await this.show(this.number);
      await this.#goOn(false);
    });
  }

  /** The two that are in doubt, or the only two, or else the active one and one more. */
  swapIdentities() {
    const { objects, object, suspect } = this.sketch;
    const names = this.#tracks.names.filter(Boolean);
    if (names.length < 2) return toast("There is only one track.");
    if (names.length === 2) return this.#swap(names);
    const pair = suspect?.names.length === 2 && suspect.names.includes(object?.identity);
    if (pair && !this.editor.picking) return this.#swap(suspect.names);
    if (objects.length < 2) return toast("Choose the name that it should have under Objects.");
    this.editor.withSecondObject(`Click the object to swap with ${object.identity} from here on.`, (...both) =>
      this.#swap(both.map((index) => objects[index].identity)),
    );
  }

  /** Give the object another track's name from here on or, with undefined, rename its track. */
  async identify(identity) {
    const { object } = this.sketch;
    const renaming = identity === undefined;
    if (renaming) identity = await askForName(object.added ? "Name this object" : "Rename this track throughout");
    if (identity && object.added) this.editor.identify(identity);
    else if (identity && !renaming && this.#tracks.names.includes(identity)) await this.#swap([object.identity, identity]);
    else if (identity) await this.#change("rename", { old: object.identity, new: identity });
    this.render();
  }

  /** It belongs to a track that this frame lacks, if there is one. */
  addObject() {
    const present = this.sketch.objects.map(({ identity }) => identity);
    const missing = this.sketch.picture.doubts.flatMap(({ names }) => names);
    const identity = [...missing, ...this.#tracks.names].find((name) => !present.includes(name));
    this.editor.addObject(null);
    this.sketch.object.identity = identity ?? null;
    this.render();
  }

  removeObject() {
    if (this.sketch.objects.length) this.editor.removeObject();
  }

  async takeBack() {
    await this.#travel("undo", "Took back the last step.");
  }

  repeat() {
    return this.turn(() => this.#travel("redo", "Made that step again."));
  }

  offerSaving() {
    const left = this.unaccepted.map(({ number }) => number).join(", ");
    find("#saving .problem").textContent = left && `Your edits to frame ${left} are not accepted, so they would be left out.`;
    find("#saving").showModal();
  }

  async #play() {
    const last = this.setup.pictures - 1;
    if (this.number === last) await this.open(0);
    this.stage.playing = true;
    find("#play").textContent = "Pause";
    await play(this.stage, this.#tracks.rate, last, () => this.render()).catch((error) => toast(error.message));
    this.stage.playing = false;
    await this.open(this.number);
    find("#play").textContent = "Play";
    this.#playing = null;
  }

  async #goOn(backwards) {
    const next = `tracks/next?after=${this.number}&backwards=${backwards}`;
    await this.#goTo(this.#worstFirst ? this.suspects[0] : await get(next));
  }

  async #goTo(doubt) {
    if (doubt) await this.show(doubt.number, { doubt });
    else toast("No doubtful place is left.");
  }

  #swap(names) {
    return this.#change("swap", { names }, `Swapped ${names.join(" and ")} from frame ${this.number} on. Z undoes it.`);
  }

  /** Edits that are not accepted hold the old names, so none may be waiting. */
  #change(step, content, words) {
    const [waiting] = this.unaccepted;
    if (waiting) return toast(`Accept or undo your edits to frame ${waiting.number} first.`);
    return this.turn(async () => {
      await this.#send(step, content);
      await this.show(this.number);
      if (words) toast(words);
    });
  }

  async #travel(step, words) {
    const [waiting] = this.unaccepted;
    if (waiting) return toast(`Accept or undo your edits to frame ${waiting.number} first.`);
    const { frame } = await this.#send(step);
    await this.show(frame);
    toast(words);
  }

  /** A refusal because another tab has changed the tracks leaves any edits here in place. */
  async #send(step, content = {}) {
    const { picture } = this.sketch;
    const answer = await post(`tracks/${step}`, { ...content, frame: picture.number, version: picture.version }).catch((error) => {
      if (error.conflict) picture.version = this.#tracks.version;
      throw error;
    });
    await this.#refresh();
    for (const { picture: other } of this.unfinished.values()) other.version = this.#tracks.version;
    return answer;
  }

  async #save(format) {
    const [button, problem] = [find("#saving .primary"), find("#saving .problem")];
    Object.assign(button, { disabled: true, textContent: "Saving…" });
    await post("tracks/save", { format }).then(
      () => this.#refresh(),
      (error) => (problem.textContent = error.message),
    );
    Object.assign(button, { disabled: false, textContent: "Save" });
    find("#saving [data-close]").focus();
  }

  async #refresh() {
    const { worst, count, changes, saved } = (this.#tracks = await get("tracks"));
    const more = count > worst.length ? `The worst ${worst.length} of ${count.toLocaleString("en")}. ` : "";
    showSuspects(worst, count ? `${more}Mend a place, or press Enter there, to clear it.` : "Nothing looks wrong.");
    find("#doubts").textContent = count.toLocaleString("en");
    find("#saved").textContent = saved ? `Saved: ${saved}` : "";
    find("#save-button").classList.toggle("primary", changes > 0 && !saved);
  }
}
