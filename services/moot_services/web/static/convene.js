// The form becomes the body of POST /v1/campaigns. Only what the human set is sent, so a saved council's or a plan's
// own settings hold for the rest.

import { $, $$, Refusal, attempt, call, coded, count, make, printable, sentence } from "./page.js";

const form = $("#convene");
const field = (name) => form.elements.namedItem(name);
const kind = () => field("kind").value;
const rows = () => $$("#members > li");
const part = (row, name) => $(`[data-field=${name}]`, row);
const dollars = (amount) => `$${amount.toFixed(amount > 0 && amount < 0.1 ? 4 : 2)}`;

function addMember(address = "") {
  const row = $("#members").appendChild($("#member").content.firstElementChild.cloneNode(true));
  const [provider, ...model] = address.split(":");
  part(row, "provider").value = provider || part(row.previousElementSibling ?? row, "provider").value;
  part(row, "model").value = model.join(":");
  return row;
}

function arrange() {
  for (const element of $$("[data-kinds]", form)) {
    element.hidden = element.disabled = !element.dataset.kinds.split(" ").includes(kind());
  }
  if (field("council").selectedOptions[0].hidden) field("council").value = "";
  $("#roster-field").hidden = $$("#roster option:not([hidden])").length < 2;
  $("#seats").hidden = $("#seats").disabled = field("council").value !== "";
  field("snapshot").options[0].text = kind() === "implement" ? "The plan's own snapshot" : "No project";
  for (const row of rows()) {
    part(row, "model").setAttribute("list", `models-${part(row, "provider").value}`);
    $("[data-removes]", row).disabled = rows().length <= 2;
  }
  if (rows().length && !$("[name=chair]:checked")) $("[name=chair]").checked = true;
}

function members(spec) {
  spec.members = rows().map((row) => {
    const given = $$("[data-field]", row).filter((each) => each.value.trim() && !each.closest("[hidden]"));
    return Object.fromEntries(given.map((each) => [each.dataset.field, each.value.trim()]));
  });
  // The first debater chairs by default. That also tells two members on one model apart.
  const chair = rows().findIndex((row) => $("[name=chair]", row).checked);
  spec.members.unshift(...spec.members.splice(chair, 1));
  spec.chair = (spec.members[0]?.seat ?? "writer") === "writer" ? null : spec.members[0].model; // an overseer is refused
}

function written() {
  const spec = { kind: kind() };
  if (kind() === "implement") {
    spec.plan = field("plan").value;
    spec.test = field("test")
      .value.split("\n")
      .filter((line) => line.trim());
  } else {
    spec.question = field("question").value;
  }
  if (field("snapshot").value) spec.snapshot = field("snapshot").value;
  if (!field("council").value) members(spec);
  else if (field("council").value !== "@plan") spec.council = field("council").value;
  for (const each of $$("[data-setting]", form)) {
    const box = each.type === "checkbox";
    if (each.closest("[hidden]") || (box ? each.checked === each.defaultChecked : !each.value.trim())) continue;
    const [key, table] = each.name.split(".").reverse();
    const typed = "json" in each.dataset ? JSON.parse(each.value) : each.type === "number" ? +each.value : each.value;
    (table ? (spec[table] ??= {}) : spec)[key] = box ? each.checked : typed;
  }
  return spec;
}

// What would be seated, as a worker finds it. Nothing is spent.
let asked, pending;
const tell = (text, className = "muted") => $("#seating").replaceChildren(make("p", className, ...coded(text)));

function showSeating({ seats, cost, budget, sandbox, notes }) {
  const range = cost ? `${dollars(cost.low)} to ${dollars(cost.high)}` : "Cost unknown";
  const seat = (each) =>
    make(
      "li",
      "",
      make("b", "", each.name),
      make("small", "", `${each.provider}:${each.model}, ${each.scripted ? "scripted" : `at ${each.destination}`}`),
    );
  $("#seating").replaceChildren(
    make(
      "p",
      "range",
      range,
      make(
        "small",
        "",
        `${cost ? "Estimated" : "A price is missing"}. It stops at ${dollars(budget.usd)} or ${count(budget.tokens, "token")}.`,
      ),
    ),
    make(
      "ul",
      "",
      ...seats.map(seat),
      make("li", "", make("b", "", "Sandbox"), make("small", "", sandbox ?? "None, so no claim can be confirmed")),
    ),
    ...notes.map((note) => make("p", "muted", sentence(note))),
  );
  disclose(seats);
}

// Left alone while it is the same, since the human may be about to tick it.
let disclosed;

function disclose(seats) {
  const logins = new Map(seats.filter((each) => each.login).map((each) => [each.login.id, each.login]));
  if (disclosed === (disclosed = JSON.stringify([...logins]))) return;
  const ticked = $$("#disclosure :checked").map((box) => box.value);
  $("#disclosure").hidden = !logins.size;
  $("#disclosure").replaceChildren(
    make("h3", "", "This uses your subscription"),
    ...[...logins.values()].flatMap(({ id, text, agreed }) => {
      const box = Object.assign(make("input"), {
        type: "checkbox",
        required: true,
        value: id,
        checked: ticked.includes(id),
      });
      return [
        make("p", "", printable(text)),
        agreed
          ? make("p", "muted", "You have agreed to this.")
          : make("label", "check", box, "I understand, and agree"),
      ];
    }),
  );
}

function preview() {
  const spec = written();
  if (kind() !== "implement") spec.question = spec.question.trim() || "?";
  if (JSON.stringify(spec) === asked) return pending;
  asked = JSON.stringify(spec);
  if (spec.members?.some((member) => !member.provider || !member.model) || spec.members?.length === 0) {
    pending = $("#seating").ariaBusy = null;
    disclose([]);
    return tell("Name at least two members, on distinct models, to see what it may cost.");
  }
  $("#seating").ariaBusy = "true";
  const mine = call("POST", "/seatings", spec)
    .then((seating) => mine === pending && showSeating(seating))
    .catch((error) => {
      if (mine !== pending) return;
      asked = null; // a worker may only have been busy, so sending the form asks again
      disclose([]);
      tell(error.message, "bad");
    })
    .finally(() => mine === pending && ($("#seating").ariaBusy = null));
  return (pending = mine);
}

const changed = () => (arrange(), preview());

function offer({ id, project, files, baseline, uploaded_at: at }) {
  const facts = [
    files ? count(files, "file") : "documents",
    baseline.branch,
    at && new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  ];
  const option =
    $$("option", field("snapshot")).find((each) => each.value === id) ??
    field("snapshot").appendChild(new Option("", id));
  option.text = printable(`${project || "No project"} (${facts.filter(Boolean).join(", ")})`);
}

let uploading = Promise.resolve();

async function upload(file) {
  const status = $("#upload");
  status.className = "aside";
  status.textContent = `Uploading ${printable(file.name)}…`;
  $("#archive").setCustomValidity("");
  try {
    const sealed = await call("POST", `/snapshots/archive?${new URLSearchParams({ name: file.name })}`, file);
    offer(sealed);
    field("snapshot").value = sealed.id;
    const listed = (title, items) =>
      items.length
        ? ` ${title}: ${items
            .slice(0, 8)
            .map((each) => each.path)
            .join(", ")}${items[8] ? `, and ${items.length - 8} more` : ""}.`
        : "";
    status.textContent = printable(
      `Sealed ${count(sealed.files, "file")}.${listed("Left out", sealed.omitted)}${listed("Secrets masked in", sealed.masked)}`,
    );
    changed();
  } catch (error) {
    // Or the council would meet without the project.
    $("#archive").setCustomValidity("This archive was refused. Choose another, or a snapshot.");
    status.className = "problem";
    status.textContent = error.message;
  }
}

async function survey() {
  const provider = part($("#member").content, "provider");
  let proposal = [];
  try {
    const found = await call("GET", "/survey");
    const usable = [...found.providers, ...found.runners].filter((each) => each.configured);
    usable.sort((one, other) => Boolean(one.problem) - Boolean(other.problem));
    for (const { name, models = [] } of usable) {
      provider.add(new Option(name));
      form.after(
        Object.assign(make("datalist", "", ...models.map((model) => new Option(model))), { id: `models-${name}` }),
      );
    }
    $("#toolchains").append(...Object.keys(found.toolchains).map((name) => new Option(name)));
    const keys = found.providers
      .filter((each) => !each.configured && each.key_variable)
      .map((each) => each.key_variable);
    const advice = `export one of ${keys.join(", ")}, then run \`moot up\``;
    if (!usable.length) throw new Refusal(0, `no provider is set up; ${advice}`);
    proposal = found.proposal;
    const hint = proposal.length
      ? "Models of one family can share blind spots, so mix providers."
      : `No provider lists a model. Type their ids, or ${advice}.`;
    $("#survey").replaceChildren(...coded(hint));
  } catch (error) {
    const typed = Object.assign(make("input"), { required: true });
    typed.dataset.field = "provider";
    provider.replaceWith(typed);
    $("#survey").className = "problem";
    $("#survey").replaceChildren(...coded(error.message));
  }
  for (let place = 0; place < Math.max(proposal.length, 2); place++) addMember(proposal[place]);
  $("#add").disabled = false;
  changed();
}

form.addEventListener("change", ({ target }) => {
  if (target.id === "archive" || target.name === "snapshot") $("#archive").setCustomValidity("");
  if (target.id === "archive" && target.files[0]) uploading = upload(target.files[0]);
  if (target.name === "kind" && kind() === "implement") field("council").value = "@plan";
  if (target.dataset.field === "provider") part(target.closest("li"), "model").value = "";
  changed();
});

form.addEventListener("click", ({ target }) => {
  if (target.closest("#add")) {
    const row = addMember();
    changed();
    part(row, "provider").focus();
  } else if (target.matches("[data-removes]")) {
    target.closest("li").remove();
    changed();
    $("#add").focus();
  }
});

form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), {
  capture: true,
});

// Enter in a field must not spend money.
form.addEventListener(
  "keydown",
  (event) => event.key === "Enter" && event.target.matches("input") && event.preventDefault(),
);

// If the answer is lost, sending the same form again finds the campaign that it started.
const keys = new Map();

form.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(form, async () => {
    await uploading;
    await preview(); // it may bring a disclosure to agree to
    if (!form.reportValidity()) return;
    for (const box of $$("#disclosure :checked")) await call("PUT", `/consents/${box.value}`);
    const spec = written();
    if (!keys.has(JSON.stringify(spec)))
      keys.set(JSON.stringify(spec), crypto.getRandomValues(new Uint32Array(4)).join("-"));
    const campaign = await call("POST", "/campaigns", spec, { "Idempotency-Key": keys.get(JSON.stringify(spec)) });
    keys.clear();
    location.assign(`/campaigns/${campaign.id}/live`);
  });
});

if (kind() === "implement") field("council").value = "@plan";
changed();
survey();
call("GET", "/snapshots").then(
  ({ snapshots }) => snapshots.forEach(offer),
  (error) => ($("#upload").textContent = error.message),
);
