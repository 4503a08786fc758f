// Identifies the scroll position by the first visible item, so that it survives changes above that item.
const ANCHOR_SELECTOR = "[data-position], .list a.item";

export function findScrollAnchor() {
  if (scrollY === 0) return null;
  const element = [...document.querySelectorAll(ANCHOR_SELECTOR)].find((item) => item.getBoundingClientRect().bottom > 0);
  if (!element) return null;
  return { position: element.dataset.position, url: element.getAttribute("href"), top: element.getBoundingClientRect().top };
}

export function restoreScrollAnchor(anchor) {
  if (!anchor) return;
  const element = [...document.querySelectorAll(ANCHOR_SELECTOR)].find(
    (item) => item.dataset.position === anchor.position && item.getAttribute("href") === anchor.url,
  );
  if (!element) return;
  const { top, height } = element.getBoundingClientRect();
  scrollBy(0, top - Math.max(anchor.top, 1 - height)); // an item that was expanded may now be collapsed
}
