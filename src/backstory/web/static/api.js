// The token is kept in local storage, which no other port can read, and is removed from the URL.

export async function signIn() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  if (!fragment.has("token") && !fragment.has("ticket")) return;
  history.replaceState(null, "", location.pathname + location.search);
  // Another site can link here, so only a token that works replaces the stored one.
  const credential = fragment.get("token") ?? fragment.get("ticket");
  const response = await request("/token", { token: credential }).catch(() => null);
  if (response?.ok) localStorage.token = await response.text();
}

export function request(url, { token = localStorage.token, signal } = {}) {
  return fetch(`/api${url}`, { signal, headers: { Authorization: `Bearer ${token}` } });
}

// Returns a view's markup, with its times formatted. The server has escaped all of its text.
export async function fetchView(url, signal) {
  try {
    const response = await request(url, { signal });
    if (response.status === 401) return cloneNotice("locked");
    const template = document.createElement("template");
    template.innerHTML = await response.text();
    template.content.querySelectorAll("time").forEach(formatTime);
    return template.content;
  } catch {
    return cloneNotice("stopped");
  }
}

const cloneNotice = (id) => document.getElementById(id).content.cloneNode(true);
const DAY_AND_TIME = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
const thisYearFormat = new Intl.DateTimeFormat(undefined, DAY_AND_TIME);
const otherYearFormat = new Intl.DateTimeFormat(undefined, { year: "numeric", ...DAY_AND_TIME });

function formatTime(element) {
  const time = new Date(element.dateTime);
  if (Number.isNaN(time.getTime())) return;
  element.textContent = (time.getFullYear() === new Date().getFullYear() ? thisYearFormat : otherYearFormat).format(time);
  element.title = element.dateTime;
}
