// Asks the server to sync while the page is visible, and updates the view when the archive changes.
import { request } from "./api.js";
import { showBanner, showDisconnected } from "./banner.js";
import { refreshTail } from "./transcript.js";
import { renderView } from "./views.js";

const SYNCING_INTERVAL_MS = 500;
const RETRY_INTERVAL_MS = 2_000;
const TRANSCRIPT_INTERVAL_MS = 5_000;
const IDLE_INTERVAL_MS = 15_000;
let revision, timer;

export function startPolling() {
  document.addEventListener("visibilitychange", pollSyncStatus);
  addEventListener("hashchange", () => schedulePoll(SYNCING_INTERVAL_MS)); // the fragment may have a new token
  return pollSyncStatus();
}

async function pollSyncStatus() {
  if (document.hidden && revision !== undefined) return;
  const status = await request("/refresh")
    .then((response) => response.json())
    .catch(() => null);
  if (!status) {
    if (revision !== undefined) showDisconnected();
    return schedulePoll(RETRY_INTERVAL_MS);
  }
  showBanner(status);
  revision ??= status.revision;
  // Replacing the results would discard the reader's text selection.
  if (revision !== status.revision && getSelection().type !== "Range") {
    revision = status.revision;
    if (document.querySelector("[data-live]")) renderView({ inPlace: true, keepAnchor: true });
    else refreshTail();
  }
  const idleInterval = location.pathname === "/session" ? TRANSCRIPT_INTERVAL_MS : IDLE_INTERVAL_MS;
  schedulePoll(status.working ? SYNCING_INTERVAL_MS : status.note ? RETRY_INTERVAL_MS : idleInterval);
}

function schedulePoll(delayMs) {
  clearTimeout(timer);
  timer = setTimeout(pollSyncStatus, delayMs);
}
