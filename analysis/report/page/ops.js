// Spans by name, over all workers.

import { data, isBlamedName, MARK } from "./data.js";
import { note } from "./dom.js";
import { bytes, count, duration } from "./format.js";
import { table } from "./table.js";

export function showOps(section) {
  if (!data.ops.length) {
    const how = "Mark code with `PROFCTL_SPAN` or `profctl.span`, and leave out `--no-kernel`.";
    section.append(note(`There are no spans. ${how}`));
    return;
  }
  const isMarked = (op) => isBlamedName(op.name);
  const field = (title, show) => ({ title, value: (op) => op[title], show });
  const columns = [
    {
      title: "op",
      style: "text long",
      value: (op) => op.name,
      show: (name, op) => (isMarked(op) ? `${MARK} ${name}` : name),
    },
    field("count", count),
    ...["self", "total", "mean", "p50", "p99", "max"].map((title) => field(title, duration)),
    ...(data.ops.some((op) => op.allocated) ? [field("allocated", bytes)] : []),
    { title: "most self time on", style: "text", value: (op) => op.mostOn },
  ];
  section.append(...table("Ops", columns, data.ops, { sortedBy: "self", isMarked }));
  if (data.ops.length < data.opCount) {
    const share = `${count(data.ops.length)} of ${count(data.opCount)} ops`;
    section.append(
      note(`Thinned: ${share}, by self time. \`profctl summary --json\` has them all.`),
    );
  }
}
