// Brings the page up to date: fetches it again and changes only what differs, so that focus, scrolling, open
// sections and typed text all stay.

import { $, $$, connection } from "./page.js";

const LEAST_PAUSE = 200;
const GONE = {
  401: "Your session has ended. Run `moot open` to sign in again.",
  404: "This no longer exists. It may have been deleted.",
};
export const LOST = "The connection to Moot is lost. Reconnecting…";

// The human is deciding on what these show, so they stay as they are, with the version that they were given.
const pinned = (node) =>
  node.matches?.("dialog[open]") || (node.matches?.("[data-drafts]") && $$("textarea", node).some((box) => box.value));
const kept = (node) => node.hasAttribute?.("data-keep") ?? false;
const alike = (old, fresh) => old.nodeName === fresh.nodeName && old.id === fresh.id && kept(old) === kept(fresh);

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (kept(old) || pinned(old) || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || name === "aria-busy" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }

  // No node is ever moved, since that would cost it its focus. What stands before a match is dropped.
  const ids = new Set([...fresh.children].map((child) => child.id));
  const drop = (node) => pinned(node) || node.remove();
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) drop(child);
  let next = old.firstChild;
  const dropUpTo = (end) => {
    while (next !== end) {
      const passed = next;
      next = next.nextSibling;
      drop(passed);
    }
  };
  for (const wanted of [...fresh.childNodes]) {
    let match = next;
    const passable = (node) => wanted.id || (wanted.tagName && (!node.tagName || pinned(node)));
    while (match && !alike(match, wanted) && passable(match)) match = match.nextSibling;
    if (!match || !alike(match, wanted)) {
      old.insertBefore(wanted, next);
      continue;
    }
    dropUpTo(match);
    next = match.nextSibling;
    morph(match, wanted);
  }
  dropUpTo(null);
}

let running = false;
let again = false;
let wake;

async function once() {
  let response, text;
  try {
    response = await fetch(location.href);
    text = await response.text();
  } catch {
    response = { status: 0 };
  }
  if (!response.ok) {
    connection(GONE[response.status] ?? LOST);
    if (response.status in GONE) return void document.dispatchEvent(new Event("gone"));
    again = true;
    return new Promise((resolve) => setTimeout(resolve, 1000));
  }
  const fresh = new DOMParser().parseFromString(text, "text/html");
  connection("");
  document.title = fresh.title;
  morph($("main"), $("main", fresh));
  document.dispatchEvent(new Event("refreshed"));
}

// However fast the news comes, a page keeps the service busy for no more than a quarter of the time.
export async function refresh() {
  again = true;
  if (running) return;
  running = true;
  try {
    while (again) {
      again = false;
      const start = performance.now();
      const hurried = new Promise((resolve) => (wake = resolve));
      await once();
      const pause = $("#connection").textContent ? 0 : 3 * (performance.now() - start);
      await Promise.race([
        hurried,
        new Promise((resolve) => setTimeout(resolve, Math.min(Math.max(pause, LEAST_PAUSE), 5000))),
      ]);
    }
  } finally {
    running = false;
  }
}

// What the human has just done is shown without that pause.
export const hurry = () => (wake?.(), refresh());
