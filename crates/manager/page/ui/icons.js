// Line icons on a grid of 20.

import { h, svg } from "./dom.js";

const RING = "M10 2a8 8 0 1 0 0 16a8 8 0 0 0 0-16";

/** @type {Record<string, string>} */
const PATHS = {
  overview: "M2 10h4l2.5-6l3 12l2.5-6h4",
  streams: "M3 5h8M3 10h14M3 15h8M14 7l3 3l-3 3",
  sites: "M7.5 2.5h5v4h-5zM2 13.5h5v4H2zM13 13.5h5v4h-5zM10 6.5V10M4.5 13.5V10h11v3.5",
  conflicts: "M10 18v-7L4 4M10 11l6-7M3.5 8V3.5H8M16.5 8V3.5H12",
  history: `${RING}M10 6v4l3 2`,
  audit: "M4.5 2.5h11v15h-11zM7.5 7h5M7.5 10h5M7.5 13h3",
  good: `${RING}M6.5 10.2l2.4 2.4l4.6-5`,
  warn: "M10 2.5L18.5 17h-17zM10 8v4M10 14.5v.1",
  bad: `${RING}M10 6v4.5M10 13.7v.1`,
  info: `${RING}M10 9.5V14M10 6.3v.1`,
};

/** @param {string} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] ?? PATHS.info }));

export const brand = () => h("div", { class: "brand" }, h("img", { src: "page/icon.svg", alt: "", width: 28, height: 28 }), "Rowcast");
