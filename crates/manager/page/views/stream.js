// One stream.

import { get, path } from "../api.js";
import { Loaded, pointsOf, state } from "../state.js";
import { LEVEL, RATE, chart } from "../ui/charts.js";
import { h } from "../ui/dom.js";
import { bytes, date, duration, number, rate, words } from "../ui/format.js";
import { badge, button, card, empty, facts, heading, muted, whenLoaded } from "../ui/parts.js";
import { liveChanges } from "./live.js";
import { problemsOf } from "./problems.js";
import * as actions from "./stream-actions.js";
import { filterText, streamBadge } from "./streams.js";

const SHOWN_ENTRIES = 30;

/** A button, if the stream's state allows its procedure. @param {Stream} stream @param {string} procedure @param {string} label @param {(stream: Stream) => unknown} work @param {string} [style] */
const offer = (stream, procedure, label, work, style) => stream.allowed.includes(procedure) && button(label, () => work(stream), style);

/** @param {Stream} stream @param {Loaded<{tables: FilterEntry[]}>} filter */
function tablesCard(stream, filter) {
  const entries = filter.value?.tables ?? [];
  const chips = () => h("ul", { class: "row chips padded" },
    entries.slice(0, SHOWN_ENTRIES).map((entry) => h("li", {}, h("code", {}, actions.entryText(entry)))),
    entries.length > SHOWN_ENTRIES && h("li", { class: "muted" }, `and ${number(entries.length - SHOWN_ENTRIES)} more`));
  return card("Tables", whenLoaded(filter, () => (entries.length ? chips() : h("p", { class: "padded muted" }, filterText(stream)))), [
    offer(stream, "ADD_TABLES", "Pick tables", actions.addTables, "small"),
    entries.length > 0 && offer(stream, "DROP_TABLES", "Remove tables", () => actions.removeTables(stream, entries), "small"),
    stream.filter && offer(stream, "ADD_TABLES", "Every table", actions.clearFilter, "small"),
  ]);
}

/** @param {Stream} stream */
function parametersCard(stream) {
  const values = stream.parameters.map(({ name, value }) =>
    h("div", {}, h("dt", { title: name }, actions.PARAMETER_LABELS[name] ?? words(name)), h("dd", {}, value)));
  const change = offer(stream, "SET_PARAMETER", "Set parameters", actions.setParameters, "small");
  return card("Parameters", h("dl", { class: "facts pairs padded" }, values), change || (state.session.has_capture && muted("Stop it to change these")));
}

/** @param {string} name @returns {View} */
export function streamView(name) {
  const find = () => state.overview.streams.find((it) => it.name === name);
  const [filter, live] = [new Loaded(() => get(path`streams/${name}/filter`)), liveChanges(name)];
  let knownFilter = JSON.stringify(find()?.filter);

  async function poll() {
    const present = JSON.stringify(find()?.filter);
    if (present !== knownFilter) filter.reload();
    knownFilter = present;
    if (find()) await live.poll();
  }
  function render() {
    const [stream, points] = [find(), pointsOf("stream", name)];
    if (!stream) return [heading(name), h("div", { class: "card" }, empty("There is no such stream", h("a", { href: "#/streams" }, "See all streams")))];
    /** @type {Record<string, string | null>} */
    const related = { stream: name, source: stream.source, sink: stream.sink };
    return [
      heading([name, streamBadge(stream), stream.is_snapshotting && badge("info", "Taking a snapshot")], null, [
        offer(stream, "START", "Start", actions.start, "primary"), offer(stream, "TEST", "Test", actions.test),
        offer(stream, "SNAPSHOT", "Snapshot", actions.snapshot), offer(stream, "STOP", "Stop", actions.stop),
        offer(stream, "DROP", "Drop", actions.drop, "danger"),
      ]),
      problemsOf((problem) => problem.name !== null && related[problem.kind] === problem.name),
      facts([
        ["Source", stream.source], ["Read by", stream.sink ? `the sink ${stream.sink}` : stream.connect_user ?? "any user"],
        ["Changes sent", number(stream.sent_events)], ["Log held", bytes(stream.retained_bytes)], ["Created", date(stream.created)],
      ]),
      h("div", { class: "charts", "data-key": "charts" }, chart("Rate", points, RATE, rate), chart("Lag", points, LEVEL, duration, stream.lag_seconds)),
      h("div", { class: "columns", "data-key": "settings" }, tablesCard(stream, filter), parametersCard(stream)),
      live.render(),
    ];
  }
  return { title: name, render, poll, isLive: live.isLive };
}
