// Asking the chair. A reply is plain text while it is written, and comes from the record once it is whole.

import { fields } from "./deciding.js";
import { $, attempt, call, printable } from "./page.js";
import { refresh } from "./refresh.js";

const chats = () => `/campaigns/${$("main").dataset.campaign}/chats`;
let source;

function listen() {
  const reply = $("[data-reply]");
  if (reply && source?.url.endsWith(reply.dataset.reply) && source.readyState !== EventSource.CLOSED) return;
  source?.close();
  if (!reply) return;
  let text = "";
  source = new EventSource(reply.dataset.reply);
  source.onerror = () => refresh();
  source.onmessage = (message) => {
    const piece = JSON.parse(message.data);
    if (piece.type === "done") return (source.close(), refresh());
    if (piece.type !== "activity") text = piece.type === "text" ? text + piece.text : "";
    $("[data-text]", reply).textContent = printable(text);
    $(".doing", reply).textContent = printable((piece.type === "activity" && piece.text) || "Writing");
  };
}

function showLatest() {
  history.replaceState(null, "", location.pathname);
  refresh();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.id !== "ask") return;
  event.preventDefault();
  attempt(form, async () => {
    form.dataset.chat ||= (await call("POST", chats())).number;
    await call("POST", `${chats()}/${form.dataset.chat}/messages`, fields(form)).finally(showLatest);
    form.reset();
  });
});

document.addEventListener("click", ({ target }) => {
  if (target.id !== "end-chat") return;
  attempt(target.form, () => call("POST", `${chats()}/${target.form.dataset.chat}/close`).then(showLatest));
});

document.addEventListener("refreshed", listen);
listen();
