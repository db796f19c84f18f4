// Where the page is, as `#/run/KEY?step=3`.

// A notebook's frame has no address of its own, and must not add to the notebook's history.
const framed = location.protocol === "about:";
let framedFragment = "";
let onMove = () => {};
let onNote = () => {};

export function link(parts, query = {}) {
  const filled = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `#/${parts.join("/")}${filled.length ? "?" : ""}${new URLSearchParams(filled)}`;
}

export function here() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(framed ? framedFragment : location.hash);
  return { parts: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Change the address for something that the view has already done. */
export function note(fragment) {
  if (framed) framedFragment = fragment;
  else history.replaceState(null, "", fragment);
  onNote(here());
}

/** `act` is told of each address, from the present one on. */
export function whenNoted(act) {
  onNote = act;
  addEventListener("hashchange", () => act(here()));
  act(here());
}

export function go(fragment) {
  if (framed || fragment === location.hash) {
    note(fragment);
    onMove();
  } else location.hash = fragment;
}

export function followLinks(show) {
  onMove = show;
  addEventListener("hashchange", show);
  document.addEventListener("click", (event) => {
    const target = event.target.closest("a[href]");
    if (!target || event.defaultPrevented || (!framed && (event.metaKey || event.ctrlKey || event.shiftKey))) return;
    event.preventDefault();
    go(target.getAttribute("href"));
  });
}
