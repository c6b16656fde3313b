// What an event means, as a line of the console. A grade stands in the label, and a model's words only ever in `text`.

import { count } from "./page.js";

const TASKS = { assignment: "assigns", helper: "spawns", council: "convenes a sub-council", question: "asks" };

function post(said, words) {
  const who = said.by === "the human" ? "You" : said.by;
  switch (said.form) {
    case "challenge": {
      const does = `${words.demands[said.demand]} ${said.claim ? "" : `the work of ${said.to}`}`;
      return { label: "challenge", tone: "warn", who, does, claim: said.claim, text: said.objection };
    }
    case "response": {
      const does = `${said.stance}s, in ${said.challenge}${said.unsupported ? ", with no evidence" : ""}`;
      return { label: "response", who, does, text: said.argument };
    }
    case "resolution":
      return { label: "resolution", who, does: `${said.outcome} the answer to ${said.challenge}`, text: said.note };
    case "delegate": {
      const does = `${TASKS[said.kind] ?? `hands a ${said.kind} to`} ${said.kind === "council" ? "" : said.to}`;
      return (
        said.kind !== "look" && {
          label: `task ${said.id}`,
          who,
          does,
          text: said.helper ? said.instructions : said.title,
        }
      );
    }
    case "result":
      return { mark: said.status, who, does: said.task, text: said.summary };
    case "position":
      return !said.batch && { label: "position", who, text: said.conclusion };
    case "manuscript":
      return { label: said.outline ? "outline" : `draft ${said.round}`, who, text: said.answer };
    case "chapter":
      return { label: "section", who, does: `writes section ${said.index + 1}` };
    case "draft":
      return (
        said.refuted.length > 0 && {
          mark: "blocked",
          text: `The draft rests on ${said.refuted.join(", ")}, whose check failed.`,
        }
      );
    case "signature":
      return { mark: said.action, who, claim: said.claim, text: said.reason };
    case "ballot":
      return { label: "vote", who, does: `backs the amendment of ${said.endorses.join(" and ") || "nobody"}` };
    case "artifact":
      return { label: "artifact", who, text: said.name };
    case "hold":
    case "release":
      return { label: said.form, tone: "accent", who, does: `${said.form} ${said.to ?? "everyone"}` };
    case "note":
    case "message":
    case "annotation":
    case "correction":
    case "guidance": {
      const tone = { guidance: "accent", correction: "warn" }[said.form];
      return { label: said.form, tone, who, does: said.to && `to ${said.to}`, text: said.text };
    }
  }
}

function answer({ metadata, parts }) {
  const { summary, verdict, objections = [] } = JSON.parse(parts[0].text);
  const voted = metadata.type === "moot.veto" || verdict !== "accept";
  return {
    mark: voted ? verdict : null,
    label: "answer",
    who: metadata.from,
    text: [summary, ...objections].join(" "),
  };
}

function tally(claims) {
  const groups = Object.entries(Object.groupBy(claims, (claim) => claim.agreement));
  return groups.map(([agreement, its]) => `${its.length} ${agreement}`).join(", ") || "There are no claims.";
}

export function narrate({ type, data }, words) {
  const who = data.member ?? data.member_id;
  switch (type) {
    case "campaign.state":
      return !["queued", "running"].includes(data.state) && { mark: data.state, text: data.reason };
    case "phase.opened":
      return {
        kind: "phase",
        text: `${words.phases[data.name] ?? data.name}${data.round > 1 ? `, round ${data.round}` : ""}`,
      };
    case "message":
      return data.parts[1] ? post(data.parts[1].data, words) : answer(data);
    case "claim.graded":
      return { mark: data.grade, who, claim: data.id, text: data.statement };
    case "debate.claim":
      return { mark: data.grade, who: data.author_id, claim: data.claim_id, text: data.statement };
    case "debate.consensus":
      return data.outcome
        ? {
            mark: { revise: "revised" }[data.outcome] ?? data.outcome,
            text: `Draft ${data.round} ${words.verdicts[data.outcome]}.`,
          }
        : { label: "tally", text: tally(data.claims) };
    case "decision": {
      const { type: did, text, deny } = data.action;
      const told = ["say", "hold", "release"].includes(did); // each is a post too
      return !told && { label: "decision", tone: "accent", who: "You", does: deny ? "refuse" : did, text };
    }
    case "approval.requested":
      return { mark: "ask", who, does: `asks to call ${data.tool}` };
    case "tool.called":
      return { kind: "tool", label: "tool", who, text: data.call };
    case "check.started":
      return { kind: "tool", label: "rerun", who, text: `$ ${data.command}` };
    case "test.started":
      return { kind: "tool", label: "test", who, text: `${data.tree}: $ ${data.command}` };
    case "test.scored":
      return {
        mark: data.after ?? data.before,
        does: data.after ? `${data.id}, which had ${data.before},` : `${data.id}, before the patch`,
        text: data.command,
      };
    case "test.fault":
      return { label: "not ready", tone: "bad", text: data.text };
    case "patch.made":
      return { label: "patch", text: `${count(data.files, "file")}, +${data.added} −${data.removed}` };
    case "turn.settled":
      return data.failure && { mark: "failed", who, text: data.failure };
    case "turn.started":
      return data.took_over && { label: "recovered", tone: "warn", who, does: "lost its worker, and another goes on" };
    case "turn.waiting":
      return data.why && { kind: "minor", label: "will retry", tone: "warn", who, text: data.why };
    case "turn.told":
    case "turn.nudged":
      return { kind: "minor", label: "sent back", tone: "warn", who, text: data.reason };
    case "turn.shrunk":
      return { kind: "minor", label: "context", who, does: "filled its context, which was shrunk" };
    case "debate.skipped":
      return { kind: "minor", label: "skipped", who, does: "has nothing new to read" };
    case "source.added":
      return { kind: "minor", label: `source ${data.number}`, text: data.url };
  }
}

// What a turn is doing, after this event of its own.
export function doing({ type, data }, words) {
  switch (type) {
    case "turn.started":
    case "call.ended":
      return words.doing.running;
    case "tail":
    case "member.live":
      return `Writing, ${count(data.length, "character")}`;
    case "tool.called":
      return `Calling ${data.call.split(" ")[0]}`;
    case "check.started":
      return "Moot is rerunning its check";
    case "test.started":
      return `Running ${data.command}`;
    case "turn.waiting":
      return data.why ? `Will try again: ${data.why}` : words.doing[data.waits_for];
    case "turn.told":
    case "turn.nudged":
      return "Answering again";
  }
}
