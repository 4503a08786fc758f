// Keyboard shortcuts, and the buttons that do not navigate.
import { navigate, waitForResults } from "./views.js";

const actions = {
  theme() {
    const root = document.documentElement;
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
  },
  keys() {
    const dialog = document.getElementById("keys");
    if (dialog.open) dialog.close();
    else dialog.showModal();
  },
  unfold(button) {
    button.previousElementSibling.classList.remove("folded");
    button.remove();
  },
  async copy(button) {
    await navigator.clipboard.writeText(button.dataset.text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  },
};

const pageKeys = {
  "/": focusSearch,
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  n: () => followLink("next"),
  N: () => followLink("prev"),
  t: actions.theme,
  "?": actions.keys,
};
const searchBoxKeys = { ArrowDown: goToResults, Enter: goToResults };
const listItemKeys = { ArrowDown: () => moveFocus(1), ArrowUp: () => moveFocus(-1) };

export function runAction(button) {
  actions[button.dataset.action](button);
}

export function handleKey(event) {
  if (event.metaKey || event.ctrlKey || event.altKey || event.isComposing) return;
  const handler = findKeyHandler(event);
  if (!handler) return;
  event.preventDefault();
  handler();
}

function findKeyHandler({ key, target }) {
  if (target.matches("input, select")) {
    if (key === "Escape") return () => target.blur();
    return target.type === "search" && !("submit" in target.form.dataset) && searchBoxKeys[key];
  }
  const view = /^[1-9]$/.test(key) && document.querySelectorAll(".views a")[key - 1];
  return view ? () => view.click() : (pageKeys[key] ?? (target.matches(".list .item") && listItemKeys[key]));
}

async function focusSearch() {
  const findBox = () => document.querySelector("input[type=search]");
  if (!findBox()) await navigate(document.querySelector(".brand")?.getAttribute("href") ?? "/");
  findBox()?.focus();
  findBox()?.select();
}

function moveFocus(step) {
  const items = [...document.querySelectorAll(".item")].filter((item) => item.offsetHeight);
  const current = items.indexOf(document.activeElement.closest(".item"));
  const next = current < 0 ? items.find((item) => item.getBoundingClientRect().top >= 0) : items[current + step];
  (next ?? (step < 0 ? document.querySelector("input[type=search]") : null))?.focus();
}

function followLink(relation) {
  document.querySelector(`a[rel=${relation}]`)?.click();
}

// Waits first, or the focus would move to a result of the previous query.
async function goToResults() {
  const box = document.activeElement;
  await waitForResults();
  if (document.activeElement !== box) return;
  if (box.name === "find") followLink("next");
  else moveFocus(1);
}
