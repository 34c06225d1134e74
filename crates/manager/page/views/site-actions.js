// The site commands, each with the dialog that it needs.

import { path, post } from "../api.js";
import { siteName, state } from "../state.js";
import { h } from "../ui/dom.js";
import { checkbox, field, input, openDialog, select } from "../ui/forms.js";
import { button, note, toast } from "../ui/parts.js";

/** @param {string} site @param {string} route @param {object} [body] */
export async function startJob(site, route, body) {
  await post(path`sites/${site}/${route}`, body);
  state.refresh();
  scrollTo(0, 0);
}

/** @param {Site} site */
export const sync = (site) => startJob(site.name, "sync");

/** @param {Site} site */
export function cleanUp(site) {
  const body = [
    h("p", {}, "Moves the journal rows that every neighbour has to the archives."),
    field("Also purge archived changes made before", input("purge", { type: "date" }), "Optional, in UTC. What is purged is gone from each row's history."),
  ];
  openDialog({ title: `Clean up ${site.name}`, action: "Clean up" }, body,
    (value) => startJob(site.name, "cleanup", { purge_before: value("purge") ? `${value("purge")}T00:00:00Z` : null }));
}

/** What a site can be compared with, its parent first. @param {Site} site */
export function counterparts(site) {
  const { tree, sites } = state.overview;
  const parent = tree.find((node) => node.name === site.name)?.parent;
  const others = sites.filter((it) => it !== site && it.facts?.tree === site.facts?.tree && !(site.can_open_parent && it.facts?.id === parent));
  const first = site.can_open_parent && parent ? [["", `${siteName(site.facts?.tree, parent)} (its parent)`]] : [];
  return [...first, ...others.map(({ name }) => [name])];
}

/** @param {Site} site */
export function verify(site) {
  const body = [
    field("Compare with", select("against", counterparts(site)), "Only the rows that both should hold are compared."),
    checkbox("repair", `Repair: overwrite what differs in ${site.name}. The rows that are overwritten are kept among its conflicts.`),
  ];
  openDialog({ title: `Verify ${site.name}`, action: "Verify" }, body,
    (value) => startJob(site.name, "verify", { against: value("against") || null, repair: Boolean(value("repair")) }));
}

/** The last script of each site, as its dialog has closed by the time that it fails. @type {Map<string, {name: string, sql: string}>} */
const scripts = new Map();

/** @param {Site} site @param {Job[]} jobs */
export function upgrade(site, jobs) {
  const failed = jobs.find(({ action }) => action === "upgrade")?.error ? scripts.get(site.name) : undefined;
  const script = h("textarea", { name: "sql", rows: 8, required: true, spellcheck: "false", placeholder: "ALTER TABLE orders ADD discount INTEGER;" }, failed?.sql);
  const body = [
    field("Name", input("name", { value: failed?.name, required: true, placeholder: "002-discount" })),
    field("Script", script, "It runs here now, and at every other site when that next syncs. It cannot be undone."),
  ];
  openDialog({ title: "Upgrade every site", action: "Run the script", isDangerous: true }, body, (value) => {
    scripts.set(site.name, { name: value("name"), sql: value("sql") });
    return startJob(site.name, "upgrade", scripts.get(site.name));
  });
}

/** Like `11, 100-199`. @param {string} text */
function idRanges(text) {
  return text.split(",").map((part) => {
    const [, first, last = first] = /^\s*(\d+)\s*(?:-\s*(\d+)\s*)?$/.exec(part) ?? [];
    if (!first) throw new Error("write the ids below it like 11, 12, 100-199");
    return [Number(first), Number(last)];
  });
}

/** @param {Site} site */
export function token(site) {
  const body = [
    h("p", {}, `A token lets one child sync with ${site.name} over HTTPS or by file. The child need not have joined yet.`),
    h("div", { class: "fields" }, field("The child's id", input("id", { type: "number", min: 1, required: true })),
      field("Ids that it may have below it", input("below", { placeholder: "11, 12, 100-199" }), "Only for a distributor.")),
    checkbox("revoke", "Revoke its token instead"),
  ];
  openDialog({ title: "Tokens", action: "Continue" }, body, async (value) => {
    const request = { id: Number(value("id")), below: value("below") ? idRanges(value("below")) : null, revoke: Boolean(value("revoke")) };
    /** @type {{id: number, token: string | null}} */
    const { id, token } = await post(path`sites/${site.name}/token`, request);
    if (!token) return toast("good", { message: `the token of site ${id} is revoked` });
    const copy = () => navigator.clipboard.writeText(token).then(() => toast("good", { message: "the token is copied" }));
    return h("div", { class: "stack tight" }, note("warn", { message: `this is the token of site ${id}. Guard it as a password` }),
      h("code", { class: "block" }, token), isSecureContext && h("div", {}, button("Copy", copy)));
  });
}
