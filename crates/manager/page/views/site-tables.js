// What a site replicates: its tables and journals.

import { queryText } from "../api.js";
import { state } from "../state.js";
import { h } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { checkbox, field, input, openDialog, searchBox, select } from "../ui/forms.js";
import { button, card, empty, muted, whenLoaded } from "../ui/parts.js";
import { picker } from "../ui/picker.js";
import { grid } from "../ui/tables.js";
import { startJob } from "./site-actions.js";

const MAX_SHOWN = 50;
/** @type {Record<string, string>} */
const DIRECTIONS = { both: "Both ways", down: "Down only", up: "Up only" };
/** @type {Record<string, string>} */
const POLICIES = { latest: "Latest wins", central: "Central wins", manual: "A person decides", merge: "Merge by column" };

/** @param {string} name */
const journalName = (name) => name || "Main";

/** @param {string} site @param {SiteTables} known */
function addTables(site, { others, journals }) {
  const { element, picked } = picker("Tables that are not replicated", others, (name) => name);
  const body = [
    element,
    h("div", { class: "fields" },
      field("Direction", select("direction", Object.entries(DIRECTIONS))),
      field("In a conflict", select("policy", Object.entries(POLICIES))),
      field("Journal", select("journal", journals.map(({ name }) => [name, journalName(name)]))),
      field("Route by column", input("route_by"), "Optional: it holds the id of the site that gets the row.")),
    checkbox("surrogate", "Add a surrogate key to a table that has no primary key"),
    checkbox("own_triggers", "My own triggers write the journal"),
    h("p", { class: "muted" }, "Direction, journal and routing cannot be changed afterwards."),
  ];
  openDialog({ title: "Add tables", action: "Add" }, body, (value) => startJob(site, "add-tables", {
    tables: picked(), direction: value("direction"), policy: value("policy"), journal: value("journal"),
    route_by: value("route_by") || null, surrogate: Boolean(value("surrogate")), own_triggers: Boolean(value("own_triggers")),
  }));
}

/** @param {string} site @param {SiteTable} table */
function setPolicy(site, table) {
  const body = [
    field("In a conflict", select("policy", Object.entries(POLICIES), table.policy)),
    field("Counters", input("counters", { value: table.counters.join(", ") }), "When merging: columns whose concurrent changes add up, with commas between them."),
  ];
  openDialog({ title: `Policy of ${table.name}`, action: "Save" }, body, (value) => {
    const columns = value("policy") === "merge" ? value("counters").split(",") : [];
    const counters = columns.map((column) => [table.name, column.trim()]).filter(([, column]) => column);
    return startJob(site, "add-tables", { tables: [table.name], policy: value("policy"), counters });
  });
}

/** @param {string} site */
function newJournal(site) {
  const body = [
    field("Name", input("name", { required: true, maxlength: 10, placeholder: "PHOTOS" }), "Tables are assigned to it as they are added, and it can sync on a schedule of its own."),
    h("div", { class: "fields" }, field("Its table", input("changes", { maxlength: 27, placeholder: "REPL$NAMECHANGELOG" }), "Optional; give both or neither."),
      field("Its ledger", input("ledger", { maxlength: 27, placeholder: "REPL$NAMECHANGELOGDET" }))),
  ];
  openDialog({ title: "New journal", action: "Create" }, body, (value) => {
    const names = [value("changes"), value("ledger")];
    return startJob(site, "add-tables", { tables: [], journal: value("name"), journal_tables: names.some(Boolean) ? names : null });
  });
}

/** @param {string} site @param {SiteTable[]} tables @param {boolean} isCentral */
const tableGrid = (site, tables, isCentral) => grid(tables, (it) => it.name, [
  ["Table", (it) => it.name],
  ["Direction", (it) => DIRECTIONS[it.direction], "brief"],
  ["Routing", (it) => (it.route_by ? `By ${it.route_by}` : it.own_triggers ? "Own triggers" : muted("Every site"))],
  ["In a conflict", (it) => [POLICIES[it.policy], it.counters.length > 0 && muted(` (counts ${it.counters.join(", ")})`)]],
  ["Journal", (it) => journalName(it.journal), "brief"],
  ["Actions", (it) => h("div", { class: "row" },
    isCentral && button("Policy", () => setPolicy(site, it), "small", `Policy of ${it.name}`),
    h("a", { class: "button small", href: `#/history${queryText({ site, table: it.name })}`, "aria-label": `History of ${it.name}` }, "History")), "bare wide"],
]);

/** @param {SiteTables} known */
const journalGrid = ({ journals, tables }) => grid(journals, (it) => it.name, [
  ["Journal", (it) => journalName(it.name)],
  ["Its table", (it) => h("code", {}, it.changes_table), "wide"],
  ["Its ledger", (it) => h("code", {}, it.ledger_table), "wide"],
  ["Tables", (it) => number(tables.filter(({ journal }) => journal === it.name).length), "number"],
]);

/** @param {string} site @param {import("../state.js").Loaded<SiteTables>} loaded */
export function tableCards(site, loaded) {
  let search = "";
  /** @param {string} text */
  function onSearch(text) {
    search = text;
    state.redraw();
  }
  /** @param {SiteTables} known @param {boolean} isCentral */
  function list({ tables }, isCentral) {
    if (!tables.length) return empty("No table is replicated yet", "Tables are added at the central site, and reach the others as they sync.");
    const matching = tables.filter(({ name }) => name.toLowerCase().includes(search));
    const more = matching.length > MAX_SHOWN && h("footer", {}, `Showing ${MAX_SHOWN} of ${count(matching.length, "table")}: search to narrow.`);
    return matching.length ? [tableGrid(site, matching.slice(0, MAX_SHOWN), isCentral), more] : empty("No table matches");
  }
  /** The application may have made a table since. */
  async function add() {
    await loaded.reload();
    if (loaded.value) addTables(site, loaded.value);
  }
  return (/** @type {boolean} */ isCentral) => [
    card("Tables", whenLoaded(loaded, (known) => list(known, isCentral)), [
      (loaded.value?.tables.length ?? 0) > 10 && searchBox("Find a table", onSearch),
      isCentral ? button("Add tables", add, "small") : muted("Changed at the central site"),
    ]),
    loaded.value && card("Journals", journalGrid(loaded.value), isCentral && button("New journal", () => newJournal(site), "small")),
  ];
}
