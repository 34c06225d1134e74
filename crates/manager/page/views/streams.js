import { path } from "../api.js";
import { pointsOf, state } from "../state.js";
import { LEVEL, RATE, latest, spark } from "../ui/charts.js";
import { h } from "../ui/dom.js";
import { bytes, count, duration, rate } from "../ui/format.js";
import { button, empty, heading, stateBadge } from "../ui/parts.js";
import { grid } from "../ui/tables.js";
import { create, start, stop } from "./stream-actions.js";

/** @param {Stream} stream */
export const streamBadge = (stream) => (stream.error ? stateBadge(`${stream.state}, with an error`, "bad") : stateBadge(stream.state));

/** @param {Stream} stream */
export function filterText({ filter }) {
  if (!filter) return "Every table";
  const parts = [filter.tables && count(filter.tables, "table"), filter.schemas && count(filter.schemas, "schema")];
  return parts.filter(Boolean).join(", ") || "No table";
}

/** @param {Stream} stream */
const switches = (stream) => h("div", { class: "row" },
  stream.allowed.includes("START") && button("Start", () => start(stream), "small", `Start ${stream.name}`),
  stream.allowed.includes("STOP") && button("Stop", () => stop(stream), "small", `Stop ${stream.name}`));

/** @param {Stream[]} streams @param {boolean} hasSwitches */
export function streamTable(streams, hasSwitches = false) {
  if (!streams.length) return empty("No streams yet", "A stream is a named, filtered view of a source's changes, with a checkpoint of its own.");
  /** @param {Stream} stream */
  const points = (stream) => pointsOf("stream", stream.name);
  /** @type {[string, (stream: Stream) => Child, string?][]} */
  const columns = [
    ["Stream", (it) => h("a", { href: path`#/streams/${it.name}` }, it.name)],
    ["State", streamBadge],
    ["Source", (it) => it.source, "brief"],
    ["Tables", filterText, "brief"],
    ["Rate", (it) => [spark(points(it), RATE), rate(latest(points(it), RATE))], "number"],
    ["Lag", (it) => [spark(points(it), LEVEL), duration(it.lag_seconds)], "number"],
    ["Log held", (it) => bytes(it.retained_bytes), "number"],
  ];
  return grid(streams, (it) => it.name, hasSwitches ? [...columns, ["Actions", switches, "bare wide"]] : columns);
}

/** @returns {View} */
export function streamsView() {
  function render() {
    const { streams, sources } = state.overview;
    const needsSource = state.session.has_capture && !sources.length && !streams.length;
    return [
      heading("Streams", "Each has one reader, and keeps the log that its reader has yet to acknowledge.",
        sources.length > 0 && button("New stream", create, "primary")),
      h("div", { class: "card" }, needsSource
        ? empty("No source to stream from", "Add a [sources.NAME] section to the config, and restart the server.")
        : streamTable(streams, state.session.has_capture)),
    ];
  }
  return { title: "Streams", render };
}
