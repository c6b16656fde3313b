"""What the council's tools tell the member that called them."""

from dataclasses import dataclass

from moot.engine.budget import Delay
from moot.engine.session import Session
from moot.protocol.answer import Part
from moot.protocol.debate import forms, moves, posts, work
from moot.protocol.debate.argument import Evidence
from moot.protocol.debate.view import View, lines
from moot.store.turns import Lease
from moot_workers.tools.toolbox import Output


@dataclass(frozen=True)
class Wait:
    tasks: tuple[str, ...]
    deadline: float | None = None  # in the campaign's seconds at work


def use(session: Session, lease: Lease, act: Part, evidence: Evidence) -> Output | Wait:
    member, terms = lease.summons.seat.name, lease.summons.terms
    assert terms
    if isinstance(act, forms.AwaitAgents):
        deadline = session.locked.root.row.seconds + act.timeout_s if act.timeout_s else None
        return Wait(work.awaited(session.floor, lease.turn_id, act), deadline)
    made = session.run(moves.perform(session.record, member, terms, act, evidence), lease.turn_id)
    if isinstance(act, forms.AskMember | forms.RequestReview | forms.ConveneCouncil) or getattr(act, "wait", False):
        return Wait(tuple(post.id for post in made if isinstance(post, posts.Task)))
    remarks = [_remark(session, post) for post in made] or ["You have made this claim already."]
    wanting = (View(session.record, member).exhibit(each) for each in evidence if not each.holds)
    return Output(" ".join(remarks), lines({**each, "files": None, "quote": None} for each in wanting))


def _remark(session: Session, post: posts.Post) -> str:
    floor = session.floor
    match post:
        case posts.Claim():
            return f"That is {post.id}, graded {floor.finding(floor.cases[post.id]).grade}."
        case posts.Challenge():
            return f"That is {post.id}. You will hear when it is answered."
        case posts.Response() if post.unsupported:
            return f"{post.challenge} stays open: it demands proof, and you gave no evidence that Moot could find."
        case posts.Response() | posts.Resolution():
            return f"{post.challenge} is now {floor.threads[post.challenge].state}."
        case posts.Task():
            return f"That is {post.id}, for {post.to}."
    assert isinstance(post, posts.Note | posts.Artifact)
    return f"That is {post.id}."


def outcome(session: Session, member: str, wait: Wait) -> Output | Delay:
    jobs = [session.floor.jobs[name] for name in wait.tasks]
    pending = tuple(job.task.id for job in jobs if not job.report)
    left = None if wait.deadline is None else wait.deadline - session.locked.root.row.seconds
    if pending and (left is None or left > 0):
        return Delay("task", left, tasks=pending)
    view = View(session.record, member)
    results = [view.job(job, full=True) | {"instructions": None} for job in jobs]
    return Output(f"The time is up, and {', '.join(pending)} go on." if pending else "", lines(results))
