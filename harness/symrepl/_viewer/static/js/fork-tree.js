// The tree of a run's forks, with the trials of one intervention together.
import { h } from "./dom.js";
import { load, loadForks } from "./documents.js";
import { oneLine, shortId, words } from "./format.js";
import { link } from "./route.js";
import { runFrame } from "./run-frame.js";
import { badge, diffLink, empty, prose, trialMark } from "./widgets.js";

export async function forksView(key) {
  const [run, rows] = await Promise.all([load(`run/${key}`), loadForks(key)]);
  const none = run.parent
    ? `The run that this was forked from, ${run.parent.id}, is not here.`
    : "No fork yet. Choose a step, then Fork here.";
  const tree = rows.length
    ? h(
        ".tree",
        treeNode(
          rows[0],
          Map.groupBy(rows.slice(1), (row) => row.parent.id),
          key,
        ),
      )
    : empty(none);
  return runFrame(run, "forks", h(".pane", h(".page", tree)));
}

export function changeOf({ at, step = at, hint, output, edit, model, others, changes: more = others }) {
  const changes = [hint != null && "Hint", output != null && "Answer replaced", edit != null && "Request edited"];
  changes.push(...(more ?? []).filter(([name]) => name !== "model").map(([name]) => `Changed: ${words(name)}`));
  const what = changes.filter(Boolean).join(", ") || "Resampled";
  return (step == null ? "Live from a divergence" : `${what} at step ${step}`) + (model ? `, on ${model}` : "");
}

function treeNode(row, children, current) {
  const groups = [...Map.groupBy(children.get(row.id) ?? [], (fork) => JSON.stringify(fork.parent)).values()];
  groups.sort((a, b) => a[0].parent.at - b[0].parent.at || b.length - a.length);
  const head = h(
    "a.node",
    { href: link(["run", row.key]) },
    badge(row.outcome),
    h("code", shortId(row.id)),
    h("span.line", oneLine(row.result)),
  );
  return [
    head,
    h(
      "ul",
      groups.map((forks) => h("li", branch(row, forks, children, current))),
    ),
  ];
}

function branch(parent, forks, children, current) {
  const change = forks[0].parent;
  const count = (outcome) => forks.filter((fork) => fork.outcome === outcome).length;
  const marks = forks.map((fork) => {
    const mark = trialMark(fork.outcome, diffLink(parent.key, fork.key), oneLine(fork.result, 120) || fork.id);
    mark.classList.toggle("current", fork.key === current);
    return mark;
  });
  const judged = count("passed") + count("failed");
  const tally = [
    judged && `${count("passed")} of ${judged} passed`,
    forks.length > judged && `${forks.length - judged} with no verdict`,
  ];
  const text = change.hint ?? change.output ?? change.edit;
  return [
    h(
      ".card",
      h("header", h("h2", changeOf(change)), h("span.status", tally.filter(Boolean).join(", "))),
      text && prose(text, { lines: 3 }),
      h(".trials", marks),
    ),
    forks.filter((fork) => children.has(fork.id)).map((fork) => h(".nested", treeNode(fork, children, current))),
  ];
}
