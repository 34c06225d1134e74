// A figure over time. The axis grows with the server's age, up to an hour.

import { now } from "../state.js";
import { h, svg } from "./dom.js";

export const LEVEL = 1;
export const RATE = 2;
const SPANS_IN_MINUTES = [1, 2, 5, 15, 30, 60];

/** @param {Point[]} points @param {1 | 2} figure @param {string} [style] */
function plot(points, figure, style) {
  const end = points.at(-1)?.[0] ?? now();
  const minutes = SPANS_IN_MINUTES.find((span) => span * 60_000 >= end - (points[0]?.[0] ?? end)) ?? 60;
  const peak = Math.max(0, ...points.map((point) => point[figure]));
  const xs = points.map(([time]) => Math.max(0, 100 - (end - time) / (minutes * 600)).toFixed(2));
  const line = points.map((point, index) => `${xs[index]} ${(100 - (100 * point[figure]) / (peak || 1)).toFixed(1)}`).join("L");
  const picture = svg("svg", { class: style, viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "plot-rule", d: style ? "M0 100H100" : "M0 0H100M0 50H100M0 100H100" }),
    line && [svg("path", { class: "plot-area", d: `M${line}V100H${xs[0]}z` }), svg("path", { class: "plot-line", d: `M${line}` })]);
  return { picture, minutes, peak };
}

/** @param {Point[]} points @param {1 | 2} figure */
export const spark = (points, figure) => plot(points, figure, figure === LEVEL ? "spark level" : "spark").picture;

/** @param {Point[]} points @param {1 | 2} figure */
export const latest = (points, figure) => points.at(-1)?.[figure] ?? 0;

/**
 * The line ends at `present`, which may be fresher than the last sample.
 * @param {string} title @param {Point[]} points @param {1 | 2} figure @param {(value: number) => string} show @param {number} present
 */
export function chart(title, points, figure, show, present = latest(points, figure)) {
  const { picture, minutes, peak } = plot([...points, [Math.max(now(), points.at(-1)?.[0] ?? 0), present, present]], figure);
  return h("figure", { class: `card chart ${figure === LEVEL ? "level" : ""}` },
    h("figcaption", {}, title, h("strong", {}, show(present))), h("p", { class: "peak" }, `peak ${show(peak)}`), picture,
    h("p", {}, h("span", {}, `${minutes} min ago`), h("span", {}, "now")));
}

/** The highest level and the sum of the rates at each time. @param {Series[]} series @returns {Point[]} */
export function together(series) {
  /** @type {Map<number, Point>} */
  const byTime = new Map();
  for (const [time, level, rate] of series.flatMap(({ points }) => points)) {
    const [, highest, sum] = byTime.get(time) ?? [time, 0, 0];
    byTime.set(time, [time, Math.max(highest, level), sum + rate]);
  }
  return [...byTime.values()].sort((a, b) => a[0] - b[0]);
}
