import { state } from "../state.js";
import { h } from "../ui/dom.js";
import { count, number } from "../ui/format.js";
import { checkbox, searchBox } from "../ui/forms.js";
import { card, empty, heading } from "../ui/parts.js";
import { problemsOf } from "./problems.js";
import { needsAttention, siteTable } from "./site-list.js";
import { treePicture } from "./tree.js";

/** A tree with more needs a search, and no table of all its sites. */
const FEW_SITES = 12;

export const noSites = () =>
  h("div", { class: "card" }, empty("No sites", "Make a database a site with rowcast site init or join, add a [sites.NAME] section to the config, and restart the server."));

/** Those that match, and all above them. @param {TreeNode[]} nodes @param {(node: TreeNode) => boolean} matches */
function pruned(nodes, matches) {
  const [byId, kept] = [new Map(nodes.map((node) => [node.id, node])), new Set()];
  for (const match of nodes.filter(matches)) {
    for (let node = byId.get(match.id); node && !kept.has(node); node = byId.get(node.parent ?? 0)) kept.add(node);
  }
  return nodes.filter((node) => kept.has(node));
}

/** @returns {View} */
export function sitesView() {
  let [search, onlyTroubled] = ["", false];
  /** @param {TreeNode} node */
  const matches = (node) => (!onlyTroubled || needsAttention(node)) && `${node.name ?? ""} site ${node.id}`.toLowerCase().includes(search);
  const filters = () => [
    checkbox("troubled", "Only those that need attention", {
      onchange() {
        onlyTroubled = !onlyTroubled;
        state.redraw();
      },
    }),
    searchBox("Find a site", (text) => {
      search = text;
      state.redraw();
    }),
  ];
  /** @param {TreeNode[]} nodes @param {string} title */
  function treeCard(nodes, title) {
    const shown = pruned(nodes, matches);
    const legend = h("footer", {}, "Each edge shows the changes that are pending both ways, and its last contact.");
    return card(title, [shown.length ? treePicture(shown) : empty("No site matches"), legend]);
  }
  function render() {
    const { sites, tree } = state.overview;
    if (!sites.length) return [heading("Sites"), noSites()];
    const trees = [...new Set(tree.map((node) => node.tree))];
    const [pending, troubled] = [tree.reduce((sum, it) => sum + it.pending, 0), tree.filter(needsAttention).length];
    return [
      heading("Sites", `${count(tree.length, "site")} · ${count(pending, "change")} pending · ${number(troubled)} in need of attention`,
        tree.length > FEW_SITES && filters()),
      // These are in no picture, as they have never answered.
      problemsOf(({ kind, name }) => kind === "site" && sites.some((site) => site.name === name && !site.facts)),
      trees.map((name) => treeCard(tree.filter((node) => node.tree === name), trees.length > 1 ? `Tree ${name}` : "Tree")),
      tree.length > 0 && tree.length <= FEW_SITES && card("All sites", siteTable(tree)),
    ];
  }
  return { title: "Sites", render };
}
