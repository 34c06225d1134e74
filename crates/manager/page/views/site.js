// One site of the config.

import { get, path, queryText } from "../api.js";
import { Loaded, siteName, siteNamed, state } from "../state.js";
import { h } from "../ui/dom.js";
import { ago, engine, number } from "../ui/format.js";
import { button, card, empty, facts, heading } from "../ui/parts.js";
import { jobList } from "./jobs.js";
import { problemsOf } from "./problems.js";
import * as actions from "./site-actions.js";
import { standingBadge } from "./site-list.js";
import { tableCards } from "./site-tables.js";

/** @param {Site} site @param {Job[]} jobs */
const tools = (site, jobs) => [
  site.can_sync && button("Sync now", () => actions.sync(site), "primary"),
  actions.counterparts(site).length > 0 && button("Verify", () => actions.verify(site)),
  button("Clean up", () => actions.cleanUp(site)),
  site.facts?.is_central && button("Upgrade", () => actions.upgrade(site, jobs)),
  button("Tokens", () => actions.token(site)),
];

/** @param {Site} site @param {TreeNode} node */
function siteFacts(site, node) {
  /** @param {string} status @param {number} value */
  const review = (status, value) =>
    value && state.session.is_admin ? h("a", { href: `#/conflicts${queryText({ site: site.name, status })}` }, number(value)) : number(value);
  /** @type {[string, Child][]} */
  const edge = node.parent === null ? [["Role", "Central"]]
    : [["Parent", siteName(node.tree, node.parent)], ["Pending", number(node.pending)], ["Last contact", ago(node.last_contact)]];
  return facts([
    ["Id", node.id], ...edge,
    ["Parked", review("parked", node.parked)], ["Open conflicts", review("open", node.open_conflicts)], ["Schema version", node.schema_version],
  ]);
}

/** How far the last upgrade has come. @param {TreeNode} central */
function rollout({ tree, schema_version: version }) {
  const all = state.overview.tree.filter((node) => node.tree === tree);
  const done = all.filter((node) => node.schema_version === version).length;
  if (!version) return null;
  const text = `${number(done)} of ${number(all.length)} sites have schema version ${version}.${done < all.length ? " The others follow as they sync." : ""}`;
  return card("Upgrade", h("div", { class: "padded stack tight" }, h("p", {}, text), h("progress", { value: done, max: all.length, "aria-label": "Sites upgraded" })));
}

/** @param {string} name @returns {View} */
export function siteView(name) {
  const mayManage = state.session.is_admin && siteNamed(name);
  const tables = mayManage && new Loaded(() => get(path`sites/${name}/tables`));
  const cards = tables && tableCards(name, tables);
  /** @type {Job[]} */ let jobs = [];
  /** @type {string | undefined} */ let known;

  async function poll() {
    if (!tables) return;
    ({ jobs } = await get("jobs", { site: name }));
    const version = state.overview.tree.find((node) => node.name === name)?.schema_version;
    const present = JSON.stringify([jobs.find((job) => job.ended)?.id, siteNamed(name)?.facts?.tables, version, !siteNamed(name)?.error]);
    if (known && known !== present) tables.reload();
    known = present;
  }
  function render() {
    const [site, node] = [siteNamed(name), state.overview.tree.find((it) => it.name === name)];
    if (!site) return [heading(name), h("div", { class: "card" }, empty("The config has no such site", h("a", { href: "#/sites" }, "See all sites")))];
    const place = site.facts && (site.facts.engine === "sqlite" ? `${engine(site.facts.engine)} ${site.facts.location}` : site.facts.location);
    return [
      heading([name, node && standingBadge(node)], place, mayManage && site.facts && tools(site, jobs)),
      problemsOf((problem) => problem.kind === "site" && problem.name === name),
      node && siteFacts(site, node),
      jobs.length > 0 && card("Jobs", jobList(jobs)),
      node && site.facts?.is_central && rollout(node),
      site.facts && cards && cards(site.facts.is_central),
    ];
  }
  return { title: name, render, poll, isLive: () => jobs.some((job) => !job.ended) };
}
