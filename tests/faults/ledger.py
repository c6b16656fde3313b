"""The part of the audit that is particular to debates. Ids and order differ between runs, so it goes by content."""

import json
import re
from collections import Counter, defaultdict

from moot.bus import received
from moot.protocol.debate.posts import POST, Said

# The events that stand for one post each, by the form of that post.
ECHOES = {
    "claim": "debate.claim",
    "challenge": "debate.challenge",
    "response": "debate.response",
    "resolution": "debate.resolution",
    "position": "debate.position",
}
VARYING = ("id", "turn", "worker", "sha256")
ID = re.compile(r"\b(?:(?:T\d+)?[CXTN]\d+|[0-9a-f]{64}|[0-9a-f]{12}t\d+)\b")  # also a text's hash, and a sub-council


def family(rig, campaign_id):
    """A campaign, and then its sub-councils."""
    found = rig.sql("SELECT id FROM campaigns WHERE budget_root = %s ORDER BY id", campaign_id)
    return [rig.client.get(name) for (name,) in found]


def posts(rig, campaign):
    return dict(rig.sql("SELECT number, body FROM posts WHERE campaign_id = %s ORDER BY number", campaign.id))


def content(rig, campaigns, case):
    """Every post, claim and line of the deliverables, with how often it is there."""
    found = Counter()
    for campaign in campaigns:
        entries, where = posts(rig, campaign).values(), "the sub-council's" if campaign.parent else "its"
        names = {post["id"]: _name(post) for post in entries if "id" in post}
        kept = [("end", [campaign.state, campaign.reason])]
        kept += [("post", _plain(post, names)) for post in entries]
        kept += [("claim", [claim.statement, claim.grade, claim.status]) for claim in campaign.claims]
        kept += [("line", line) for line in _lines(campaign.deliverable or "")]
        found.update(
            f"{where} {kind} {json.dumps(what)}".replace(campaign.id, "ID").replace(case, "CASE") for kind, what in kept
        )
    return found


def _name(post):
    return f"{post['by']}: {post.get('statement') or post.get('objection') or post.get('title')}"


def _lines(text):
    return sorted(ID.sub("#", line) for line in text.splitlines() if " tokens" not in line)


def _plain(value, names):
    """With what each id stands for in its place, and nothing in any particular order."""
    match value:
        case {"finding": finding}:
            return [value["source"], value["check"], finding["grade"]]
        case dict():
            return {key: _plain(each, names) for key, each in value.items() if key not in VARYING}
        case list():
            return sorted((_plain(each, names) for each in value), key=json.dumps)
        case str():
            return names.get(value) or _lines(value)
    return value


def differences(found, wanted):
    for each in (found - wanted) | (wanted - found):
        yield f"{each} is there {found[each]} times, not {wanted[each]}"


def messages(rig, campaign, events):
    """The events say what the ledger says: all of it, once, and in its order."""
    entries = {number: POST.validate_python(body) for number, body in posts(rig, campaign).items()}
    if list(entries) != list(range(1, len(entries) + 1)):
        yield "its ledger has a gap"
    said = [(number, post) for number, post in entries.items() if isinstance(post, Said)]
    if [received.opened(event.data) for event in events if event.type == "message"] != said:
        yield "its message events are not the posts of its ledger"
    kinds, forms = Counter(event.type for event in events), Counter(post.form for post in entries.values())
    wanted = {kind: forms[form] for form, kind in ECHOES.items()}
    for kind, number in (
        wanted | dict.fromkeys(("member.joined", "member.left"), len(campaign.debate.helpers))
    ).items():
        if kinds[kind] != number:
            yield f"it has {kinds[kind]} {kind} events, not {number}"


def hearing(events, requests):
    """`requests` has, by turn and by how many replies came before, each time that the call was sent.

    No request tells a member the same thing twice. A call holds every message for its member that was committed
    before its turn last started or last had a reply; a single call, those from before its phase.
    """
    inbox, due, replies, members, before_phase = defaultdict(list), {}, Counter(), {}, {}
    for event in events:
        turn = event.data.get("turn")
        if event.type == "message" and (post := received.opened(event.data)[1]).form in ("message", "annotation"):
            inbox[post.to].append(post.id)
        elif event.type == "phase.opened":
            before_phase = {member: list(names) for member, names in inbox.items()}
        elif event.type == "turn.started":
            members[turn] = event.data["member"]
            due[turn] = list(inbox[members[turn]])
        elif event.type == "call.ended" and event.data["ending"] == "answered" and turn in members:
            sent = requests.get((turn, replies[turn]), ())
            for each in sent:
                for name in [name for name, times in Counter(each.told).items() if times > 1]:
                    yield f"{each.step} told its member of {name} twice"
            names = due[turn] if sent and sent[0].has_tools else before_phase.get(members[turn], ())
            for name in [name for name in names if not any(name in each.told for each in sent)]:
                yield f"call {replies[turn] + 1} of turn {turn} did not tell {members[turn]} of {name}"
            due[turn] = list(inbox[members[turn]])
            replies[turn] += 1


def advocate(campaign, events, requests):
    """The one that was announced is the one on record now, and had the orders in every call, as no other did."""
    drawn = [event.data["name"] for event in events if event.type == "council.role_assigned"]
    if drawn != [campaign.debate.advocate]:
        yield f"its advocate is {campaign.debate.advocate}, and its events name {drawn}"
    for sent in (each for group in requests.values() for each in group):
        if sent.ordered != ([sent.step.member] == drawn):
            yield f"{sent.step} {'had' if sent.ordered else 'lacked'} the orders, and the advocate is {drawn}"
