// A row's history: who changed it where, and which sites have it.

import { get, path, queryText } from "../api.js";
import { Loaded, siteName, siteNamed, state } from "../state.js";
import { h, valueOf } from "../ui/dom.js";
import { dateTime, words } from "../ui/format.js";
import { field, input, select, valuesOf } from "../ui/forms.js";
import { badge, card, empty, heading, muted, stateBadge, whenLoaded } from "../ui/parts.js";
import { grid, oneRow } from "../ui/tables.js";
import { noSites } from "./sites.js";

const MAX_SUGGESTIONS = 50;
const MAX_NAMED_SITES = 6;
const MAX_LISTED_HOLDERS = 12;

/** @type {Record<string, [Tone, string]>} */
const OPERATIONS = { I: ["good", "Insert"], U: ["info", "Update"], D: ["bad", "Delete"] };
/** @type {Record<string, [Tone, string]>} */
const HOLDINGS = {
  differs: ["warn", "has other values"], pending: ["info", "yet to get the last change"], absent: ["idle", "has no such row"],
  unknown: ["idle", "cannot be read"], not_routed: ["idle", "not sent there"], same: ["good", "has the same row"], has: ["good", "has the last change"],
};

/** @param {string} site @param {string} table @param {string[]} key */
export const historyLink = (site, table, key) => `#/history${queryText({ site, table, key: JSON.stringify(key) })}`;

/** @param {string} site @param {number[]} ids */
function names(site, ids) {
  const named = ids.slice(0, MAX_NAMED_SITES).map((id) => siteName(siteNamed(site)?.facts?.tree, id)).join(", ");
  return ids.length > MAX_NAMED_SITES ? `${named} and ${ids.length - MAX_NAMED_SITES} more` : named;
}

/** @param {string} site @param {JournalChange[]} changes @param {boolean} isOfOneRow */
function changeGrid(site, changes, isOfOneRow) {
  const own = siteNamed(site)?.facts?.id;
  /** @type {[string, (change: JournalChange) => Child, string?][]} */
  const columns = [
    ["Row", (it) => (it.key ? h("a", { href: historyLink(site, it.table, it.key) }, `${it.table} ${it.replid}`) : `${it.table} ${it.replid}`)],
    ["When", (it) => dateTime(it.time), "brief wide"],
    ["Change", (it) => badge(...OPERATIONS[it.op])],
    ["Made at", (it) => [names(site, [it.author]), it.from !== it.author && it.from !== own && muted(` via ${names(site, [it.from])}`)]],
    ["Sent on to", (it) => [names(site, it.sent_to), it.superseded_for.length > 0 && muted(` a later change went to ${names(site, it.superseded_for)}`),
      !it.sent_to.length && !it.superseded_for.length && muted("–")]],
    ["Kept in", (it) => muted(words(it.kept_in)), "brief"],
  ];
  return grid(changes, (it) => `${it.table} ${it.id} ${it.time}`, columns.slice(isOfOneRow ? 1 : 0));
}

/** What was read at a site goes before what the ledger says of it, unless that explains it. @param {string} site @param {RowHistory} history */
function holders(site, { neighbours, copies }) {
  const states = new Map([...neighbours, ...copies].map(({ id, state }) => [id, state]));
  for (const { id, state } of neighbours) {
    if (state !== "has" && states.get(id) !== "same") states.set(id, state);
  }
  if (!states.size) return empty("No other site is known to have it");
  const groups = states.size <= MAX_LISTED_HOLDERS ? [...states].sort(([a], [b]) => a - b).map(([id, state]) => ({ ids: [id], state }))
    : Object.keys(HOLDINGS).map((state) => ({ state, ids: [...states.keys()].filter((id) => states.get(id) === state) })).filter(({ ids }) => ids.length);
  return h("ul", { class: "list" }, groups.map(({ ids, state }) =>
    h("li", { class: "heading" }, h("b", {}, names(site, ids)), stateBadge(HOLDINGS[state][1], HOLDINGS[state][0]))));
}

/** @param {string} site @param {RowHistory} history */
const rowCards = (site, history) => [
  h("div", { class: "columns", "data-key": "row" },
    card(`Now at ${site}`, history.row ? h("div", { class: "padded" }, oneRow(history.row)) : empty("There is no such row")),
    card("Other sites", holders(site, history))),
  card("Changes", history.changes.length
    ? [changeGrid(site, history.changes, true), history.has_more && h("footer", {}, "Older changes are not shown.")]
    : empty("No change is recorded", "The row may be older than replication, or its changes have been purged.")),
];

/** @param {string | null} text @returns {string[]} */
function keyParts(text) {
  try {
    const parts = JSON.parse(text ?? "[]");
    return Array.isArray(parts) ? parts.map(String) : [String(text)];
  } catch {
    return [String(text)];
  }
}

/** @param {URLSearchParams} query @returns {View} */
export function historyView(query) {
  const { sites } = state.overview;
  if (!sites.length) return { title: "Row history", render: () => [heading("Row history"), noSites()] };
  const [site, key] = [query.get("site") ?? (sites.find((it) => it.facts?.is_central) ?? sites[0]).name, query.get("key")];
  let table = query.get("table") ?? "";
  /** @type {Loaded<SiteTables>} */
  const known = new Loaded(() => get(path`sites/${site}/tables`));
  /** @type {Loaded<RowHistory & {changes: JournalChange[]}>} */
  const found = new Loaded(() => (key === null ? get(path`sites/${site}/changes`) : get(path`sites/${site}/history`, { table: query.get("table"), key })));

  function search() {
    const tables = known.value?.tables ?? [];
    const columns = tables.find(({ name }) => name === table)?.key ?? ["Key"];
    const suggestions = tables.filter(({ name }) => name.toLowerCase().includes(table.toLowerCase())).slice(0, MAX_SUGGESTIONS);
    /** @param {Event} event */
    function onsubmit(event) {
      event.preventDefault();
      const link = historyLink(site, table, columns.map((_, place) => valuesOf(event.target)(`key${place}`)));
      if (link === location.hash) found.reload();
      location.hash = link;
    }
    /** @param {Event} event */
    function oninput(event) {
      table = valueOf(event);
      state.redraw();
    }
    /** @param {Event} event */
    const onchange = (event) => (location.hash = `#/history${queryText({ site: valueOf(event), table: query.get("table"), key })}`);
    return h("form", { class: "card padded query", onsubmit },
      field("Site", select("site", sites.map(({ name }) => [name]), site, { onchange })),
      field("Table", input("table", { value: query.get("table"), list: "tables", required: true, oninput })),
      h("datalist", { id: "tables" }, suggestions.map(({ name }) => h("option", { value: name }))),
      columns.map((column, place) => field(column, input(`key${place}`, { value: keyParts(key)[place] }))),
      h("button", { class: "primary" }, "Look up"));
  }
  const recent = () => card(`Recent changes at ${site}`,
    whenLoaded(found, ({ changes }) => (changes.length ? changeGrid(site, changes, false) : empty("No changes yet", "Each write to a replicated table shows here."))));
  const render = () => [
    heading("Row history", "Who changed a row where, and which sites have it."),
    search(),
    key === null ? recent() : whenLoaded(found, (history) => rowCards(site, history)),
  ];
  return { title: "Row history", render };
}
