// One picture's points while they are edited. Nothing here is saved until it is accepted.

const SURE = 0.9;
const UNSURE = 0.6;
const MOST_UNDOS = 500;

/** `hidden` is what the user said, and `unseen` what the model thinks. */
const openPoint = () => ({ xy: null, pinned: false, hidden: false, unseen: false, confidence: null });

export function kindOf(point) {
  if (point.hidden || point.unseen) return "hidden";
  if (point.pinned) return "pinned";
  if (!point.xy) return "open";
  return point.confidence >= SURE ? "sure" : point.confidence >= UNSURE ? "unsure" : "doubtful";
}

export class Sketch {
  /** Raised whenever a prediction that is on its way would no longer fit. */
  epoch = 0;
  #undos = [];
  #redos = [];

  constructor(picture) {
    this.picture = picture;
    this.names = picture.names;
    this.objects = picture.objects.map(({ xy, visible, box, identity }) => ({
      box,
      identity,
      points: xy.map((at, i) => ({ ...openPoint(), xy: at, pinned: !!at, hidden: !visible[i] })),
    }));
    this.active = 0;
    this.selected = null;
    /** Whether clicks place the points one after another. */
    this.placing = false;
    if (this.objects.length) return;
    picture.guesses.forEach((guess) => this.#begin(guess));
    if (!this.objects.length) this.#begin(null);
    this.active = 0;
    this.selectGap();
  }

  get points() {
    return this.objects[this.active].points;
  }

  get edited() {
    return this.#undos.length > 0;
  }

  get canRedo() {
    return this.#redos.length > 0;
  }

  /** The first point, of any object, that is neither placed, predicted nor hidden. */
  get gap() {
    const indices = this.objects.map(({ points }) => points.findIndex((p) => kindOf(p) === "open"));
    const object = indices.findIndex((index) => index >= 0);
    return object < 0 ? null : { object, index: indices[object] };
  }

  /** What the server needs to predict the active object. */
  get predictRequest() {
    const named = this.points.map((point, index) => [this.names[index], point]);
    return {
      pin: Object.fromEntries(named.filter(([, p]) => p.pinned).map(([name, p]) => [name, p.xy])),
      hidden: named.filter(([, point]) => point.hidden).map(([name]) => name),
      others: this.label.filter((_, object) => object !== this.active),
    };
  }

  /** The objects as they would be saved. A hidden point has a position only if it was pinned. */
  get label() {
    return this.objects.map(({ points, box, identity }) => ({
      box,
      identity,
      xy: points.map((point) => (kindOf(point) === "hidden" && !point.pinned ? null : point.xy)),
      visible: points.map((point) => kindOf(point) !== "hidden"),
    }));
  }

  /** Move the active object's unpinned points to a prediction, or clear them if there is none. */
  follow(guess) {
    this.points.forEach((point, index) => {
      if (point.pinned) return;
      point.xy = guess?.xy[index] ?? null;
      point.unseen = !!point.xy && !guess.visible[index];
      point.confidence = guess?.confidence?.[index] ?? null;
    });
  }

  select(index, object = this.active) {
    if (object !== this.active) this.epoch++;
    this.active = object;
    this.selected = index;
    this.placing = index !== null && kindOf(this.points[index]) === "open";
  }

  /** Call before each change that should undo as one step. */
  remember() {
    this.#undos = [...this.#undos.slice(-MOST_UNDOS), this.#snapshot()];
    this.#redos = [];
  }

  /** Pin the selected point. Giving a position to one that had none says that it can be seen. */
  pin(xy) {
    const point = this.points[this.selected];
    const hidden = point.hidden && point.pinned;
    Object.assign(point, { xy, hidden, pinned: true, unseen: false, confidence: null });
    this.objects[this.active].box = null;
  }

  unpin() {
    Object.assign(this.points[this.selected], { pinned: false, hidden: false });
  }

  toggleHidden() {
    const point = this.points[this.selected];
    if (point.unseen && !point.hidden) this.pin(point.xy);
    else Object.assign(point, { hidden: !point.hidden, unseen: false });
  }

  /** While placing, go on to the next point that the user has not dealt with. */
  advance() {
    if (!this.placing) return;
    const count = this.points.length;
    const order = this.points.map((_, step) => (this.selected + 1 + step) % count);
    this.selected = order.find((i) => !this.points[i].pinned && !this.points[i].hidden) ?? null;
    this.placing = this.selected !== null;
  }

  addObject(guess) {
    this.epoch++;
    this.#begin(guess);
  }

  removeObject() {
    this.objects.splice(this.active, 1);
    this.epoch++;
    this.active = 0;
    this.select(null);
  }

  undo() {
    this.#travel(this.#undos, this.#redos);
  }

  redo() {
    this.#travel(this.#redos, this.#undos);
  }

  /** Keep each point under its name or, if that has gone, under a new name in the same place. */
  rename(names) {
    const sources = names.map((name, index) => {
      if (this.names.includes(name)) return this.names.indexOf(name);
      return names.includes(this.names[index]) ? -1 : index;
    });
    for (const { objects } of [this, ...this.#undos, ...this.#redos]) {
      for (const one of objects) one.points = sources.map((i) => one.points[i] ?? openPoint());
    }
    for (const state of [...this.#undos, ...this.#redos]) Object.assign(state, { selected: null, placing: false });
    this.names = names;
    this.epoch++;
    this.selectGap();
  }

  selectGap() {
    const gap = this.gap;
    this.select(gap?.index ?? null, gap?.object);
  }

  #begin(guess) {
    this.active = this.objects.push({ points: this.names.map(openPoint) }) - 1;
    this.follow(guess);
    const first = this.points.findIndex((point) => !point.xy);
    this.select(first < 0 ? null : first);
  }

  #snapshot() {
    const { objects, active, selected, placing } = this;
    return structuredClone({ objects, active, selected, placing });
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.#snapshot());
    Object.assign(this, from.pop());
    this.epoch++;
  }
}
