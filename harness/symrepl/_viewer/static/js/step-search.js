// Finding a text in a run: every match in all that a step shows, one after another.
import { fill, h } from "./dom.js";
import { loadStep } from "./documents.js";
import { number } from "./format.js";

const FIELDS_SHOWN = [
  "kind",
  "agent",
  "name",
  "purpose",
  "hint",
  "error",
  "arguments",
  "browser",
  "tools",
  "effect",
  "stop_reason",
];

/** `view` has `current()`, `pick(step, sought)`, which shows a step with its matches marked, and the `pane` of that. */
export function stepSearch(run, view, initial = "") {
  const status = h("span.status", { role: "status" });
  let [marked, at] = [null, -1];
  const input = h("input", {
    type: "search",
    placeholder: "Find in steps",
    "aria-label": "Find in steps",
    value: initial,
    oninput: () => fill(status),
    onkeydown: (event) => event.key === "Enter" && next(event.shiftKey ? -1 : 1),
  });
  const matches = () => [...view.pane.querySelectorAll("mark")];

  async function next(by) {
    const [sought, count] = [input.value, run.lane.length];
    if (!sought) return;
    const isOnIt = marked === `${view.current()} ${sought}`;
    if (isOnIt && matches()[at + by]) return point(at + by);
    fill(status, "Searching…");
    const from = view.current() + (isOnIt ? by : 0);
    for (let away = 0; away < count && sought === input.value; away++) {
      const step = await loadStep(run, (from + count + by * away) % count);
      if (!textsOf(run, step).some((text) => holds(text, sought))) continue;
      await view.pick(step.index, sought);
      marked = `${step.index} ${sought}`;
      if (matches().length) return point(by > 0 ? 0 : matches().length - 1);
    }
    if (sought === input.value) fill(status, "No match");
  }

  function point(index) {
    const all = matches();
    all.forEach((mark, each) => mark.classList.toggle("current", each === index));
    all[(at = index)].scrollIntoView({ block: "center" });
    fill(status, `${number(index + 1)} of ${number(all.length)} in step ${view.current()}`);
  }

  return { element: h(".find", input, status), focus: () => input.focus(), next };
}

const patternOf = (sought, flags) => new RegExp(`(${sought.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, flags);
export const holds = (text, sought) => Boolean(sought && text) && patternOf(sought, "i").test(text);

export function markMatches(element, sought) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode())
    if (!walker.currentNode.parentElement.closest(".fork, button, h3, dt, summary")) nodes.push(walker.currentNode);
  for (const node of nodes.filter((each) => holds(each.data, sought))) {
    const pieces = node.data.split(patternOf(sought, "i")).map((piece, at) => (at % 2 ? h("mark", piece) : piece));
    const marked = new DocumentFragment();
    for (const piece of pieces) marked.append(piece);
    node.replaceWith(marked);
  }
}

function textsOf(run, step) {
  const ofMessage = (said) => [said.name, said.text, said.thinking, said.other_images, said.calls?.map(Object.values)];
  return [
    FIELDS_SHOWN.map((name) => step[name]),
    [step.said, ...(step.messages ?? [])].map(ofMessage),
    step.symptoms?.map((symptom) => symptom.evidence),
    run.suspects.filter((suspect) => suspect.step === step.index).map((suspect) => suspect.reason),
  ].flat(Infinity);
}
