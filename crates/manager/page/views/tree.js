// The picture of a tree.

import { path } from "../api.js";
import { h, svg } from "../ui/dom.js";
import { ago, count, short } from "../ui/format.js";
import { BOX, DROP, layOut } from "../ui/tree-layout.js";
import { needsAttention, standing } from "./site-list.js";

const MAX_NAME_CHARS = 15;
/** The card's border and padding. */
const MARGINS = 40;

/** @param {{node: TreeNode, x: number, y: number, hasChildren: boolean}} box */
function site({ node, x, y, hasChildren }) {
  const [[tone, state], name] = [standing(node), node.name ?? `site ${node.id}`];
  const role = node.schema_version === null ? "parent" : node.parent === null ? "central" : hasChildren ? "distributor" : "branch";
  const edge = node.parent === null ? "" : `, ${count(node.pending, "change")} pending, last contact ${ago(node.last_contact)}`;
  const caption = `${node.name ? `id ${node.id} · ` : ""}${needsAttention(node) ? state : role}`;
  const description = `${name}, ${caption}, ${needsAttention(node) ? role : state}${edge}`;
  const box = [
    svg("title", {}, description),
    svg("rect", { ...BOX, rx: 8 }),
    svg("circle", { cx: DROP.inset, cy: 15, r: 4 }),
    svg("text", { class: "name", x: 25, y: 19 }, name.length > MAX_NAME_CHARS ? `${name.slice(0, MAX_NAME_CHARS - 1)}…` : name),
    svg("text", { class: "role", x: 25, y: 34 }, caption),
  ];
  return svg("g", { class: tone, transform: `translate(${x} ${y})`, "data-key": node.id },
    edge && [
      svg("path", { class: "drop", d: `M${DROP.inset} 0v-${DROP.height}` }),
      svg("text", { class: "label", x: DROP.inset + 6, y: -7, "aria-hidden": "true" }, `${short(node.pending)} pending · ${ago(node.last_contact).replace(" ago", "")}`),
    ],
    node.name ? svg("a", { href: path`#/sites/${node.name}` }, box) : svg("g", { role: "img" }, box));
}

/** @param {TreeNode[]} nodes All of one tree. */
export function treePicture(nodes) {
  const room = (document.querySelector(".view")?.clientWidth ?? innerWidth - 300) - MARGINS;
  const { boxes, wires, width, height } = layOut(nodes, room);
  const picture = svg("svg", { class: "tree", width: width + 4, height: height + 4, viewBox: `-2 -2 ${width + 4} ${height + 4}`, role: "group", "aria-label": "The tree of sites" },
    svg("path", { class: "wire", d: wires.join("") }), boxes.map(site));
  return h("div", { class: "canvas" }, picture);
}
