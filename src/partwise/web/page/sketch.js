// One picture's points while they are edited. Nothing here is saved until it is accepted.

const SURE = 0.9;
const UNSURE = 0.6;
const MOST_UNDOS = 500;

/**
 * `hidden` is what the user said, and `unseen` what the model thinks. `guess` is the first
 * prediction, to go back to. A `kept` point was given as sure, so the quick model leaves it alone.
 */
const openPoint = () => ({ xy: null, pinned: false, hidden: false, unseen: false, confidence: null, guess: null, kept: false });

const predicted = (guess, index) =>
  guess?.xy[index] ? { xy: guess.xy[index], unseen: !guess.visible[index], confidence: guess.confidence?.[index] ?? null } : null;

const fromLabel = ({ xy, visible, box, identity }) => ({
  box,
  identity,
  points: xy.map((at, i) => ({ ...openPoint(), xy: at, pinned: !!at, hidden: !visible[i] })),
});

/** An object as it would be saved. A hidden point has a position only if it was pinned. */
const asLabel = ({ points, box, identity }) => ({
  box,
  identity,
  xy: points.map((point) => (kindOf(point) === "hidden" && !point.pinned ? null : point.xy)),
  visible: points.map((point) => kindOf(point) !== "hidden"),
});

const isOpen = (point) => kindOf(point) === "open";

export function kindOf(point) {
  if (point.hidden || point.unseen) return "hidden";
  if (point.pinned) return "pinned";
  if (!point.xy) return "open";
  if (point.confidence === null) return "unscored";
  return point.confidence >= SURE ? "sure" : point.confidence >= UNSURE ? "unsure" : "doubtful";
}

export class Sketch {
  /** Raised whenever a prediction that is on its way would no longer fit. */
  epoch = 0;
  active = 0;
  selected = null;
  /**
   * What a click does with the selected point. A click never moves one by default.
   * "offered": it has no position, and a click beside the other points gives it one.
   * "placing": any click places it, and then each of the `pending` points in turn.
   * "moving": the user has just selected it, and one click moves it.
   */
  mode = null;
  pending = [];
  /** Objects that the user removed, which no prediction should bring back. */
  removed = [];
  /** When its points appeared unasked, as after Enter. Nobody has seen them at once. */
  appeared = -Infinity;
  /** The audit's entry that is being shown. */
  suspect = null;
  #undos = [];
  #redos = [];

  constructor(picture) {
    this.picture = picture;
    this.names = picture.names;
    this.ids = picture.ids;
    this.objects = picture.objects.map(fromLabel);
    if (this.objects.length) return;
    picture.guesses.forEach((guess) => this.#begin(guess, picture.offered));
    if (!this.objects.length && !this.tracked) this.#begin(null);
    this.active = 0;
    this.selectGap();
  }

  /** Whether it is a frame of tracks, which may have no object. */
  get tracked() {
    return "trails" in this.picture;
  }

  get object() {
    return this.objects[this.active];
  }

  get points() {
    return this.object?.points ?? [];
  }

  get point() {
    return this.points[this.selected];
  }

  get placing() {
    return this.mode === "placing" || this.mode === "offered";
  }

  get edited() {
    return this.#undos.length > 0;
  }

  get canRedo() {
    return this.#redos.length > 0;
  }

  /** The first point, of any object, that is neither placed, predicted nor hidden. */
  get gap() {
    const indices = this.objects.map(({ points }) => points.findIndex(isOpen));
    const object = indices[this.active] >= 0 ? this.active : indices.findIndex((index) => index >= 0);
    return object < 0 ? null : { object, index: indices[object] };
  }

  /** Without pins, a new prediction could be of another object, so the first one stands. */
  get needsPrediction() {
    const { points } = this;
    if (points.every((point) => point.pinned || point.kept)) return false;
    return points.some((point) => point.pinned) || !points.some((point) => point.guess);
  }

  /** What the server needs to predict the active object. */
  get predictRequest() {
    const named = this.points.map((point, index) => [this.names[index], point]);
    return {
      pin: Object.fromEntries(named.filter(([, p]) => p.pinned || p.kept).map(([name, p]) => [name, p.xy])),
      hidden: named.filter(([, point]) => point.hidden).map(([name]) => name),
      others: this.taken.filter((_, object) => object !== this.active),
    };
  }

  /** The objects that a new one must differ from. */
  get taken() {
    return [...this.objects, ...this.removed].map(asLabel);
  }

  get label() {
    return this.objects.map(asLabel);
  }

  /** Move the active object's free points to a prediction. */
  follow(guess) {
    const first = !this.points.some((point) => point.pinned || point.guess);
    this.points.forEach((point, index) => {
      const place = !point.pinned && !point.kept && predicted(guess, index);
      if (place) Object.assign(point, place, first && { guess: place });
    });
    if (this.mode === "offered" && this.point.xy) {
      this.selectGap();
      this.appeared = performance.now();
    }
  }

  /** The user's own choice of a point, after which a click puts it somewhere. */
  select(index, object = this.active) {
    this.highlight(index, object);
    if (index !== null) this.mode = this.point.xy ? "moving" : "placing";
  }

  /** Select a point without letting a click move it. */
  highlight(index, object = this.active) {
    if (object !== this.active) this.epoch++;
    Object.assign(this, { active: object, selected: index, mode: null });
    this.pending = [...this.points.keys()].filter((other) => isOpen(this.points[other]));
  }

  selectGap() {
    const gap = this.gap;
    this.highlight(gap?.index ?? null, gap?.object);
    if (gap) this.mode = "offered";
  }

  /** After a correction, go back to placing: at `from` if that still has no position. */
  resume(from = null) {
    const index = this.points[from] && isOpen(this.points[from]) ? from : this.points.findIndex(isOpen);
    const guessing = this.points.some((point) => point.xy && !point.pinned);
    this.highlight(index < 0 ? this.selected : index);
    if (index >= 0) this.mode = guessing ? "offered" : "placing";
  }

  /** Call before each change that should undo as one step. */
  remember() {
    this.#undos = [...this.#undos.slice(-MOST_UNDOS), this.#snapshot()];
    this.#redos = [];
    this.appeared = -Infinity;
  }

  /** Pin the selected point. Giving a position to one that had none says that it can be seen. */
  pin(xy) {
    const hidden = this.point.hidden && this.point.pinned;
    Object.assign(this.point, { xy, hidden, pinned: true, unseen: false, confidence: null });
    this.object.box = null;
  }

  /** Without any pin left, the whole object goes back to its first prediction. */
  unpin() {
    Object.assign(this.point, openPoint(), this.point.guess, { guess: this.point.guess });
    if (!this.points.some((point) => point.pinned)) this.points.forEach((point) => Object.assign(point, point.guess));
    this.epoch++;
    if (isOpen(this.point) && this.tracked) this.point.hidden = true;
    this.mode = isOpen(this.point) ? "offered" : null;
  }

  toggleHidden() {
    const { point } = this;
    if (point.unseen && !point.hidden) this.pin(point.xy);
    else Object.assign(point, { hidden: !point.hidden, unseen: false });
  }

  /** Exchange two points of the active object, and pin both. */
  swap(first, second) {
    const { points } = this;
    const settled = ({ xy, pinned, hidden, unseen }) =>
      ({ xy, hidden: hidden || unseen, pinned: pinned || (!!xy && !hidden && !unseen), unseen: false, confidence: null, kept: false });
    const [one, other] = [settled(points[first]), settled(points[second])];
    Object.assign(points[first], other);
    Object.assign(points[second], one);
    this.epoch++;
    this.mode = null;
  }

  /** Name the active object. One that had that name takes this one's. */
  identify(identity) {
    const holder = identity !== null && this.objects.find((one) => one.identity === identity);
    if (holder) holder.identity = this.object.identity;
    this.object.identity = identity;
  }

  /** While placing, go on to the next point that had no position when that began. */
  advance() {
    if (!this.placing) return (this.mode = null);
    const left = this.pending.filter((i) => !this.points[i].pinned && !this.points[i].hidden);
    this.selected = left.find((index) => index > this.selected) ?? left[0] ?? null;
    this.mode = this.selected === null ? null : "placing";
  }

  addObject(guess) {
    this.epoch++;
    this.#begin(guess);
    this.object.added = true;
  }

  removeObject() {
    this.removed.push(...this.objects.splice(this.active, 1));
    this.epoch++;
    this.highlight(null, 0);
  }

  /** Put a label's objects in the place of these. */
  replaceObjects(objects) {
    this.objects = objects.map(fromLabel);
    this.epoch++;
    this.highlight(null, 0);
  }

  undo() {
    this.#travel(this.#undos, this.#redos);
  }

  redo() {
    this.#travel(this.#redos, this.#undos);
  }

  /** Follow a change of the points, each of which keeps its id. False if there was none. */
  reshape({ names, ids }) {
    if (JSON.stringify([names, ids]) === JSON.stringify([this.names, this.ids])) return false;
    const sources = ids.map((id) => this.ids.indexOf(id));
    for (const state of [this, ...this.#undos, ...this.#redos]) {
      for (const one of [...state.objects, ...state.removed]) one.points = sources.map((i) => one.points[i] ?? openPoint());
      Object.assign(state, { selected: null, mode: null, pending: [] });
    }
    Object.assign(this, { names, ids, suspect: null });
    this.epoch++;
    this.selectGap();
    return true;
  }

  #begin(guess, given = false) {
    const points = this.names.map((_, index) => {
      const place = predicted(guess, index);
      const kept = given && !!place && !place.unseen && (place.confidence ?? 1) >= UNSURE;
      return { ...openPoint(), ...place, guess: place, kept, hidden: given && !place };
    });
    this.active = this.objects.push({ points, identity: guess?.identity ?? null }) - 1;
    this.selectGap();
    if (!points.some(isOpen)) this.highlight(null, this.objects.length - 1);
  }

  #snapshot() {
    const { objects, removed, active, selected, mode, pending } = this;
    return structuredClone({ objects, removed, active, selected, pending, mode: mode === "moving" ? null : mode });
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.#snapshot());
    Object.assign(this, from.pop());
    this.epoch++;
  }
}
