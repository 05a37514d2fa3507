// The spans of the worst step, rank under rank, on one clock.

import { AXIS, Chart, clamp, GUTTER, ROW, ticks } from "./chart.js";
import { data, isBlamedName, isCulprit, labelOf, MARK, markedLabelOf } from "./data.js";
import { button, controls, element, note } from "./dom.js";
import { count, duration } from "./format.js";

const NARROWEST_NS = 100;

// `inStep` is how much of a span lies in its worker's own part in the step.
export function readSpans(worker, track) {
  const { names, kinds } = data.timeline;
  const mayBeBlamed = isCulprit(worker.id) || !data.culprits.length;
  return track.spans.map(([start, length, depth, name, kind, cut, communicates]) => ({
    start,
    length,
    depth,
    cut,
    name: names[name],
    kind: kinds[kind],
    isCollective: kinds[kind] === "collective" || Boolean(communicates),
    inStep: Math.max(
      Math.min(start + length, worker.stepEnd) - Math.max(start, worker.stepStart),
      0,
    ),
    blamed: mayBeBlamed && isBlamedName(names[name]),
  }));
}

// A row for each depth of each track that has spans.
function layOutRows() {
  const rows = [];
  let y = AXIS;
  for (const worker of data.timeline.workers) {
    const { id, tracks } = worker;
    const first = rows.length;
    for (const track of tracks) {
      const byDepth = [];
      for (const span of readSpans(worker, track)) {
        byDepth[span.depth] ??= [];
        byDepth[span.depth].push(span);
      }
      byDepth.filter(Boolean).forEach((spans, i) => {
        const opens = rows.length === first ? "worker" : i === 0 ? "track" : null;
        y += { worker: 8, track: 2 }[opens] ?? 0;
        rows.push({ id, track: track.name, spans, y, opens });
        y += ROW;
      });
    }
  }
  return rows;
}

function spanColour(span) {
  if (span.blamed) return "blamed";
  if (span.isCollective) return "collective";
  if (span.kind === "step") return "frame";
  return span.depth % 2 ? "span" : "span-other";
}

// Labels get as many digits as it takes to tell neighbouring ticks apart.
function tickLabel(ns, step, end) {
  const unit = clamp(Math.floor(Math.log10(end) / 3), 0, 3);
  const decimals = clamp(3 * unit - Math.floor(Math.log10(step)), 0, 9);
  return `${(ns / 1000 ** unit).toFixed(decimals)} ${["ns", "µs", "ms", "s"][unit]}`;
}

export function showTimeline(section) {
  const { worstStep } = data.verdict;
  section.querySelector("h2").textContent = worstStep
    ? `Timeline of the worst step: step ${worstStep}`
    : "Timeline of the whole capture";
  const rows = layOutRows();
  if (!rows.length) {
    const how =
      "Mark code with `PROFCTL_SPAN` or `profctl.span`, or use `profctl run` for PyTorch.";
    section.append(note(`There are no spans. ${how}`));
    return;
  }
  const whole = Math.max(data.timeline.to - data.timeline.from, NARROWEST_NS);
  const range = element("span", { class: "note range", "aria-live": "polite" });
  let from = 0;
  let length = whole;
  let row = Math.max(
    0,
    rows.findIndex(({ spans }) => spans.some((s) => s.blamed && s.inStep)),
  );
  let span = rows[row].spans.find((s) => s.blamed && s.inStep) ?? rows[row].spans[0];

  const plotWidth = () => Math.max(chart.width - GUTTER - 2, 1);
  const xOf = (ns) => GUTTER + ((ns - from) / length) * plotWidth();
  const timeAt = (x) => from + ((x - GUTTER) / plotWidth()) * length;
  const isInView = ({ start, length: size }) => start <= from + length && start + size >= from;
  const focusTime = () => clamp(span.start + span.length / 2, from, from + length);

  function setView(start, size) {
    length = clamp(size, NARROWEST_NS, whole);
    from = clamp(start, 0, whole - length);
  }

  function zoom(factor, around = focusTime()) {
    const size = clamp(length / factor, NARROWEST_NS, whole);
    setView(around - ((around - from) * size) / length, size);
  }

  function select(index, chosen) {
    row = index;
    span = chosen;
    if (!isInView(span)) setView(span.start - length / 4, length);
    chart.reveal(rows[row].y);
  }

  function nearest(spans, ns) {
    const distance = (s) => Math.max(s.start - ns, ns - s.start - s.length, 0);
    return spans.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  }

  function moveDown(by) {
    const index = clamp(row + by, 0, rows.length - 1);
    select(index, nearest(rows[index].spans, focusTime()));
  }

  function moveRight(by) {
    const { spans } = rows[row];
    select(row, spans[clamp(spans.indexOf(span) + by, 0, spans.length - 1)]);
  }

  function edgesOf({ start, length: size }) {
    const left = clamp(xOf(start), GUTTER, chart.width);
    return [left, clamp(xOf(start + size), GUTTER, chart.width) - left];
  }

  function drawRow({ id, track, spans, y, opens }) {
    const room = GUTTER - 8;
    if (opens === "worker") {
      const colour = isCulprit(id) ? "alert" : "text";
      chart.fill("line", 0, y - 5, chart.width, 1);
      chart.text(markedLabelOf(id), 2, y + ROW / 2, { room, colour });
    } else if (opens) {
      chart.text(track, 10, y + ROW / 2, { room: room - 8, colour: "faint" });
    }
    for (const each of spans.filter(isInView)) {
      const [x, width] = edgesOf(each);
      const text = each.blamed ? `${MARK} ${each.name}` : each.name;
      chart.pen.globalAlpha = each.inStep || !each.length ? 1 : 0.45;
      chart.bar(text, spanColour(each), x, y, width, each.isCollective);
    }
    chart.pen.globalAlpha = 1;
  }

  function draw() {
    for (const each of rows) if (each.y + ROW > chart.top && each.y < chart.bottom) drawRow(each);
    if (isInView(span)) {
      const [x, width] = edgesOf(span);
      chart.outline(x, rows[row].y, width, ROW - 1);
    }
    chart.fill("page", 0, chart.top, chart.width, AXIS);
    const marks = ticks(from, from + length, plotWidth() / 110);
    const step = marks.length > 1 ? marks[1] - marks[0] : length;
    for (const ns of marks.filter((mark) => xOf(mark) < chart.width - 60)) {
      chart.fill("faint", xOf(ns), chart.top + 8, 1, AXIS - 8);
      const label = tickLabel(ns, step, from + length);
      chart.text(label, xOf(ns) + 4, chart.top + AXIS / 2, { colour: "faint" });
    }
    const shown = `${duration(length)} of ${duration(whole)}, from ${duration(from)}`;
    if (range.textContent !== shown) range.textContent = shown;
    const where = [labelOf(rows[row].id), rows[row].track].filter(Boolean).join(", ");
    const times = `${duration(span.length)} from ${duration(span.start)}`;
    return `${where}: ${span.name} (${span.kind}), ${times}${span.cut ? ", cut at the edge" : ""}`;
  }

  function point(x, y) {
    const index = rows.findIndex((each) => y >= each.y && y < each.y + ROW);
    if (index < 0 || x < GUTTER) return;
    row = index;
    span = nearest(rows[row].spans, timeAt(x));
  }

  const keys = {
    ArrowUp: () => moveDown(-1),
    ArrowDown: () => moveDown(1),
    ArrowLeft: () => moveRight(-1),
    ArrowRight: () => moveRight(1),
    "+": () => zoom(2),
    "=": () => zoom(2),
    "-": () => zoom(0.5),
    a: () => setView(from - length / 4, length),
    d: () => setView(from + length / 4, length),
    Enter: () => setView(span.start - span.length / 20, span.length * 1.1),
    Escape: () => setView(0, whole),
  };
  const help =
    "Arrow keys select a span, and Enter zooms to it. + and - zoom, A and D pan, and Escape " +
    "resets. With a mouse, drag, or hold Ctrl and scroll. Collectives are hatched, and other " +
    "steps are faded.";
  const chart = new Chart("Timeline", help, { draw, point, keys });
  const redrawing = (action) => (event) => {
    action(event);
    chart.draw();
  };
  chart.canvas.addEventListener("pointermove", (event) => {
    if (event.buttons !== 1) return;
    setView(from - (event.movementX / plotWidth()) * length, length);
    chart.draw();
  });
  chart.canvas.addEventListener("dblclick", redrawing(keys.Enter));
  chart.canvas.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoom(2 ** clamp(-event.deltaY / 100, -1, 1), timeAt(event.offsetX));
      chart.draw();
    },
    { passive: false },
  );

  const buttons = Object.entries({ "Zoom in": "+", "Zoom out": "-", Reset: "Escape" });
  section.append(
    controls(...buttons.map(([label, key]) => button(label, redrawing(keys[key]))), range),
    ...chart.elements,
  );
  const { workers, kept, seen } = data.timeline;
  const thinned = [];
  if (workers.length < data.recordedCount) {
    thinned.push(`${workers.length} of ${count(data.recordedCount)} workers`);
  }
  if (kept < seen) thinned.push(`${count(kept)} of their ${count(seen)} spans, the longest first`);
  if (thinned.length) {
    const rest = "`profctl export --format perfetto` has them all.";
    section.append(note(`Thinned: ${thinned.join(", and ")}. ${rest}`));
  }
  chart.setHeight(rows.at(-1).y + ROW + 4);
  chart.draw();
}
