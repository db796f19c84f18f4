// How far each part of a view is scrolled. The address holds it, as `scroll=0,240`.
import { here, link, note } from "./route.js";

const SETTLED_MS = 120;
const PATIENCE_MS = 20_000;
const scrollers = () => [document.scrollingElement, ...document.querySelectorAll("main :is(.long-list, .pane)")];
let settling = null;
let restoring = null;

export function keepPlace() {
  const later = () => {
    clearTimeout(settling);
    if (restoring === null) settling = setTimeout(notePlace, SETTLED_MS);
  };
  document.addEventListener("scroll", later, { capture: true, passive: true });
  for (const kind of ["wheel", "touchmove", "pointerdown", "keydown"])
    document.addEventListener(kind, stopRestoring, { capture: true, passive: true });
  // Before a link or a key leads away.
  for (const kind of ["click", "keydown"]) document.addEventListener(kind, () => settling && notePlace(), true);
  history.scrollRestoration = "manual";
}

export function leavePlace() {
  stopRestoring();
  clearTimeout(settling);
  settling = null;
}

/** Rows and texts arrive after their view, so this goes on until there is room, or the user moves. */
export function restorePlace(noted) {
  const wanted = (noted ?? "0").split(",").map((top) => Number(top) || 0);
  const until = performance.now() + PATIENCE_MS;
  (function attempt() {
    const parts = scrollers().slice(0, wanted.length);
    parts.forEach((part, at) => (part.scrollTop = wanted[at]));
    const isThere = parts.every((part, at) => Math.abs(part.scrollTop - wanted[at]) <= 1);
    restoring = isThere || performance.now() > until ? null : requestAnimationFrame(attempt);
  })();
}

export const isRestoring = () => restoring !== null;

function stopRestoring() {
  cancelAnimationFrame(restoring);
  restoring = null;
}

function notePlace() {
  leavePlace();
  const tops = scrollers().map((part) => Math.round(part.scrollTop));
  const { parts, query } = here();
  note(link(parts, { ...query, scroll: tops.some(Boolean) ? tops.join() : "" }));
}
