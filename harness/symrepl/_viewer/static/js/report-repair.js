// A repair: the intervention against resampling, and every trial behind the counts.
import { h } from "./dom.js";
import { heldBackNotices } from "./experiments.js";
import { changeOf } from "./fork-tree.js";
import { counted, points, pValue, shortId, spent, words } from "./format.js";
import { ratePlot } from "./rates.js";
import { link } from "./route.js";
import { unifiedDiff } from "./text-diff.js";
import { diffLink, facts, meta, prose, section, sentence, trialMark } from "./widgets.js";

const VERDICT_MEANINGS = {
  verified: "The intervention passes more often than resampling.",
  flaky: "The intervention is not shown to help, and resampling alone passes at times.",
  inconclusive: "There are too few passes to be sure.",
  unrepaired: "Nothing passed.",
};

export const repairReport = {
  verdict: (body) => body.verdict,
  title: (body) => `${changeOf(body.intervention)}${body.agent ? `, for ${body.agent}` : ""}`,
  summary: ({ treated, control, marked }) =>
    `${treated.passed} of ${treated.trials} passed, against ${control.passed} of ${control.trials} resampled` +
    (marked?.length > 0 ? "; marked" : ""),
  content({ body, runs }) {
    const { treated, control, difference, intervention, symptom } = body;
    const key = runs[body.id];
    const arms = [
      ["With the change", treated],
      ["Resampled", control],
    ];
    const marks = (arm) =>
      ["passing", "failing"].map((kind) =>
        arm[kind].map((path) => trialMark(kind === "passing" ? "passed" : "failed", diffLink(key, runs[path]), path)),
      );
    const gain =
      treated.trials > 0 &&
      control.trials > 0 &&
      h(
        "p",
        h("b", `${points(difference.value)} points`),
        ` (${difference.interval.map(points).join(" to ")}), one-sided ${pValue(difference.p)}`,
      );
    return [
      meta(
        key
          ? h("a", { href: link(["run", key], { step: body.step }) }, `Step ${body.step} of ${shortId(body.id)}`)
          : body.id,
        body.cost && spent(body.cost),
        body.lost && `${counted(body.lost, "trial")} could not be counted`,
      ),
      h("p.lead", body.stopped_because ? `Stopped early: ${body.stopped_because}.` : VERDICT_MEANINGS[body.verdict]),
      body.simulated && h("p.notice.unsure", "Simulated: some trials met a made-up answer."),
      markedNotice(body),
      heldBackNotices(body.held_back ?? []),
      section(
        "Pass rates on fresh trials",
        h(
          ".card",
          ratePlot(
            arms.map(([label, arm]) => ({
              label,
              count: arm.passed,
              of: arm.trials,
              interval: arm.interval,
              muted: arm === control,
            })),
          ),
          gain,
        ),
      ),
      section("Trials", facts(arms.map(([label, arm]) => [label, h(".trials", marks(arm))]))),
      section("Intervention", h(".notice.accent", prose(textOf(intervention) || "Resampling."))),
      treated.passed > control.passed && body.belongs && lastingEdit(body),
      body.follow_ups?.length > 0 &&
        section("Follow-ups: a trial is up to three forks", body.follow_ups.map(candidateRow)),
      symptom && section("Symptom", h(".notice.warn", h("b", words(symptom.category)), sentence(symptom.evidence))),
      body.screened?.length > 0 &&
        section("Candidates, on the trials that chose among them", body.screened.map(candidateRow)),
    ];
  },
};

function textOf({ hint, output, others = [] }) {
  return [hint, output, ...others.map(([name, text]) => `${words(name)}: ${text}`)].filter(Boolean).join("\n");
}

function markedNotice({ marked = [] }) {
  const text = `Marked: neither the run nor its tools show ${marked.join(", ")}. Its author may know the answer.`;
  return marked.length > 0 && h("p.notice.unsure", text);
}

function lastingEdit({ belongs, edit, verdict }) {
  const proved = verdict === "verified";
  const tested = edit
    ? `The edit is ${edit.verdict}: ${repairReport.summary(edit)}.`
    : "The edit itself is not tested. To test it, run symrepl repair with --verify-edit.";
  return section(
    "Where it belongs",
    h("p", h("code", `${belongs.path}:${belongs.line}`), `, the ${belongs.what}${proved ? "" : " (not proved)"}`),
    proved && belongs.diff && [unifiedDiff(belongs.diff), h("p", tested)],
  );
}

function candidateRow({ intervention, passed, trials }) {
  return h(
    ".item",
    h("header", h("b", changeOf(intervention)), h("span.status", `${passed} of ${trials} passed`)),
    prose(textOf(intervention), { lines: 2 }),
  );
}
