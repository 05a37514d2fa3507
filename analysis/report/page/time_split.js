// Each rank's time, split by what it was spent on.

import { culpritsFirst, data, isCulprit, markedLabelOf } from "./data.js";
import { controls, element, note } from "./dom.js";
import { HOW_TO_MARK_STEPS } from "./findings.js";
import { percent } from "./format.js";
import { table } from "./table.js";

// In the order of a worker's `use`.
const PARTS = {
  compute: "its own work",
  data: "loading input",
  waiting: "for other ranks",
  transfer: "in collectives",
  idle: "between steps",
};

function shareOf(worker, part) {
  const total = worker.use.reduce((a, b) => a + b);
  return total > 0 ? worker.use[part] / total : 0;
}

function splitBar(worker) {
  const pieces = Object.keys(PARTS).map((name, part) => {
    const piece = element("span", { class: name });
    piece.style.width = `${100 * shareOf(worker, part)}%`;
    return piece;
  });
  return element("div", { class: "bar", "aria-hidden": true }, ...pieces);
}

export function showTimeSplit(section) {
  const workers = culpritsFirst(data.workers.filter((worker) => worker.use));
  if (!workers.length) {
    section.append(note(`The split needs whole steps. ${HOW_TO_MARK_STEPS}`));
    return;
  }
  const legend = Object.entries(PARTS).map(([name, meaning]) => {
    const swatch = element("span", { class: `swatch ${name}` });
    return element("span", { class: "note" }, swatch, `${name}: ${meaning}`);
  });
  const columns = [
    { title: "worker", style: "text", value: (w) => w.label, show: (_, w) => markedLabelOf(w.id) },
    { title: "split", style: "text wide", show: (_, worker) => splitBar(worker) },
    ...Object.keys(PARTS).map((title, part) => ({
      title,
      value: (worker) => shareOf(worker, part),
      show: percent,
    })),
  ];
  const isMarked = (worker) => isCulprit(worker.id);
  section.append(controls(...legend), ...table("Time split", columns, workers, { isMarked }));
}
