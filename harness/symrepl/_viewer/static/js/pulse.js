// Keeping up with the server: whether it still runs, what changed on disk, and how its trials stand.
import { fill, h } from "./dom.js";
import { forget, reload, served } from "./documents.js";

const IDLE_MS = 2000;
const BUSY_MS = 300;
export const stoppedNotice = h("div");
export const pulse = { version: null, experiments: [] };
const experimentWatchers = new Map();
let onFilesChanged = () => {};
let nextBeat = null;
let beats = 0;

/** What the view on screen does when a run or report was added or changed. */
export function whenFilesChange(act) {
  onFilesChanged = act;
}

/** `draw` is called now, and after each change for as long as `element` is on the page. */
export function watchExperiments(element, draw) {
  experimentWatchers.set(element, draw);
  draw();
  return element;
}

export async function beat() {
  if (!served) return;
  clearTimeout(nextBeat);
  const own = ++beats;
  const answer = await reload("pulse").catch((error) => ({ error }));
  if (own !== beats) return;
  fill(stoppedNotice, answer.error && h("p.notice.bad.stopped", { role: "alert" }, answer.error.message));
  if (!answer.error) takeIn(answer);
  const isBusy = !answer.error && pulse.experiments.some((each) => each.state !== "ended");
  if (!document.hidden) nextBeat = setTimeout(beat, isBusy ? BUSY_MS : IDLE_MS);
}

function takeIn({ version, experiments }) {
  const hasMoved = JSON.stringify(experiments) !== JSON.stringify(pulse.experiments);
  const hasChanged = version !== pulse.version;
  Object.assign(pulse, { version, experiments });
  if (hasChanged) {
    forget();
    onFilesChanged();
  }
  for (const [element, draw] of hasMoved ? experimentWatchers : []) {
    if (element.isConnected) draw();
    else if (element.dataset.seen) experimentWatchers.delete(element);
    element.dataset.seen = "true";
  }
}

document.addEventListener("visibilitychange", () => document.hidden || beat());
