// What needs a person, with the button that mends it where there is one.

import { call, path, queryText } from "../api.js";
import { state } from "../state.js";
import { h } from "../ui/dom.js";
import { capital } from "../ui/format.js";
import { openDialog } from "../ui/forms.js";
import { icon } from "../ui/icons.js";
import { button, fixOf, toneOf } from "../ui/parts.js";
import { report, snapshot, start } from "./stream-actions.js";

/** @param {string} source */
function resetSource(source) {
  const text = "This gives up the source's change log, and starts each of its streams afresh with a snapshot.";
  openDialog({ title: `Reset ${source}`, action: "Reset", isDangerous: true }, h("p", {}, text),
    async () => report(await call(source, "RESET_SOURCE"), `${source} is reset`));
}

/** @param {Problem} problem */
function remedies({ kind, name, remedy }) {
  if (!name) return [];
  const { streams, sinks } = state.overview;
  const streamName = kind === "sink" ? sinks.find((sink) => sink.name === name)?.stream : kind === "stream" && name;
  const stream = streams.find((it) => it.name === streamName);
  const status = remedy?.startsWith("review_") && state.session.is_admin && remedy.slice("review_".length);
  const target = status ? `#/conflicts${queryText({ site: name, status })}`
    : stream ? path`#/streams/${stream.name}` : kind === "site" && path`#/sites/${name}`;
  return [
    remedy === "reset_source" && button("Reset the source", () => resetSource(name), "small primary"),
    remedy === "snapshot" && stream?.allowed.includes("SNAPSHOT") && button("Start afresh", () => snapshot(stream), "small primary"),
    remedy === "start" && stream?.allowed.includes("START") && button("Start", () => start(stream), "small primary"),
    target && target !== location.hash && h("a", { class: "button small", href: target }, status ? "Review" : "Open"),
  ];
}

/** @param {Problem[]} problems */
export const problemList = (problems) =>
  h("ul", { class: "list" }, problems.map((problem) =>
    h("li", { class: `problem ${toneOf(problem)}`, "data-key": `${problem.kind} ${problem.name} ${problem.remedy}` },
      icon(toneOf(problem)),
      h("div", {}, h("p", {}, problem.name && h("b", {}, `${capital(problem.kind)} ${problem.name}: `), problem.name ? problem.message : capital(problem.message)),
        h("div", { class: "muted" }, fixOf(problem))),
      h("div", { class: "row" }, remedies(problem)))));

/** For the top of one thing's page. @param {(problem: Problem) => boolean} isAboutIt */
export function problemsOf(isAboutIt) {
  const own = state.overview.problems.filter(isAboutIt);
  return own.length > 0 && h("section", { class: "card", "aria-label": "Problems", "data-key": "problems" }, problemList(own));
}
