// The console, and what each lane is doing. Both are bounded; the rest of the view comes from the record.

import { doing, narrate } from "./narration.js";
import { $, $$, make, printable } from "./page.js";

const LINES = 500;
const GIST = 400; // characters of a model's words; the record has them whole
const CALLS = 3;

const log = $("#console");
const words = log && JSON.parse(log.dataset.words);
const clock = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const turns = new Map(); // what each is doing, and the end of what it writes
const calls = new Map(); // by member
let following = true;
let painted = 0;
let due = false;

function gist(text) {
  const line = printable(text.slice(0, 2 * GIST).replace(/\s+/g, " "));
  return line.length > GIST ? `${line.slice(0, GIST)}…` : line;
}

function label({ mark, label, tone }) {
  if (!mark) return make("span", `mark ${tone ?? "muted"}`, label);
  const [shape, itsTone] = words.marks[mark];
  const icon = $("svg.icon").cloneNode(true);
  icon.firstChild.setAttribute("href", `#i-${shape}`);
  return make("span", `mark ${itsTone}`, icon, words.labels[mark] ?? mark);
}

function write(event, line) {
  const claim = line.claim && make("a", "ref", line.claim);
  if (claim) claim.href = `argument?${new URLSearchParams({ claim: line.claim })}#${claim.textContent}`;
  const said = [line.who && make("b", "", gist(line.who)), line.does && make("span", "muted", gist(line.does)), claim];
  const body = make("p", "", ...said.filter(Boolean).flatMap((part) => [part, " "]), line.text && gist(line.text));
  const row = make("li", line.kind, make("time", "", clock.format(new Date(event.at))), label(line), body);
  row.dataset.seq = event.seq;
  row.firstChild.dateTime = event.at;
  const list = log.lastElementChild;
  list.append(row);
  if (list.childElementCount > LINES) {
    list.firstElementChild.remove();
    log.firstElementChild.hidden = false;
  }
}

function paint() {
  due = false;
  for (const element of $$("[data-turn]")) {
    const turn = turns.get(element.dataset.turn);
    const recorded = turn?.seq <= $("main").dataset.lastEvent && !element.matches(".running");
    if (turn && (!recorded || turn.waits)) $(".doing", element).textContent = turn.doing;
    $(".tail", element).replaceChildren(...(turn?.tail && !recorded ? [make("span", "", turn.tail)] : []));
  }
  for (const list of $$(".calls")) {
    const made = calls.get(list.closest(".lane").dataset.member) ?? [];
    if (list.textContent !== made.join("")) list.replaceChildren(...made.map((text) => make("li", "", text)));
  }
  if (following) log.scrollTop = log.scrollHeight;
  painted = log.scrollTop;
}

export function take(event) {
  if (!log) return;
  const { type, data } = event;
  const line = narrate(event, words);
  const now = doing(event, words);
  if (line) write(event, line);
  if (line?.kind === "tool") calls.set(data.member, [...(calls.get(data.member) ?? []), gist(line.text)].slice(-CALLS));
  if (type === "turn.settled") turns.delete(data.turn);
  if (now) {
    const tail = event.seq === null && gist(data.tail ?? data.text);
    turns.set(data.turn, { doing: gist(now), tail, seq: event.seq ?? turns.get(data.turn)?.seq, waits: data.why });
  }
  if (!due) requestAnimationFrame(paint);
  due = true;
}

if (log) {
  document.addEventListener("refreshed", paint);
  new ResizeObserver(paint).observe(log);
  log.addEventListener("scroll", () => {
    // While lines arrive and roll off, the browser scrolls too. Only a move away from where `paint` left it counts.
    if (!due || !following || log.matches(":hover, :focus-within")) {
      following = log.scrollHeight - log.scrollTop - log.clientHeight < 40 || (following && log.scrollTop === painted);
    }
  });
}
