// Quantities as the command prints them.

function scaled(value, units) {
  let rest = value;
  let unit = 0;
  for (; Math.abs(rest) >= 999.5 && unit + 1 < units.length; unit++) rest /= 1000;
  const size = Math.abs(rest);
  const decimals = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${rest.toFixed(decimals)} ${units[unit]}`;
}

export const duration = (ns) => scaled(ns, ["ns", "µs", "ms", "s"]);
export const bytes = (size) => scaled(size, ["B", "kB", "MB", "GB", "TB"]);
export const flops = (rate) => `${scaled(rate, ["", "k", "M", "G", "T", "P"])}FLOP/s`;
export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const percent = (share) =>
  `${(100 * share).toFixed(share >= 0.0005 && share < 0.1 ? 1 : 0)}%`;
