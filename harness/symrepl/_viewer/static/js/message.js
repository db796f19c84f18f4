// One message: its text, tool calls and images.
import { h, later } from "./dom.js";
import { load } from "./documents.js";
import { oneLine } from "./format.js";
import { showDialog } from "./keyboard.js";
import { holds } from "./step-search.js";
import { prose } from "./widgets.js";

const asCall = (call) => `${call.name}(${call.arguments})`;

/** As a model wrote it, which is also what a fork's answer would replace. */
export const spoken = (message) => [message.text, ...(message.calls ?? []).map(asCall)].filter(Boolean).join("\n");

export function stepLine(step) {
  const isResult = step.said.role === "tool" || !["model", "message"].includes(step.kind);
  const asked = isResult && step.name ? `${step.name} → ` : "";
  return asked + oneLine(step.error ?? (step.unfinished ? "never finished" : spoken(step.said)), 200);
}

export function messageBody(message, options = {}) {
  const { sought } = options;
  return [
    message.thinking &&
      h(
        "details.aside",
        { open: holds(message.thinking, sought) },
        h("summary", "Thinking"),
        prose(message.thinking, { lines: 40, sought }),
      ),
    message.text && prose(message.text, options),
    message.calls?.map((call) => h(".call", h("b", call.name), prose(call.arguments, { ...options, code: true }))),
    message.images && h(".shots", message.images.map(screenshot)),
    // An address is never fetched: that would tell its owner who looked, and when.
    message.other_images?.map((address) => h("p.meta", `An image that is not shown: ${address}`)),
  ];
}

export function messageCard(message, options) {
  const role = h(
    ".role",
    message.role,
    message.name && message.name !== message.role && h("bdi", { title: message.name }, message.name),
  );
  return h(`.message${message.is_error ? ".bad" : ""}`, role, h(".body", messageBody(message, options)));
}

function screenshot(name) {
  return later(".shot", async () => {
    const src = await load(`image/${name}`);
    const onclick = () => showDialog("Image", h("img", { src, alt: "The image at full size" }));
    return h("button", { onclick, title: "Enlarge" }, h("img", { src, alt: "An image of this step" }));
  });
}
