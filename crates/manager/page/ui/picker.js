// Picks some of a list that may have thousands.

import { h, patch } from "./dom.js";
import { number } from "./format.js";
import { searchBox } from "./forms.js";

const MAX_SHOWN = 100;

/**
 * "Pick all" passes over an item that `coversOthers`, as that would undo a table's being unticked afterwards.
 * @template T @param {string} legend @param {T[]} items @param {(item: T) => string} labelOf @param {(item: T) => boolean} coversOthers
 */
export function picker(legend, items, labelOf, coversOthers = () => false) {
  /** @type {Set<T>} */
  const chosen = new Set();
  const [list, summary] = [h("ul"), h("small", { class: "muted", "aria-live": "polite" })];
  let matching = items;

  function tell() {
    const more = matching.length > MAX_SHOWN ? ` Showing ${MAX_SHOWN} of ${number(matching.length)}: search to narrow.` : "";
    patch(summary, `${number(chosen.size)} of ${number(items.length)} picked.${matching.length ? more : " None matches."}`);
  }
  /** @param {T} item */
  function box(item) {
    const onchange = () => {
      if (!chosen.delete(item)) chosen.add(item);
      tell();
    };
    return h("li", {}, h("label", { class: "check" }, h("input", { type: "checkbox", checked: chosen.has(item), onchange }), labelOf(item)));
  }
  function draw() {
    list.replaceChildren(...matching.slice(0, MAX_SHOWN).map(box));
    tell();
  }
  const search = searchBox("Search tables", (text) => {
    matching = items.filter((item) => labelOf(item).toLowerCase().includes(text));
    draw();
  });
  // Or it would submit the dialog.
  search.onkeydown = (event) => event.key !== "Enter";
  /** @param {string} label @param {(item: T) => unknown} change */
  function forMatching(label, change) {
    const onclick = () => {
      matching.forEach(change);
      draw();
    };
    return h("button", { type: "button", onclick }, label);
  }
  const tools = h("div", { class: "row" }, search,
    forMatching("Pick all", (it) => coversOthers(it) || chosen.add(it)), forMatching("Pick none", (it) => chosen.delete(it)));
  draw();

  function picked() {
    if (!chosen.size) throw new Error("pick at least one table");
    return [...chosen];
  }
  return { element: h("fieldset", { class: "picker" }, h("legend", {}, legend), tools, list, summary), picked };
}
