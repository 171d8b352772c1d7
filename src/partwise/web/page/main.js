// Start-up, and which key or button does what.

import { setUpFinishing, showKeys } from "./dialogs.js";
import { find, toast } from "./dom.js";
import { Editor } from "./editor.js";
import { get } from "./server.js";

const POLL_MILLISECONDS = 500;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const setup = await get("setup");
const editor = new Editor(setup);
const { stage } = editor;

function toggle(setting, value) {
  stage[setting] = value;
  stage.render();
}

/** Only actions marked `repeats` follow a held key, and only those marked `always` need no picture. */
const actions = {
  accept: { keys: ["Enter"], help: "Accept the pose and go on", run: () => editor.accept() },
  skip: { keys: ["s"], help: "Skip this picture", run: () => editor.skip() },
  back: { keys: ["b"], help: "Back to the picture before", run: () => editor.back() },
  earlier: { keys: [",", "PageUp"], shown: [",", "."], help: "Previous or next in file order", repeats: true, run: () => editor.step(-1) },
  later: { keys: [".", "PageDown"], repeats: true, run: () => editor.step(1) },
  review: { keys: ["r"], help: "Review the most suspect label", run: () => editor.review(editor.status.suspects?.[0]) },
  go: { keys: ["g"], help: "Go to a picture by its number", run: () => find("#place").select() },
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
  pin: { keys: [" "], shown: ["Space"], help: "Pin the point where it is", run: () => editor.pinHere() },
  unpin: { keys: ["u", "Delete", "Backspace"], shown: ["u"], help: "Unpin it: let the model place it", run: () => editor.unpin() },
  hide: { keys: ["h"], help: "Mark it hidden, or visible again", run: () => editor.hide() },
  undo: { keys: ["z"], shown: ["z", "y"], help: "Undo or redo, with or without Ctrl", repeats: true, run: (event) => editor.travel(event.shiftKey ? "redo" : "undo") },
  redo: { keys: ["y"], repeats: true, run: () => editor.travel("redo") },
  zoomIn: { keys: ["+", "="], shown: ["+", "−"], help: "Zoom on the selected point", repeats: true, run: () => stage.zoomBy(1.5) },
  zoomOut: { keys: ["-", "_"], repeats: true, run: () => stage.zoomBy(1 / 1.5) },
  fit: { keys: ["0"], help: "Show whole pictures", run: () => stage.frame("picture") },
  focus: { keys: ["f"], help: "Fill the view with each object", run: () => stage.frame("object") },
  names: { keys: ["l"], help: "Show or hide the names", run: () => toggle("named", !stage.showsNames) },
  bare: { keys: ["v"], help: "Hold to see the picture alone", run: () => toggle("bare", true) },
  addObject: { keys: ["o"], help: "Add another object", run: () => editor.addObject() },
  nextObject: { keys: ["c"], help: "Change to the next object", run: () => editor.nextObject() },
  removeObject: { keys: ["x"], help: "Remove the object, or the label", run: () => editor.removeObject() },
  name: { keys: ["e"], help: "Edit the parts' names", always: true, run: () => editor.name() },
  finish: { keys: ["a"], help: "Predict all the pictures", always: true, run: () => find("#finishing").showModal() },
  help: { keys: ["?"], help: "This list", always: true, run: () => showKeys(actions) },
};

const usable = (action) => action.always || (editor.sketch && !editor.turning);

addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const action = Object.values(actions).find(({ keys }) => keys.includes(key));
  const typing = event.target.matches("input, textarea, select") || find("dialog[open]");
  const pressing = event.target.matches("button, summary") && ["Enter", " "].includes(key);
  const browsers = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
  if (!action || typing || pressing || browsers) return;
  event.preventDefault();
  if (usable(action) && (action.repeats || !event.repeat)) action.run(event);
});
for (const name of ["keyup", "blur"]) addEventListener(name, () => stage.bare && toggle("bare", false));

addEventListener("click", (event) => {
  const target = event.target.closest("[data-do], [data-suspect], #parts li");
  if (!target) return;
  // After a mouse click, Enter should accept the pose rather than press the same button again.
  if (event.detail) target.blur();
  const { do: name, suspect, index } = target.dataset;
  if (!usable(actions[name] ?? {})) return;
  if (name) actions[name].run(event);
  else if (suspect) editor.review(editor.status.suspects[suspect]);
  else editor.select(Number(index));
});

find("#timeline").onclick = ({ offsetX, target }) =>
  editor.open(Math.floor((offsetX / target.clientWidth) * setup.pictures));
find("#place").onkeydown = async ({ key, target }) => {
  if (key !== "Enter" && key !== "Escape") return;
  if (key === "Enter" && Number.isInteger(target.valueAsNumber)) await editor.open(target.valueAsNumber - 1);
  target.value = editor.number + 1;
  target.blur();
};
const brightness = find("#brightness");
brightness.oninput = () => find("#stage").style.setProperty("--brightness", 2 ** brightness.value);
brightness.onpointerup = () => brightness.blur();
brightness.ondblclick = () => {
  brightness.value = 0;
  brightness.oninput();
};
addEventListener("beforeunload", (event) => editor.unsaved && event.preventDefault());

async function keepPolling() {
  const problem = await editor.poll().then(() => "", (error) => error.message);
  Object.assign(find("#offline"), { textContent: problem, hidden: !problem });
  setTimeout(keepPolling, POLL_MILLISECONDS);
}

setUpFinishing(setup, () => editor.poll());
await keepPolling();
await editor.start();
if (!editor.status.names.length) await editor.name();
else if (editor.status.upcoming === null && editor.sketch?.picture.revision) {
  toast("Every picture here is labelled. To label more, give their folder as well.");
}
