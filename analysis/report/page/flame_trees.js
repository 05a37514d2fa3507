// The trees that the flame graph can show. A tree has a title for each of its one or two sides, and
// each node has the mean time of a worker on each side.

import { data, labelOf } from "./data.js";
import { counted } from "./format.js";
import { readSpans } from "./timeline.js";

function treeNode(name, parent, ns = [0, 0]) {
  const node = { name, parent, ns, depth: parent ? parent.depth + 1 : 0, children: new Map() };
  // Names that were shortened can be equal.
  parent?.children.set(parent.children.has(name) ? Symbol() : name, node);
  return node;
}

function sideTitles([first, second], suspect) {
  if (!second) return [`Mean of ${counted(first, "worker")}`];
  return [
    first === 1 ? labelOf(suspect) : `Mean of ${counted(first, "culprit")}`,
    `Mean of ${counted(second, "peer")}`,
  ];
}

function sampleTree() {
  const { nodes, sizes, thinned } = data.stacks;
  if (nodes.length < 2) return null;
  const made = [];
  for (const [parent, name, ...ns] of nodes) {
    made.push(made.length ? treeNode(name, made[parent], ns) : treeNode("all samples", null, ns));
  }
  const titles = sideTitles(sizes, data.suspects[0]);
  return { label: "CPU time in sampled functions", root: made[0], titles, thinned };
}

function addTrack(root, spans, side, weight) {
  const open = [];
  for (const span of spans.filter((each) => each.inStep)) {
    const isOver = (outer) => outer.depth >= span.depth || outer.end < span.start + span.length;
    while (open.length && isOver(open.at(-1))) open.pop();
    const parent = open.at(-1)?.node ?? root;
    const node = parent.children.get(span.name) ?? treeNode(span.name, parent);
    node.ns[side] += span.inStep * weight;
    if (parent === root) root.ns[side] += span.inStep * weight;
    open.push({ node, depth: span.depth, end: span.start + span.length });
  }
}

function spanTree() {
  const { workers, kept, seen } = data.timeline;
  if (!kept) return null;
  let sides = [data.suspects, data.peers].map((ids) => workers.filter((w) => ids.includes(w.id)));
  if (sides.some((side) => !side.length)) sides = [workers, []];
  const root = treeNode("all spans", null);
  sides.forEach((members, side) => {
    for (const worker of members) {
      for (const track of worker.tracks)
        addTrack(root, readSpans(worker, track), side, 1 / members.length);
    }
  });
  const titles = sideTitles(
    sides.map((side) => side.length),
    sides[0][0].id,
  );
  const label = `wall time in the spans of the ${data.verdict.worstStep ? "worst step" : "capture"}`;
  return { label, root, titles, thinned: kept < seen };
}

// The most informative tree comes first. Samples miss a rank that is not running, and blur a fault
// that lasts only a few steps.
export function flameTrees() {
  const { kind, cause } = data.verdict.findings[0] ?? {};
  const spansFirst =
    ["blocked", "preempted", "transfer"].includes(cause) ||
    ["rotating_straggler", "stall"].includes(kind);
  return (spansFirst ? [spanTree(), sampleTree()] : [sampleTree(), spanTree()]).filter(Boolean);
}
