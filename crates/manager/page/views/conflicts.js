// Conflicts and parked changes, each with both of its versions.

import { get, path, post, queryText } from "../api.js";
import { Loaded, siteName, siteNamed, state } from "../state.js";
import { h, valueOf } from "../ui/dom.js";
import { capital, count, dateTime, number, words } from "../ui/format.js";
import { openDialog, select } from "../ui/forms.js";
import { badge, button, empty, heading, muted, toast, whenLoaded } from "../ui/parts.js";
import { sideBySide } from "../ui/tables.js";
import { historyLink } from "./history.js";
import { noSites } from "./sites.js";

/** @type {Record<string, string>} */
const STATUSES = {
  parked: "A change is parked when this site cannot apply it. It is tried again at every sync.",
  open: "A conflict stays open when its table's policy is that a person decides.",
  settled: "The table's policy has decided these. The losing version is kept, and can be put back.",
  resolved: "A person has decided these.",
};

/** @param {string} site @param {Conflict} conflict @param {() => Promise<void>} reload */
function decisions(site, { id, status, table, replid, fingerprint }, reload) {
  /** @param {string} label @param {string} keep @param {string} effect */
  const decide = (label, keep, effect) => button(label, () =>
    openDialog({ title: `${table} ${replid}`, action: label }, h("p", {}, `${effect} Every other site follows as it syncs.`), async () => {
      // Keeping the present row overwrites nothing, so it may go on changing.
      const seen = keep === "loser" || status === "parked" ? fingerprint : null;
      await post(path`sites/${site}/resolve`, { id, keep, fingerprint: seen }).finally(reload);
      toast("good", { message: `number ${id} is resolved` });
      document.querySelector("main")?.focus({ preventScroll: true });
    }));
  if (status === "parked") {
    return [decide("Discard it", "winner", "The row stays as it is here, and the parked change is undone where it was made."),
      decide("Apply it", "loser", "The parked change is written here, if it breaks no constraint now.")];
  }
  return status !== "resolved" && [decide("Keep the present row", "winner", "The row stays as it is here."),
    decide("Keep the other version", "loser", "The version that lost replaces the row; in a merged row, only the columns that lost.")];
}

/** @param {string} site @param {Conflict} conflict @param {() => Promise<void>} reload */
function conflictCard(site, conflict, reload) {
  const { id, table, replid, key, kind, status, reason, columns } = conflict;
  const author = siteName(siteNamed(site)?.facts?.tree, conflict.loser_site);
  const present = `Now at ${site}${conflict.has_row ? "" : key ? ": no such row" : ": unknown"}`;
  const other = `${status === "parked" ? "Parked" : "Lost"}, from ${author}${conflict.loser_is_delete ? ": a delete" : ""}`;
  return h("article", { class: "card", "data-key": id, "aria-label": `${table} ${replid}` },
    h("header", {}, h("h2", { class: "row" }, table, h("code", {}, replid), badge(status === "parked" ? "warn" : "idle", words(kind))),
      muted(`Number ${id} · ${dateTime(conflict.found)}`)),
    h("div", { class: "padded stack tight" }, reason && h("p", {}, capital(reason)), sideBySide(columns, [present, other])),
    h("footer", {}, key ? h("a", { href: historyLink(site, table, key) }, "The row's history") : h("span"), h("div", { class: "row" }, decisions(site, conflict, reload))));
}

/** @param {URLSearchParams} query @returns {View} */
export function conflictsView(query) {
  const { sites, tree } = state.overview;
  if (!sites.length) return { title: "Conflicts", render: () => [heading("Conflicts"), noSites()] };
  const site = query.get("site") ?? tree.find((it) => it.name && it.parked + it.open_conflicts)?.name ?? sites[0].name;
  /** @param {string} name @returns {Record<string, number>} */
  function counts(name) {
    const node = state.overview.tree.find((it) => it.name === name);
    return { parked: node?.parked ?? 0, open: node?.open_conflicts ?? 0 };
  }
  const status = query.get("status") ?? (counts(site).open && !counts(site).parked ? "open" : "parked");
  /** @type {Loaded<{conflicts: Conflict[], next: number | null}>} */
  const page = new Loaded(() => get(path`sites/${site}/conflicts`, { status, before: query.get("before") }));
  let known = JSON.stringify(counts(site));

  async function poll() {
    const present = JSON.stringify(counts(site));
    if (present !== known || page.error) page.reload();
    known = present;
  }
  async function retry() {
    /** @type {{parked: number}} */
    const { parked } = await post(path`sites/${site}/retry`);
    toast(parked ? "warn" : "good", { message: parked ? `${count(parked, "change")} still parked` : "nothing is parked any more" });
    state.refresh();
    await page.reload();
  }
  /** @param {string} label @param {number | undefined} waiting */
  const withCount = (label, waiting) => (waiting ? `${label} (${number(waiting)})` : label);
  /** @param {{conflicts: Conflict[], next: number | null}} found */
  const list = ({ conflicts, next }) => [
    conflicts.length ? conflicts.map((it) => conflictCard(site, it, () => page.reload())) : h("div", { class: "card" }, empty(`Nothing is ${status} at ${site}`, STATUSES[status])),
    next !== null && h("div", {}, h("a", { class: "button", href: `#/conflicts${queryText({ site, status, before: next })}` }, "Older")),
  ];
  function render() {
    const options = sites.map(({ name }) => [name, withCount(name, counts(name).parked + counts(name).open)]);
    const chooser = select("site", options, site, { "aria-label": "Site", onchange: (event) => (location.hash = `#/conflicts${queryText({ site: valueOf(event) })}`) });
    const tabs = Object.keys(STATUSES).map((it) =>
      h("a", { href: `#/conflicts${queryText({ site, status: it })}`, "aria-current": it === status && "true" }, withCount(capital(it), counts(site)[it])));
    return [
      heading("Conflicts", "Each site keeps the version that lost, and any change that it cannot apply.", chooser),
      h("div", { class: "heading", "data-key": "tabs" }, h("nav", { class: "tabs", "aria-label": "Status" }, tabs),
        status === "parked" && Boolean(page.value?.conflicts.length) && button("Retry all", retry, "primary")),
      whenLoaded(page, list),
    ];
  }
  return { title: "Conflicts", render, poll };
}
