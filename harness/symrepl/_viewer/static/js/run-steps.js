// A run: its lanes, its steps, and the chosen step in full.
import { fill, h } from "./dom.js";
import { load, loadStep, reload, served } from "./documents.js";
import { forkForm } from "./fork-form.js";
import { compact, counted, duration } from "./format.js";
import { useKeys } from "./keyboard.js";
import { lanes, secondsOf } from "./lanes.js";
import { longList } from "./long-list.js";
import { stepLine } from "./message.js";
import { isRestoring } from "./place.js";
import { whenFilesChange } from "./pulse.js";
import { go, here, link, note } from "./route.js";
import { countForks, runFrame, wholeKey } from "./run-frame.js";
import { markMatches, stepSearch } from "./step-search.js";
import { stepDetail, stepTitle } from "./step.js";
import { agentTag, empty } from "./widgets.js";

export async function stepsView(key, query) {
  const run = await load(`run/${served && !query.step ? await reload(`first/${key}`) : key}`);
  const view = stepsOf(run, query);
  if (run.partial) showWholeLater(run, view);
  whenFilesChange(() => keepUp(run));
  return view;
}

/** The view is drawn again only if the run itself has changed: a draft may be open in it. */
async function keepUp(shown) {
  const run = await load(`run/${wholeKey(shown)}`).catch(() => shown);
  const [tab, isSame] = [
    document.querySelector(".tabs a[href^='#/forks/']"),
    (name) => String(run[name]) === String(shown[name]),
  ];
  if (!shown.partial && !["ended", "outcome", "reason"].every(isSame)) go(location.hash);
  else if (tab && !tab.hidden) countForks(run.key, tab);
}

async function showWholeLater(opening, view) {
  const notice = h(
    "p.notice.accent",
    { role: "status" },
    `These are the first ${counted(opening.lane.length, "step")}. Reading the rest, and looking for the suspect…`,
  );
  view.firstChild.after(notice);
  try {
    // Its text first: the server does one thing at a time.
    if (opening.lane.length) await loadStep(opening, 0);
    const run = await load(`run/${wholeKey(opening)}`);
    if (view.isConnected) view.replaceWith(stepsOf(run, here().query));
  } catch (error) {
    fill(notice, error.message).className = "notice bad";
  }
}

function stepsOf(run, query) {
  const count = run.lane.length;
  if (!count) return runFrame(run, "run", empty("This run has no steps."));
  const symptoms = new Set(run.symptoms);
  const suspect = run.suspects[0]?.step;
  const overview = lanes(run, pick);
  const list = longList("Steps", (index) => stepRow(run, index, index === suspect, symptoms.has(index), pick));
  const detail = h("article.pane.step", { tabindex: 0, "aria-label": "The chosen step" });
  const search = stepSearch(run, { current: () => current, pick, pane: detail }, query.find);
  let current = 0;
  let startFork = () => {};

  async function pick(index, sought = "") {
    const step = Math.min(count - 1, Math.max(0, index));
    note(link(["run", wholeKey(run)], { find: sought, step }));
    await show(step, sought);
    // On a phone the page scrolls as a whole, and the list stands below the step.
    if (!sought && document.scrollingElement.scrollHeight > innerHeight) detail.scrollIntoView({ block: "start" });
  }

  async function show(index, sought) {
    current = index;
    overview.select(index);
    list.select(index);
    try {
      const step = await loadStep(run, index);
      if (index !== current) return;
      const fork = step.anchor && !run.partial && forkForm(run, step);
      startFork = fork ? fork.open : () => {};
      const turns = [
        ["↑", "Previous step", -1],
        ["↓", "Next step", 1],
      ].map(([sign, label, by]) => h("button.turn", { "aria-label": label, onclick: () => pick(index + by) }, sign));
      fill(
        detail,
        h("header", stepTitle(run, step), turns, fork && fork.button),
        fork && fork.element,
        stepDetail(run, step, pick, sought),
      );
      if (sought) markMatches(detail, sought);
      if (isRestoring()) return;
      detail.scrollTop = 0;
      reveal(detail);
    } catch (error) {
      fill(detail, h("p.notice.bad", { role: "alert" }, error.message));
    }
  }

  useKeys({
    j: () => pick(current + 1),
    k: () => pick(current - 1),
    Home: () => pick(0),
    End: () => pick(count),
    s: () => pick(suspect ?? current),
    n: () => pick(run.symptoms.find((index) => index > current) ?? current),
    p: () => pick(run.symptoms.findLast((index) => index < current) ?? current),
    f: () => startFork(),
    "/": () => search.focus(),
  });
  list.reset(count);
  const wanted = /^\d+$/.test(query.step) ? Number(query.step) : (run.parent?.at ?? suspect ?? 0);
  show(Math.min(count - 1, wanted), query.step ? query.find : "");
  if (query.find && !query.step) search.next(1);
  return runFrame(run, "run", [overview.element, h(".split", h(".step-list", search.element, list.element), detail)]);
}

/** Long new messages must not push what the step said out of sight. A suspect's box stays where it is. */
function reveal(pane) {
  const below = pane.querySelector(".output")?.getBoundingClientRect().top - pane.getBoundingClientRect().bottom;
  if (below > -60 && !pane.querySelector(".verdict")) pane.scrollTop += below + 120;
}

function stepRow(run, index, isSuspect, hasSymptom, pick) {
  const [line, seconds] = [h("span.line"), secondsOf(run, index)];
  const say = (step) =>
    fill(line, step.purpose && h("i", `${step.purpose}: `), stepLine(step)).classList.toggle(
      "failed",
      Boolean(step.error),
    );
  loadStep(run, index).then(say, (error) => fill(line, error.message));
  return h(
    `.step-row${isSuspect ? ".is-suspect" : ""}${run.is_tool[index] ? ".is-tool" : ""}`,
    { onclick: () => pick(index) },
    h("span.index", index),
    agentTag(run, run.lane[index]),
    line,
    isSuspect
      ? h("span.chip.suspect", "suspect")
      : hasSymptom && h("span.dot", { role: "img", "aria-label": "symptom", title: "symptom" }),
    (seconds > 0 || run.tokens[index] > 0) &&
      h(
        "span.cost",
        h("span", seconds > 0 && duration(seconds)),
        h("span", run.tokens[index] > 0 && compact(run.tokens[index])),
      ),
  );
}
