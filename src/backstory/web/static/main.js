// Starts the page, and dispatches clicks, input and keys.
import { signIn } from "./api.js";
import { handleKey, runAction } from "./keys.js";
import { startPolling } from "./sync.js";
import { loadOutline, loadPage } from "./transcript.js";
import { navigate, renderView, savePosition, scheduleSubmit, submitForm } from "./views.js";

const SCROLL_DEBOUNCE_MS = 150;
let scrollTimer;

function handleClick(event) {
  const button = event.target.closest("[data-action]");
  if (button) return runAction(button);
  const link = event.target.closest("a[href^='/']");
  if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.dataset.page) loadPage(link);
  else navigate(link.getAttribute("href"), { inPlace: "inPlace" in link.dataset });
}

// A form with `data-submit` waits for Enter; the others update as the reader types.
function handleInput({ target: { form } }) {
  if (!("submit" in form.dataset)) scheduleSubmit(form);
}

function handleSubmit(event) {
  event.preventDefault();
  if ("submit" in event.target.dataset) submitForm(event.target, { inPlace: false });
}

function handleScroll() {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(savePosition, SCROLL_DEBOUNCE_MS);
}

document.documentElement.dataset.theme = localStorage.theme ?? "";
history.scrollRestoration = "manual";
addEventListener("click", handleClick);
addEventListener("input", handleInput);
addEventListener("keydown", handleKey);
addEventListener("submit", handleSubmit);
addEventListener("toggle", ({ target }) => target.open && target.dataset.src && loadOutline(target), { capture: true });

await signIn();
await startPolling();
addEventListener("popstate", () => {
  clearTimeout(scrollTimer);
  signIn().then(() => renderView());
});
await renderView();
addEventListener("scroll", handleScroll);
