// Numbers and times, for people.

import { now } from "../state.js";

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const stamp = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** @param {number} value */
export const number = (value) => whole.format(value);

/** @param {number} value */
export const short = (value) => compact.format(value);

/** @param {number} value */
export const rate = (value) => `${short(value)}/s`;

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power && scaled < 10 ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 100) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} d`;
}

/** Contacts are known only to the minute. @param {string | null} time */
export function ago(time) {
  if (!time) return "never";
  const seconds = (now() - Date.parse(time)) / 1000;
  return seconds < 120 ? "just now" : `${duration(seconds)} ago`;
}

/** @param {string} time */
export const dateTime = (time) => stamp.format(new Date(time));

/** @param {string} time */
export const date = (time) => day.format(new Date(time));

/** @param {string} time */
export const timeOfDay = (time) => clock.format(new Date(time));

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** Like `Key collision` for `KEY_COLLISION`. @param {string} name */
export const words = (name) => capital(name.toLowerCase().replaceAll("_", " "));

/** @param {string} name */
export const engine = (name) => ({ postgresql: "PostgreSQL", mysql: "MySQL", sqlite: "SQLite" })[name] ?? capital(name);
