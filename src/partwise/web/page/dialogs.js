// Questions, the keys, and predicting everything.

import { counted, find, html, ifChanged } from "./dom.js";
import { post } from "./server.js";

for (const button of document.querySelectorAll("[data-close]")) {
  button.onclick = () => button.closest("dialog").close();
}
// The focus would go back to the button that opened it, where Enter would open it again.
for (const dialog of document.querySelectorAll("dialog")) {
  dialog.addEventListener("close", () => find("dialog[open]") || find("#stage").focus());
}

/**
 * Resolves, once the dialog closes, to the chosen key of `answers`, or "" for none. No answer has
 * the focus, so that a key that was meant for the picture chooses none.
 */
export function ask(title, text, answers) {
  const dialog = find("#question");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = text;
  const buttons = Object.entries(answers).map(([value, words]) => html("button", { value }, words));
  dialog.querySelector(".buttons").replaceChildren(...buttons);
  return opened(dialog);
}

/** Resolves to what was typed, or "" if that was cancelled. */
export async function askForName(title) {
  find("#calling h2").textContent = title;
  find("#calling input").value = "";
  return (await opened(find("#calling"))) && find("#calling input").value.trim();
}

export const formatOptions = (formats) => Object.entries(formats).map(([value, title]) => html("option", { value }, title));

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
  find("#format").append(...formatOptions(formats));
  find("#smoothing").hidden = !video;
  const send = (path, content) =>
    post(path, content).then(onChange, (error) => (find("#finishing .problem").textContent = error.message));
  find("#stop").onclick = () => send("finish/stop");
  find("#finishing form").onsubmit = (event) => {
    event.preventDefault();
    send("finish", { format: find("#format").value, smooth: find("#smoothing input").checked });
  };
}

/** `unaccepted` are the pictures whose edits the model would not be given. */
export function showFinish({ activity, training, outcome, outdated, problem }, unaccepted) {
  const percent = activity?.share ? ` ${Math.floor(100 * activity.share)}%` : "";
  const busy = activity && `${training ? "Training" : activity.title}…${percent}`;
  find("#finish-button").textContent = busy || (outcome && outdated ? "Predict again" : "Predict everything");
  find("#progress").hidden = find("#stop").hidden = !activity;
  find("#start").hidden = find("#format").disabled = !!activity;
  find("#progress span").textContent = activity ? `${activity.title}…${percent}` : "";
  if (percent) find("#progress progress").value = activity.share;
  else find("#progress progress").removeAttribute("value");

  find("#unaccepted").hidden = !unaccepted.length || !!activity;
  find("#unaccepted span").textContent = `Your edits to ${counted(unaccepted.length, "picture")} are not accepted, so they would be left out:`;
  find("#start").textContent = unaccepted.length ? "Predict without them" : "Predict and save";
  const link = ({ number, title }) => html("li", {}, html("button", { type: "button", class: "link", "data-open": number }, title));
  ifChanged("unaccepted", unaccepted.map(({ number }) => number), () => find("#unaccepted ul").replaceChildren(...unaccepted.map(link)));

  const done = outdated ? "Out of date: the labels have changed since these were saved." : `Predicted ${counted(outcome?.pictures ?? 0, "picture")}. Saved:`;
  find("#outcome").textContent = outcome ? [done, ...outcome.files].join("\n") : "";
  find("#outcome").classList.toggle("outdated", outdated);
  find("#outcome-notes").textContent = outcome && !outdated ? outcome.notes.join(" ") : "";
  if (activity || outcome || problem) {
    find("#finishing .problem").textContent = problem ?? outcome?.skipped.join(" ") ?? "";
  }
}

export function opened(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}
