// Start-up, and which key or button does what.

import { setUpFinishing, showKeys } from "./dialogs.js";
import { clamp, find } from "./dom.js";
import { Labelling } from "./labelling.js";
import { useColours } from "./marks.js";
import { NEW_NAME, placeOf } from "./panels.js";
import { Proofreading } from "./proofreading.js";
import { get } from "./server.js";

const POLL_MILLISECONDS = 500;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const setup = await get("setup");
const task = setup.proofreading ? "proofreading" : "labelling";
const work = new (setup.proofreading ? Proofreading : Labelling)(setup);
const { editor, stage } = work;

useColours(setup.colours);
document.body.classList.add(task);
for (const element of document.querySelectorAll("[data-in]")) element.hidden = element.dataset.in !== task;

function toggle(setting, value) {
  stage[setting] = value;
  stage.render();
}

const ownActions = {
  labelling: {
    accept: { keys: ["Enter"], help: "Accept the pose and go on", run: () => work.accept() },
    skip: { keys: ["s"], help: "Skip this picture", run: () => work.skip() },
    review: { keys: ["r"], help: "Review the most suspect label", run: () => work.review(work.suspects[0]) },
    swapIdentities: { keys: ["i"], help: "Swap two objects' names", run: () => work.swapIdentities() },
    name: { keys: ["e"], help: "Add, remove, rename or reorder parts", always: true, run: () => work.editParts() },
    pin: { keys: [" "], shown: ["Space"], help: "Pin the point where it is", run: () => editor.pinHere() },
  },
  proofreading: {
    play: {
      keys: [" ", "k"],
      shown: ["Space", "k"],
      help: "Play or pause; Space pins a point that you have selected",
      playing: true,
      run: ({ key }) => (key === " " && work.sketch.mode ? editor.pinHere() : work.togglePlaying()),
    },
    nextDoubt: { keys: ["d"], help: "The next doubtful place; with Shift, the one before", run: (event) => work.nextDoubt(event.shiftKey) },
    review: { keys: ["r"], help: "The most doubtful place", run: () => work.review(work.suspects[0]) },
    swapIdentities: { keys: ["i"], help: "Swap two identities from this frame on", run: () => work.swapIdentities() },
    accept: { keys: ["Enter"], help: "Keep a correction, or say that the place is right", run: () => work.accept() },
    saveTracks: { keys: ["s"], help: "Save the corrected tracks", always: true, run: () => work.offerSaving() },
  },
};

/**
 * Only actions marked `repeats` follow a held key, only those marked `always` need no picture, and
 * only those marked `playing` leave a video playing.
 */
const actions = {
  ...ownActions[task],
  back: { keys: ["b"], help: "Back to the picture before", run: () => work.back() },
  earlier: { keys: [",", "PageUp"], shown: [",", "."], help: "Previous or next in file order", repeats: true, run: () => work.step(-1) },
  later: { keys: [".", "PageDown"], repeats: true, run: () => work.step(1) },
  go: { keys: ["g"], help: "Go to a picture or frame by its number", run: () => find("#place").select() },
  next: { keys: ["n"], shown: ["n", "p"], help: "Select the next or previous point", repeats: true, run: () => editor.selectBy(1) },
  previous: { keys: ["p"], repeats: true, run: () => editor.selectBy(-1) },
  weakest: { keys: ["w"], help: "Select the least sure point", run: () => editor.selectWeakest() },
  deselect: { keys: ["Escape"], shown: ["Esc"], help: "Select nothing", run: () => editor.select(null) },
  nudge: {
    keys: Object.keys(ARROWS),
    shown: ["Arrows"],
    help: "Move the point, or pan if none is selected; further with Shift",
    repeats: true,
    run: (event) => editor.nudge(...ARROWS[event.key], event.shiftKey),
  },
  unpin: { keys: ["u", "Delete", "Backspace"], shown: ["u"], help: "Unpin it: let the model place it", run: () => editor.unpin() },
  hide: { keys: ["h"], help: "Mark it hidden, or visible again", run: () => editor.hide() },
  swapPoints: { keys: ["t"], help: "Swap it with another point", run: () => editor.swapPoints() },
  join: { keys: ["j"], help: "Draw or remove an edge to another point", run: () => work.join() },
  undo: { keys: ["z"], shown: ["z", "y"], help: "Undo or redo, also what was accepted", repeats: true, run: ({ shiftKey, repeat }) => work[shiftKey ? "redo" : "undo"](repeat) },
  redo: { keys: ["y"], repeats: true, run: ({ repeat }) => work.redo(repeat) },
  zoomIn: { keys: ["+", "="], shown: ["+", "−"], help: "Zoom on the selected point", repeats: true, playing: true, run: () => stage.zoomBy(1.5) },
  zoomOut: { keys: ["-", "_"], repeats: true, playing: true, run: () => stage.zoomBy(1 / 1.5) },
  fit: { keys: ["0"], help: "Show whole pictures", playing: true, run: () => stage.frame("picture") },
  focus: { keys: ["f"], help: "Fill the view with each object", playing: true, run: () => stage.frame("object") },
  names: { keys: ["l"], help: "Show or hide the names", run: () => toggle("named", !stage.showsNames) },
  bare: { keys: ["v"], help: "Hold to see the picture alone", playing: true, run: () => toggle("bare", true) },
  addObject: { keys: ["o"], help: "Add another object", run: () => work.addObject() },
  nextObject: { keys: ["c"], help: "Change to the next object", run: () => editor.nextObject() },
  removeObject: { keys: ["x"], help: "Remove the object, or the label", run: () => work.removeObject() },
  finish: { keys: ["a"], help: "Predict all the pictures", always: true, run: () => find("#finishing").showModal() },
  help: { keys: ["?"], help: "This list", always: true, run: () => showKeys(actions) },
};

async function perform({ run, always, playing }, event) {
  if (stage.playing && !playing) await work.pause();
  if (always || (work.sketch && !work.turning)) await run(event);
}

addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = Object.values(actions).find(({ keys }) => keys.includes(key));
  const typing = event.target.matches("input, textarea, select") || find("dialog[open]");
  const pressing = event.target.matches("button, summary") && ["Enter", " "].includes(key);
  const browsers = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
  if (!action || typing || pressing || browsers) return;
  event.preventDefault();
  if (action.repeats || !event.repeat) perform(action, event);
});
for (const name of ["keyup", "blur"]) addEventListener(name, () => stage.bare && toggle("bare", false));

/** What a click does on an element with each of these data attributes. */
const clicks = {
  suspect: (index) => work.review(work.suspects[index]),
  index: (index) => editor.select(index),
  object: (index) => editor.selectObject(index),
  open: (number) => {
    find("#finishing").close();
    return work.open(number);
  },
};

addEventListener("click", (event) => {
  const target = event.target.closest("[data-do], [data-suspect], [data-open], #left li");
  if (!target) return;
  // After a mouse click, Enter should accept the pose rather than press the same button again.
  if (event.detail) target.blur();
  const name = Object.keys(clicks).find((one) => one in target.dataset);
  perform(actions[target.dataset.do] ?? { run: () => clicks[name](Number(target.dataset[name])) }, event);
});

find("#timeline").onclick = ({ offsetX, target }) =>
  perform({ run: () => work.open(Math.floor((offsetX / target.clientWidth) * setup.pictures)) });
find("#place").onfocus = () => work.pause();
find("#place").onkeydown = async ({ key, target }) => {
  if ((key !== "Enter" && key !== "Escape") || !work.sketch) return;
  const { first, last, offset } = placeOf(work.sketch.picture, setup.pictures);
  if (key === "Enter" && Number.isInteger(target.valueAsNumber)) await work.open(clamp(target.valueAsNumber, first, last) + offset);
  target.value = placeOf(work.sketch.picture, setup.pictures).value;
  // A second Enter would otherwise accept the picture that the first one opened.
  work.sketch.appeared = performance.now();
  target.blur();
};
find("#identity").onchange = ({ target }) => {
  const { value } = target;
  target.blur();
  perform({ run: () => work.identify(value === NEW_NAME ? undefined : value.slice(1) || null) });
};
find("#speed").onchange = ({ target }) => target.blur();
const brightness = find("#brightness");
brightness.oninput = () => find("#stage").style.setProperty("--brightness", 2 ** brightness.value);
brightness.onpointerup = () => brightness.blur();
brightness.ondblclick = () => {
  brightness.value = 0;
  brightness.oninput();
};
addEventListener("beforeunload", (event) => work.unaccepted.length && event.preventDefault());

async function keepPolling() {
  const problem = await work.poll().then(() => "", (error) => error.message);
  Object.assign(find("#offline"), { textContent: problem, hidden: !problem });
  setTimeout(keepPolling, POLL_MILLISECONDS);
}

setUpFinishing(setup, () => work.poll());
await keepPolling();
await work.start();
