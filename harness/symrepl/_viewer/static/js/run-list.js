// The list of runs, with its search and filters. The address holds them all.
import { fill, h } from "./dom.js";
import { load } from "./documents.js";
import { compact, counted, duration, number, oneLine, shortId, sum, words } from "./format.js";
import { useKeys } from "./keyboard.js";
import { longList } from "./long-list.js";
import { whenFilesChange } from "./pulse.js";
import { runsOfItem } from "./report-insights.js";
import { go, link, note } from "./route.js";
import { allRuns, readRuns, rowsFound, watchRuns } from "./run-rows.js";
import { badge, choice, empty, trialMark } from "./widgets.js";

const FILTERS = {
  outcome: (row) => [row.outcome],
  tool: (row) => row.tools,
  agent: (row) => row.agents,
  model: (row) => row.models,
  task: (row) => [row.task_key],
  reason: (row) => (row.reason ? [row.reason] : []),
  symptom: (row) => Object.keys(row.symptoms),
  tag: (row) => row.tags,
};
const ORDERS = {
  symptoms: (row) => sum(Object.values(row.symptoms)),
  steps: (row) => row.steps,
  tokens: (row) => row.tokens,
  time: (row) => row.seconds,
};
const MOST_OPTIONS = 200;
const MARKS_SHOWN = 6;
const TYPING_MS = 250;

/** `only` narrows it to `{ has(key), why }`, and `target` says where a row leads. */
export function runList(parts, query, { only = null, target = null } = {}) {
  let [rows, found, shown, tasks] = [[], [], [], []];
  let cursor = -1;
  let typing = null;
  delete query.scroll;
  const isGrouped = () => query.by === "task";
  const taskLink = (runs) => link(parts, { ...query, by: "", task: runs[0].task_key });
  const runLink = (row) => target?.(row) ?? link(["run", row.key], { find: query.q?.trim().split(/\s+/)[0] });
  const list = longList("Runs", (index) =>
    isGrouped() ? taskRow(tasks[index], taskLink, runLink) : runRow(shown[index], runLink),
  );
  const [status, problems, nothing] = [h("span.status", { role: "status" }), h("div"), h("div")];

  function change(name, value) {
    query[name] = value;
    note(link(parts, query));
    list.element.scrollTop = 0;
    list.select((cursor = -1));
    narrow();
    // The menus count every run, which can wait for a pause in the typing.
    clearTimeout(typing);
    if (name === "q") typing = setTimeout(countOptions, TYPING_MS);
    else countOptions();
  }

  const search = h("input", {
    type: "search",
    placeholder: "Search all text, tools and ids",
    "aria-label": "Search runs",
    value: query.q,
    oninput: () => change("q", search.value),
    onkeydown: (event) => ["Enter", "ArrowDown"].includes(event.key) && enterList(event),
  });
  const selects = Object.keys(FILTERS).map((name) =>
    h("select", { name, "aria-label": name, onchange: (event) => change(name, event.target.value) }),
  );
  const groupings = [
    ["", "Each run"],
    ["task", "By task"],
  ];
  const grouping = choice("Grouping", groupings, query.by ?? "", (by) => change("by", by));
  const sorters = Object.keys(ORDERS).map((name) =>
    h(
      `button.c-${name}`,
      { name, title: `Most ${name} first`, onclick: () => change("sort", query.sort === name ? "" : name) },
      name,
    ),
  );
  const table = h(
    ".run-table",
    h(".run-row.columns.of-runs", h("span", "outcome"), h("span", "task and result"), sorters),
    h(
      ".run-row.columns.of-tasks",
      h("span", "passed"),
      h("span", "task"),
      h(".c-marks", "passing"),
      h(".c-marks", "not passing"),
    ),
    list.element,
    nothing,
  );

  function takeRows() {
    const ids = new Set(allRuns.rows.map((row) => row.id));
    rows = allRuns.rows.filter((row) => (only ? only.has(row.key) : !row.unlisted && !ids.has(row.parent?.id)));
    for (const name of ["tokens", "time"]) table.classList.toggle(`no-${name}`, !rows.some(ORDERS[name]));
    fill(problems, problemNotice(allRuns.problems));
    narrow();
    countOptions();
  }

  function narrow() {
    const withWords = rowsFound(query.q);
    found = withWords ? rows.filter((row) => withWords.has(row)) : rows;
    shown = filtered(found, query);
    if (Object.hasOwn(ORDERS, query.sort)) shown.sort((a, b) => ORDERS[query.sort](b) - ORDERS[query.sort](a));
    tasks = isGrouped() ? byTask(shown) : [];
    table.classList.toggle("grouped", isGrouped());
    for (const sorter of sorters) sorter.setAttribute("aria-pressed", String(sorter.name === query.sort));
    const part = shown.length < rows.length ? `${number(shown.length)} of ` : "";
    const count = part + counted(rows.length, "run") + (isGrouped() ? `, in ${counted(tasks.length, "task")}` : "");
    fill(status, allRuns.done ? count : `${count}, still reading…`);
    const none = rows.length ? "No run matches. Clear a filter or the search." : "There is no run to list.";
    fill(nothing, allRuns.done && !shown.length && empty(none));
    list.reset(length());
  }

  /** An option's count is what choosing it would show, with the search and the other filters as they are. */
  function countOptions() {
    for (const select of selects) offer(select, filtered(found, { ...query, [select.name]: "" }), query[select.name]);
  }

  const length = () => (isGrouped() ? tasks : shown).length;
  const move = (by) => length() && list.select((cursor = Math.min(length() - 1, Math.max(0, cursor + by))));
  function enterList(event) {
    event.stopPropagation();
    list.element.focus();
    move(cursor < 0 ? 1 : 0);
  }
  useKeys({
    j: () => move(1),
    k: () => move(-1),
    "/": () => search.focus(),
    Enter: () => cursor >= 0 && cursor < length() && go(isGrouped() ? taskLink(tasks[cursor]) : runLink(shown[cursor])),
  });
  whenFilesChange(readRuns);
  watchRuns(table, takeRows);
  return h(".runs", only?.why, h(".toolbar", search, grouping, selects, status), problems, table);
}

/** The list; from a report, only the runs that one of its counts stands for. */
export async function runsView(query) {
  if (!query.report) return runList(["runs"], query);
  const report = (await load("reports")).find((each) => each.key === query.report);
  const item = (report?.body.findings ?? report?.body.recommendations)?.[query.item];
  if (!item) throw new Error("That report is not here. Give its file to `symrepl view`.");
  const keys = new Set(runsOfItem(item, query.arm).map((id) => report.runs[id]));
  const back = h("a", { href: link(["report", report.key]) }, item.title ?? `${item.operation} ${item.path ?? ""}`);
  const lead = { matching: "Compared runs that match: ", others: "Compared runs that do not match: " }[query.arm];
  const why = h("p.notice", lead ?? "Runs that match: ", back);
  const target = (row) => link(["run", row.key], { step: item.steps?.[row.id] });
  return runList(["runs"], query, { only: { has: (key) => keys.has(key), why }, target });
}

function filtered(rows, query) {
  const chosen = Object.entries(FILTERS).filter(([name]) => query[name]);
  return rows.filter((row) => chosen.every(([name, values]) => values(row).includes(query[name])));
}

/** First the tasks that both pass and fail, where a contrast can show why; then those that fail most. */
function byTask(rows) {
  const count = (runs, outcome) => runs.filter((row) => row.outcome === outcome).length;
  const ranked = [...Map.groupBy(rows, (row) => row.task_key).values()].map((runs) => ({
    runs,
    failed: count(runs, "failed"),
    isMixed: count(runs, "failed") > 0 && count(runs, "passed") > 0,
  }));
  return ranked.sort((a, b) => b.isMixed - a.isMixed || b.failed - a.failed).map((task) => task.runs);
}

function offer(select, rows, chosen) {
  const options = new Map(chosen ? [[chosen, { count: 0 }]] : []);
  for (const row of rows)
    for (const value of FILTERS[select.name](row))
      options.set(value, { row, count: (options.get(value)?.count ?? 0) + 1 });
  select.hidden = !options.size;
  select.classList.toggle("set", Boolean(chosen));
  // New options would close the menu under the user's hand.
  if (document.activeElement === select) return;
  const named = (value, row) =>
    select.name === "task" && row ? taskName(row) : select.name === "symptom" ? words(value) : value;
  const most = [...options]
    .sort((a, b) => b[1].count - a[1].count)
    .filter(([value], rank) => rank < MOST_OPTIONS || value === chosen)
    .map(([value, { row, count }]) => h("option", { value }, `${oneLine(named(value, row), 60)} (${number(count)})`));
  fill(select, h("option", { value: "" }, `Any ${select.name}`), most).value = chosen ?? "";
}

const taskName = (row) => [row.task_id, oneLine(row.task)].filter(Boolean).join(": ") || row.id;

function problemNotice(problems) {
  const summary = h("summary", `${counted(problems.length, "input")} could not be read`);
  const listed = problems.slice(0, 100).map((problem) => h("p", problem));
  return problems.length > 0 && h("details.notice.unsure", summary, listed);
}

/** Where a run of its task passed, a failure's mark leads to the two side by side. */
function taskRow(runs, taskLink, runLink) {
  const passed = runs.filter((row) => row.outcome === "passed");
  const marks = (some, target) =>
    h(
      ".trials.c-marks",
      some
        .slice(0, MARKS_SHOWN)
        .map((row) => trialMark(row.outcome, target(row), oneLine(row.reason ?? row.result, 120))),
      some.length > MARKS_SHOWN && h("a", { href: taskLink(runs) }, `+${number(some.length - MARKS_SHOWN)}`),
    );
  const others = runs.filter((row) => row.outcome !== "passed");
  return h(
    ".run-row",
    h("span.status", `${number(passed.length)} of ${number(runs.length)}`),
    h("a.what", { href: taskLink(runs) }, h("span.task", taskName(runs[0]))),
    marks(passed, runLink),
    marks(others, (row) => (passed.length && row.outcome === "failed" ? link(["contrast", row.key]) : runLink(row))),
  );
}

function runRow(row, target) {
  const symptoms = Object.entries(row.symptoms).sort((a, b) => b[1] - a[1]);
  const named = symptoms.map(([category, count]) => `${words(category)} ×${count}`).join(", ");
  return h(
    "a.run-row",
    { href: target(row) },
    h("span", badge(row.outcome)),
    h(
      "span.what",
      h("span.task", oneLine(row.task) || row.id),
      h(
        "span.sub",
        h("code", { title: row.id }, shortId(row.id)),
        row.tags.slice(0, 3).map((tag) => h("span.chip", tag)),
        h("bdi", oneLine(row.reason ?? row.result)),
      ),
    ),
    h(
      "span.c-symptoms",
      { title: named },
      symptoms.length > 0 && [
        h("span.chip.warn", words(symptoms[0][0])),
        symptoms.length > 1 && ` +${symptoms.length - 1}`,
      ],
    ),
    h("span.c-steps", number(row.steps)),
    h("span.c-tokens", row.tokens > 0 && compact(row.tokens)),
    h("span.c-time", row.seconds > 0 && duration(row.seconds)),
  );
}
