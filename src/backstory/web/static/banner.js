// The status message in the corner of the window.
const banner = document.getElementById("sync");

export function showBanner({ note = "", working = false, fraction = null }) {
  banner.hidden = !note;
  banner.querySelector("span").textContent = note.replaceAll("`", "");
  const progressBar = banner.querySelector("progress");
  progressBar.hidden = !working;
  if (fraction) progressBar.value = fraction;
  else progressBar.removeAttribute("value");
}

export function showDisconnected() {
  showBanner({ note: "The server has stopped or restarted. Run backstory ui and open the URL that it prints." });
}
