// What the capture lacks, and how far each worker's part of it can be trusted.

import { data } from "./data.js";
import { bullets, element } from "./dom.js";
import { count, counted, duration } from "./format.js";
import { table } from "./table.js";

export function showHealth(section) {
  const state = data.losses.length ? "Partial" : "Complete";
  const share = `${count(data.recordedCount)} of ${counted(data.workerCount, "worker")}`;
  section.append(element("p", {}, `${state} capture: ${share} recorded.`));
  for (const [title, texts] of Object.entries({ Missing: data.losses, Notes: data.notes })) {
    if (texts.length) section.append(element("h3", {}, title), bullets(texts));
  }
  const isMarked = (worker) => worker.status !== "ok" || worker.dropped > 0;
  const text = (title, key = title) => ({ title, style: "text", value: (worker) => worker[key] });
  const number = (title) => ({ title, value: (worker) => worker[title], show: count });
  const columns = [
    text("worker", "label"),
    text("host"),
    ...(data.workers.some((worker) => worker.role) ? [text("role")] : []),
    text("status"),
    ...["steps", "spans", "samples", "dropped"].map(number),
    ...(data.snapshot
      ? [{ title: "looks back", value: (worker) => worker.looksBack, show: duration }]
      : []),
    { title: "clock error", value: (worker) => worker.clockError, show: duration },
  ];
  const workers = [...data.workers].sort((a, b) => isMarked(b) - isMarked(a));
  section.append(...table("Workers", columns, workers, { isMarked }));
}
