// Each rank's time in each step. Where ranks outnumber the rows, a row has the longest time of
// several, and the culprits have rows of their own on top.

import { AXIS, Chart, clamp, GUTTER, gridKeys, ROW } from "./chart.js";
import { culpritsFirst, data, isCulprit, labelOf, markedLabelOf } from "./data.js";
import { choice, controls, element, note } from "./dom.js";
import { HOW_TO_MARK_STEPS } from "./findings.js";
import { count, duration } from "./format.js";

const MEASURES = { own: "own time", step: "step time" };
const NAMED_ROWS = 24;
const PINNED_ROWS = 6;
const MAX_BANDS = 128;
const BANDS_HEIGHT = 384;
const SHADES = 64;

// A band is a row on the screen, for one rank or several.
function layOutBands(rows) {
  const bands = [];
  let y = AXIS;
  const add = (members, height) => {
    bands.push({ members, y, height });
    y += height;
  };
  if (rows.length <= NAMED_ROWS) {
    for (const row of rows) add([row], rows.length <= 8 ? 26 : ROW);
    return bands;
  }
  const pinned = culpritsFirst(rows).filter((row) => isCulprit(row.id));
  for (const row of pinned.slice(0, PINNED_ROWS)) add([row], ROW);
  if (pinned.length) y += 6;
  const size = Math.ceil(rows.length / MAX_BANDS);
  const height = Math.floor(BANDS_HEIGHT / Math.ceil(rows.length / size));
  for (let i = 0; i < rows.length; i += size) add(rows.slice(i, i + size), height);
  return bands;
}

// It covers at least a fifth of a step, so that a healthy job's noise stays faint.
function scaleOf(measure) {
  const values = Float64Array.from(data.heatMap.rows.flatMap((row) => row[measure])).sort();
  const low = values[Math.floor(values.length / 100)];
  return { low, high: Math.max(values.at(-1), low + data.verdict.meanStep / 5, low + 1) };
}

function shadesBetween(from, to) {
  const channel = (hex, i) => Number.parseInt(hex.slice(1 + 2 * i, 3 + 2 * i), 16);
  return Array.from({ length: SHADES }, (_, shade) => {
    const mix = (i) =>
      channel(from, i) + ((channel(to, i) - channel(from, i)) * shade) / (SHADES - 1);
    return `rgb(${mix(0)} ${mix(1)} ${mix(2)})`;
  });
}

export function showHeatMap(section) {
  const { rows, columns, stepsPerColumn, worstColumn } = data.heatMap;
  if (!rows.length) {
    section.append(note(`No step is whole on every worker. ${HOW_TO_MARK_STEPS}`));
    return;
  }
  const legend = element("span", { class: "note" });
  let measure;
  let scale;
  let bands;
  let band;
  let column = worstColumn;
  let cells = null; // The last picture of them, and what it depends on.

  const slowest = ({ members }, at) =>
    members.reduce((a, b) => (b[measure][at] > a[measure][at] ? b : a));
  const xOf = (at) => GUTTER + Math.round((at * (chart.width - GUTTER - 2)) / columns.length);

  function showRows(shown, selected) {
    bands = layOutBands(shown);
    band = Math.max(
      0,
      bands.findIndex(({ members }) => members.includes(selected)),
    );
    chart.setHeight(bands.at(-1).y + bands.at(-1).height + 4);
    cells = null;
  }

  function zoomIn() {
    const row = slowest(bands[band], column);
    const first = clamp(rows.indexOf(row) - NAMED_ROWS / 2, 0, rows.length - NAMED_ROWS);
    showRows(rows.slice(first, first + NAMED_ROWS), row);
  }

  const zoomOut = () => showRows(rows, slowest(bands[band], column));

  function move(down, right) {
    band = clamp(band + down, 0, bands.length - 1);
    column = clamp(column + right, 0, columns.length - 1);
  }

  // One pixel for each cell.
  function paintCells() {
    const shades = shadesBetween(chart.colour("cold"), chart.colour("hot"));
    const size = { width: columns.length, height: bands.length };
    const pen = element("canvas", size).getContext("2d");
    bands.forEach((each, y) => {
      for (let x = 0; x < columns.length; x++) {
        const share = (slowest(each, x)[measure][x] - scale.low) / (scale.high - scale.low);
        pen.fillStyle = shades[Math.round(clamp(share, 0, 1) * (SHADES - 1))];
        pen.fillRect(x, y, 1, 1);
      }
    });
    return { image: pen.canvas, measure, hot: chart.colour("hot") };
  }

  function draw() {
    if (cells?.measure !== measure || cells.hot !== chart.colour("hot")) cells = paintCells();
    chart.pen.imageSmoothingEnabled = false;
    const width = xOf(columns.length) - GUTTER;
    let labelled = -Infinity;
    bands.forEach(({ members, y, height }, i) => {
      const drawn = height >= ROW ? height - 1 : height;
      chart.pen.drawImage(cells.image, 0, i, columns.length, 1, GUTTER, y, width, drawn);
      if (members.some((row) => isCulprit(row.id))) chart.fill("alert", GUTTER - 6, y, 4, drawn);
      if (height < ROW) {
        if (y - labelled < 2 * ROW) return;
        labelled = y;
      }
      const { id } = members[0];
      const style = { room: GUTTER - 10, colour: isCulprit(id) ? "alert" : "text" };
      chart.text(markedLabelOf(id), 2, y + Math.max(height / 2, 6), style);
    });
    const every = Math.ceil((110 * columns.length) / Math.max(width, 1));
    for (let at = 0; at < columns.length && xOf(at) < chart.width - 70; at += every) {
      chart.fill("faint", xOf(at), AXIS - 14, 1, 13);
      chart.text(`step ${columns[at][0]}`, xOf(at) + 4, AXIS / 2, { colour: "faint", room: 104 });
    }
    const { y, height, members } = bands[band];
    chart.outline(xOf(column), y, xOf(column + 1) - xOf(column), height);

    const row = slowest(bands[band], column);
    const [first, last] = columns[column];
    const among = members.length > 1 ? ` (the slowest of ${members.length} ranks)` : "";
    const steps = first === last ? `step ${first}` : `the longest of steps ${first} to ${last}`;
    const times = `own time ${duration(row.own[column])}, step time ${duration(row.step[column])}`;
    return `${labelOf(row.id)}${among}, ${steps}: ${times}`;
  }

  function point(x, y, clicked) {
    const found = bands.findIndex((each) => y >= each.y && y < each.y + each.height);
    if (found < 0 || x < GUTTER) return;
    band = found;
    column = Math.floor(((x - GUTTER) / (xOf(columns.length) - GUTTER)) * columns.length);
    move(0, 0);
    if (clicked) (bands.length > NAMED_ROWS ? zoomIn : zoomOut)();
  }

  function setMeasure(index) {
    measure = Object.keys(MEASURES)[index];
    scale = scaleOf(measure);
    const ramp = element("span", { class: "ramp" });
    legend.replaceChildren(duration(scale.low), ramp, duration(scale.high));
    chart.draw();
  }

  const zoomHelp = " Enter or a click shows the ranks around a cell, and Escape shows all.";
  const help = `Arrow keys, Home and End move.${rows.length > NAMED_ROWS ? zoomHelp : ""}`;
  const keys = {
    ...gridKeys(move),
    Enter: zoomIn,
    Escape: zoomOut,
  };
  const chart = new Chart("Heat map of ranks and steps", help, { draw, point, keys });
  const meaning = "Own time leaves out waiting and transfer, so a straggler has the most.";
  section.append(
    controls(choice("Show", Object.values(MEASURES), setMeasure), legend, note(meaning)),
    ...chart.elements,
  );
  if (stepsPerColumn > 1) {
    section.append(note(`Thinned: a column has the longest of ${count(stepsPerColumn)} steps.`));
  }
  if (data.workers.length < data.workerCount) {
    const share = `${count(data.workers.length)} of ${count(data.workerCount)} workers`;
    section.append(note(`Thinned: this page has ${share}, chosen with the culprits first.`));
  }
  showRows(rows, culpritsFirst(rows)[0]);
  setMeasure(0);
}
