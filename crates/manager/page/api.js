// Requests to the server.

export class Refusal extends Error {
  /** @param {Message} error @param {number} status */
  constructor({ message, fix }, status = 0) {
    super(message);
    this.fix = fix;
    this.status = status;
  }
}

// The other half of a login. Unlike the cookie, no other port of this host gets it.
const PROOF = "rowcast-proof";
let proof = localStorage.getItem(PROOF) ?? "none";

/** @param {Session} session */
export function useSession(session) {
  if (session.proof) localStorage.setItem(PROOF, (proof = session.proof));
}

/** A path whose parts are names that users chose. @type {(parts: TemplateStringsArray, ...names: string[]) => string} */
export const path = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

/** @param {Record<string, string | number | null | undefined>} values */
export function queryText(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** @template T @param {string} route @param {RequestInit} options @returns {Promise<T>} */
async function request(route, options) {
  const headers = { "Rowcast-Proof": proof, "Content-Type": "application/json" };
  const response = await fetch(`v1/${route}`, { ...options, headers }).catch(() => {
    throw new Refusal({ message: "the server cannot be reached", fix: "check that it runs; this page goes on trying" });
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Refusal(answer?.error ?? { message: `the server answered ${response.status}` }, response.status);
}

/** @template T @param {string} route @param {Parameters<typeof queryText>[0]} query @returns {Promise<T>} */
export const get = (route, query = {}) => request(route + queryText(query), {});

/** @template T @param {string} route @param {object} body @returns {Promise<T>} */
export const post = (route, body = {}) => request(route, { method: "POST", body: JSON.stringify(body) });

/** @param {string} source @param {string} text @param {unknown[]} parameters */
export async function sql(source, text, parameters = []) {
  /** @type {{results: {rows: unknown[][], warnings: Message[]}[]}} */
  const { results } = await post("sql", { source: source || null, sql: text, parameters });
  return results[0];
}

/** Calls a procedure of DBMS_YSTREAM_ADM, and gives its warnings. @param {string} source @param {string} procedure @param {unknown[]} values */
export async function call(source, procedure, ...values) {
  const marks = values.map((_, index) => `$${index + 1}`).join(", ");
  return (await sql(source, `CALL DBMS_YSTREAM_ADM.${procedure}(${marks})`, values)).warnings;
}

/** @param {unknown} error @returns {Message} */
export const messageOf = (error) => (error instanceof Error ? error : { message: String(error) });
