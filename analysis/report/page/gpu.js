// How each GPU was used, and the kernels by name.

import { culpritsFirst, data, isBlamedName, isCulprit, MARK, markedLabelOf } from "./data.js";
import { note } from "./dom.js";
import { bytes, count, duration, percent } from "./format.js";
import { numberColumn, table } from "./table.js";

function gpuTable(gpus) {
  const share = (title, key) => ({
    title,
    value: (gpu) => gpu[key] / Math.max(gpu.busy + gpu.idle, 1),
    show: percent,
  });
  const columns = [
    { title: "worker", style: "text", value: (g) => g.label, show: (_, g) => markedLabelOf(g.id) },
    numberColumn("GPU", String, "device"),
    share("busy", "busy"),
    share("idle", "idle"),
    share("communication", "communication"),
    share("exposed", "exposed"),
    numberColumn("kernels", count),
    numberColumn("copied", bytes),
  ];
  return table("GPUs", columns, gpus, { isMarked: (gpu) => isCulprit(gpu.id) });
}

function kernelTable() {
  const isMarked = (kernel) => isBlamedName(kernel.name);
  const columns = [
    {
      title: "kernel",
      style: "text long",
      value: (kernel) => kernel.name,
      show: (name, kernel) => (isMarked(kernel) ? `${MARK} ${name}` : name),
    },
    numberColumn("count", count),
    numberColumn("total", duration),
    { title: "mostly launched by", style: "text", value: (kernel) => kernel.launchedBy ?? "" },
  ];
  return table("Kernels", columns, data.kernels, { sortedBy: "total", isMarked });
}

export function showGpus(section) {
  const gpus = culpritsFirst(data.workers).flatMap(({ id, label, gpus: own = [] }) =>
    own.map((gpu) => ({ ...gpu, id, label })),
  );
  if (!gpus.length) {
    section.append(note("There is no GPU work. Capture with `--gpu`."));
    return;
  }
  const exposed = "Communication is exposed while no other kernel runs on that GPU.";
  section.append(note(exposed), ...gpuTable(gpus), ...kernelTable());
  if (data.kernels.length < data.kernelCount) {
    const kept = `${count(data.kernels.length)} of ${count(data.kernelCount)} kernels`;
    section.append(note(`Thinned: ${kept}. \`profctl summary --json\` has them all.`));
  }
}
