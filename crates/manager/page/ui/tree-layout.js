// Where each site goes in the picture of a tree. A tree that fits is drawn from the top down. A larger one hangs from
// trunks on the left, with its branches in rows, so that nothing ever shrinks.

export const BOX = { width: 148, height: 42 };
/** The last part of an edge, above its site, which has the edge's label beside it. */
export const DROP = { height: 24, inset: 14 };
const STEP = { x: BOX.width + 12, y: BOX.height + DROP.height + 12 };
const INDENT = 22;
const TOP_DOWN_STEP = { x: BOX.width + 28, y: STEP.y + 14 };

/** @typedef {{node: TreeNode, children: Branch[]}} Branch */
/** @typedef {{boxes: {node: TreeNode, x: number, y: number, hasChildren: boolean}[], wires: string[]}} Drawing */

/** @param {TreeNode[]} nodes All of one tree. @returns {Branch[]} */
function roots(nodes) {
  const branches = new Map(nodes.map((node) => [node.id, /** @type {Branch} */ ({ node, children: [] })]));
  const tops = /** @type {Branch[]} */ ([]);
  for (const branch of branches.values()) (branches.get(branch.node.parent ?? 0)?.children ?? tops).push(branch);
  return tops;
}

/** @param {Branch} branch @returns {number} */
const leaves = ({ children }) => children.reduce((sum, child) => sum + leaves(child), 0) || 1;

/** Returns the box's x. @param {Drawing} drawing @param {Branch} branch @param {number} left @param {number} y @returns {number} */
function topDown(drawing, branch, left, y) {
  const box = { node: branch.node, x: left + ((leaves(branch) - 1) * TOP_DOWN_STEP.x) / 2, y, hasChildren: branch.children.length > 0 };
  drawing.boxes.push(box);
  for (const child of branch.children) {
    const x = topDown(drawing, child, left, y + TOP_DOWN_STEP.y);
    drawing.wires.push(`M${box.x + DROP.inset} ${y + BOX.height}V${y + TOP_DOWN_STEP.y - DROP.height}H${x + DROP.inset}`);
    left += leaves(child) * TOP_DOWN_STEP.x;
  }
  return box.x;
}

/** Returns the y of the next row. @param {Drawing} drawing @param {Branch} branch @param {number} x @param {number} y @param {number} width @returns {number} */
function hanging(drawing, { node, children }, x, y, width) {
  drawing.boxes.push({ node, x, y, hasChildren: children.length > 0 });
  const across = Math.max(1, Math.floor((width - x - INDENT + STEP.x - BOX.width) / STEP.x));
  const ends = children.filter((child) => !child.children.length);
  const rows = Array.from({ length: Math.ceil(ends.length / across) }, (_, row) => ends.slice(row * across, (row + 1) * across));
  let next = y + STEP.y;
  for (const row of [...rows, ...children.filter((child) => child.children.length).map((child) => [child])]) {
    const top = next;
    row.forEach((child, column) => (next = hanging(drawing, child, x + INDENT + column * STEP.x, top, width)));
    const last = x + INDENT + (row.length - 1) * STEP.x;
    drawing.wires.push(`M${x + DROP.inset} ${y + BOX.height}V${top - DROP.height}H${last + DROP.inset}`);
  }
  return next;
}

/** @param {TreeNode[]} nodes @param {number} room The width that there is. */
export function layOut(nodes, room) {
  /** @type {Drawing} */
  const drawing = { boxes: [], wires: [] };
  const bottom = () => Math.max(0, ...drawing.boxes.map(({ y }) => y + BOX.height));
  for (const root of roots(nodes)) {
    const y = drawing.boxes.length ? bottom() + STEP.y : 0;
    if (leaves(root) * TOP_DOWN_STEP.x <= room && room > 3 * STEP.x) topDown(drawing, root, 0, y);
    else hanging(drawing, root, 0, y, room);
  }
  return { ...drawing, width: Math.max(0, ...drawing.boxes.map(({ x }) => x + BOX.width)), height: bottom() };
}
