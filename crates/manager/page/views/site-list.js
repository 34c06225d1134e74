// How a site stands, in a word and in a table.

import { path } from "../api.js";
import { siteName, siteNamed } from "../state.js";
import { h } from "../ui/dom.js";
import { ago, number } from "../ui/format.js";
import { muted, stateBadge } from "../ui/parts.js";
import { grid } from "../ui/tables.js";

/** @param {TreeNode} node @returns {[Tone, string]} */
export function standing(node) {
  if (siteNamed(node.name)?.error) return ["bad", "failing"];
  if (node.is_silent) return ["bad", "silent"];
  if (node.parked) return ["warn", `${number(node.parked)} parked`];
  if (node.open_conflicts) return ["warn", `${number(node.open_conflicts)} open`];
  if (node.schema_version === null) return ["idle", "elsewhere"];
  return node.pending ? ["info", "pending"] : ["good", "in step"];
}

/** @param {TreeNode} node */
export function standingBadge(node) {
  const [tone, text] = standing(node);
  return stateBadge(text, tone);
}

/** @param {TreeNode} node */
export const needsAttention = (node) => ["bad", "warn"].includes(standing(node)[0]);

/** A short list keeps its order. @param {TreeNode[]} nodes */
export const worstFirst = (nodes) => nodes.toSorted((a, b) => Number(needsAttention(b)) - Number(needsAttention(a)));

/** @param {TreeNode[]} nodes */
export const siteTable = (nodes) => grid(nodes, (it) => `${it.tree} ${it.id}`, [
  ["Site", (it) => (it.name ? h("a", { href: path`#/sites/${it.name}` }, it.name) : `site ${it.id}`)],
  ["State", standingBadge],
  ["Parent", (it) => (it.parent === null ? muted("–") : siteName(it.tree, it.parent))],
  ["Last contact", (it) => (it.parent === null ? muted("–") : ago(it.last_contact))],
  ["Pending", (it) => (it.parent === null ? muted("–") : number(it.pending)), "number"],
  ["Schema version", (it) => it.schema_version ?? muted("–"), "number"],
]);
