// Forks and repairs. The server runs them, so they go on when the page is reloaded, and every tab shows them.
import { fill, h } from "./dom.js";
import { request } from "./documents.js";
import { counted, oneLine, spent } from "./format.js";
import { beat, pulse, watchExperiments } from "./pulse.js";
import { link } from "./route.js";
import { badge, diffLink, meta, sentence } from "./widgets.js";

/** Throws what the server has against it. */
async function order(action, fields) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  const { error } = await (await request(action, options)).json();
  await beat();
  if (error) throw new Error(error);
}

const isAnyRunning = () => pulse.experiments.some((each) => each.state !== "ended");

/** A form that orders trials, with their progress below it. Stop is a button apart, so a double click cannot hit it. */
export function experimentForm({ label, action, fields, isOwn, start }, ...content) {
  const [refusal, progress, results] = [h("div"), h("div"), h("div")];
  const stop = h("button.action.stop", { type: "button", onclick: () => order("stop", {}).catch(refuse) }, "Stop");
  const refuse = (error) => fill(refusal, h("p.notice.bad", { role: "alert" }, error.message));
  async function onsubmit(event) {
    event.preventDefault();
    if (start.disabled) return;
    start.disabled = true;
    fill(refusal);
    await order(action, fields()).catch(refuse);
    draw();
  }
  function draw() {
    const own = pulse.experiments.findLast(isOwn);
    start.disabled = isAnyRunning();
    start.title = start.disabled ? "Trials are running. One experiment runs at a time." : "";
    stop.hidden = own?.state !== "running";
    fill(progress, own && tallyOf(own));
    fill(results, own && resultsOf(own));
  }
  const onkeydown = (event) => event.key === "Enter" && (event.metaKey || event.ctrlKey) && form.requestSubmit();
  const form = h(
    "form.fork",
    { onsubmit, onkeydown, "aria-label": label },
    content,
    refusal,
    h(".progress", progress, stop),
    results,
  );
  return Object.assign(form, { watch: () => watchExperiments(form, draw) });
}

/** In the bar at the top, wherever the user has gone meanwhile. */
export function runningLink() {
  const element = h("span");
  return watchExperiments(element, () => {
    const running = pulse.experiments.find((each) => each.state !== "ended");
    const href =
      running &&
      (running.at === null ? link(["repair", running.run]) : link(["run", running.run], { step: running.at }));
    fill(element, running && h("a.chip", { href }, `Trial ${running.trials.length + 1} is running`));
  });
}

export function termsLine(terms, estimate) {
  return meta(
    estimate,
    `within ${spent(terms.budget)}`,
    terms.allow.length && `allowed: ${terms.allow.join(", ")}`,
    terms.check && `check: ${terms.check}`,
  );
}

function tallyOf({ state, trials, wanted, cost, run, at, ending, report }) {
  const judged = trials.filter((trial) => ["passed", "failed"].includes(trial.outcome) && !trial.problem);
  const others = trials.length - judged.length;
  const passed = judged.filter((trial) => trial.outcome === "passed").length;
  const ofAll = wanted ? ` of ${wanted}` : "";
  return h(
    "p.tally",
    { role: "status" },
    trials.length > 0 &&
      at !== null &&
      `${passed} of ${judged.length} passed${others ? `; ${others} not counted` : ""}. `,
    trials.length > 0 && at === null && `${counted(trials.length, "trial")}. `,
    state === "running" && `Running trial ${Math.min(wanted ?? Infinity, trials.length + 1)}${ofAll}…`,
    state === "stopping" && "Stopping: no further trial is started.",
    state === "ended" && [`Spent: ${spent(cost)}. `, ending && `${ending} `],
    state === "ended" && report && h("a", { href: link(["report", report]) }, "The report"),
    state === "ended" && !report && h("a", { href: link(["forks", run]) }, "All forks"),
  );
}

function resultsOf({ trials, run, error }) {
  return [
    error && h(".notice.bad", { role: "alert" }, sentence(error)),
    trials.map((trial) => trialRow(run, trial)),
    heldBackNotices(trials.flatMap((trial) => trial.held_back)),
  ];
}

function trialRow(key, trial) {
  const { divergence } = trial;
  if (divergence)
    return h(
      ".notice.bad",
      h("b", `The program diverged at step ${divergence.step}: ${divergence.reason}.`),
      h(".prose.code", divergence.diff),
    );
  return h(
    `${trial.key ? "a" : ""}.trial-row`,
    { href: diffLink(key, trial.key) },
    badge(trial.outcome),
    trial.label && h("span.chip", trial.label),
    trial.simulated && h("span.chip.warn", "simulated"),
    h("span.line", oneLine(trial.problem ?? trial.error ?? trial.result)),
  );
}

export function heldBackNotices(heldBack) {
  const answers = ["its recorded answer", "its stand-in's answer", "a made-up answer"];
  const rank = (held) => (held.simulated ? 2 : held.stood_in ? 1 : 0);
  const byName = new Map([...heldBack].sort((a, b) => rank(a) - rank(b)).map((held) => [held.name, held]));
  return [...byName.values()].map((held) => {
    const answer = answers[rank(held)];
    return h(
      "p.notice.unsure",
      `Held back: ${held.name} got ${answer}. To run it for real, give the command `,
      h("code", held.allow),
    );
  });
}
