// Lists of things, and two versions of a row.

import { h } from "./dom.js";
import { muted } from "./parts.js";

/**
 * Each column is a label, a way to fill its cell, and classes. On a narrow screen each row becomes a block.
 * @template T @param {T[]} rows @param {(row: T) => string | number} keyOf @param {[string, (row: T) => Child, string?][]} columns
 */
export function grid(rows, keyOf, columns) {
  const head = columns.map(([label, , style]) =>
    h("th", { scope: "col", class: style }, style?.includes("bare") ? h("span", { class: "unseen" }, label) : label));
  const body = rows.map((row) =>
    h("tr", { "data-key": keyOf(row) }, columns.map(([label, cell, style]) => h("td", { "data-label": label, class: style }, cell(row)))));
  return h("table", { class: "grid" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/** @param {string | null | undefined} value */
function cell(value) {
  if (value === undefined) return h("td", {}, muted("–"));
  return h("td", {}, value === null ? h("i", { class: "muted" }, "NULL") : value === "" ? h("i", { class: "muted" }, "empty") : h("code", {}, value));
}

/** @param {string[]} titles @param {Child} rows @param {string} style */
const boxed = (titles, rows, style = "") =>
  h("div", { class: "boxed" }, h("table", { class: `versions ${style}` },
    h("thead", {}, h("tr", {}, ["Column", ...titles].map((title) => h("th", { scope: "col" }, title)))), h("tbody", {}, rows)));

/** @param {Pair[]} pairs @param {[string, string]} titles @param {string} [style] */
export function sideBySide(pairs, titles, style) {
  const rows = pairs.map(({ name, left, right, differs }) =>
    h("tr", { class: differs && "differs" },
      h("th", { scope: "row" }, name, differs && h("span", { class: "unseen" }, " (differs)")), cell(left), cell(right)));
  return boxed(titles, rows, style);
}

/** @param {Cell[]} cells */
export const oneRow = (cells) => boxed(["Value"], cells.map(({ name, value }) => h("tr", {}, h("th", { scope: "row" }, name), cell(value))));
