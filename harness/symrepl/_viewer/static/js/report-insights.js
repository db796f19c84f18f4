// What the failures of many runs have in common. Every plot leads to the runs that it counts.
import { h } from "./dom.js";
import { counted, number, points, pValue, shortId, spent } from "./format.js";
import { effectPlot, ratePlot } from "./rates.js";
import { link } from "./route.js";
import { badge, facts, meta, section, sentence } from "./widgets.js";

export const insightsReport = {
  title: (body) => body.question ?? `Insights from ${counted(body.traces, "run")}`,
  summary: (body) => body.statement,
  content(report) {
    const { body } = report;
    const cards = (wanted) =>
      body.findings.flatMap((finding, item) => (wanted(finding.verdict) ? [findingCard(report, finding, item)] : []));
    const [standing, refuted] = [cards((verdict) => verdict !== "refuted"), cards((verdict) => verdict === "refuted")];
    const effects = body.findings.flatMap(({ title, effect, verdict }, item) =>
      effect && verdict !== "refuted"
        ? [{ ...effect, label: sentence(title), href: itemLink(report, item), muted: verdict !== "confirmed" }]
        : [],
    );
    return [
      meta(
        `${number(body.failed)} failed`,
        `${number(body.passed)} passed`,
        body.tasks && counted(body.tasks, "task"),
        body.tried && `${counted(body.tried, "pattern")} tried`,
        body.cost?.calls && spent(body.cost),
      ),
      h(".lead", sentence(body.statement)),
      body.notes?.map((text) => h(".notice", sentence(text))),
      missingRuns(report, body.findings),
      effects.length > 0 &&
        section(`Points of failure rate that go with each finding, ${body.basis}`, h(".card", effectPlot(effects))),
      standing.length > 0 && section("Findings", standing),
      refuted.length > 0 && h("details.block", h("summary", `${refuted.length} refuted`), refuted),
    ];
  },
};

/** The ids of all runs of a finding or recommendation, or of those that one arm of its comparison counts. */
export const runsOfItem = (item, arm) => (["matching", "others"].includes(arm) ? item[arm]?.traces : item.traces) ?? [];

/** To exactly the runs that a count stands for, if any of them is here. */
export function itemLink(report, item, arm = "") {
  const ids = runsOfItem((report.body.findings ?? report.body.recommendations)[item], arm);
  return ids.some((id) => Object.hasOwn(report.runs, id)) && link(["runs"], { report: report.key, item, arm });
}

export function missingRuns(report, items) {
  const missing = new Set(items.flatMap((item) => item.traces).filter((id) => !Object.hasOwn(report.runs, id)));
  return (
    missing.size > 0 &&
    h(
      ".notice.unsure",
      sentence(`Not here: ${counted(missing.size, "run")} of this report. Give \`symrepl view\` their files too.`),
    )
  );
}

export function quotedEvidence(report, { trace, step, quote, path, line }) {
  const place = trace == null ? `${path}, line ${line}` : `${shortId(trace)}${step == null ? "" : `, step ${step}`}`;
  const isHere = Object.hasOwn(report.runs, trace);
  return h(
    "blockquote",
    h(".quoted", quote),
    isHere ? h("a", { href: link(["run", report.runs[trace]], { step }) }, place) : place,
  );
}

function findingCard(report, finding, item) {
  const { effect, matching, others, verification } = finding;
  const arms = [
    { label: "Failed, with it", count: matching.failed, of: matching.runs, href: itemLink(report, item, "matching") },
    {
      label: "Failed, without it",
      count: others.failed,
      of: others.runs,
      href: itemLink(report, item, "others"),
      muted: true,
    },
  ];
  const href = itemLink(report, item);
  const chance = finding.adjusted_p != null && `adjusted ${pValue(finding.adjusted_p)}`;
  return h(
    ".card",
    h("header", h("h2", sentence(finding.title)), badge(finding.verdict)),
    meta(
      h(href ? "a" : "span", { href }, counted(finding.traces.length, "run")),
      effect && `${points(effect.value)} points (${effect.interval.map(points).join(" to ")})`,
      chance,
      finding.timing === "sign" && "a sign of failure, not a cause",
    ),
    sentence(finding.reason),
    effect && ratePlot(arms),
    finding.evidence.slice(0, 3).map((each) => quotedEvidence(report, each)),
    facts([
      ["To try", finding.advice && sentence(finding.advice)],
      ["Forks say", verification?.verdict],
      ["Also", finding.also?.length > 0 && finding.also.map(sentence)],
    ]),
  );
}
