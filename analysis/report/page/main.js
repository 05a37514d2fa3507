// Fills in the page.

import { data } from "./data.js";
import { note } from "./dom.js";
import { showFindings } from "./findings.js";
import { showFlameGraph } from "./flame_graph.js";
import { counted, duration } from "./format.js";
import { showGpus } from "./gpu.js";
import { showHealth } from "./health.js";
import { showHeatMap } from "./heat_map.js";
import { showMemory } from "./memory.js";
import { showOps } from "./ops.js";
import { showRates } from "./rates.js";
import { showThreads } from "./threads.js";
import { showTimeSplit } from "./time_split.js";
import { showTimeline } from "./timeline.js";

const SECTIONS = {
  findings: showFindings,
  stacks: showThreads,
  "heat-map": showHeatMap,
  "time-split": showTimeSplit,
  timeline: showTimeline,
  ops: showOps,
  gpus: showGpus,
  rates: showRates,
  "flame-graph": showFlameGraph,
  memory: showMemory,
  health: showHealth,
};

function showHeader() {
  const { steps, meanStep } = data.verdict;
  const start = new Date(data.startUnixMs).toISOString().slice(0, 19).replace("T", " ");
  document.title = `${data.title} · profctl report`;
  document.getElementById("title").textContent = data.title;
  document.getElementById("facts").textContent = [
    counted(data.workerCount, "worker"),
    `${duration(data.duration)} from ${start} UTC`,
    ...(steps ? [`${counted(steps, "step")} of ${duration(meanStep)} on average`] : []),
  ].join(" · ");
}

showHeader();
for (const [id, show] of Object.entries(SECTIONS)) {
  const section = document.getElementById(id);
  try {
    show(section);
  } catch (error) {
    // The other sections are still worth having.
    section.append(note(`This section could not be drawn: ${error}`));
    reportError(error);
  }
}
