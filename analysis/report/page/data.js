// The data that the command wrote into the page. Times are nanoseconds, and workers go by `id`.

export const data = JSON.parse(document.getElementById("data").textContent);

const labels = new Map(data.workers.map((worker) => [worker.id, worker.label]));
const culpritIds = new Set(data.culprits);
const blamedNames = new Set(data.verdict.findings.map((finding) => finding.where));

export const MARK = "◆";
export const isCulprit = (id) => culpritIds.has(id);
export const isBlamedName = (name) => name !== "step" && blamedNames.has(name);
export const labelOf = (id) => labels.get(id);
export const markedLabelOf = (id) => (isCulprit(id) ? `${MARK} ${labelOf(id)}` : labelOf(id));

// This takes things that have an `id`.
export function culpritsFirst(items) {
  const places = new Map(data.culprits.map((id, place) => [id, place]));
  const placeOf = (item) => places.get(item.id) ?? places.size;
  return [...items].sort((a, b) => placeOf(a) - placeOf(b));
}
