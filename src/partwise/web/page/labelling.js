// Labelling: accepting, skipping and reviewing pictures, and taking any of that back.

import { ask, askForName } from "./dialogs.js";
import { toast } from "./dom.js";
import { showSuspects } from "./panels.js";
import { get, post } from "./server.js";
import { Workspace } from "./workspace.js";

export class Labelling extends Workspace {
  /** Decisions, the latest last: each has its `sketch`, `words`, and `undo()`, and may have `again()`. */
  #decisions = [];
  #undone = null;
  #warmed = null;

  get suspects() {
    return this.status.suspects;
  }

  get canTakeBack() {
    return this.#decisions.length > 0;
  }

  get canRepeat() {
    return this.#undone?.sketch === this.sketch && !!this.#undone.again;
  }

  onStatus({ suspects, audited, learnedFrom, upcoming }, earlier) {
    const found = suspects.length ? "Correct a label, or accept it as it is, to clear it." : "Nothing looks wrong.";
    showSuspects(suspects, audited || suspects.length ? found : "From 5 labels on, they are checked against each other.");
    if (!this.sketch) return;
    // A newer model fills gaps, but never moves points that the user may just have checked.
    if (learnedFrom !== earlier?.learnedFrom) this.editor.fill();
    if (upcoming !== null && upcoming !== this.#warmed && !this.turning) {
      this.#warmed = upcoming;
      this.load(upcoming).catch(() => {}); // It is reported if its turn comes.
    }
  }

  async start() {
    const disputed = this.suspects.find(({ parts }) => !parts);
    await this.turn(async () => this.show(disputed?.number ?? (await get("next")).number ?? this.status.labelled[0] ?? 0));
    if (!this.status.names.length) await this.editParts();
    else if (this.status.upcoming === null && this.sketch?.picture.revision) {
      toast("Every picture here is labelled. To label more, give their folder as well.");
    }
  }

  accept() {
    const { sketch } = this;
    if (!sketch.names.length) return this.editParts();
    if (this.unseen || !this.editor.requireComplete()) return;
    return this.turn(async () => {
      const { number, revision } = sketch.picture;
      const checked = sketch.suspect ? [sketch.suspect.object] : [];
      const label = { objects: sketch.label, names: sketch.names, checked };
      const save = (revision) => post(`pictures/${number}/accept`, { ...label, revision });
      const saved = await save(revision).catch((error) => this.#resolve(error, save));
      if (!saved) return;
      this.#decided("accepting", saved.revision, () => this.accept());
      await this.#goOn({ done: true });
    });
  }

  skip() {
    if (this.unseen) return;
    return this.turn(async () => {
      const { sketch } = this;
      await post(`pictures/${this.number}/skip`);
      this.#decided("skipping", sketch.picture.revision, () => this.skip());
      // A picture that has a label is only passed over, so its edits are still to be accepted.
      sketch.skipped = !sketch.picture.revision;
      await this.#goOn();
      if (sketch.edited && sketch !== this.sketch) toast("Skipped without your edits. Z brings them back.");
    });
  }

  async takeBack() {
    const { sketch, words } = this.#decisions.at(-1);
    // Later edits of that picture are undone first.
    const later = this.unfinished.get(sketch.picture.number);
    if (later && later !== sketch) return this.show(sketch.picture.number);
    const decision = this.#decisions.pop();
    await decision.undo().catch((error) => {
      if (!error.conflict) this.#decisions.push(decision);
      throw error;
    });
    await this.show(sketch.picture.number, { sketch });
    this.#undone = decision;
    toast(`Took back ${words} ${sketch.picture.title}.`);
  }

  repeat() {
    return this.#undone.again();
  }

  addObject() {
    if (!this.sketch.names.length) return this.editParts();
    return this.turn(async () => {
      const { guess } = await post(`pictures/${this.number}/predict`, { others: this.sketch.taken });
      this.editor.addObject(guess);
    });
  }

  async removeObject() {
    const { objects, picture } = this.sketch;
    if (objects.length > 1) return this.editor.removeObject();
    if (!picture.revision) return toast("This is the only object. Press S to skip the picture.");
    const answers = { no: "Keep it", yes: "Remove the label" };
    if ((await ask("Remove this label?", "The picture will count as skipped.", answers)) !== "yes") return;
    await this.turn(() => this.#remove());
  }

  /** Give the object a name, or with undefined a new one. */
  async identify(identity) {
    if (identity === undefined) identity = (await askForName("Name this object")) || undefined;
    if (identity !== undefined) this.editor.identify(identity);
    this.render();
  }

  swapIdentities() {
    const { objects, active } = this.sketch;
    const swap = (first, second) => {
      if (!objects[first].identity && !objects[second].identity) return toast("Neither has a name yet. Choose one under Objects.");
      this.sketch.highlight(null, objects[second].identity ? first : second);
      this.editor.identify(objects[second].identity ?? objects[first].identity);
    };
    if (objects.length < 2) return toast("There is only one object. Choose its name under Objects.");
    if (objects.length === 2) return swap(active, 1 - active);
    this.editor.withSecondObject("Click the object to swap names with.", swap);
  }

  review(suspect) {
    if (!suspect) return toast("No label is suspect.");
    return this.turn(() => this.show(suspect.number, { suspect }));
  }

  /** However a picture is reached, what is suspect in it is pointed out before Enter can clear it. */
  async show(number, { suspect, ...options } = {}) {
    await super.show(number, options);
    const { sketch } = this;
    if (sketch.picture.theirs) return this.#settleDispute();
    suspect ??= !sketch.edited && this.suspects.find((one) => one.number === number);
    if (!suspect?.parts || (suspect.object ?? 0) >= sketch.objects.length) return;
    const index = sketch.names.indexOf(suspect.parts[0]);
    sketch.suspect = suspect;
    sketch.highlight(index < 0 ? null : index, suspect.object ?? 0);
    this.stage.inspect();
  }

  async #settleDispute() {
    const { picture } = this.sketch;
    const { theirs } = picture;
    picture.theirs = null;
    const choice = await ask(
      "The label file has changed this picture",
      "You edited it here too, and this is your edit. Whichever you accept with Enter is kept.",
      { mine: "Show mine", theirs: theirs.length ? "Show the file's" : "Remove it, as the file does" },
    );
    if (choice !== "theirs") return;
    if (!theirs.length) return this.#remove();
    this.editor.remember();
    this.sketch.replaceObjects(theirs);
  }

  /** After a refused save: the answer to a second one, if the user wants theirs to replace another's. */
  async #resolve(error, save) {
    const { sketch, number } = this;
    const latest = error.conflict && (await this.load(number));
    if (!latest || latest.revision === sketch.picture.revision || `${latest.names}` !== `${sketch.names}`) throw error;
    const choice = await ask(
      "This label has changed",
      "Another tab or program saved this picture after you opened it. Yours has not been saved.",
      { theirs: "Show the other", mine: "Replace it with mine" },
    );
    if (choice === "mine") return save(latest.revision);
    if (choice === "theirs") {
      this.#decisions.push({ sketch, words: "dropping your edits to", undo: async () => {} });
      await this.show(number, { done: true });
    }
    return null;
  }

  async #remove() {
    await post(`pictures/${this.number}/remove`, { revision: this.sketch.picture.revision });
    this.#decided("removing the label of", "");
    await this.#goOn({ done: true });
  }

  #decided(words, revision, again) {
    const { sketch } = this;
    const undo = async () => Object.assign(sketch.picture, await post(`pictures/${sketch.picture.number}/take-back`, { revision }));
    this.#decisions.push({ sketch, words, undo, again });
    this.#undone = null;
  }

  async #goOn(options) {
    const { number } = await get(`next?after=${this.number}`);
    await this.show(number ?? this.number, options);
    this.sketch.appeared = performance.now();
    if (number === null) toast("Every picture is labelled or skipped.");
  }
}
