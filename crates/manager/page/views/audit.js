import { get } from "../api.js";
import { Loaded } from "../state.js";
import { h } from "../ui/dom.js";
import { capital, dateTime } from "../ui/format.js";
import { searchBox } from "../ui/forms.js";
import { badge, button, empty, heading, muted, whenLoaded } from "../ui/parts.js";
import { grid } from "../ui/tables.js";

/** @param {AuditEntry[]} entries */
const entryGrid = (entries) => grid(entries, (it) => it.id, [
  ["When", (it) => dateTime(it.time), "brief"],
  ["User", (it) => it.user, "name"],
  ["Action", (it) => capital(it.action), "brief"],
  ["On", (it) => it.target, "name"],
  ["Outcome", (it) => (it.error === null ? badge("good", "OK") : badge("bad", "Failed"))],
  ["Details", (it) => [it.detail && muted(it.detail), it.error && h("p", {}, capital(it.error))], "wide"],
]);

/** @returns {View} */
export function auditView() {
  let search = "";
  /** @type {number | null} */ let before = null;
  /** @type {Loaded<{entries: AuditEntry[], next: number | null}>} */
  const page = new Loaded(() => get("audit", { search, before }));
  /** @param {string} text @param {number | null} id */
  function show(text, id) {
    [search, before] = [text, id];
    return page.reload();
  }
  const render = () => [
    heading("Audit", "Who did what, on this page, through the API or in SQL.", searchBox("Search the trail", (text) => show(text, null))),
    h("div", { class: "card" }, whenLoaded(page, ({ entries, next }) => [
      entries.length ? entryGrid(entries) : empty("Nothing matches"),
      (before ?? next) !== null && h("footer", {}, h("div", { class: "row" },
        before !== null && button("Newest", () => show(search, null)), next !== null && button("Older", () => show(search, next)))),
    ])),
  ];
  return { title: "Audit", render };
}
