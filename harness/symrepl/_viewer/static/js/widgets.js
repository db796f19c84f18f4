// Small pieces that several views show alike.
import { h } from "./dom.js";
import { words } from "./format.js";
import { link } from "./route.js";
import { holds } from "./step-search.js";

const GOOD_WORDS = ["fixed", "passed", "verified", "confirmed", "accepted"];
const BAD_WORDS = ["failed", "unrepaired", "refuted", "rejected", "harmful", "broken"];
const LANE_COLOURS = 8;

const tone = (word) => (GOOD_WORDS.includes(word) ? "good" : BAD_WORDS.includes(word) ? "bad" : "unsure");
export const badge = (word) => h(`span.badge.${tone(word)}`, words(word));
export const laneClass = (lane) => `lane-${lane % LANE_COLOURS}`;
export const agentTag = (run, lane) => h(`span.agent.${laneClass(lane)}`, h("bdi", run.agents[lane] ?? "no agent"));
export const meta = (...parts) =>
  h(
    "p.meta",
    parts.filter(Boolean).map((part) => h("span", part)),
  );
export const empty = (text) => h("p.empty", text);
export const section = (title, ...content) => h("section.block", h("h3", title), content);

/** One of symrepl's own sentences, which set names in backticks. */
export const sentence = (text) =>
  h(
    "p",
    text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h("code", part) : part)),
  );

export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/** A square for a trial or run, which leads to it. The sign says what the colour does. */
export function trialMark(outcome, href, name) {
  const sign = { passed: "✓", failed: "✕" }[outcome] ?? "?";
  const label = `${outcome}: ${name}`;
  return h(`${href ? "a" : "span"}.trial.${tone(outcome)}`, { href, title: label, "aria-label": label }, sign);
}

export const diffLink = (a, b) => a && b && link(["diff", a, b]);

/** A row of buttons of which one is pressed. */
export function choice(label, options, chosen, onChoose) {
  const buttons = options.map(([value, ...text]) => {
    const onclick = () => {
      for (const other of buttons) other.setAttribute("aria-pressed", String(other === button));
      onChoose(value);
    };
    const button = h("button", { type: "button", "aria-pressed": String(value === chosen), onclick }, text);
    return button;
  });
  return h(".choice", { role: "group", "aria-label": label }, buttons);
}

/** Long text is cut to a few lines, with a button for the rest, unless it holds `sought`. `quote` is marked. */
export function prose(text, { lines = 8, quote = "", sought = "", code = false } = {}) {
  const at = quote ? text.toLowerCase().indexOf(quote.toLowerCase()) : -1;
  const whole = () =>
    at < 0 ? text : [text.slice(0, at), h("mark", text.substr(at, quote.length)), text.slice(at + quote.length)];
  const head =
    lines === Infinity || holds(text, sought)
      ? text
      : text
          .split("\n", lines)
          .join("\n")
          .slice(0, 110 * lines);
  const selector = code || /^\s*[{[]/.test(text) ? ".prose.code" : ".prose";
  if (text.length - head.length < 160 || (at >= 0 && at + quote.length > head.length)) return h(selector, whole());
  const more = h(
    "button.more",
    { onclick: () => cut.replaceWith(h(selector, whole())) },
    `Show all ${text.length.toLocaleString("en")} characters`,
  );
  const cut = h("div", prose(`${head.trimEnd()} …`, { lines: Infinity, quote, code }), more);
  return cut;
}
