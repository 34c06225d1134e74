// A stream's newest changes, as they come.

import { get, messageOf, path } from "../api.js";
import { state } from "../state.js";
import { h } from "../ui/dom.js";
import { timeOfDay, words } from "../ui/format.js";
import { badge, button, card, empty, muted, note } from "../ui/parts.js";
import { sideBySide } from "../ui/tables.js";

const MAX_SHOWN = 50;

/** @type {Record<string, Tone>} */
const TONES = { insert: "good", update: "info", delete: "bad", truncate: "bad", ddl: "warn" };
/** @type {Record<string, string>} */
const LABELS = { ddl: "DDL", read: "Snapshot row" };

/** @param {PeekedChange} change */
function body({ op, columns, sql }) {
  if (op === "too_large") return muted("This change is too large to show here. The stream's reader gets it whole.");
  if (!columns.length) return sql && h("code", { class: "block" }, sql);
  const lacksOld = op === "update" && columns.every(({ left }) => left === undefined);
  return sideBySide(columns, [lacksOld ? "Old (not logged by the source)" : "Old", "New"], "timed");
}

/** @param {PeekedChange} change */
const entry = (change) =>
  h("li", { class: "change", "data-key": change.position },
    h("div", {}, h("div", { class: "row" }, badge(TONES[change.op] ?? "idle", LABELS[change.op] ?? words(change.op)), muted(timeOfDay(change.time))),
      change.table !== null && h("h3", {}, `${change.schema}.${change.table}`),
      h("code", { class: "muted" }, change.key.map(({ name, value }) => `${name} = ${value}`).join(", "))),
    body(change));

/** @param {string} stream */
export function liveChanges(stream) {
  /** @type {PeekedChange[]} */ let changes = [];
  /** @type {string | undefined} */ let after;
  /** @type {Message | undefined} */ let failure;
  let [isPaused, hasSkipped] = [false, false];

  async function poll() {
    if (isPaused) return;
    try {
      /** @type {{changes: PeekedChange[], position: string, has_skipped: boolean}} */
      const peek = await get(path`streams/${stream}/peek`, { after });
      if (isPaused) return;
      // Never a list with a hole in it.
      changes = [...peek.changes.reverse(), ...(peek.has_skipped ? [] : changes)].slice(0, MAX_SHOWN);
      [after, failure, hasSkipped] = [peek.position, undefined, hasSkipped || peek.has_skipped];
    } catch (error) {
      failure = messageOf(error);
    }
  }
  function toggle() {
    isPaused = !isPaused;
    state.redraw();
  }
  function render() {
    const list = changes.length ? h("ol", { class: "list" }, changes.map(entry))
      : !failure && empty("Waiting for changes", "Write to one of the stream's tables, and it shows here.");
    const pause = button(isPaused ? "Resume" : "Pause", toggle, "small");
    pause.dataset.key = "pause";
    const footer = `The newest first${hasSkipped ? "; more came than are shown" : ""}. Looking moves no checkpoint.`;
    return card("Live changes", [failure && h("div", { class: "padded", "data-key": "failure" }, note("warn", failure)), list, h("footer", {}, footer)], pause);
  }
  return { poll, render, isLive: () => !isPaused && !failure };
}
