// Renders the view that the URL names.
import { fetchView } from "./api.js";
import { findScrollAnchor, restoreScrollAnchor } from "./scroll.js";
import { initTranscript } from "./transcript.js";

const INPUT_DEBOUNCE_MS = 60;
const LEADING_MESSAGES = 10;
const app = document.getElementById("app");
let abortController, renderedPath, debounceTimer, pendingForm, pendingRender;

// `inPlace` replaces only the results, so that the form keeps its focus.
export function navigate(url, { inPlace = false } = {}) {
  clearTimeout(debounceTimer);
  pendingForm = null;
  if (inPlace) history.replaceState(null, "", url);
  else {
    savePosition();
    history.pushState(null, "", url);
  }
  return renderView({ inPlace });
}

export function renderView(options) {
  return (pendingRender = fetchAndRender(options));
}

export function scheduleSubmit(form) {
  clearTimeout(debounceTimer);
  pendingForm = form;
  debounceTimer = setTimeout(() => submitForm(form), INPUT_DEBOUNCE_MS);
}

export function submitForm(form, { inPlace = true } = {}) {
  if (!form.isConnected) return;
  const query = new URLSearchParams(location.search);
  for (const name of ["limit", "start", "stop"]) query.delete(name);
  for (const { name, value, type, checked } of form.querySelectorAll("[name]")) {
    if (type === "checkbox" ? checked : value) query.set(name, value);
    else query.delete(name);
  }
  return navigate(location.pathname + (query.size ? `?${query}` : ""), { inPlace });
}

// Resolves once the results match what has been typed.
export async function waitForResults() {
  let render;
  do {
    if (pendingForm) submitForm(pendingForm);
    await (render = pendingRender);
  } while (render !== pendingRender || pendingForm?.isConnected);
}

// Stores the scroll position in the history entry, for Back and reload.
export function savePosition() {
  if (app.ariaBusy !== "true") history.replaceState({ scrollY, anchor: findScrollAnchor() }, "");
}

async function fetchAndRender({ inPlace = false, keepAnchor = false } = {}) {
  abortController?.abort();
  const { signal } = (abortController = new AbortController());
  app.ariaBusy = "true";
  const saved = inPlace ? null : history.state;
  const view = await fetchView(buildViewUrl(saved?.anchor), signal);
  if (signal.aborted) return;
  const isSameView = renderedPath === location.pathname && [app, view].every((root) => root.querySelector("#results"));
  if (inPlace && isSameView) replaceResults(view, keepAnchor);
  else replaceView(view, saved);
  initTranscript(app.querySelector(".transcript"), { scrollToTarget: !saved });
  renderedPath = location.pathname;
  app.ariaBusy = "false";
}

// A transcript is paged, so the page that contains the saved position is requested.
function buildViewUrl(anchor) {
  const query = new URLSearchParams(location.search);
  if (anchor?.position) {
    query.set("start", Math.max(0, anchor.position - LEADING_MESSAGES));
    query.delete("stop");
  }
  return `${location.pathname}?${query}`;
}

function replaceResults(view, keepAnchor) {
  const anchor = keepAnchor && scrollY > 0 ? findScrollAnchor() : null;
  const [oldResults, newResults] = [app, view].map((root) => root.querySelector("#results"));
  const focusedUrl = oldResults.querySelector(":focus")?.getAttribute("href");
  const focusedIndex = [...oldResults.querySelectorAll(".item")].indexOf(document.activeElement);
  oldResults.replaceWith(newResults);
  const items = [...newResults.querySelectorAll(".item")];
  const sameItem = focusedUrl && items.find((item) => item.getAttribute("href") === focusedUrl);
  (sameItem || items[focusedIndex])?.focus({ preventScroll: true });
  for (const region of view.querySelectorAll("[data-region]")) document.getElementById(region.id)?.replaceWith(region);
  // A sync may have added projects.
  const [oldSelect, newSelect] = [app, view].map((root) => root.querySelector("select[name=project]"));
  if (newSelect?.length > oldSelect?.length && oldSelect !== document.activeElement) oldSelect.replaceWith(newSelect);
  restoreScrollAnchor(anchor);
}

function replaceView(view, saved) {
  app.replaceChildren(view);
  const main = app.querySelector("main");
  document.title = `${main?.dataset.title ?? "Error"} · Backstory`;
  main?.focus({ preventScroll: true });
  for (const details of app.querySelectorAll("[data-open-if-wide]")) details.open = matchMedia("(width > 1000px)").matches;
  app.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  scrollTo(0, saved?.scrollY ?? 0);
  restoreScrollAnchor(saved?.anchor);
}
