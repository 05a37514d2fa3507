// Memory over the capture, a line for each worker.

import { AXIS, Chart, clamp, GUTTER, gridKeys, ticks } from "./chart.js";
import { culpritsFirst, data, isCulprit, markedLabelOf } from "./data.js";
import { choice, controls, note } from "./dom.js";
import { bytes, count, duration } from "./format.js";

const PLOT_TOP = 10;
const PLOT_HEIGHT = 190;

const measureOf = ({ name, allocator }) => (allocator ? `allocator ${name}` : name);
const peakOf = (curve) => Math.max(...curve.bytes);

export function showMemory(section) {
  const { curves: all, workers, thinned } = data.memory;
  if (!all.length) {
    const how = "Capture with `--memory` for allocators, or `--extended` for resident memory.";
    section.append(note(`No memory was recorded. ${how}`));
    return;
  }
  const measures = [...new Set(all.map(measureOf))].sort();
  const slices = all[0].bytes.length;
  let curves;
  let curve;
  let slice;
  let most;

  const xOf = (at) => GUTTER + (at / slices) * (chart.width - GUTTER - 6);
  const yOf = (size) => PLOT_TOP + PLOT_HEIGHT * (1 - size / most);

  function drawCurve({ bytes: sizes }, colour, thickness, dashes = []) {
    const { pen } = chart;
    pen.beginPath();
    sizes.forEach((size, at) => {
      if (size === null) return;
      pen.lineTo(xOf(at), yOf(size));
      pen.lineTo(xOf(at + 1), yOf(size));
    });
    pen.strokeStyle = chart.colour(colour);
    pen.lineWidth = thickness;
    pen.setLineDash(dashes);
    pen.stroke();
    pen.setLineDash([]);
  }

  function drawRange({ bytes: sizes, lows }) {
    sizes.forEach((size, at) => {
      if (size === null) return;
      const [left, right] = [Math.round(xOf(at)), Math.round(xOf(at + 1))];
      chart.fill("span-other", left, yOf(size), right - left, yOf(lows[at]) - yOf(size));
    });
  }

  function draw() {
    drawRange(curve);
    for (const size of ticks(0, most, 5)) {
      chart.fill("line", GUTTER, yOf(size), chart.width - GUTTER, 1);
      chart.text(bytes(size), GUTTER - 8, yOf(size), { colour: "faint", align: "right" });
    }
    for (const ns of ticks(0, data.duration, (chart.width - GUTTER) / 110)) {
      const x = xOf((ns / (data.duration || 1)) * slices);
      if (x > chart.width - 30) continue;
      chart.text(duration(ns), x, yOf(0) + AXIS / 2 + 2, { colour: "faint", align: "center" });
    }
    chart.pen.globalAlpha = 0.5;
    for (const each of curves) if (!isCulprit(each.id)) drawCurve(each, "faint", 1);
    for (const each of curves) if (isCulprit(each.id)) drawCurve(each, "alert", 1.5, [6, 3]);
    chart.pen.globalAlpha = 1;
    drawCurve(curve, isCulprit(curve.id) ? "alert" : "link", 3);
    const size = curve.bytes[slice];
    chart.outline(xOf(slice + 0.5) - 4, yOf(size ?? 0) - 4, 8, 8);

    const when = duration((slice / slices) * data.duration);
    const holders = curve.holders.map((holder) => `${holder.op} (${bytes(holder.bytes)})`);
    const peak = `Peak ${bytes(peakOf(curve))}${holders.length ? ", held by " : ""}`;
    const value = size === null ? "no value" : bytes(size);
    return `${markedLabelOf(curve.id)} at ${when}: ${value}. ${peak}${holders.join(", ")}`;
  }

  function move(down, right) {
    curve = curves[clamp(curves.indexOf(curve) + down, 0, curves.length - 1)];
    slice = clamp(slice + right, 0, slices - 1);
  }

  function point(x, y) {
    slice = clamp(Math.floor(((x - GUTTER) / (xOf(slices) - GUTTER)) * slices), 0, slices - 1);
    const distance = (each) => Math.abs(yOf(each.bytes[slice] ?? 0) - y);
    curve = curves.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  }

  function setMeasure(index) {
    curves = culpritsFirst(all.filter((each) => measureOf(each) === measures[index]));
    curve = curves.reduce((a, b) => (peakOf(b) > peakOf(a) ? b : a));
    slice = Math.max(curve.bytes.indexOf(peakOf(curve)), 0);
    most = Math.max(peakOf(curve) * 1.05, 1);
    chart.draw();
  }

  const keys = gridKeys(move);
  const help =
    "Left, Right, Home and End move in time, and Up and Down choose a worker. Its line is thick, " +
    `and culprits' are dashed. Each point is the most in ${duration(data.duration / slices)}, ` +
    "and the shade reaches down to the least.";
  const chart = new Chart("Memory over time", help, { draw, point, keys });
  section.append(controls(choice("Show", measures, setMeasure)), ...chart.elements);
  if (workers < data.recordedCount) {
    const share = `${workers} of ${count(data.recordedCount)} workers`;
    section.append(
      note(`Thinned: ${share}, those in the timeline and those with the highest peaks.`),
    );
  }
  if (thinned) section.append(note("Thinned: `profctl summary` lists more allocators."));
  chart.setHeight(PLOT_TOP + PLOT_HEIGHT + AXIS + 2);
  setMeasure(0);
}
