// What each thread was doing at a snapshot, with identical stacks as one.

import { data, MARK } from "./data.js";
import { element, note, prose } from "./dom.js";
import { count } from "./format.js";

const MAX_OPEN_STACKS = 4;

function frameList(title, frames) {
  if (!frames.length) return [];
  const items = frames.map((frame) => element("li", {}, frame));
  return [note(title), element("ol", { class: "frames" }, ...items)];
}

function stackDetails(group, index) {
  const blamed = group.role === "culprit";
  const heading = prose(blamed ? `${MARK} ${group.heading}` : group.heading);
  const open = index < MAX_OPEN_STACKS && (blamed || group.role === "leading");
  return element(
    "details",
    open ? { open: "" } : {},
    element("summary", blamed ? { class: "marked" } : {}, ...heading),
    ...frameList("Python", group.python),
    ...frameList("Native", group.native),
  );
}

export function showThreads(section) {
  const { groups, count: all } = data.threads;
  if (!all) {
    section.append(note("`profctl snapshot` gives each thread's stack, and what it waits in."));
    return;
  }
  section.append(note("The innermost frame comes first."), ...groups.map(stackDetails));
  if (all > groups.length) {
    section.append(note(`These are the first of ${count(all)}. \`summary --json\` has them all.`));
  }
}
