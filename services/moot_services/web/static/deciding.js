// Sends each form that names an action to the API.

import { $, $$, Refusal, attempt, call } from "./page.js";
import { hurry } from "./refresh.js";

const STALE = "The campaign has changed since you read this, so nothing was decided. Look at it again first.";

// Blank fields are left out. The button that was pressed has the last word.
export function fields(form, submitter) {
  const found = {};
  for (const field of [...$$(":is(input, select, textarea)[name]", form), ...(submitter?.name ? [submitter] : [])]) {
    if (!field.value.trim() || (field.type === "checkbox" && !field.checked)) continue;
    const value =
      "json" in field.dataset ? JSON.parse(field.value) : field.type === "number" ? +field.value : field.value;
    found[field.name] = "list" in field.dataset ? [...(found[field.name] ?? []), value] : value;
  }
  return found;
}

function refuse(stale) {
  stale.closest("[data-drafts]")?.removeAttribute("data-drafts");
  hurry();
  throw new Refusal(412, STALE);
}

async function decide(form, submitter) {
  // To the API, none means all.
  if ($("[type=checkbox][data-list]", form) && !$("[data-list]:checked", form))
    throw new Refusal(0, "choose at least one");
  const { action, version } = form.dataset;
  const path = `/campaigns/${$("main").dataset.campaign}/actions`;
  try {
    await call(
      "POST",
      path,
      { type: action, ...fields(form, submitter) },
      version ? { "If-Match": `"${version}"` } : {},
    );
  } catch (error) {
    if (error.status !== 412) throw error;
    refuse(form);
  }
  for (const box of $$("[name=text], [type=number]:not([required])", form)) box.value = "";
  form.closest("dialog")?.close();
  hurry();
}

document.addEventListener("submit", (event) => {
  if (!event.target.dataset.action) return;
  event.preventDefault();
  attempt(event.target, () => decide(event.target, event.submitter));
});

document.addEventListener("click", (event) => {
  const { opens, closes, fills } = event.target.closest("button")?.dataset ?? {};
  if (opens) {
    const dialog = document.getElementById(opens);
    // A begun answer holds its section still, while the dialogs move on to whatever the campaign waits for now.
    const read = event.target.closest("[data-version]");
    if (read && read.dataset.version !== (dialog && $("form", dialog).dataset.version)) {
      return void attempt(read, async () => refuse(read));
    }
    $("[data-problem]", dialog).textContent = "";
    dialog.showModal();
  } else if (closes !== undefined) {
    event.target.closest("dialog").close();
  } else if (fills) {
    const box = $("#answer-text");
    const others = box.value.split("\n").filter((line) => line.trim() && !$$("[data-fills]").some(same(line, fills)));
    box.value = [...others, fills].join("\n");
    box.focus();
  }
});

// Choosing another alternative replaces the one chosen for that question before.
const same = (line, fills) => (option) => option.dataset.fills === line && line.split(":")[0] === fills.split(":")[0];

document.addEventListener("close", () => hurry(), { capture: true });
