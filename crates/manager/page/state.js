// What all pages share: the session, and the server's last word.

import { get, messageOf } from "./api.js";

const HOUR_MILLIS = 3_600_000;
const SAMPLE_MILLIS = 5000;

export const state = {
  session: /** @type {Session} */ ({}),
  overview: /** @type {Overview} */ ({}),
  series: /** @type {Series[]} */ ([]),
  /** Draws the page again from what is known. */
  redraw() {},
  /** Asks the server now. */
  refresh() {},
};

/** By the server's clock, as the browser's may be wrong. */
export const now = () => Date.parse(state.overview.time);

export async function loadOverview() {
  state.overview = await get("overview");
  const newest = Math.max(0, ...state.series.map(({ points }) => points.at(-1)?.[0] ?? 0));
  if (Math.abs(now() - newest) < SAMPLE_MILLIS) return;
  /** @type {{series: Series[]}} */
  const { series } = await get("charts", { after: newest });
  state.series = series.map((fresh) => {
    const kept = pointsOf(fresh.kind, fresh.name).filter(([time]) => time > now() - HOUR_MILLIS);
    return { ...fresh, points: [...kept, ...fresh.points] };
  });
}

/** @param {string} kind @param {string} name */
export const pointsOf = (kind, name) => state.series.find((it) => it.kind === kind && it.name === name)?.points ?? [];

/** The config's name for a site, or else its id. @param {string | undefined} tree @param {number} id */
export function siteName(tree, id) {
  return state.overview.tree.find((node) => node.tree === tree && node.id === id)?.name ?? `site ${id}`;
}

/** @param {string | null} name */
export const siteNamed = (name) => state.overview.sites.find((site) => site.name === name);

/** Something that a page asks for once, and again when it has reason to. @template T */
export class Loaded {
  /** @type {T | undefined} */ value;
  /** @type {Message | undefined} */ error;
  #asked = 0;

  /** @param {() => Promise<T>} fetch */
  constructor(fetch) {
    this.fetch = fetch;
    this.reload();
  }

  async reload() {
    const turn = ++this.#asked;
    const outcome = await this.fetch().then(
      (value) => ({ value, error: undefined }),
      (error) => ({ value: undefined, error: messageOf(error) }),
    );
    if (turn !== this.#asked) return;
    Object.assign(this, outcome);
    state.redraw();
  }
}
