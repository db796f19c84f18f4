// The patcher's rounds, each with its diff and why it was accepted or rejected.
import { h } from "./dom.js";
import { heldBackNotices } from "./experiments.js";
import { counted, percent, pValue, spent } from "./format.js";
import { ratePlot } from "./rates.js";
import { link } from "./route.js";
import { unifiedDiff } from "./text-diff.js";
import { badge, facts, meta, section, sentence } from "./widgets.js";

export const patchReport = {
  title: (body) => `${counted(body.accepted.length, "change")} accepted for ${body.target}`,
  summary: ({ held_out: { before, after }, rejected }) =>
    `${rejected.length} rejected.${after == null ? "" : ` Held-out tasks: ${percent(before)} before, ${percent(after)} after.`}`,
  content({ body, runs }) {
    const rounds = ["accepted", "rejected"]
      .flatMap((verdict) => body[verdict].map((round) => ({ ...round, verdict })))
      .sort((a, b) => a.round - b.round);
    const held = body.held_out;
    const arms = [
      ["Before", held.before, held.before_interval],
      ["After", held.after, held.after_interval],
    ].filter(([, share]) => share != null);
    const plot = ratePlot(
      arms.map(([label, share, interval]) => ({ label, share, of: held.tasks, interval, muted: label === "Before" })),
    );
    return [
      meta(
        body.branch ? ["Branch ", h("code", body.branch)] : "No branch",
        body.base && ["from ", h("code", body.base.slice(0, 10))],
        body.cost && spent(body.cost),
      ),
      h(".lead", sentence(`Stopped: ${body.stopped_because}.`)),
      body.simulated && h("p.notice.unsure", "Simulated: some runs met a made-up answer."),
      heldBackNotices(body.held_back ?? []),
      body.notes?.map((text) => h(".notice", sentence(text))),
      plot &&
        section("Pass rate on held-out tasks", h(".card", plot, held.after != null && h("p", changedTasks(held)))),
      rounds.length > 0 &&
        section(
          "Rounds",
          rounds.map((round) => roundCard(round, runs)),
        ),
    ];
  },
};

function changedTasks({ gained, lost, p }) {
  return `${counted(gained, "task")} gained, ${lost} lost${p == null ? "" : `; ${pValue(p)}`}`;
}

function roundCard(round, runs) {
  const { screening, gate } = round;
  const links = (paths) => {
    const here = paths?.filter((path) => Object.hasOwn(runs, path)) ?? [];
    return (
      here.length > 0 &&
      h(
        ".trials",
        here.map((path, at) => h("a.chip", { href: link(["run", runs[path]]), title: path }, at + 1)),
      )
    );
  };
  return h(
    ".card",
    h("header", h("h2", `${round.round}. ${round.title}`), badge(round.verdict)),
    sentence(round.reason),
    facts([
      ["Stopped at", round.verdict === "rejected" && round.stage],
      ["Commit", round.commit && h("code", round.commit.slice(0, 10))],
      ...(round.revisions ?? []).map(({ kept, reason }, at) => [
        `Revision ${at + 1}`,
        `${kept ? "kept" : "dropped"}: ${reason}`,
      ]),
      [
        "Screening",
        screening && `${screening.mended} mended and ${screening.broken} broken, of ${counted(screening.runs, "run")}`,
      ],
      [
        "Deciding tasks",
        gate && `${percent(gate.before)} to ${percent(gate.after)} of ${gate.tasks}; ${changedTasks(gate)}`,
      ],
      ["Runs with it", links(gate?.treated)],
      ["Runs without it", links(gate?.control)],
    ]),
    round.diff &&
      h(
        "details",
        { open: round.verdict === "accepted" },
        h("summary", `Diff of ${round.files.join(", ")}`),
        unifiedDiff(round.diff),
      ),
  );
}
