// What every page has: calls to the API, the banners, and signing out. Text only ever goes in as text.

export const $ = (selector, within = document) => within.querySelector(selector);
export const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

// As `moot.text.printable`: a control character or a change of direction is shown as its code.
const CONTROLS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
export const printable = (text) =>
  text.replaceAll("\r\n", "\n").replace(CONTROLS, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);

// A message of the service's, with what is in backticks as code.
export const coded = (text) =>
  text.split(/`([^`\n]+)`/).map((part, place) => (place % 2 ? make("code", "", part) : part));

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const sentence = (text) => printable(text.charAt(0).toUpperCase() + text.slice(1)).replace(/[^.?!]$/, "$&.");

export class Refusal extends Error {
  constructor(status, message) {
    super(sentence(message));
    this.status = status;
  }
}

export async function call(method, path, body, headers = {}) {
  const file = body instanceof Blob;
  let response;
  try {
    response = await fetch(`/v1${path}`, {
      method,
      body: file ? body : JSON.stringify(body),
      headers: {
        "Content-Type": file ? "application/octet-stream" : "application/json",
        "X-Moot-Key": localStorage.getItem("moot-key") ?? "",
        ...headers,
      },
    });
  } catch {
    throw new Refusal(0, "Moot cannot be reached. Try again once it is back; `moot up` starts the local stack");
  }
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Refusal(response.status, answer?.detail ?? `the service answered ${response.status}`);
  return answer;
}

export function connection(text) {
  const banner = $("#connection");
  if (banner.dataset.text !== text) banner.replaceChildren(...coded((banner.dataset.text = text)).filter(Boolean));
}

// Runs a form's work once at a time, and shows what goes wrong beside the form, or else in the banner.
export async function attempt(form, work) {
  if (form.ariaBusy === "true") return;
  const problem = $("[data-problem]", form) ?? $("#refusal");
  problem.textContent = $("#refusal").textContent = "";
  form.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    problem.replaceChildren(...coded(error.message));
    if (problem.id === "refusal") {
      problem.appendChild(make("button", "link", "Dismiss")).onclick = () => problem.replaceChildren();
    }
  } finally {
    form.ariaBusy = null;
  }
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.target.form.requestSubmit();
  } else if (event.key === "/" && $("#q") && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    $("#q").focus();
  }
});

$("#sign-out").onclick = (event) =>
  attempt(event.target, async () => {
    await call("DELETE", "/sessions/current");
    localStorage.removeItem("moot-key");
    location.assign("/");
  });
