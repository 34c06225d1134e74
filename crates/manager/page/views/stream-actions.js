// The procedures on a stream, each with the dialog that it needs.

import { call, get, messageOf, path, sql } from "../api.js";
import { loadOverview, state } from "../state.js";
import { h, valueOf } from "../ui/dom.js";
import { words } from "../ui/format.js";
import { checkbox, field, input, openDialog, select } from "../ui/forms.js";
import { note, toast, toneOf } from "../ui/parts.js";
import { picker } from "../ui/picker.js";

const MAX_LIST_CHARS = 4096;

/** @type {Record<string, string>} */
export const PARAMETER_LABELS = {
  PARALLELISM: "Encoding threads",
  TXN_AGE_SPILL_THRESHOLD: "Spill after (seconds)",
  TXN_LCR_SPILL_THRESHOLD: "Spill above (size)",
  CHECKPOINT_INTERVAL: "Checkpoint every (seconds)",
};

/** @param {Message[]} warnings @param {string} done */
export function report(warnings, done) {
  if (!warnings.length) toast("good", { message: done });
  for (const warning of warnings) toast(toneOf(warning), warning);
  state.refresh();
}

/** A stream whose source has left the config can still be stopped and dropped. @param {Stream} stream @param {string} procedure @param {unknown[]} values */
const run = (stream, procedure, ...values) => call("", procedure, stream.name, ...values);

/** @param {FilterEntry} entry */
export const entryText = ({ schema, table }) => (table === null ? `${schema}.* (the whole schema)` : `${schema}.${table}`);

/** In as many calls as the lists' limit needs. @param {string} stream @param {string} procedure @param {FilterEntry[]} entries */
async function changeFilter(stream, procedure, entries) {
  const warnings = [];
  for (const ofSchemas of [false, true]) {
    const lists = /** @type {string[]} */ ([]);
    for (const { schema, table } of entries.filter((entry) => (entry.table === null) === ofSchemas)) {
      const name = (table === null ? [schema] : [schema, table]).map((part) => `"${part.replaceAll('"', '""')}"`).join(".");
      const longer = `${lists.at(-1)},${name}`;
      if (lists.length && longer.length <= MAX_LIST_CHARS) lists[lists.length - 1] = longer;
      else lists.push(name);
    }
    for (const list of lists) warnings.push(...await call("", procedure, stream, ...(ofSchemas ? [null, list] : [list, null])));
  }
  return warnings;
}

/** @param {string} source */
async function sourcePicker(source) {
  /** @type {{tables: FilterEntry[]}} */
  const { tables } = await get(path`sources/${source}/tables`);
  const schemas = [...new Set(tables.map(({ schema }) => schema))].map((schema) => ({ schema, table: null }));
  return picker("Tables", [...schemas, ...tables], entryText, ({ table }) => table === null);
}

export function create() {
  const slot = h("div", { hidden: true });
  const sources = select("source", state.overview.sources.map(({ name }) => [name]), undefined, { onchange: showPicker });
  const scope = select("scope", [["", "Every table, and any that is made later"], ["picked", "Only those that I pick"]], "", { onchange: showPicker });
  /** @type {ReturnType<typeof sourcePicker> | undefined} */
  let picking;
  async function showPicker() {
    slot.hidden = !scope.value;
    slot.replaceChildren("Loading…");
    const own = (picking = scope.value ? sourcePicker(sources.value) : undefined);
    const shown = await own?.then(({ element }) => element, (error) => note("bad", messageOf(error)));
    if (shown && own === picking) slot.replaceChildren(shown);
  }
  const body = [
    h("div", { class: "fields" }, field("Name", input("name", { required: true, maxlength: 64 })), field("Source", sources)),
    field("Capture", scope), slot,
    field("Only this user may read it", input("user"), "Optional. With none, any user may."),
    checkbox("start", "Start it now", { checked: true }),
    checkbox("snapshot", "Begin with a snapshot of the rows that are there"),
  ];
  openDialog({ title: "New stream", action: "Create" }, body, async (value) => {
    const [name, entries] = [value("name"), (await picking)?.picked() ?? []];
    await call(value("source"), "CREATE", name, value("user") || null);
    // The stream exists from here on, so its own page is the place to go on after a failure.
    try {
      const warnings = await changeFilter(name, "ADD_TABLES", entries);
      if (value("snapshot")) warnings.push(...await call("", "SNAPSHOT", name));
      if (value("start")) await call("", "START", name);
      report(warnings, `the stream ${name} is created`);
    } catch (error) {
      toast("bad", messageOf(error));
    }
    await loadOverview();
    location.hash = path`#/streams/${name}`;
  });
}

/** @param {Stream} stream */
export async function addTables(stream) {
  const { element, picked } = await sourcePicker(stream.source);
  const warning = !stream.filter && note("info", { message: "it gets every table now. From here on it gets only those that you pick" });
  openDialog({ title: "Pick tables", action: "Add" }, [warning, element],
    async () => report(await changeFilter(stream.name, "ADD_TABLES", picked()), "the tables are added"));
}

/** @param {Stream} stream @param {FilterEntry[]} entries */
export function removeTables(stream, entries) {
  const { element, picked } = picker("Tables", entries, entryText);
  openDialog({ title: "Remove tables", action: "Remove" }, element,
    async () => report(await changeFilter(stream.name, "DROP_TABLES", picked()), "the tables are removed"));
}

/** @param {Stream} stream */
export function clearFilter(stream) {
  openDialog({ title: "Capture every table", action: "Remove the filter" }, h("p", {}, `From here on, ${stream.name} gets every table of its source.`),
    async () => report(await run(stream, "ADD_TABLES", null, null), "the filter is removed"));
}

/** @param {Stream} stream */
export function setParameters(stream) {
  const changed = new Map();
  const fields = stream.parameters.map(({ name, value, range }) =>
    field(PARAMETER_LABELS[name] ?? words(name), input(name, { value, required: true, oninput: (event) => changed.set(name, valueOf(event)) }), range));
  openDialog({ title: "Parameters", action: "Save" }, h("div", { class: "fields" }, fields), async () => {
    for (const [name, value] of changed) await run(stream, "SET_PARAMETER", name, value);
    report([], "the parameters are saved");
  });
}

/** @param {Stream} stream */
export const start = async (stream) => report(await run(stream, "START"), `the stream ${stream.name} is started`);

/** @param {Stream} stream */
export async function stop(stream) {
  const work = async () => report(await run(stream, "STOP"), `the stream ${stream.name} is stopped`);
  if (stream.state !== "RUNNING") return work();
  const text = "Its reader is disconnected. Nothing is lost: the log is kept from its checkpoint on.";
  openDialog({ title: `Stop ${stream.name}`, action: "Stop" }, h("p", {}, text), work);
}

/** @param {Stream} stream */
export async function test(stream) {
  const { rows } = await sql(stream.source, "SELECT CAST(CURRENT_SCN AS TEXT) FROM V$DATABASE");
  report(await run(stream, "TEST", rows[0][0]), "the test passed");
}

/** @param {Stream} stream */
export function snapshot(stream) {
  const text = "Its reader gets every row of its tables again, among the changes. No writer is blocked.";
  openDialog({ title: `Snapshot for ${stream.name}`, action: "Take the snapshot" }, h("p", {}, text),
    async () => report(await run(stream, "SNAPSHOT"), "the snapshot has begun"));
}

/** @param {Stream} stream */
export function drop(stream) {
  const text = "Its filter and its checkpoint are deleted, and the log that only it needs is freed. This cannot be undone.";
  openDialog({ title: `Drop ${stream.name}`, action: "Drop", isDangerous: true }, h("p", {}, text), async () => {
    report(await run(stream, "DROP"), `the stream ${stream.name} is dropped`);
    location.hash = "#/streams";
  });
}
