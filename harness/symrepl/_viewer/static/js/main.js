// The bar at the top, and the view that the address names.
import { compareView, contrastView, diffView } from "./compare.js";
import { fill, h } from "./dom.js";
import { load } from "./documents.js";
import { runningLink } from "./experiments.js";
import { repairView } from "./fork-form.js";
import { forksView } from "./fork-tree.js";
import { listenForKeys, showKeys, useKeys } from "./keyboard.js";
import { keepPlace, leavePlace, restorePlace } from "./place.js";
import { beat, pulse, stoppedNotice, whenFilesChange } from "./pulse.js";
import { reportsView, reportView } from "./reports.js";
import { followLinks, go, here, link, note, whenNoted } from "./route.js";
import { aboutView } from "./run-frame.js";
import { runsView } from "./run-list.js";
import { stepsView } from "./run-steps.js";
import { recallTheme, switchTheme } from "./theme.js";

const VIEWS = {
  runs: (parts, query) => runsView(query),
  run: ([key], query) => stepsView(key, query),
  forks: ([key]) => forksView(key),
  compare: ([key], query) => compareView(key, query),
  repair: ([key]) => repairView(key),
  contrast: ([key]) => contrastView(key),
  about: ([key]) => aboutView(key),
  diff: ([a, b]) => diffView(a, b),
  reports: () => reportsView(),
  report: ([key]) => reportView(key),
};
const stage = h("main", { tabindex: -1 });
const places = {
  runs: h("a", { href: link(["runs"]) }, "Runs"),
  reports: h("a", { href: link(["reports"]) }, "Reports"),
};
const started = load("start").then(({ home, ...first }) => (Object.assign(pulse, first), home));
let visits = 0;

async function showView() {
  const visit = ++visits;
  leavePlace();
  whenFilesChange(showView);
  stage.setAttribute("aria-busy", "true");
  document.title = "symrepl";
  useKeys({});
  let [view, scroll] = [];
  try {
    const home = await started;
    if (!Object.hasOwn(VIEWS, here().parts[0])) note(link(home));
    const { parts, query } = here();
    for (const [name, place] of Object.entries(places))
      place.ariaCurrent = (name === "reports") === parts[0].startsWith("report") ? "page" : null;
    scroll = query.scroll;
    view = await VIEWS[parts[0]](parts.slice(1), query);
  } catch (error) {
    view = h(".page", h("p.notice.bad", { role: "alert" }, error.message));
  }
  if (visit !== visits) return;
  fill(stage, view).removeAttribute("aria-busy");
  restorePlace(scroll);
  // So that the page keys scroll it. A notebook's frame must not take the focus.
  if (document.hasFocus())
    Object.assign(stage.querySelector(".pane:not(.step, .diff)") ?? stage, { tabIndex: -1 }).focus({
      preventScroll: true,
    });
}

fill(
  document.getElementById("app"),
  h(
    "header.top",
    h("a.brand", { href: "#/" }, "symrepl"),
    h("nav", { "aria-label": "Main" }, Object.values(places)),
    runningLink(),
    h("button.quiet", { onclick: switchTheme }, "Theme"),
    h("button.quiet.keys", { onclick: showKeys }, "Keys ", h("kbd", "?")),
  ),
  stoppedNotice,
  stage,
);
listenForKeys({ "?": showKeys, t: switchTheme, u: () => go(places.runs.getAttribute("href")) });
// The way back to the list keeps its filters and its place.
whenNoted(
  ({ parts, query }) => parts[0] === "runs" && !query.report && places.runs.setAttribute("href", link(parts, query)),
);
recallTheme();
keepPlace();
followLinks(showView);
showView();
started.finally(beat).catch(() => {});
