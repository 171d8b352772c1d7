// The dialog in which the parts are named, added, removed and put in order.

import { ask, opened } from "./dialogs.js";
import { counted, find, html } from "./dom.js";
import { get, post } from "./server.js";

export async function editParts() {
  const counts = new Map(await get("points"));
  const dialog = find("#naming");
  const [form, list, text, problem] = ["form", "ol", "textarea", ".problem"].map((part) => dialog.querySelector(part));
  list.replaceChildren(...[...counts.keys()].map(row));
  Object.assign(text, { value: "", rows: counts.size ? 3 : 9, autofocus: true });
  problem.textContent = "";
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  form.onsubmit = async (event) => {
    event.preventDefault();
    const kept = [...list.querySelectorAll("input")].map((input) => [input.defaultValue, input.value]);
    const lost = [...counts].filter(([name, count]) => count && !kept.some(([was]) => was === name));
    if (lost.length && !(await mayDelete(lost))) return;
    post("names", { kept, text: text.value, replacing: [...counts.keys()] }).then(
      () => dialog.close(),
      (error) => (problem.textContent = error.message),
    );
  };
  return opened(dialog);
}

async function mayDelete(lost) {
  const listed = lost.map(([name, count]) => `${name} from ${counted(count, "label")}`).join(", ");
  const answers = { no: "Cancel", yes: "Delete" };
  return (await ask("Delete these points?", `This deletes ${listed}. It cannot be undone.`, answers)) === "yes";
}

function row(name) {
  const item = html("li", {}, html("input", { type: "text", value: name, "aria-label": name, spellcheck: false }));
  const moves = [
    ["↑", "Move up", () => item.previousSibling && item.after(item.previousSibling)],
    ["↓", "Move down", () => item.nextSibling && item.before(item.nextSibling)],
    ["✕", "Remove", () => item.remove()],
  ];
  for (const [sign, title, onclick] of moves) {
    const button = html("button", { type: "button", class: "quiet", title, "aria-label": `${title} ${name}` }, sign);
    item.append(Object.assign(button, { onclick }));
  }
  return item;
}
