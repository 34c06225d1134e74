// Fields, and the dialogs that hold them.

import { messageOf } from "../api.js";
import { state } from "../state.js";
import { h, valueOf } from "./dom.js";
import { note, whileBusy } from "./parts.js";

/** @typedef {import("./dom.js").Attributes} Attributes */

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  control.id = `field-${control.getAttribute("name")}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field", "data-key": control.id },
    h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

/** @param {string} name @param {Attributes} attributes */
export const input = (name, attributes = {}) => h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });

/** Each option is a value and its label. @param {string} name @param {string[][]} options @param {string} [chosen] @param {Attributes} [attributes] */
export const select = (name, options, chosen, attributes) =>
  h("select", { name, ...attributes }, options.map(([value, label = value]) => h("option", { value, selected: value === chosen }, label)));

/** @param {string} name @param {string} label @param {Attributes} [attributes] */
export const checkbox = (name, label, attributes) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, ...attributes }), label);

/** @param {string} label @param {(text: string) => void} onInput */
export const searchBox = (label, onInput) =>
  h("input", { type: "search", "aria-label": label, placeholder: label, oninput: (event) => onInput(valueOf(event).trim().toLowerCase()) });

/** A field that is missing, or a box that is not ticked, is "". @param {EventTarget | null} form */
export function valuesOf(form) {
  const data = new FormData(/** @type {HTMLFormElement} */ (form));
  return (/** @type {string} */ name) => String(data.get(name) ?? "");
}

/**
 * A form that shows its own errors, and keeps what was typed.
 * @param {Child} body @param {HTMLButtonElement} submit @param {Child} footer @param {(value: (name: string) => string) => Promise<unknown>} work
 */
export function form(body, submit, footer, work) {
  const alert = h("div", { role: "alert", hidden: true });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, () => work(valuesOf(event.target))).catch((error) => {
      alert.replaceChildren(note("bad", messageOf(error)));
      alert.hidden = false;
      alert.scrollIntoView({ block: "nearest" });
    });
  }
  return h("form", { onsubmit }, body, alert, footer);
}

/**
 * It closes when `work` succeeds, unless that gives something to show.
 * @param {{title: string, action: string, isDangerous?: boolean}} labels @param {Child} body
 * @param {(value: (name: string) => string) => Promise<Node | void>} work
 */
export function openDialog({ title, action, isDangerous }, body, work) {
  const dialog = h("dialog", { "aria-label": title });
  dialog.onclose = () => dialog.remove();
  /** @param {string} label */
  const closer = (label) => h("button", { type: "button", onclick: () => dialog.close() }, label);
  const submit = h("button", { class: isDangerous ? "primary danger" : "primary" }, action);
  const footer = h("footer", { class: "row" }, closer("Cancel"), submit);
  dialog.append(form([h("h2", {}, title), body], submit, footer, async (value) => {
    const outcome = await work(value);
    state.refresh();
    if (!outcome) return dialog.close();
    const done = closer("Close");
    dialog.replaceChildren(h("form", {}, h("h2", {}, title), outcome, h("footer", { class: "row" }, done)));
    done.focus();
  }));
  document.body.append(dialog);
  dialog.showModal();
}
