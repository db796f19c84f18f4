// What stands above every view of one run: its task, its ending, and the tabs.
import { fill, h } from "./dom.js";
import { load, loadForks } from "./documents.js";
import { counted, duration, inDollars, moment, oneLine, shortId, sum } from "./format.js";
import { link } from "./route.js";
import { badge, facts, meta, prose, section } from "./widgets.js";

export const wholeKey = (run) => run.key.replace("~opening", "");
export const lastMoment = (run) =>
  run.ended.reduce((last, ended, index) => Math.max(last, ended ?? run.began[index]), 0);

export function runFrame(run, tab, content) {
  const key = wholeKey(run);
  const tabs = Object.entries({
    run: "Steps",
    forks: "Forks",
    repair: "Repair",
    compare: "Compare",
    about: "About",
  }).map(([name, label]) => h("a", { href: link([name, key]), "aria-current": name === tab && "page" }, label));
  tabs[1].hidden = run.format !== "bundle";
  tabs[2].hidden = tabs[1].hidden || run.outcome === "passed";
  if (!tabs[1].hidden && !run.partial) countForks(key, tabs[1]);
  const [seconds, tokens] = [lastMoment(run), sum(run.tokens)];
  document.title = `${oneLine(run.task, 60) || run.id} · symrepl`;
  const sizes = run.partial
    ? []
    : [
        counted(run.lane.length, "step"),
        seconds && duration(seconds),
        tokens && counted(tokens, "token"),
        run.dollars && inDollars(run.dollars),
      ];
  const fork = run.parent && h("a", { href: link(["forks", key]) }, `fork of ${shortId(run.parent.id)}`);
  const head = h(
    "header.run-head",
    h(
      ".title",
      !run.partial && badge(run.outcome),
      h(run.task.length > 140 ? "h1.long" : "h1", oneLine(run.task, 600) || run.id),
    ),
    run.result && h("p.ending", h("span", run.raised ? "Raised" : "Result"), h("bdi", oneLine(run.result))),
    run.reason && h("p.ending", h("span", "Because"), h("bdi", oneLine(run.reason))),
    h(
      ".under",
      h("nav.tabs", { "aria-label": "Views of this run" }, tabs),
      meta(h("code", { title: run.id }, shortId(run.id)), fork, ...sizes),
    ),
  );
  return h(
    ".run",
    head,
    run.notes.map((text) => h("p.notice.unsure", text)),
    content,
  );
}

export async function countForks(key, tab) {
  const rows = await loadForks(key).catch(() => []);
  if (rows.length) fill(tab, "Forks", h("span.count", rows.length - 1));
}

export async function aboutView(key) {
  const run = await load(`run/${key}`);
  const known = facts([
    ["Id", h("code", run.id)],
    ["File", h("code", run.source)],
    ["Format", run.format],
    ["Program", run.entry],
    ["Commit", run.commit],
    ["Started", run.started && moment(run.started)],
    ["Task id", run.task_id],
    ["Tags", run.tags.join(", ")],
    ["Reason for the outcome", run.reason],
    ["A model's opinion", run.opinion],
  ]);
  const texts = [
    ["Task", run.task],
    [run.raised ? "Raised" : "Result", run.result],
  ].filter(([, text]) => text);
  return runFrame(
    run,
    "about",
    h(
      ".pane",
      h(
        ".page",
        texts.map(([title, text]) => section(title, prose(text, { lines: 30 }))),
        section("Run", known),
      ),
    ),
  );
}
