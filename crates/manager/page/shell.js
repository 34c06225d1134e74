// The frame around the pages: navigation, and the poll that keeps them fresh.

import { Refusal, messageOf, post } from "./api.js";
import { loadOverview, state } from "./state.js";
import { h, patch } from "./ui/dom.js";
import { brand, icon } from "./ui/icons.js";
import { badge, button, empty, heading, note } from "./ui/parts.js";
import { auditView } from "./views/audit.js";
import { conflictsView } from "./views/conflicts.js";
import { historyView } from "./views/history.js";
import { overviewView } from "./views/overview.js";
import { siteView } from "./views/site.js";
import { sitesView } from "./views/sites.js";
import { streamView } from "./views/stream.js";
import { streamsView } from "./views/streams.js";

const POLL_MILLIS = 2000;
const LIVE_POLL_MILLIS = 500;
/** The server looks at a site just after it is changed, not before it answers. */
const SECOND_LOOK_MILLIS = 300;

/** @type {{path: string, label: string, needs?: "has_capture" | "is_admin", open(name: string, query: URLSearchParams): View}[]} */
const PAGES = [
  { path: "", label: "Overview", open: overviewView },
  { path: "streams", label: "Streams", open: (name) => (name ? streamView(name) : streamsView()) },
  { path: "sites", label: "Sites", needs: "has_capture", open: (name) => (name ? siteView(name) : sitesView()) },
  { path: "conflicts", label: "Conflicts", needs: "is_admin", open: (_, query) => conflictsView(query) },
  { path: "history", label: "Row history", needs: "is_admin", open: (_, query) => historyView(query) },
  { path: "audit", label: "Audit", needs: "is_admin", open: auditView },
];

const pages = () => PAGES.filter(({ needs }) => !needs || state.session[needs]);

function place() {
  const [route, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [path, name = ""] = route.split("/");
  // Unlike decodeURIComponent, this takes any text.
  const decoded = new URLSearchParams(`name=${name}`).get("name") ?? "";
  return { page: pages().find((page) => page.path === path), name: decoded, query: new URLSearchParams(query) };
}

/** @returns {View} */
function openView() {
  const { page, name, query } = place();
  const missing = () => [heading("No such page"), empty("There is nothing here", "The address is wrong, or your user lacks the privilege.")];
  return page?.open(name, query) ?? { title: "No such page", render: missing };
}

function sidebar() {
  const { problems = [], tree = [] } = state.overview;
  const { user, instance, version } = state.session;
  /** @type {Record<string, number>} */
  const counts = { "": problems.length, conflicts: tree.reduce((sum, it) => sum + (it.name ? it.parked + it.open_conflicts : 0), 0) };
  const links = pages().map((page) =>
    h("a", { href: `#/${page.path}`, "aria-current": page === place().page && "page" },
      icon(page.path || "overview"), page.label, counts[page.path] > 0 && badge("warn", String(counts[page.path]))));
  const logOut = button("Log out", () => post("logout").finally(() => location.reload()), "small");
  return h("div", {}, brand(), h("nav", { "aria-label": "Pages" }, links),
    h("div", { class: "account" }, h("span", {}, user, h("small", {}, `${instance} ${version}`)), logOut));
}

/** @param {HTMLElement} root */
export function startShell(root) {
  const [side, main] = [h("header", { class: "side" }), h("main", { tabindex: -1 })];
  root.replaceChildren(button("Skip to the content", () => main.focus(), "skip"), h("div", { class: "frame" }, side, main));
  /** @type {View | undefined} */ let view;
  /** @type {Message | undefined} */ let failure;
  let [visit, timer, isPolling, isWanted, hurries] = [0, 0, false, false, false];

  state.redraw = () => {
    if (!view && state.overview.time) view = openView();
    const problems = state.overview.problems?.length;
    document.title = `${problems ? `(${problems}) ` : ""}${view?.title ?? "Manager"} · Rowcast`;
    patch(side, sidebar());
    const stale = failure && h("div", { role: "alert", "data-key": "failure" }, note("bad", failure));
    patch(main, h("div", { class: "view", "data-key": visit }, stale, view?.render()));
  };

  async function poll() {
    clearTimeout(timer);
    isWanted = isPolling;
    if (isPolling) return;
    isPolling = true;
    try {
      await loadOverview();
      view ??= openView();
      await view.poll?.();
      failure = undefined;
    } catch (error) {
      if (error instanceof Refusal && error.status === 401) return location.reload();
      failure = messageOf(error);
    }
    const usual = view?.isLive?.() ? LIVE_POLL_MILLIS : POLL_MILLIS;
    const pause = isWanted ? 0 : hurries ? SECOND_LOOK_MILLIS : usual;
    [isPolling, hurries] = [false, hurries && isWanted];
    if (!document.hidden) timer = setTimeout(poll, pause);
    state.redraw();
  }

  state.refresh = () => {
    hurries = true;
    poll();
  };
  addEventListener("hashchange", () => {
    document.querySelector("dialog")?.close();
    [view, visit] = [undefined, visit + 1];
    state.redraw();
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
    poll();
  });
  addEventListener("resize", () => state.redraw());
  document.addEventListener("visibilitychange", () => document.hidden || poll());
  state.redraw();
  state.refresh();
}
