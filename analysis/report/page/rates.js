// How far ops and collectives are from their limits.

import { data } from "./data.js";
import { note } from "./dom.js";
import { bytes, count, duration, flops, percent } from "./format.js";
import { numberColumn, table } from "./table.js";

const textColumn = (title, key = title) => ({
  title,
  style: "text",
  value: (row) => row[key] ?? "",
});
const perSecond = (size) => `${bytes(size)}/s`;

export function showRates(section) {
  const isMarked = () => false;
  if (data.rates.length) {
    const columns = [
      textColumn("op"),
      textColumn("inputs"),
      numberColumn("total", duration),
      numberColumn("arithmetic", flops, "flops"),
      numberColumn("memory", perSecond, "bytes"),
      numberColumn("of limit", percent, "share"),
      textColumn("bound by", "bound"),
    ];
    if (data.ratesNote) section.append(note(data.ratesNote));
    section.append(...table("Rates", columns, data.rates, { sortedBy: "total", isMarked }));
  } else {
    section.append(note("The rates of ops need `--shapes`, and on a GPU also `--gpu`."));
  }
  if (!data.bandwidths.length) return;
  const columns = [
    textColumn("collective", "name"),
    numberColumn("members", count),
    numberColumn("count", count),
    numberColumn("mean size", bytes, "size"),
    numberColumn("transfer", duration),
    numberColumn("bus bandwidth", perSecond, "bus"),
  ];
  const options = { sortedBy: "transfer", isMarked };
  section.append(...table("Collectives", columns, data.bandwidths, options));
}
