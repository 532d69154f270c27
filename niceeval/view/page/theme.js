// Light or dark: the system's choice, until the reader makes another.

const KEY = "niceeval.theme";
const root = document.documentElement;

export function restoreTheme() {
  withStorage((storage) => (root.dataset.theme = storage.getItem(KEY) ?? ""));
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  withStorage((storage) => storage.setItem(KEY, root.dataset.theme ?? ""));
}

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A sandboxed frame has no storage, and the choice then lasts until the page is closed.
  }
}
