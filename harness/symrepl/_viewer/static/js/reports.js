// The list of reports, and the frame around one.
import { h } from "./dom.js";
import { load } from "./documents.js";
import { moment } from "./format.js";
import { compareReport } from "./report-compare.js";
import { contextReport } from "./report-context.js";
import { insightsReport } from "./report-insights.js";
import { patchReport } from "./report-patch.js";
import { repairReport } from "./report-repair.js";
import { link } from "./route.js";
import { badge, empty } from "./widgets.js";

const REPORT_KINDS = {
  repair: repairReport,
  insights: insightsReport,
  context: contextReport,
  patch: patchReport,
  compare: compareReport,
};

export async function reportsView() {
  const reports = await load("reports");
  const none = empty(
    "No report concerns these runs. `symrepl repair`, `compare`, `insights`, `context` and `patch` each keep one.",
  );
  return h(".pane", h(".page", h("h1", "Reports"), reports.length ? reports.map(reportRow) : none));
}

export async function reportView(key) {
  const report = (await load("reports")).find((each) => each.key === key);
  if (!report) throw new Error("That report is not here. Give its file to `symrepl view`.");
  const kind = REPORT_KINDS[report.kind];
  const content = readable(report, () => [
    h(".title", kind.verdict && badge(kind.verdict(report.body)), h("h1", kind.title(report.body))),
    kind.content(report),
  ]);
  return h(".pane", h(".page.report", h("p.kicker", `${report.kind} · ${moment(report.saved)}`), content));
}

function reportRow(report) {
  const { body } = report;
  const kind = REPORT_KINDS[report.kind];
  const content = readable(report, () => [
    h("header", h("b", kind.title(body)), kind.verdict && badge(kind.verdict(body))),
    h("p.status", kind.summary(body)),
  ]);
  return h(
    "a.item",
    { href: link(["report", report.key]) },
    h("p.kicker", `${report.kind} · ${moment(report.saved)}`),
    content,
  );
}

/** A report is a file that anyone may have edited. */
function readable(report, make) {
  try {
    return make();
  } catch (error) {
    return h(
      "p.notice.bad",
      { role: "alert" },
      `This is not what \`symrepl ${report.kind} --json\` writes (${error.message}). Run the command again.`,
    );
  }
}
