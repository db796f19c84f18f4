// The forms that fork at a step and that repair a run, each with what it would cost.
import { fill, h } from "./dom.js";
import { load, served } from "./documents.js";
import { experimentForm, termsLine } from "./experiments.js";
import { spent } from "./format.js";
import { pulse, whenFilesChange } from "./pulse.js";
import { runFrame } from "./run-frame.js";
import { choice } from "./widgets.js";

const CHANGES = {
  hint: ["Hint", "Guidance for the model at this step."],
  output: ["Answer", "What this step gives in place of its own answer."],
  resample: ["Resample", ""],
};
// By run and step, so that a draft outlives a look at another step.
const forkForms = new Map();

export function forkForm(run, step) {
  const place = `${run.key} ${step.index}`;
  const isOwn = (experiment) => experiment.run === run.key && experiment.at === step.index;
  const element = h("div");
  function show() {
    const option = step.kind === "model" ? "--hint" : "--output";
    if (!served) return fill(element, commandFor("fork", run, ` --at ${step.index} ${option} TEXT --trials 5`));
    if (!forkForms.has(place)) forkForms.set(place, liveFork(run, step, isOwn));
    return fill(element, forkForms.get(place).watch());
  }
  function open() {
    show().scrollIntoView({ block: "nearest" });
    element.querySelector("textarea:not([hidden])")?.focus();
  }
  if (forkForms.has(place) || pulse.experiments.some(isOwn)) show();
  return { button: h("button.action", { onclick: open }, "Fork here"), element, open };
}

export async function repairView(key) {
  const run = await load(`run/${key}`);
  whenFilesChange(() => {});
  const about = h("p", "Looks for a change that mends this run, and proves it against resampling on fresh trials.");
  return runFrame(
    run,
    "repair",
    h(".pane", h(".page", about, served ? liveRepair(run) : commandFor("repair", run, ""))),
  );
}

function commandFor(name, run, options) {
  const quoted = /^[\w./-]+$/.test(run.source) ? run.source : `'${run.source.replaceAll("'", "'\\''")}'`;
  const command = h(".prose.code", `symrepl ${name} ${quoted}${options}`);
  return h(".fork", h("p", "This page cannot run the program. From the program's folder:"), command);
}

function liveRepair(run) {
  const [start, terms] = [h("button.action.primary", "Start repair"), h("div")];
  const isOwn = (experiment) => experiment.run === run.key && experiment.at === null;
  showTerms(terms, `${run.key}/0`, (each) => `A trial takes up to about ${spent(each)}`);
  const fields = () => ({ run: run.key });
  return experimentForm({ label: "Repair", action: "repair", fields, isOwn, start }, h(".go", start, terms)).watch();
}

function liveFork(run, step, isOwn) {
  const kinds = Object.keys(CHANGES).filter((kind) => kind !== "hint" || step.kind === "model");
  const earlier = pulse.experiments.findLast(isOwn);
  let kind = earlier ? (kinds.find((each) => earlier[each] != null) ?? "resample") : kinds[0];
  const text = h("textarea", { rows: 3, "aria-label": "Hint or answer" }, earlier?.[kind]);
  const trials = h("input", {
    type: "number",
    min: 1,
    max: 100,
    value: earlier?.wanted ?? 5,
    required: true,
    oninput: estimate,
  });
  const [start, terms] = [h("button.action.primary", "Run trials"), h("div")];

  function choose(chosen) {
    kind = chosen;
    Object.assign(text, { hidden: kind === "resample", placeholder: CHANGES[kind][1] });
    estimate();
  }

  function estimate() {
    const times = (each) =>
      Object.fromEntries(Object.entries(each).map(([unit, amount]) => [unit, amount && amount * trials.value]));
    // A step that is answered by hand is not paid for.
    showTerms(terms, `${run.key}/${step.index + (kind === "output")}`, (each) => `About ${spent(times(each))}`);
  }

  const fields = () => ({
    run: run.key,
    at: step.index,
    trials: Number(trials.value),
    ...(kind !== "resample" && { [kind]: text.value }),
  });
  choose(kind);
  return experimentForm(
    { label: `Fork at step ${step.index}`, action: "fork", fields, isOwn, start },
    choice(
      "What to change",
      kinds.map((each) => [each, CHANGES[each][0]]),
      kind,
      choose,
    ),
    text,
    h(".go", h("label", "Trials", trials), start, terms),
  );
}

function showTerms(element, from, estimate) {
  load(`terms/${from}`).then(
    (terms) => fill(element, termsLine(terms, estimate(terms.each))),
    (error) => fill(element, error.message),
  );
}
