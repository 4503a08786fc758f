// Loads a transcript one page at a time, as the reader scrolls towards either end.
import { fetchView } from "./api.js";
import { showDisconnected } from "./banner.js";

const pageLinkObserver = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && loadPage(entry.target)),
  { rootMargin: "600px" },
);

export function initTranscript(transcript, { scrollToTarget = false } = {}) {
  pageLinkObserver.disconnect();
  if (!transcript) return;
  highlightMatches(transcript);
  if (scrollToTarget) revealTarget(transcript);
  transcript.querySelectorAll("[data-page]").forEach((link) => pageLinkObserver.observe(link));
}

export async function loadPage(link) {
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  const page = await fetchPart(link.getAttribute("href"), ".transcript");
  link.ariaBusy = null;
  if (!page || !link.isConnected) return;
  const isEarlier = link.dataset.page === "earlier";
  page.querySelector(isEarlier ? "[data-page=later], [data-tail]" : "[data-page=earlier]")?.remove();
  const transcript = link.parentElement;
  const previousBottom = transcript.getBoundingClientRect().bottom;
  link.replaceWith(...page.children);
  if (isEarlier) scrollBy(0, transcript.getBoundingClientRect().bottom - previousBottom);
  initTranscript(transcript);
}

// Appends a running session's new steps, and updates the last ones, whose results may have arrived.
export async function refreshTail() {
  const tail = document.querySelector("[data-tail]");
  const page = tail && (await fetchPart(tail.dataset.tail, ".transcript"));
  if (!page || !tail.isConnected) return;
  const transcript = tail.parentElement;
  const lastPosition = Number(tail.previousElementSibling?.dataset.position ?? -1);
  for (const step of page.querySelectorAll("[data-position]")) {
    const oldStep = transcript.querySelector(`[data-position="${step.dataset.position}"]`);
    if (Number(step.dataset.position) > lastPosition) tail.before(step);
    else if (oldStep?.querySelector("details") && oldStep.textContent !== step.textContent) {
      step.querySelector("details")?.toggleAttribute("open", oldStep.querySelector("details").open);
      oldStep.replaceWith(step);
    }
  }
  tail.replaceWith(page.lastElementChild);
  initTranscript(transcript);
}

export async function loadOutline(details) {
  const outline = await fetchPart(details.dataset.src, ".outline");
  if (outline) details.replaceChildren(details.querySelector("summary"), outline);
}

async function fetchPart(url, selector) {
  const view = await fetchView(url);
  if (view.querySelector(".alone")) showDisconnected();
  return view.querySelector(selector);
}

function revealTarget(transcript) {
  const target = transcript.querySelector(".target");
  if (!target) return;
  if (!document.activeElement.closest("form")) (target.querySelector("summary") ?? target).focus({ preventScroll: true });
  target.scrollIntoView({ block: target.offsetHeight < innerHeight * 0.7 ? "center" : "start" });
  const match = [...(CSS.highlights?.get("match") ?? [])].find((range) => range.intersectsNode(target));
  const top = match?.getBoundingClientRect().top ?? 0;
  if (top > innerHeight * 0.9) scrollBy(0, top - innerHeight / 2);
}

// Highlights are ranges over the text, so no markup is built from the URL.
function highlightMatches(transcript) {
  const query = new URLSearchParams(location.search);
  const phrase = query.get("find")?.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const source = phrase || query.get("mark")?.match(/[\p{L}\p{M}\p{N}]+/gu)?.join("|");
  CSS.highlights?.delete("match");
  if (!source || !CSS.highlights) return;
  const pattern = new RegExp(source, "giu");
  const highlight = new Highlight();
  const walker = document.createTreeWalker(transcript, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const { index, 0: text } of walker.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + text.length);
      highlight.add(range);
    }
  }
  CSS.highlights.set("match", highlight);
}
