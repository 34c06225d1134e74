import { path } from "../api.js";
import { pointsOf, state } from "../state.js";
import { LEVEL, RATE, chart, latest, spark, together } from "../ui/charts.js";
import { h } from "../ui/dom.js";
import { bytes, count, duration, engine, number, rate, short } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { button, card, empty, heading, muted, stateBadge } from "../ui/parts.js";
import { grid } from "../ui/tables.js";
import { problemList } from "./problems.js";
import { siteTable, worstFirst } from "./site-list.js";
import { streamTable } from "./streams.js";

const FIRST_PROBLEMS = 4;
const FIRST_SITES = 8;
const EXAMPLE = '[sources.shop]\nurl = "postgres://app@localhost/shop"';

/** @param {Overview} overview */
function verdict({ problems, sources, streams, sinks, sites, tree }) {
  const isStarting = sources.some((it) => it.state !== "CAPTURING") || sites.some((it) => !it.facts);
  const stopped = sinks.filter((it) => it.state === "STOPPED").length;
  const [tone, title] = problems.length
    ? [problems[0].level === "problem" ? "bad" : "warn", `${count(problems.length, "thing")} ${problems.length === 1 ? "needs" : "need"} attention`]
    : isStarting ? ["info", "Connecting…"]
    : stopped ? ["info", `No problems, but ${count(stopped, "sink")} stopped on request`]
    : ["good", "Everything is flowing"];
  const things = Object.entries({ source: sources, stream: streams, sink: sinks, site: tree });
  const summary = things.filter(([, all]) => all.length).map(([noun, all]) => count(all.length, noun)).join(" · ");
  return h("div", { class: `note verdict ${tone}`, "data-key": "verdict" }, icon(tone), h("div", {}, h("h2", { "aria-live": "polite" }, title), h("p", {}, summary)));
}

/** @param {Overview} overview */
function charts({ sources, streams, tree }) {
  const [ofStreams, ofSites] = [together(state.series.filter(({ kind }) => kind === "stream")), pointsOf("sites", "")];
  return h("div", { class: "charts", "data-key": "charts" },
    sources.length + streams.length > 0 && [
      chart("Changes streamed", ofStreams, RATE, rate),
      chart("Longest stream lag", ofStreams, LEVEL, duration, Math.max(0, ...streams.map((it) => it.lag_seconds))),
    ],
    tree.length > 0 && [
      chart("Rows synced here", ofSites, RATE, rate),
      chart("Pending between sites", ofSites, LEVEL, short, tree.reduce((sum, it) => sum + it.pending, 0)),
    ]);
}

/** @param {Source[]} sources */
const sourceTable = (sources) => grid(sources, (it) => it.name, [
  ["Source", (it) => it.name],
  ["State", (it) => stateBadge(it.state)],
  ["Database", (it) => muted(it.engine === "sqlite" ? `${engine(it.engine)} ${it.location}` : it.location), "wide"],
  ["Log growth", (it) => [spark(pointsOf("source", it.name), RATE), `${bytes(latest(pointsOf("source", it.name), RATE))}/s`], "number"],
  ["Change log", (it) => bytes(it.log_bytes), "number"],
  ["Held at source", (it) => (it.held_bytes === null ? muted("–") : bytes(it.held_bytes)), "number"],
]);

/** @param {Sink[]} sinks */
const sinkTable = (sinks) => grid(sinks, (it) => it.name, [
  ["Sink", (it) => it.name],
  ["State", (it) => stateBadge(it.state)],
  ["Stream", (it) => h("a", { href: path`#/streams/${it.stream}` }, it.stream)],
  ["Destination", (it) => muted(it.destination), "wide"],
  ["Lag", (it) => duration(state.overview.streams.find(({ name }) => name === it.stream)?.lag_seconds ?? 0), "number"],
  ["Parked", (it) => number(it.parked), "number"],
]);

/** @returns {View} */
export function overviewView() {
  let shownProblems = FIRST_PROBLEMS;
  function showAll() {
    shownProblems = Infinity;
    state.redraw();
  }
  function render() {
    const { problems, sources, streams, sinks, sites, tree } = state.overview;
    if (!sources.length && !streams.length && !sites.length) {
      const advice = state.session.has_capture
        ? empty("Nothing is set up yet", "Add a source or a site to the config, and restart the server.", h("code", { class: "block" }, EXAMPLE))
        : empty("There is no stream that you may read", "Admin can create one, or grant you YSTREAM_CAPTURE.");
      return [heading("Overview"), h("div", { class: "card" }, advice)];
    }
    const more = problems.length > shownProblems && button(`Show all ${number(problems.length)}`, showAll, "small");
    return [
      heading("Overview"),
      verdict(state.overview),
      problems.length > 0 && card("Problems", problemList(problems.slice(0, shownProblems)), more),
      charts(state.overview),
      sources.length > 0 && card("Sources", sourceTable(sources)),
      sources.length + streams.length > 0 && card("Streams", streamTable(streams), h("a", { href: "#/streams" }, "Manage streams")),
      sinks.length > 0 && card("Sinks", sinkTable(sinks)),
      tree.length > 0 && card("Sites", siteTable(worstFirst(tree).slice(0, FIRST_SITES)),
        h("a", { href: "#/sites" }, tree.length > FIRST_SITES ? `See all ${number(tree.length)}` : "See the tree")),
    ];
  }
  return { title: "Overview", render };
}
