// A repair: the intervention against resampling, and every trial behind the counts.
import { h } from "./dom.js";
import { heldBackNotices } from "./experiments.js";
import { changeOf } from "./fork-tree.js";
import { counted, points, pValue, shortId, spent, words } from "./format.js";
import { ratePlot } from "./rates.js";
import { link } from "./route.js";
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
  summary: ({ treated, control }) =>
    `${treated.passed} of ${treated.trials} passed, against ${control.passed} of ${control.trials} resampled`,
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
      section("Intervention", h(".notice.accent", prose(intervention.hint ?? intervention.output ?? "Resampling."))),
      body.follow_ups?.length > 0 &&
        section("Follow-ups: a trial is up to three forks", body.follow_ups.map(candidateRow)),
      symptom && section("Symptom", h(".notice.warn", h("b", words(symptom.category)), sentence(symptom.evidence))),
      body.screened?.length > 0 &&
        section("Candidates, on the trials that chose among them", body.screened.map(candidateRow)),
    ];
  },
};

function candidateRow({ intervention, passed, trials }) {
  return h(
    ".item",
    h("header", h("b", changeOf(intervention)), h("span.status", `${passed} of ${trials} passed`)),
    prose(intervention.hint ?? intervention.output ?? "", { lines: 2 }),
  );
}
