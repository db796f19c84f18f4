// Two runs side by side, from their first difference.
import { h, later } from "./dom.js";
import { load, loadStep, served } from "./documents.js";
import { changeOf } from "./fork-tree.js";
import { counted, oneLine, shortId } from "./format.js";
import { useKeys } from "./keyboard.js";
import { messageBody, spoken, stepLine } from "./message.js";
import { link } from "./route.js";
import { runFrame } from "./run-frame.js";
import { runList } from "./run-list.js";
import { markedWords } from "./text-diff.js";
import { agentTag, badge, diffLink, empty, sentence } from "./widgets.js";

const PAIRS_AT_ONCE = 30;
const COMPARED = {
  tools: (step) => step.tools?.join(", "),
  input: (step) =>
    [...(step.messages ?? []).map((message) => `${message.role}: ${spoken(message)}`), step.arguments]
      .filter(Boolean)
      .join("\n"),
  browser: (step) => step.browser?.join("\n"),
  hint: (step) => step.hint,
  output: (step) => spoken(step.said),
  error: (step) => step.error,
};

export async function compareView(key, query) {
  const run = await load(`run/${key}`);
  if (served) {
    const why = h("p.notice", "Choose the run to set beside this one. Its forks are under Forks.");
    return runFrame(run, "compare", [
      why,
      runList(["compare", key], query, { target: (row) => diffLink(key, row.key) }),
    ]);
  }
  const pairs = (await load("relations")).pairs.filter((pair) => pair.includes(key));
  const links = new Map(pairs.map(([a, b]) => [a === key ? b : a, diffLink(a, b)]));
  const why = h(
    "p.notice",
    "This file can compare a run with its forks and its parent, and with a few runs of its task. `symrepl view`, without --out, compares any two.",
  );
  return runFrame(
    run,
    "compare",
    runList(["compare", key], query, {
      only: { has: (other) => links.has(other), why },
      target: (row) => links.get(row.key),
    }),
  );
}

/** A failure beside the passing run that is most like it, below the calls in which it differs from all that passed. */
export async function contrastView(key) {
  const run = await load(`run/${key}`);
  if (!run.contrast) throw new Error("No run of this task that passed is here.");
  const { beside, differences } = run.contrast;
  const view = await diffView(key, beside);
  const none = h("p.notice", "Its calls do not set it apart from the passing runs of its task.");
  view.firstChild.after(h(".contrast", differences.length ? differences.map((each) => difference(run, each)) : none));
  return view;
}

function difference(run, { step, text, arguments: given }) {
  const rows = given.map(({ name, here, passing }) => {
    const sides = markedWords(here, passing).map((side) => h(".side", h("b", name), h(".prose.code", side)));
    return h(".sides", sides);
  });
  return h(".notice.suspect", h("a", { href: link(["run", run.key], { step }) }, `Step ${step}`), sentence(text), rows);
}

export async function diffView(...keys) {
  const [diff, ...runs] = await Promise.all([load(`diff/${keys.join("/")}`), ...keys.map((key) => load(`run/${key}`))]);
  const first = diff.first_difference;
  const pairs = h("div");
  const more = h("button.action", { onclick: showMore }, "Show more steps");
  function showMore() {
    const from = pairs.childElementCount;
    pairs.append(
      ...diff.pairs
        .slice(from, from + PAIRS_AT_ONCE)
        .map((pair) => later(`section.pair.${pair.status}`, () => stepPair(runs, pair))),
    );
    more.hidden = pairs.childElementCount === diff.pairs.length;
  }
  showMore();
  let at = 0;
  const move = (by) => {
    const different = pairs.querySelectorAll(".pair:not(.same)");
    if (at + by >= different.length) showMore();
    different[(at = Math.min(different.length - 1, Math.max(0, at + by)))]?.scrollIntoView({ block: "start" });
  };
  useKeys({ j: () => move(1), k: () => move(-1) });
  const same =
    first === 0 ? "" : ` The ${first === 1 ? "step before it is" : `${first} steps before it are`} the same.`;
  const summary =
    first === null
      ? empty("The two runs have the same steps.")
      : h("p.first", h("b", `First difference at step ${first}.`), same);
  return h(".pane.diff", h(".sides.heads", runs.map(sideHead)), summary, pairs, more);
}

function sideHead(run) {
  return h(
    "a.side",
    { href: link(["run", run.key]) },
    h(
      ".title",
      badge(run.outcome),
      h("code", shortId(run.id)),
      h("span.status", run.parent ? changeOf(run.parent) : counted(run.lane.length, "step")),
    ),
    h("p.line", oneLine(run.result)),
  );
}

async function stepPair(runs, pair) {
  const steps = await Promise.all(
    [pair.a, pair.b].map((index, side) => (index === null ? null : loadStep(runs[side], index))),
  );
  const row = (cell) =>
    h(
      ".sides",
      steps.map((step, side) => h(step ? ".side" : ".side.absent", step && cell(step, side))),
    );
  const title = row((step, side) =>
    h(
      ".title",
      h("a", { href: link(["run", runs[side].key], { step: step.index }) }, `Step ${step.index}`),
      agentTag(runs[side], runs[side].lane[step.index]),
      h("span.status.line", pair.status === "same" ? stepLine(step) : `${step.kind} ${step.name ?? ""}`),
    ),
  );
  if (pair.status === "same") return title;
  const isPaired = pair.status === "changed";
  const fields = Object.entries(COMPARED).filter(
    ([name]) => name === "output" || (isPaired ? pair.fields.includes(name) : name !== "tools"),
  );
  const rows = fields.map(([name, textOf]) => {
    const texts = steps.map((step) => (step && textOf(step)) || "");
    const sides = isPaired ? markedWords(...texts) : texts;
    const images = (step) =>
      name === "input" && step.messages?.map((message) => messageBody({ images: message.images }));
    return (
      texts.some(Boolean) && row((step, side) => texts[side] && [h("h3", name), h(".prose", sides[side]), images(step)])
    );
  });
  return [title, rows];
}
