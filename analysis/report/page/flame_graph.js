// The culprit's stacks above its peers', on one scale.

import { Chart, clamp, ROW } from "./chart.js";
import { data } from "./data.js";
import { choice, controls, note } from "./dom.js";
import { flameTrees } from "./flame_trees.js";
import { duration } from "./format.js";

const NOTABLE_SHARE = 0.02; // Of the whole, and also a fifth more than on the other side.

const weightOf = (node) => Math.max(...node.ns);
const childrenOf = (node) => [...node.children.values()].sort((a, b) => weightOf(b) - weightOf(a));

// The boxes of both sides, for `top` and whatever inside it is wide enough to see.
function layOutFlames(tree, top, width) {
  const boxes = [];
  const panels = [];
  let y = 0;
  tree.titles.forEach((title, side) => {
    panels.push({ title, y });
    const base = y + ROW + 4;
    const place = (node, x) => {
      const size = (node.ns[side] / (weightOf(top) || 1)) * width;
      if (size < 0.5) return size;
      const box = { node, side, x, y: base + (node.depth - top.depth) * ROW, width: size };
      boxes.push(box);
      y = Math.max(y, box.y);
      let left = x;
      for (const child of childrenOf(node)) left += place(child, left);
      return size;
    };
    place(top, 2);
    y += ROW + 8;
  });
  return { boxes, panels, height: y };
}

export function showFlameGraph(section) {
  const trees = flameTrees();
  const howToSample = note("There are no samples. To see functions here, capture with `--sample`.");
  if (!trees.length) {
    section.append(howToSample);
    return;
  }
  const thinned = note("Thinned: the smallest boxes are left out. Their time is in their parents.");
  let tree;
  let top;
  let selected;
  let layout;

  function zoomTo(node) {
    top = node;
    layout = layOutFlames(tree, top, chart.width - 4);
    chart.setHeight(layout.height);
    layout.width = chart.width;
  }

  function layOut() {
    if (layout.width !== chart.width) zoomTo(top);
  }

  function select(node) {
    if (!node) return;
    selected = node;
    if (node.depth <= top.depth) zoomTo(node);
    const box = layout.boxes.find((each) => each.node === node);
    if (box) chart.reveal(box.y);
  }

  function moveRight(by) {
    if (!selected.parent) return;
    const siblings = childrenOf(selected.parent);
    select(siblings[clamp(siblings.indexOf(selected) + by, 0, siblings.length - 1)]);
  }

  function drawBox({ node, side, x, y, width }) {
    const [here, there] = [node.ns[side], node.ns[1 - side]];
    const least = Math.max(NOTABLE_SHARE * weightOf(tree.root), there / 5);
    if (tree.titles.length === 2 && here - there > least) {
      const text = `${node.name}  +${duration(here - there)}`;
      chart.bar(text, side ? "collective" : "blamed", x, y, width, side === 1);
    } else {
      chart.bar(node.name, tree.titles.length === 2 ? "frame" : "span", x, y, width);
    }
  }

  function draw() {
    for (const { title, y } of layout.panels) chart.text(title, 2, y + ROW / 2 + 2);
    for (const box of layout.boxes)
      if (box.y + ROW > chart.top && box.y < chart.bottom) drawBox(box);
    for (const { node, x, y, width } of layout.boxes) {
      if (node === selected) chart.outline(x, y, width - 1, ROW - 1);
    }
    const times = tree.titles.map((title, side) => `${title}: ${duration(selected.ns[side])}`);
    return [selected.name, ...times].join(" · ");
  }

  function point(x, y, clicked) {
    const isHit = (box) => x >= box.x && x < box.x + box.width && y >= box.y && y < box.y + ROW;
    const node = layout.boxes.find(isHit)?.node;
    if (!node) return;
    selected = node;
    if (clicked) zoomTo(node === top ? (node.parent ?? node) : node);
  }

  function setTree(index) {
    tree = trees[index];
    selected = tree.root;
    thinned.hidden = !tree.thinned;
    zoomTo(tree.root);
    chart.draw();
  }

  const keys = {
    ArrowUp: () => select(selected.parent),
    ArrowDown: () => select(childrenOf(selected)[0]),
    ArrowLeft: () => moveRight(-1),
    ArrowRight: () => moveRight(1),
    Enter: () => zoomTo(selected),
    Escape: () => zoomTo(tree.root),
  };
  const help =
    "Arrow keys walk the tree, Enter or a click zooms, and Escape resets. A box with + takes that " +
    "much longer than on the other side.";
  const chart = new Chart("Flame graph", help, { layOut, draw, point, keys });
  const labels = trees.map((each) => each.label);
  section.append(controls(choice("Show", labels, setTree)), ...chart.elements, thinned);
  if (data.stacks.nodes.length < 2) section.append(howToSample);
  setTree(0);
}
