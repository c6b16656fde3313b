"""The floor from one member's seat, as lines of JSON: nothing that a member writes can pass for Moot's own grade."""

from collections.abc import Iterable
from typing import Any

import orjson

from moot.protocol import grades
from moot.protocol.answer import reference
from moot.protocol.debate import posts, seats
from moot.protocol.debate.floor import Case, Job, Thread
from moot.protocol.debate.posts import Post
from moot.protocol.record import Record

Item = dict[str, Any]
SUMMARY = 300
LEAST_SHARED = 80  # characters; a shorter text is repeated


def lines(items: Iterable[Item]) -> str:
    """One script often backs several claims. Its text, and its output, stand only with the first of them."""
    first_seen: dict[str, str] = {}

    def once(text: str, name: str) -> str | Item:
        first = first_seen.setdefault(text, name)
        return text if first == name or len(text) < LEAST_SHARED else {"same_as_in": first}

    def exhibit(shown: Item, name: str) -> Item:
        if "files" in shown:
            shown = shown | {"files": {path: once(text, name) for path, text in shown["files"].items()}}
        if "rerun" in shown:
            shown = shown | {"rerun": shown["rerun"] | {"output": once(shown["rerun"]["output"], name)}}
        return shown

    def line(item: Item) -> str:
        if "evidence" in item:
            item = item | {"evidence": [exhibit(each, item["id"]) for each in item["evidence"]]}
        return orjson.dumps({k: v for k, v in item.items() if v not in (None, "", (), [])}).decode()

    return "\n".join(map(line, items))


def gist(text: str, width: int = SUMMARY) -> str:
    return text if len(text) <= width else f"{text[:width]}… [{len(text) - width:,} more characters]"


class View:
    """Each thing comes in full or in brief. What is brief has an id, and `read` gives it in full."""

    def __init__(self, record: Record, member: str) -> None:
        self.floor, self.member = record.floor, member
        self.oversees = member in seats.overseers(record)

    def exhibit(self, exhibit: posts.Exhibit) -> Item:
        finding, check = exhibit.finding, exhibit.check
        shown: Item = {"source": exhibit.source, "page": finding.page, "quote": exhibit.quote}
        if check:
            shown = check.model_dump(exclude={"files"}) | {"files": {file.name: file.content for file in check.files}}
        if check and finding.evidence:
            run = finding.evidence.telling
            shown["rerun"] = {"exit_code": run.exit_code, "output": grades.excerpt(run.output, check.output_contains)}
        shown["moot"] = None if finding.grade == "inspected" else finding.reason
        return {key: value for key, value in shown.items() if value or value == 0}

    def claim(self, case: Case, *, full: bool) -> Item:
        claim, finding = case.claim, self.floor.finding(case)
        shown: Item = {"id": claim.id, "by": claim.by, "statement": claim.statement if full else gist(claim.statement)}
        shown |= {"grade": finding.grade, "status": case.status, "revises": claim.revises}
        if full:
            shown["evidence"] = [self.exhibit(exhibit) for exhibit in case.evidence]
            shown["moot"] = finding.reason if case.telling and finding != case.telling.finding else None
            shown["challenges"] = [self.thread(thread, full=True) for thread in case.threads]
        return shown

    def thread(self, thread: Thread, *, full: bool) -> Item:
        raised = thread.challenge
        shown: Item = {"id": raised.id, "by": raised.by, "to": self.floor.heir(raised.to), "claim": thread.claim}
        shown |= {"demand": raised.demand, "state": thread.state}
        shown["objection"] = raised.objection if full else gist(raised.objection)
        if full and thread.exchanges:
            shown["exchanges"] = [self.exchange(post) for post in thread.exchanges]
        return shown

    def exchange(self, post: posts.Response | posts.Resolution) -> Item:
        shown = post.model_dump(exclude={"form", "to", "turn", "challenge", "evidence"}, exclude_defaults=True)
        if isinstance(post, posts.Response) and post.evidence:
            on_claim = self.floor.threads[post.challenge].claim and post.stance != "concede"  # it stands there in full
            shown["evidence"] = "added to the claim's" if on_claim else [*map(self.exhibit, post.evidence)]
        return shown

    def job(self, job: Job, *, full: bool, width: int = SUMMARY) -> Item:
        task, report = job.task, job.report
        shown: Item = {"id": task.id, "kind": task.kind, "by": task.by, "to": task.to, "title": task.title}
        shown |= {
            "state": job.state,
            "depends_on": task.depends_on,
            "instructions": task.instructions if full else None,
        }
        if report:
            shown |= {"verdict": report.verdict, "summary": report.summary if full else gist(report.summary, width)}
            shown["details"] = report.details if full or not report.details else gist(report.details, 0)
            shown["claims"] = list(self.floor.claimed.get(job.worker or "", ()))
            shown["since withdrawn"] = [name for name in shown["claims"] if self.floor.cases[name].withdrawn]
        return shown

    def note(self, note: posts.Note | posts.Artifact, *, full: bool) -> Item:
        name = note.name if isinstance(note, posts.Artifact) else None
        text = note.text if full else gist(note.text)
        return {"id": note.id, "kind": note.form, "by": note.by, "to": note.to, "name": name, "text": text}

    def mine(self, post: posts.Said) -> bool:
        return post.to is not None and self.floor.heir(post.to) == self.member

    def may_see(self, post: posts.Said) -> bool:
        """Direct messages and requests are for their two members, and for the overseers."""
        if isinstance(post, posts.Task) and post.kind == "look":
            return False
        private = isinstance(post, posts.Note) or (isinstance(post, posts.Task) and post.kind in ("question", "review"))
        return not (private and post.to) or self.member == post.by or self.mine(post) or self.oversees

    def guides(self, post: Post) -> bool:
        """The human's guidance for this member. What a member is told binds its helpers too."""
        if not (isinstance(post, posts.Note) and post.form == "guidance"):
            return False
        member = self.member
        while member != post.to and member in self.floor.helpers:
            member = self.floor.helpers[member].task.by
        return post.to in (None, member) or self.mine(post)

    def interrupts(self, post: Post) -> bool:
        """It must be read before the next tool call."""
        if isinstance(post, posts.Note) and post.form == "correction":
            return post.by != self.member and (post.to is None or self.mine(post))
        return self.guides(post)

    def addressed(self, post: Post) -> Item | None:
        """In full, if it is meant for this member."""
        match post:
            case posts.Note() if post.form != "guidance" and (self.mine(post) or self.interrupts(post)):
                return self.note(post, full=True)
            case posts.Challenge() if self.mine(post):
                return self.thread(self.floor.threads[post.id], full=True)
            case posts.Response() | posts.Resolution() if self.mine(post):
                return self.thread(self.floor.threads[post.challenge], full=True)
        return None

    def item(self, post: Post, *, full: bool) -> Item | None:
        """The thing on the board that a post adds or changes."""
        floor = self.floor
        match post:
            case posts.Note() | posts.Artifact() if post.form != "guidance" and self.may_see(post):
                return self.note(post, full=full)
            case posts.Claim():
                return self.claim(floor.cases[post.id], full=full)
            case posts.Challenge():
                return self.thread(floor.threads[post.id], full=full)
            case posts.Response() | posts.Resolution():
                return self.thread(floor.threads[post.challenge], full=full)
            case posts.Task() if self.may_see(post):
                return self.job(floor.jobs[post.id], full=full)
            case posts.Report():
                return self.item(floor.jobs[post.task].task, full=full)
        return None

    def read(self, written: str) -> Item | None:
        floor, name = self.floor, reference(written)
        post: Post | None = floor.notes.get(name)
        post = floor.cases[name].claim if name in floor.cases else post
        post = floor.threads[name].challenge if name in floor.threads else post
        post = floor.jobs[name].task if name in floor.jobs else post
        return self.item(post, full=True) if post else None


def latest(items: Iterable[Item | None]) -> list[Item]:
    """Each thing once, in the order of its last change."""
    found: dict[str, Item] = {}
    for item in filter(None, items):
        found.pop(item["id"], None)
        found[item["id"]] = item
    return list(found.values())
