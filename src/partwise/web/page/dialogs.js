// Naming the parts, predicting everything, the keys, and questions.

import { counted, find, html } from "./dom.js";
import { post } from "./server.js";

for (const button of document.querySelectorAll("[data-close]")) {
  button.onclick = () => button.closest("dialog").close();
}

/** Resolves, once the dialog closes, to the chosen key of `answers`, or "" for none. */
export function ask(title, text, answers) {
  const dialog = find("#question");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = text;
  const buttons = Object.entries(answers).map(([value, words]) => html("button", { value }, words));
  dialog.querySelector(".buttons").replaceChildren(...buttons);
  return opened(dialog);
}

export function askForNames(names) {
  const dialog = find("#naming");
  const [form, text, problem] = ["form", "textarea", ".problem"].map((part) => dialog.querySelector(part));
  text.value = names.join("\n");
  problem.textContent = "";
  text.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    post("names", { text: text.value, replacing: names }).then(
      () => dialog.close(),
      (error) => (problem.textContent = error.message),
    );
  };
  return opened(dialog);
}

export function showKeys(actions) {
  const rows = Object.values(actions).filter(({ help }) => help).map(({ keys, shown, help }) => {
    const caps = (shown ?? keys).map((key) => html("kbd", {}, key.length > 1 ? key : key.toUpperCase()));
    return html("div", {}, html("dt", {}, ...caps), html("dd", {}, help));
  });
  find("#keys dl").replaceChildren(...rows);
  find("#keys").showModal();
}

/** `onChange` is called when predicting starts or stops. */
export function setUpFinishing({ formats, results, video }, onChange) {
  find("#results").textContent = results;
  find("#format").append(...Object.entries(formats).map(([value, title]) => html("option", { value }, title)));
  find("#smoothing").hidden = !video;
  const send = (path, content) =>
    post(path, content).then(onChange, (error) => (find("#finishing .problem").textContent = error.message));
  find("#stop").onclick = () => send("finish/stop");
  find("#finishing form").onsubmit = (event) => {
    event.preventDefault();
    send("finish", { format: find("#format").value, smooth: find("#smoothing input").checked });
  };
}

export function showFinish({ activity, outcome, problem }) {
  const percent = activity?.share ? ` ${Math.floor(100 * activity.share)}%` : "";
  find("#finish-button").textContent = activity ? `Predicting…${percent}` : "Predict everything";
  find("#progress").hidden = find("#stop").hidden = !activity;
  find("#start").hidden = find("#format").disabled = !!activity;
  find("#progress span").textContent = activity ? `${activity.title}…${percent}` : "";
  if (percent) find("#progress progress").value = activity.share;
  else find("#progress progress").removeAttribute("value");
  find("#outcome").textContent = outcome
    ? `Predicted ${counted(outcome.pictures, "picture")}. Saved:\n${outcome.files.join("\n")}`
    : "";
  if (activity || outcome || problem) {
    find("#finishing .problem").textContent = problem ?? outcome?.skipped.join(" ") ?? "";
  }
}

function opened(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}
