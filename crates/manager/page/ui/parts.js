// The parts that pages are made of.

import { messageOf } from "../api.js";
import { h } from "./dom.js";
import { capital, words } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MILLIS = 5000;
const MAX_TOASTS = 3;

/** @type {Record<string, Tone>} */
const TONES = {
  CAPTURING: "good", RUNNING: "good", DELIVERING: "good", STARTED: "info", CONNECTING: "info",
  PAUSED: "warn", RETRYING: "warn", FAILED: "bad",
};

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {string} name @param {Tone} [tone] */
export const stateBadge = (name, tone = TONES[name] ?? "idle") => h("span", { class: `badge state ${tone}` }, words(name));

/** @param {Child} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/** @param {Child} title @param {Child} [subtitle] @param {Child} [actions] */
export const heading = (title, subtitle, actions) =>
  h("div", { class: "heading", "data-key": "heading" },
    h("div", {}, h("h1", { class: "row" }, title), subtitle && h("p", {}, subtitle)), actions && h("div", { class: "row" }, actions));

/** @param {string} title @param {Child} body @param {Child} [actions] */
export const card = (title, body, actions) =>
  h("section", { class: "card", "aria-label": title, "data-key": title },
    h("header", {}, h("h2", {}, title), actions && h("div", { class: "row" }, actions)), body);

/** @param {string} title @param {Child} [text] @param {Child} [more] */
export const empty = (title, text, more) => h("div", { class: "empty" }, h("strong", {}, title), text && h("p", {}, text), more);

/** The server puts commands between backticks. @param {string} text */
const withCommands = (text) => text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? h("code", {}, part) : part));

/** @param {Message} message */
export const fixOf = ({ fix }) => fix && h("p", {}, h("b", {}, "Fix: "), withCommands(fix));

/** @param {Tone} tone @param {Message} message @param {Child} [more] */
export const note = (tone, message, more) =>
  h("div", { class: `note ${tone}` }, icon(tone), h("div", {}, h("p", {}, capital(message.message)), fixOf(message)), more);

/** @param {Message} finding @returns {Tone} */
export const toneOf = ({ level }) => (level === "problem" ? "bad" : level === "warning" ? "warn" : "good");

/** @template T @param {import("../state.js").Loaded<T>} loaded @param {(value: T) => Child} render */
export function whenLoaded({ value, error }, render) {
  if (error) return h("div", { class: "padded", role: "alert" }, note("bad", error));
  return value === undefined ? h("div", { class: "empty" }, "Loading…") : render(value);
}

/** @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h("dl", { class: "facts card padded" }, pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));

/** Good news goes by itself. @param {Tone} tone @param {Message} message */
export function toast(tone, message) {
  const toasts = /** @type {HTMLElement} */ (document.getElementById("toasts"));
  const shown = note(tone, message, tone !== "good" && h("button", { class: "small", onclick: () => shown.remove() }, "Dismiss"));
  if (toasts.childElementCount >= MAX_TOASTS) toasts.firstElementChild?.remove();
  toasts.append(shown);
  if (tone === "good") setTimeout(() => shown.remove(), TOAST_MILLIS);
}

/** Takes no second click until `work` ends. It is not disabled, which would lose the focus. @param {Element} control @param {() => unknown} work */
export async function whileBusy(control, work) {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await work();
  } finally {
    control.removeAttribute("aria-busy");
  }
}

/** @param {string} label @param {() => unknown} work @param {string} [style] @param {string} [fullLabel] */
export function button(label, work, style, fullLabel) {
  /** @param {Event} event */
  const onclick = (event) =>
    whileBusy(/** @type {Element} */ (event.currentTarget), work).catch((error) => toast("bad", messageOf(error)));
  return h("button", { type: "button", class: style, "aria-label": fullLabel, "data-key": label, onclick }, label);
}
