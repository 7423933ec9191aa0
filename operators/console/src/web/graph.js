// Steps as boxes, each to the right of those that it comes after.

import { div } from "./common.js";

/** @typedef {{name: string, detail: string, after: string[], condition?: string, state: string}} Box */

const [WIDTH, HEIGHT, ACROSS, DOWN] = [150, 50, 190, 64];

/** @param {string} tag @param {Record<string, string | number>} attributes @param {...(Node | string)} children */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
}

/** @param {string} text */
const clipped = (text) => (text.length > 20 ? `${text.slice(0, 19)}…` : text);

/** @param {Box[]} boxes @param {(at: number) => void} [onChoose] */
export function graph(boxes, onChoose) {
  const nodes = boxes.map((box) => ({ ...box, column: 0, x: 0, y: 0 }));
  const edges = nodes.flatMap((to) =>
    nodes.filter((from) => [...to.after, to.condition].includes(from.name)).map((from) => ({ from, to })),
  );
  // So many rounds settle any chain, and end a cycle.
  for (let round = 0; round < nodes.length; round++) {
    for (const { from, to } of edges) to.column = Math.min(nodes.length - 1, Math.max(to.column, from.column + 1));
  }
  nodes.forEach((node, at) => {
    node.x = 2 + ACROSS * node.column;
    node.y = 2 + DOWN * nodes.slice(0, at).filter((other) => other.column === node.column).length;
  });
  const lines = edges.map(({ from, to }) => {
    const [left, right, start, end] = [from.x + WIDTH, to.x, from.y + HEIGHT / 2, to.y + HEIGHT / 2];
    const d = `M${left} ${start}C${left + 24} ${start} ${right - 24} ${end} ${right} ${end}m-6 -4l6 4l-6 4`;
    return shape("path", { d, class: to.condition === from.name ? "condition" : "" });
  });
  const drawn = nodes.map(({ name, detail, state, x, y }, at) => {
    const group = shape(
      "g",
      { class: state, transform: `translate(${x} ${y})`, ...(onChoose && { tabindex: 0, role: "button" }) },
      shape("title", {}, name),
      shape("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
      shape("text", { x: 12, y: 21, class: "name" }, clipped(name)),
      shape("text", { x: 12, y: 38 }, clipped(detail)),
    );
    group.onclick = () => onChoose?.(at);
    group.onkeydown = ({ key }) => void (key === "Enter" && onChoose?.(at));
    return group;
  });
  const [width, height] = [
    Math.max(0, ...nodes.map(({ x }) => x)) + WIDTH + 2,
    Math.max(0, ...nodes.map(({ y }) => y)) + HEIGHT + 2,
  ];
  return div("graph", shape("svg", { width, height }, ...lines, ...drawn));
}
