// Follows one campaign's events, for whichever of its views is open.

import "./chat.js";
import "./deciding.js";
import * as live from "./live.js";
import { $, $$, call, coded, connection, printable } from "./page.js";
import { LOST, refresh } from "./refresh.js";

const TAIL = 1000; // events that the console starts from
const UNRECORDED = new Set(["tail", "member.live", "tool.called", "check.started", "test.started"]);
const page = $("main").dataset;

let seen = Math.max(page.lastEvent - ($("#console") ? TAIL : 0), 0);
let source, retry, gone;
const complete = () => !("unfinished" in page) && seen >= page.lastEvent;

function take(event) {
  if (event.seq !== null) {
    if (event.seq <= seen) return;
    seen = event.seq;
  }
  live.take(event);
  if (complete()) source.close();
  if (!UNRECORDED.has(event.type) && (event.seq === null || event.seq > page.lastEvent)) refresh();
}

// A browser allows only six connections to a host, so a hidden tab gives its own up, and later resumes.
function follow() {
  source?.close();
  clearTimeout(retry);
  if (document.hidden || gone || complete()) return;
  source = new EventSource(`/v1/campaigns/${page.campaign}/events?after=${seen}&stay=${"unfinished" in page}`);
  source.onmessage = (message) => take(JSON.parse(message.data));
  source.onerror = () => {
    source.close();
    if (complete()) return;
    connection(LOST);
    retry = setTimeout(() => (refresh(), follow()), 1000);
  };
}

let compared;

async function compare() {
  const places = $$("[data-baseline]");
  if (!places.length) return void (compared = null);
  const found = await (compared ??= call("GET", `/campaigns/${page.campaign}/baseline`).catch(() => null));
  for (const place of places) {
    place.hidden = !place.dataset.baseline.includes(found?.state);
    const when = found?.at && found.by !== "folder" ? ` That was at ${new Date(found.at).toLocaleString()}.` : "";
    const text = printable(found?.message ?? "") + when;
    if (place.dataset.text !== text) place.lastElementChild.replaceChildren(...coded((place.dataset.text = text)));
  }
}

// On a narrow screen the tabs and the phases scroll sideways.
let revealed = new WeakSet();

function reveal() {
  for (const link of [$(".tabs [aria-current]"), $$(".timeline a").at(-1)]) {
    if (!link || revealed.has(link)) continue;
    const row = link.closest("ol, nav");
    row.scrollLeft += link.getBoundingClientRect().right - row.getBoundingClientRect().right + 96;
    revealed.add(link);
  }
}

document.addEventListener("visibilitychange", () => {
  follow();
  if (document.hidden) return;
  compared = null; // the human may have been editing the project
  refresh();
});
matchMedia("(max-width: 36rem)").onchange = () => ((revealed = new WeakSet()), reveal());
document.addEventListener("gone", () => ((gone = true), follow()));
document.addEventListener("refreshed", () => (complete() && source?.close(), compare(), reveal()));
if ($("#console") && seen > 0) $(".rolled").hidden = false;
reveal();
follow();
compare();
