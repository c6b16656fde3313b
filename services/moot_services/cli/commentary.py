"""What is said on a debate's floor, as lines for its owner.

Whatever Moot vouches for, such as a grade, stands in the label or before the colon. A model's words come after it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from moot.document import Campaign
from moot.protocol.answer import wording
from moot.protocol.debate import posts
from moot.protocol.debate.floor import Case, Floor
from moot.protocol.debate.posts import Post
from moot.spec import HUMAN
from moot.text import count, one_line
from moot.words import DEMANDS
from moot_services.cli.progress import GRADE_STYLES

GIST = 300  # characters of a model's words; `moot export --json` has them whole
LONG_RUN = 5  # claims in a row that are given as a range
STANCES = {"defend": "defends", "concede": "concedes", "revise": "revises"}
SIGNING = {"sign": ("signed", "green"), "amend": ("amendment", "yellow"), "block": ("blocked", "red")}
AGREEMENT_STYLES = {"agreed": "green", "contested": "yellow", "rejected": "red"}


class Line(NamedTuple):
    label: str
    text: str
    style: str | None = None


def _saying(who: str, words: str, width: int = GIST) -> str:
    return f"{who}: {one_line(words, width)}" if words.strip() else who


def _listed(claims: Iterable[tuple[str, str]]) -> str:
    """Ids, each with its remark. A long run with one remark becomes a range."""
    numbered = sorted((int(name[1:]), remark) for name, remark in claims)
    parts = []
    for (_, remark), pairs in groupby(enumerate(numbered), lambda pair: (pair[1][0] - pair[0], pair[1][1])):
        run = [f"C{number}" for _, (number, _) in pairs]
        parts += [f"{run[0]} to {run[-1]}{remark}"] if len(run) >= LONG_RUN else [name + remark for name in run]
    return ", ".join(parts)


def take(floor: Floor, post: Post) -> list[Line]:
    """Puts a post on the floor, and tells of it and of any grade that it changed."""
    before = [(case, floor.finding(case).grade) for case in _at_stake(floor, post)]
    floor.take(post)
    lines = list(_lines(floor, post))
    for case, was in before:
        if (now := floor.finding(case)).grade != was:
            text = _saying(f"{case.claim.id}, which was {was}", case.claim.statement)
            lines.append(Line(now.grade, text, GRADE_STYLES.get(now.grade)))
    return lines


def _at_stake(floor: Floor, post: Post) -> list[Case]:
    """The claims that say the same as the one that a post is about."""
    name = None
    match post:
        case posts.Claim():
            return floor.twins.get(wording(post.statement), [])
        case posts.Challenge():
            name = post.claim
        case posts.Response() | posts.Resolution():
            name = floor.threads[post.challenge].claim
    return floor.twins[wording(floor.cases[name].claim.statement)] if name else []


def _lines(floor: Floor, post: Post) -> Iterator[Line]:
    match post:
        case posts.Claim():
            grade = floor.finding(floor.cases[post.id]).grade
            who = f"{post.id} by {post.by}" + (f", in place of {post.revises}" if post.revises else "")
            yield Line(grade, _saying(who, post.statement), GRADE_STYLES.get(grade))
            yield from map(_exhibit, post.evidence)
        case posts.Challenge():
            target = f"{post.to}'s {post.claim or 'work'}"
            who = f"{post.id}, {post.by} {DEMANDS[post.demand]} {target}"
            yield Line("challenge", _saying(who, post.objection), "magenta")
        case posts.Response():
            thread = floor.threads[post.challenge]
            target = (thread.challenge.claim if post.stance == "revise" else thread.claim) or "its work"
            who = f"{post.challenge}, {post.by} {STANCES[post.stance]} {target}"
            who += " with no evidence, so it stays open" if post.unsupported else ""
            yield Line("concession" if post.stance == "concede" else "response", _saying(who, post.argument), "magenta")
            yield from map(_exhibit, post.evidence if post.stance == "defend" else ())
        case posts.Resolution():
            who = f"{post.challenge}, {post.by} {post.outcome} the answer"
            who += " again, which ends in deadlock" if floor.threads[post.challenge].state == "deadlocked" else ""
            yield Line("resolution", _saying(who, post.note), "magenta")
        case posts.Task():
            yield from _task(post)
        case posts.Report():
            yield from _report(floor.jobs[post.task].task, post)
        case posts.Note() | posts.Artifact() | posts.Hold():
            yield _note(post)
        case posts.Position():
            yield from _position(post)
        case posts.Manuscript() | posts.Chapter() | posts.Draft() | posts.Signature() | posts.Ballot():
            yield from _writing(floor, post)


def _exhibit(exhibit: posts.Exhibit) -> Line:
    finding, check = exhibit.finding, exhibit.check
    if check and finding.evidence:
        run = finding.evidence.telling
        text = f"Moot reran `{one_line(check.command, 80)}`"
        if finding.grade == "confirmed":
            seen = f"“{one_line(check.output_contains, 80)}”" if check.output_contains else f"exit {run.exit_code}"
            return Line("", f"{text} and got {seen}, as predicted", "dim")
        last = one_line(run.output.strip().rpartition("\n")[2], 80)
        got = f"exit {run.exit_code}" + (f" and “{last}”" if last else "")
        return Line("", f"{text} and got {got}: {one_line(finding.reason, GIST)}", "dim")
    if check:
        return Line("", f"Moot did not run `{one_line(check.command, 80)}`: {finding.reason}", "dim")
    source = one_line(exhibit.source, 80) + (f", page {finding.page}" if finding.page else "")
    if finding.grade == "inspected":
        return Line("", f"Moot found in {source}: “{one_line(exhibit.quote, 120)}”", "dim")
    return Line("", f"It cites {source}: {one_line(finding.reason, GIST)}", "dim")


def _task(task: posts.Task) -> Iterator[Line]:
    match task.kind:
        case "assignment":
            after = f", after {', '.join(task.depends_on)}" if task.depends_on else ""
            yield Line("assignment", _saying(f"{task.id} for {task.to}{after}", task.title), "blue")
        case "helper":
            yield Line("helper", _saying(f"{task.id}, {task.by} calls in {task.to}", task.instructions), "blue")
        case "council":
            who = f"{task.id}, {task.by} convenes {', '.join(task.members)}"
            yield Line("sub-council", _saying(who, task.instructions), "blue")
        case "delegation" | "question" | "review":
            yield Line(task.kind, _saying(f"{task.id}, {task.by} to {task.to}", task.title), "blue")


def _report(task: posts.Task, report: posts.Report) -> Iterator[Line]:
    who = f"{task.id} by {task.to}"
    if report.status == "failed" and task.kind != "council":  # its turn's failure has been told
        yield Line("not done", _saying(who, task.title), "red")
    elif report.status != "completed":
        yield Line(report.status, _saying(who, report.summary), "red")
    elif task.kind != "look":  # an overseer speaks through its notes
        who += {"approve": ", who approves", "revise": ", who asks for revision", None: ""}[report.verdict]
        yield Line("done", _saying(who + (", who leaves" if task.helper else ""), report.summary), "blue")


def _note(post: posts.Note | posts.Artifact | posts.Hold) -> Line:
    to = post.to or "everyone"
    if isinstance(post, posts.Hold):
        return Line(post.form, f"you {post.form} {to}", "bold cyan")
    if isinstance(post, posts.Artifact):
        return Line("artifact", _saying(f"{post.id} by {post.by}, {count(len(post.text), 'character')}", post.name))
    style = {"guidance": "bold cyan", "correction": "bold yellow", "annotation": "yellow"}.get(post.form)
    return Line(post.form, _saying(f"{'you' if post.by == HUMAN else post.by} to {to}", post.text), style)


def _position(post: posts.Position) -> Iterator[Line]:
    endorsed = _listed((stance.claim_id, "") for stance in post.stances if stance.stance == "endorse")
    who = f"{post.by} endorses {endorsed or 'nothing'}" if post.stances else post.by
    yield Line("position", _saying(who, "" if post.batch else post.conclusion), "cyan")
    for stance in post.stances:
        if stance.stance == "object":
            yield Line("objection", _saying(f"{post.by} to {stance.claim_id}", stance.reason), "yellow")


def _writing(floor: Floor, post: Post) -> Iterator[Line]:
    match post:
        case posts.Manuscript():
            label, what = ("outline", count(len(post.sections), "section")) if post.outline else ("draft", post.round)
            yield Line(label, _saying(f"{what} by {post.by}", post.answer), "cyan")
        case posts.Chapter() if floor.manuscript:
            heading = floor.manuscript.sections[post.index].heading
            yield Line("section", _saying(f"{post.index + 1} by {post.by}", heading), "cyan")
        case posts.Draft() if post.refuted:
            yield Line("blocked", f"by Moot: the draft rests on {', '.join(post.refuted)}, whose check failed", "red")
        case posts.Signature():
            label, style = SIGNING[post.action]
            over = f", over {post.claim}" if post.claim and post.action == "block" else ""
            yield Line(label, _saying(f"by {post.by}{over}", post.reason), style)
            if post.action == "amend":
                yield Line("", f"“{one_line(post.passage, 160)}” → “{one_line(post.replacement, 160)}”", "dim")
        case posts.Ballot():
            backed = " and ".join(f"{author}'s" for author in post.endorses) or "no"
            yield Line("vote", f"{post.by} backs {backed} amendment", "cyan")


def tally(floor: Floor, counts: Iterable[posts.Count], debaters: int) -> Iterator[Line]:
    groups = defaultdict(list)
    for each in counts:
        case = floor.cases[each.claim_id]
        failed = ", but its check failed" if floor.finding(case).grade == "contradicted" else ""
        about = case.withdrawn or f"{len(each.endorse)} of {debaters}{failed}"
        groups[each.agreement].append((each.claim_id, f" ({about})"))
    for agreement, claims in sorted(groups.items()):
        yield Line("tally", f"{agreement}: {_listed(claims)}", AGREEMENT_STYLES.get(agreement))


def standing(campaign: Campaign) -> list[str]:
    """Of a debate that has no deliverable yet."""
    if not campaign.debate:
        return []
    rows = []
    for job in campaign.debate.tasks:
        task, state = job.task, "waiting" if job.state == "submitted" else job.state
        who = f"sub-council {job.worker}" if task.kind == "council" else task.to
        rows += (
            []
            if task.kind == "look"
            else [(state, f"{task.id}, {who}", task.instructions if task.helper else task.title)]
        )
    rows += [(c.grade, f"{c.id}, {c.member}, {c.status}", c.statement) for c in campaign.claims]
    for thread in campaign.debate.challenges:
        raised = thread.challenge
        rows.append((thread.state, f"{raised.id}, {raised.by} against {thread.claim or raised.to}", raised.objection))
    return [f"  {label:12} {who}: {one_line(words, 120)}" for label, who, words in rows]
