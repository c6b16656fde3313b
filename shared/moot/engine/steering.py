"""What the human does while a council works: guidance, holds, and the approval of gated tools."""

from moot import actions
from moot.engine.runtime import Locked
from moot.engine.session import Session
from moot.errors import BadInput, Conflict
from moot.protocol.answer import reference
from moot.protocol.debate import argument, posts, seats
from moot.shapes import suggest
from moot.spec import EVERYONE, HUMAN
from moot.store import petitions


def steer(locked: Locked, action: actions.Steering) -> actions.Steering:
    """It reaches sub-councils too. Returns the action with its member's own name."""
    if locked.row.kind != "debate":
        raise Conflict(f"only a debate takes `{action.type}`; steer this campaign by `answer`, `revise` or `extend`")
    if isinstance(action, actions.Say) and len(action.text) > actions.MAX_GUIDANCE:
        raise BadInput(f"the guidance has {len(action.text):,} characters; shorten it to {actions.MAX_GUIDANCE:,}")
    session = Session(locked)
    to = _addressee(session, action.member)
    post = (
        posts.Note(form="guidance", id=argument.note_id(session.floor), by=HUMAN, to=to, text=action.text)
        if isinstance(action, actions.Say)
        else posts.Hold(form=action.type, by=HUMAN, to=to)
    )
    for each in (session, *map(Session, locked.with_sub_councils()[1:])):
        each.steer(post)
    return action.model_copy(update={"member": to})


def _addressee(session: Session, written: str | None) -> str | None:
    if written is None or written.lower() == EVERYONE:
        return None
    names = seats.everyone(session.record)
    found = [name for name in names if name.lower() == written.lower()] or session.record.spec.called(written)
    if not found and written.lower() == "chair":
        found = [session.record.spec.chair_name]
    if len(found) > 1:
        raise BadInput(f"{written} sits as {' and '.join(found)}; give one of those names")
    if not found:
        raise BadInput(f"{written!r} is not a member or a helper; {suggest(written, names)}")
    if (heir := session.floor.heir(found[0])) != found[0]:
        raise Conflict(f"the helper {found[0]} has left; {heir} speaks for it now")
    return found[0]


def approve(locked: Locked, action: actions.Approve) -> actions.Approve:
    """Several calls must be named, so that none is approved unseen."""
    waiting = {each.id: each for each in petitions.of(locked.sql, locked.row.id) if each.approved is None}
    if not waiting:
        raise Conflict(f"campaign {locked.row.id} has no call that waits for approval")
    named = tuple(dict.fromkeys(map(reference, action.requests)))
    if not named and len(waiting) > 1 and not action.deny:
        raise BadInput(f"{len(waiting)} calls wait for approval; name those that may run, from {', '.join(waiting)}")
    for name in named or waiting:
        if name not in waiting:
            raise BadInput(f"{name} does not wait for approval; {suggest(name, waiting)}")
        decided = waiting[name].model_copy(update={"approved": not action.deny, "reason": action.text})
        petitions.decide(locked.sql, locked.row.id, decided)
    return action.model_copy(update={"requests": named or tuple(waiting)})
