// What to change in the sources that an agent reads.
import { h } from "./dom.js";
import { counted, words } from "./format.js";
import { itemLink, missingRuns, quotedEvidence } from "./report-insights.js";
import { unifiedDiff } from "./text-diff.js";
import { badge, empty, meta, section, sentence } from "./widgets.js";

export const contextReport = {
  title: (body) => `${counted(body.recommendations.length, "recommendation")} for the sources`,
  summary: (body) =>
    body.recommendations
      .map((each) => each.path)
      .filter(Boolean)
      .slice(0, 5)
      .join(", "),
  content(report) {
    const { recommendations, notes } = report.body;
    return [
      notes?.map((text) => h(".notice", sentence(text))),
      missingRuns(report, recommendations),
      recommendations.length
        ? section(
            "Recommendations",
            recommendations.map((each, item) => recommendationCard(report, each, item)),
          )
        : empty("Nothing to change."),
    ];
  },
};

function recommendationCard(report, recommendation, item) {
  const { operation, path, fault, traces, reason, diff, evidence, verification, applied, grounds } = recommendation;
  const href = itemLink(report, item);
  const state = applied ? "applied" : grounds === "users" && "a proposal: only users say so";
  return h(
    ".card",
    h("header", h("h2", path || "No file"), h("span.badge.accent", words(operation.toLowerCase()))),
    meta(h(href ? "a" : "span", { href }, counted(traces.length, "run")), fault && words(fault), state),
    reason && sentence(reason),
    evidence?.slice(0, 4).map((each) => quotedEvidence(report, each)),
    diff && unifiedDiff(diff),
    verification && verificationLines(verification),
  );
}

function verificationLines({ verdict, complained_of, now_right, satisfied, changed, simulated, notes }) {
  const counts = `${now_right} of ${complained_of} faulty runs are now right; ${changed} of ${satisfied} good ones changed`;
  return [
    h(".title", badge(verdict), verdict !== "untested" && h("span", counts, simulated && " (simulated)")),
    notes?.map(sentence),
  ];
}
