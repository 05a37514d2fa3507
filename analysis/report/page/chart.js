// A canvas that takes the focus and keys, scrolls when it is tall, follows the colour scheme, and
// has a line of text below it that says what is selected.

import { element, note } from "./dom.js";

const MAX_CHART_HEIGHT = 528;
export const GUTTER = 112; // For the labels on the left.
export const AXIS = 22;
export const ROW = 18;

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

// Round values from `low` to `high`, about `wanted` of them.
export function ticks(low, high, wanted) {
  const rough = Math.max((high - low) / Math.max(wanted, 1), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

export class Chart {
  #colours = new Map();
  #hatch = null;
  #height = 0;
  #view;

  // `view` has `draw()`, `keys` by their names and `point(x, y, clicked)`. If its height depends on
  // the width, it also has `layOut()`.
  constructor(label, help, view) {
    this.#view = view;
    this.canvas = element("canvas", {});
    this.pen = this.canvas.getContext("2d");
    this.content = element("div", {}, this.canvas);
    const attributes = { class: "chart", tabindex: 0, role: "application" };
    this.box = element("div", { ...attributes, "aria-label": `${label}. ${help}` }, this.content);
    this.box.style.maxHeight = `${MAX_CHART_HEIGHT}px`;
    this.readout = element("p", { class: "readout", "aria-live": "polite" });
    this.elements = [this.box, this.readout, note(help)];

    this.box.addEventListener("keydown", (event) => {
      const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
      if (!view.keys[key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      view.keys[key]();
      this.draw();
    });
    for (const type of ["pointermove", "click"]) {
      this.canvas.addEventListener(type, (event) => {
        view.point(event.offsetX, event.offsetY + this.box.scrollTop, type === "click");
        this.draw();
      });
    }
    this.box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.content);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
      this.#colours.clear();
      this.#hatch = null;
      this.draw();
    });
  }

  get width() {
    return this.content.clientWidth;
  }

  get top() {
    return this.box.scrollTop;
  }

  get bottom() {
    return this.top + Math.min(this.#height, MAX_CHART_HEIGHT);
  }

  setHeight(height) {
    this.#height = height;
    this.content.style.height = `${height}px`;
  }

  // Scrolls as far as it takes to show the row at `y`.
  reveal(y) {
    this.box.scrollTop = clamp(this.top, y + 2 * ROW - MAX_CHART_HEIGHT, y - AXIS - ROW);
  }

  draw() {
    this.#view.layOut?.();
    const height = this.bottom - this.top;
    this.canvas.style.height = `${height}px`;
    this.canvas.width = this.width * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.translate(0, -this.top);
    this.pen.font = "12px system-ui, sans-serif";
    this.pen.textBaseline = "middle";
    const text = this.#view.draw();
    if (this.readout.textContent !== text) this.readout.textContent = text;
  }

  // Returns one of page.css's colours, by name.
  colour(name) {
    if (!this.#colours.has(name)) {
      const style = getComputedStyle(document.documentElement);
      this.#colours.set(name, style.getPropertyValue(`--${name}`).trim());
    }
    return this.#colours.get(name);
  }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(x, y, width, height);
  }

  outline(x, y, width, height) {
    for (const [colour, thickness] of [
      ["page", 4],
      ["text", 2],
    ]) {
      this.pen.strokeStyle = this.colour(colour);
      this.pen.lineWidth = thickness;
      this.pen.strokeRect(x, y, width, height);
    }
  }

  // Draws text, shortened to fit in `room`.
  text(text, x, y, { room = Infinity, colour = "text", align = "left" } = {}) {
    if (room < 20) return;
    let shown = text;
    for (let size = text.length; size > 0; ) {
      const width = this.pen.measureText(shown).width;
      if (width <= room) break;
      size = Math.min(size - 1, Math.floor((size * room) / width));
      shown = `${text.slice(0, size)}…`;
    }
    this.pen.fillStyle = this.colour(colour);
    this.pen.textAlign = align;
    this.pen.fillText(shown, x, y);
  }

  // A named box, one row high.
  bar(text, colour, x, y, width, hatched = false) {
    const drawn = Math.max(width - 1, 0.7);
    this.fill(colour, x, y, drawn, ROW - 1);
    if (hatched) {
      this.#hatch ??= this.#makeHatch();
      this.pen.fillStyle = this.#hatch;
      this.pen.fillRect(x, y, drawn, ROW - 1);
    }
    this.text(text, x + 4, y + ROW / 2, { room: width - 8 });
  }

  #makeHatch() {
    const tile = element("canvas", { width: 8, height: 8 }).getContext("2d");
    tile.fillStyle = this.colour("page");
    tile.globalAlpha = 0.7;
    for (let i = 0; i < 8; i++) tile.fillRect(i, 7 - i, 1, 1);
    return this.pen.createPattern(tile.canvas, "repeat");
  }
}

// The keys of a chart whose selection has a row and a column, for `move(rows, columns)`.
export function gridKeys(move) {
  return {
    ArrowUp: () => move(-1, 0),
    ArrowDown: () => move(1, 0),
    ArrowLeft: () => move(0, -1),
    ArrowRight: () => move(0, 1),
    Home: () => move(0, -Infinity),
    End: () => move(0, Infinity),
  };
}
