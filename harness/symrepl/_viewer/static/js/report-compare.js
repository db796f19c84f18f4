// What a change does to recorded runs: the verdict, then the runs that it breaks and mends.
import { h } from "./dom.js";
import { heldBackNotices } from "./experiments.js";
import { counted, duration, inDollars, number, oneLine, percent, points, pValue, spent } from "./format.js";
import { link } from "./route.js";
import { badge, facts, meta, section, sentence } from "./widgets.js";

const HEADINGS = { broken: "Broken", fixed: "Fixed", unsure: "Unsure" };

export const compareReport = {
  title: (body) => `${body.model ?? "The change"} on ${counted(body.runs.length, "run")}: ${body.verdict}`,
  summary,
  content({ body, runs }) {
    const having = (change) => body.runs.filter((run) => run.change === change);
    const perRun = (field, format) => {
      const amounts = [body.per_run_before?.[field], body.per_run_after?.[field]];
      return amounts.map((amount) => (amount == null ? "unknown" : format(amount))).join(" to ");
    };
    return [
      meta(
        body.against?.length && ["Against ", h("code", body.against.map((commit) => commit.slice(0, 10)).join(", "))],
        spent(body.cost),
      ),
      h(".lead", summary(body)),
      heldBackNotices(body.held_back ?? []),
      body.problems?.map((text) => h(".notice", sentence(text))),
      facts([
        ["Tokens a run", perRun("tokens", (tokens) => number(Math.round(tokens)))],
        ["Dollars a run", perRun("dollars", inDollars)],
        ["Time a run", perRun("seconds", duration)],
        ["Other runs", `${having("same").length} the same, ${having("untouched").length} untouched`],
      ]),
      Object.entries(HEADINGS).map(
        ([change, heading]) =>
          having(change).length > 0 &&
          section(
            heading,
            having(change).map((run) => runCard(run, runs)),
          ),
      ),
    ];
  },
};

function summary({ verdict, before, after, difference, stopped_because }) {
  if (stopped_because) return `There is no verdict: ${stopped_because}.`;
  if (verdict === "untouched") return "The change touches no run.";
  if (!difference) return "No run has a check, so there is no pass rate.";
  const [low, high] = difference.interval;
  const hidden =
    verdict === "not-shown" ? ` A loss of up to ${Math.max(0, Math.round(-100 * low))} points could still hide.` : "";
  return `From ${percent(before)} to ${percent(after)}: ${points(difference.value)} points (95% interval ${points(low)} to ${points(high)}; ${pValue(difference.p)}).${hidden}`;
}

function runCard(run, runs) {
  const chip = (path, label) =>
    Object.hasOwn(runs, path) && h("a.chip", { href: link(["run", runs[path]], { step: run.step }) }, label);
  const passes = (side) => `${side.passed} of ${side.trials}`;
  const changed = [run.result_changed && "the result", run.writes_changed && "the writes"].filter(Boolean);
  return h(
    ".card",
    h("header", h("h2", run.task_id ?? oneLine(run.task || run.id, 80)), badge(run.change)),
    facts([
      ["Passed", run.before && `${passes(run.before)} before, ${passes(run.after)} after`],
      ["Changed", changed.join(" and ")],
      ["Why", run.reason],
      ["First difference", run.step != null && `step ${run.step}`],
    ]),
    h(".trials", chip(run.source, "As recorded"), chip(run.fork, "With the change")),
  );
}
