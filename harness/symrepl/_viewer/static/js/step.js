// One step in full: why it is suspected, what was new to it, and what came of it.
import { h, later } from "./dom.js";
import { loadStep } from "./documents.js";
import { counted, duration, number, words } from "./format.js";
import { secondsOf } from "./lanes.js";
import { messageBody, messageCard } from "./message.js";
import { link } from "./route.js";
import { wholeKey } from "./run-frame.js";
import { agentTag, facts, meta, prose, section, sentence } from "./widgets.js";

const MESSAGES_OPEN = 3;
const MESSAGES_RECALLED = 200;
const LINKS_SHOWN = 12;
// Characters. A quote that stands later than this is out of sight at first.
const FAR_DOWN = 300;

/** A text that holds `sought` is shown whole, and the suspect's quote is then not marked. */
export function stepDetail(run, step, pick, sought) {
  const stepLink = (index) => {
    const onclick = (event) => (event.preventDefault(), pick(index));
    return h(
      "a.chip",
      { href: link(["run", wholeKey(run)], { step: index }), "aria-current": index === step.index && "step", onclick },
      index,
    );
  };
  const rank = run.suspects.findIndex((each) => each.step === step.index);
  const quote = sought ? "" : run.suspects[rank]?.quote || step.symptoms?.[0].quote;
  const symptoms = (step.symptoms ?? []).filter((symptom) => symptom.evidence !== run.suspects[rank]?.reason);
  const output = messageBody(step.said, { lines: 60, quote, sought }).flat().filter(Boolean);
  return [
    rank >= 0 && suspectNotice(run, step, rank, stepLink),
    symptoms.map((symptom) =>
      h(
        ".notice.warn",
        h("b", words(symptom.category), symptom.inherited && ", inherited"),
        sentence(symptom.evidence),
      ),
    ),
    (step.messages || step.follows) && section("New messages", heard(run, step, sought)),
    step.hint && section("Hint", h(".notice.accent", prose(step.hint, { sought }))),
    step.arguments && section("Arguments", prose(step.arguments, { lines: 12, code: true, sought })),
    step.changes && section("Changed", prose(step.changes.join("\n"), { code: true, sought })),
    step.browser && section("Browser", prose(step.browser.join("\n"), { code: true, sought })),
    output.length > 0 && section({ model: "Reply", message: "Message" }[step.kind] ?? "Result", h(".output", output)),
    step.error && section("Error", h(".notice.bad", prose(step.error, { lines: 20, code: true, sought }))),
    step.unfinished && !run.partial && h("p.notice.unsure", "This step never finished."),
    facts([
      ["Took in", step.consumed && someOf(step.consumed.map(stepLink))],
      ["Tools offered", step.tools?.join(", ")],
      ["Declared effect", step.effect],
      ["Stop reason", step.stop_reason],
    ]),
  ];
}

export function stepTitle(run, step) {
  const { usage } = step;
  const seconds = secondsOf(run, step.index);
  return h(
    "div",
    h(
      "h2",
      `Step ${step.index}`,
      agentTag(run, run.lane[step.index]),
      step.origin !== "live" && h("span.chip", words(step.origin)),
    ),
    meta(
      step.kind,
      step.purpose,
      step.name,
      seconds && duration(seconds),
      usage && `${number(usage.input_tokens)} tokens in, ${number(usage.output_tokens)} out`,
    ),
  );
}

function suspectNotice(run, step, rank, stepLink) {
  const suspect = run.suspects[rank];
  const chain = [...suspect.upstream, ...suspect.path.slice(1)];
  const at = suspect.upstream.length - 1;
  const kept = (position) => Math.abs(position - at) <= 3 || position === 0 || position === chain.length - 1;
  const path = chain.map((index, position) =>
    kept(position) ? [position > 0 && "→", stepLink(index)] : kept(position - 1) && "→ … ",
  );
  const others = run.suspects.filter((each) => each !== suspect).map((each) => stepLink(each.step));
  const category = step.symptoms?.find((symptom) => symptom.evidence === suspect.reason)?.category;
  return h(
    `.notice.verdict.${rank ? "plain" : "suspect"}`,
    h("b", rank ? `Suspect ${rank + 1} of ${run.suspects.length}` : "Suspect", category && `: ${words(category)}`),
    h("span.aside", " by rules; only a fork can show that it is at fault"),
    sentence(suspect.reason),
    (step.said.text ?? "").indexOf(suspect.quote) > FAR_DOWN && h("blockquote", suspect.quote),
    run.contrast && h("p", h("a", { href: link(["contrast", run.key]) }, "Beside a passing run of the task")),
    h(".trail", chain.length > 1 && h("span", "Path", path), others.length > 0 && h("span", "Other suspects", others)),
  );
}

function someOf(links) {
  return h(
    ".trail",
    h(
      "span",
      links.length > LINKS_SHOWN && `${number(links.length - LINKS_SHOWN)} more, then`,
      links.slice(-LINKS_SHOWN),
    ),
  );
}

function heard(run, step, sought) {
  const fresh = step.messages ?? [];
  const card = (message) => messageCard(message, { lines: 4, sought });
  const open = sought ? fresh.length : MESSAGES_OPEN;
  const older = fresh.slice(0, Math.max(0, fresh.length - open));
  return [
    step.follows &&
      unfolding(`After ${counted(step.follows.messages, "earlier message")}`, async () =>
        (await recalled(run, step)).map(card),
      ),
    older.length > 0 && unfolding(`${counted(older.length, "more new message")}`, async () => older.map(card)),
    fresh.slice(older.length).map(card),
  ];
}

function unfolding(summary, make) {
  const details = h("details.aside", h("summary", summary));
  details.addEventListener("toggle", () => details.append(later("div", make)), { once: true });
  return details;
}

/** Each message is stored with the step that first saw it, so a prompt is gathered backwards. */
async function recalled(run, step) {
  const messages = [];
  for (let before = step.follows; before && messages.length < MESSAGES_RECALLED;) {
    const earlier = await loadStep(run, before.step);
    messages.unshift(...(earlier.messages ?? []).slice(0, before.messages - (earlier.follows?.messages ?? 0)));
    before = earlier.follows;
  }
  const missing = step.follows.messages - messages.length;
  return missing > 0
    ? [
        { role: "…", text: `${counted(missing, "message")} before these. \`symrepl show --step\` prints all.` },
        ...messages,
      ]
    : messages;
}
