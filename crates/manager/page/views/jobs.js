// Long work on a site: how far it is, and how it ended.

import { now } from "../state.js";
import { h } from "../ui/dom.js";
import { capital, count, duration, number, timeOfDay } from "../ui/format.js";
import { muted, note, stateBadge, toneOf } from "../ui/parts.js";

const SHOWN_JOBS = 4;
const SHOWN_EXAMPLES = 5;
const SHOWN_FINDINGS = 3;

/** @param {Comparison} comparison */
function difference({ table, problem, differing, repaired, examples }) {
  /** @type {Record<string, string>} */
  const places = { only_in_a: "is only at the other site", only_in_b: "is only here" };
  const lines = examples.slice(0, SHOWN_EXAMPLES).map(({ key, kind, columns }) =>
    h("li", {}, h("code", {}, key), muted(` ${places[kind] ?? `differs in ${columns.join(", ")}`}`)));
  return h("div", {}, h("b", {}, `${table}: `), problem ?? `${count(differing, "row")} different${repaired ? `, ${number(repaired)} repaired` : ""}`, h("ul", {}, lines));
}

/** @type {Record<string, (result: JobResult) => Child>} */
const OUTCOMES = {
  sync({ down, up, parked_at_parent, parked_at_child }) {
    const [conflicts, parked] = [down.conflicts + up.conflicts, parked_at_parent + parked_at_child];
    return h("p", {}, `Received ${count(down.received, "row")} and sent ${number(up.received)}.`,
      conflicts > 0 && ` Met ${count(conflicts, "conflict")}.`, parked > 0 && ` ${count(parked, "change")} parked.`);
  },
  cleanup: ({ archived, kept, moved, purged }) =>
    h("p", {}, `Archived ${count(archived, "change")}, and kept ${number(kept)} that a neighbour still needs.`,
      moved > 0 && ` Moved ${number(moved)} to the archive database.`, purged > 0 && ` Purged ${number(purged)}.`),
  upgrade: (result) => h("p", {}, `The schema version is ${result.schema_version}.`),
  verify: ({ equal, rows_compared, tables_compared, tables_differing, tables }) => [
    h("p", {}, `Compared ${count(rows_compared, "row")} in ${count(tables_compared, "table")}: `,
      equal ? (tables.length ? "they are equal now." : "they are equal.") : `${count(tables_differing, "table")} different.`),
    tables.map(difference),
  ],
};

/** @param {Message[]} findings */
function notes(findings) {
  const all = findings.map((finding) => note(toneOf(finding), finding));
  const rest = all.slice(SHOWN_FINDINGS, SHOWN_FINDINGS + 50);
  return [all.slice(0, SHOWN_FINDINGS), rest.length > 0
    && h("details", {}, h("summary", {}, `${number(all.length - SHOWN_FINDINGS)} more`), h("div", { class: "stack tight" }, rest))];
}

/** @param {Job} job @param {number} place */
function entry({ id, action, user, started, ended, progress, result, error }, place) {
  const seconds = Math.max(0, (ended ? Date.parse(ended) : now()) - Date.parse(started)) / 1000;
  const state = !ended ? stateBadge("running", "info") : error ? stateBadge("failed", "bad")
    : result?.equal === false ? stateBadge("different", "warn") : stateBadge("done", "good");
  const title = [h("b", {}, capital(action)), state, muted(`by ${user} at ${timeOfDay(started)} · ${duration(seconds)}`)];
  const body = [
    !ended && h("progress", { "aria-label": `Progress of ${action}`, value: progress?.[0], max: progress?.[1] }),
    !ended && progress && muted(`${number(progress[0])} of ${count(progress[1], "table")}`),
    error && note("bad", error),
    result && [OUTCOMES[action]?.(result) ?? h("p", {}, "Saved. The other sites follow as they sync."), notes(result.findings ?? [])],
  ];
  if (place === 0) return h("li", { class: "stack tight", "data-key": id }, h("div", { class: "row" }, title), body);
  return h("li", { "data-key": `earlier ${id}` }, h("details", { class: "job" }, h("summary", {}, h("span", { class: "row" }, title)), h("div", { class: "stack tight" }, body)));
}

/** Only the newest is unfolded. @param {Job[]} jobs */
export const jobList = (jobs) => h("ol", { class: "list" }, jobs.slice(0, SHOWN_JOBS).map(entry));
