// Light or dark. The server's port changes with each start, and only a cookie is shared among ports.
import { served } from "./documents.js";

const THEME = "symrepl-theme";

export function recallTheme() {
  const kept = unlessSandboxed(() =>
    served ? new RegExp(`${THEME}=(\\w+)`).exec(document.cookie)?.[1] : localStorage.getItem(THEME),
  );
  if (["light", "dark"].includes(kept)) document.documentElement.dataset.theme = kept;
}

export function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  unlessSandboxed(() => {
    if (served) document.cookie = `${THEME}=${dataset.theme}; path=/; max-age=31536000; samesite=strict`;
    else localStorage.setItem(THEME, dataset.theme);
  });
}

/** A notebook's frame may store nothing. */
function unlessSandboxed(use) {
  try {
    return use();
  } catch {
    return null;
  }
}
