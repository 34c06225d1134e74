// Builds elements, and brings a page up to date in place. A string is always text, and never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

const HANDLERS = /** @type {const} */ (["onclick", "oninput", "onchange", "onsubmit"]);

/** @param {Child} child @returns {Node[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child == null || child === false || child === "") return [];
  return [child instanceof Node ? child : new Text(String(child))];
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(children)) element.append(node);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} K @param {K} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {Node} node */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("data-key") : null);

/**
 * Makes the children of `parent` like `wanted`, and keeps the elements that it can, so that focus, selection and typed
 * text survive a poll. An element with a `data-key` is only ever kept for the same key. Handlers must reach
 * elements through their event, as the ones that they were built with may be thrown away.
 * @param {Node} parent @param {Child} wanted
 */
export function patch(parent, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  /** @param {Node} node */
  const kind = (node) => `${node.nodeName} ${keyOf(node) ?? ""}`;
  for (const node of parent.childNodes) {
    if (!spare.get(kind(node))?.push(node)) spare.set(kind(node), [node]);
  }
  const next = nodes(wanted).map((fresh) => {
    const kept = spare.get(kind(fresh))?.shift();
    return kept ? update(kept, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of next) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/** @param {Node} kept @param {Node} fresh */
function update(kept, fresh) {
  if (!(kept instanceof Element && fresh instanceof Element)) {
    if (kept.nodeValue !== fresh.nodeValue) kept.nodeValue = fresh.nodeValue;
    return kept;
  }
  // These two are the user's doing, not the page's.
  const gone = kept.getAttributeNames().filter((name) => !fresh.hasAttribute(name) && name !== "open" && name !== "aria-busy");
  for (const name of gone) kept.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(kept, name, Reflect.get(fresh, name));
  patch(kept, [...fresh.childNodes]);
  return kept;
}

/** What the field of an event holds. @param {Event} event */
export const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;
