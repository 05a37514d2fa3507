// The verdict, what limits it, and the advice.

import { data } from "./data.js";
import { bullets, element, note, prose } from "./dom.js";
import { count, counted, duration, percent } from "./format.js";

const CAUSES = {
  compute: "more compute",
  blocked: "blocked",
  preempted: "preempted",
  gc: "garbage collection",
  transfer: "slow transfer",
  unknown: "unknown",
};

export const HOW_TO_MARK_STEPS =
  "Mark steps with `PROFCTL_STEP` or `profctl.step`, or start a PyTorch job with `profctl run`, " +
  "and capture several of them, without `--no-step`.";

function card(status, sentence, ...rest) {
  const text = element("p", { class: "sentence" }, ...prose(sentence));
  return element("div", { class: `card ${status}` }, text, ...rest);
}

function hangCard(finding) {
  const facts = [
    `hang: ${finding.hang.replaceAll("_", " ")}`,
    ...(finding.where ? [`in: ${finding.where}`] : []),
    ...(finding.function ? [`function: ${finding.function}`] : []),
    `cause: ${finding.cause}`,
  ];
  return card("slow", finding.sentence, element("p", { class: "note" }, facts.join(" · ")));
}

function findingCard(finding) {
  if (finding.hang) return hangCard(finding);
  const { meanStep, steps } = data.verdict;
  const share = meanStep > 0 ? ` (${percent(finding.cost / meanStep)})` : "";
  const facts = [
    finding.kind.replaceAll("_", " "),
    `costs ${duration(finding.cost)} a step${share}`,
    `in ${count(finding.steps)} of ${counted(steps, "step")}`,
    `span: ${finding.where}`,
    ...(finding.function ? [`function: ${finding.function}`] : []),
    `cause: ${CAUSES[finding.cause]}`,
  ];
  return card("slow", finding.sentence, element("p", { class: "note" }, facts.join(" · ")));
}

function account() {
  const { headline, advice, closing } = data.verdict;
  if (!headline) return [];
  const items = advice.map((text) => element("li", {}, ...prose(text)));
  return [
    element("p", {}, headline),
    ...(items.length ? [element("ol", { "aria-label": "Advice" }, ...items)] : []),
    ...(closing ? [note(closing)] : []),
  ];
}

export function showFindings(section) {
  const { status, findings, findingCount, caveats, steps, trend } = data.verdict;
  section.append(...findings.map(findingCard));
  if (findingCount > findings.length) {
    section.append(note(`These are the costliest of ${count(findingCount)} findings.`));
  }
  if (status === "healthy") {
    section.append(card(status, `No rank holds the job up, over ${counted(steps, "step")}.`));
  } else if (status === "undecided") {
    section.append(
      card(status, "No verdict: this capture cannot show if a rank holds the job up."),
    );
  }
  if (trend) section.append(element("p", {}, trend));
  if (data.onlySummaries) {
    section.append(note("This file has only step summaries. For a timeline, add --detail."));
  }
  if (caveats.length) section.append(bullets(caveats));
  section.append(...account());
  if (data.losses.length) {
    const link = element("a", { href: "#health" }, "See what is missing.");
    section.append(element("p", { class: "marked" }, "The capture is partial. ", link));
  }
}
