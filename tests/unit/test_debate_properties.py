"""Whole debates of random members, held against a model of the rules that shares no code with them."""

import hashlib
import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import pytest

from moot.protocol.answer import Unusable
from moot.protocol.debate import deliverable, forms, moves, posts, rules
from moot.protocol.debate.floor import Floor
from moot.protocol.record import Finish
from tests.unit.debate_model import MODELS, NEEDED, Model
from tests.unit.debate_table import Table, agreeable, rendered, sources

# Served names, and which model each really is.
STATEMENTS = [f"The {what} is safe under heavy load." for what in ("cache", "queue", "pool", "proxy", "index", "lock")]
EVIDENCE = ["confirmed a", "confirmed b", "inspected a", "contradicted a", "blocked a", "missing a", "C1", "C2"]
GARBAGE = ["", "  ", "I sign.", "null", "[]", "{}", '{"action": "sign"', '{"action": "block", "action": "sign"}']


class Unruly(Table):
    def __init__(self, seed, seen):
        dice = self.dice = random.Random(seed)
        consensus, size = dice.choice(list(NEEDED)), dice.choice([2, 3, 3, 3, 4, 5])
        debate = {name: dice.randint(0, 2) for name in ("rounds", "converge_rounds", "max_revisions")}
        debate |= {"enabled": dice.random() < 0.85, "consensus": consensus, "max_challenges": dice.choice([2, 30, 30])}
        debate |= {"max_requests": dice.choice([1, 4]), "max_assignments": dice.choice([1, 24, 24])}
        debate["skip_unchanged"] = seed % 2 == 1
        spawn = {"max_agents": dice.choice([1, 4]), "max_depth": dice.randint(1, 2)}
        super().__init__(
            size, dice.random() < 0.3, spec={"debate": debate, "spawn": spawn, "report": dice.random() < 0.2}
        )
        self.seen, self.model = seen, Model(self.spec, seen)
        if debate["enabled"]:
            self.model.needed = NEEDED[consensus][size - 2]
        self.trouble, self.models = dice.choice([0, 0.1, 0.1, 0.4]), dice.choices(list(MODELS), [2, 1, 3, 3, 1], k=99)
        self.put, self.rests_on, self.drafts, self.written, self.refuted = {}, [], 0, False, False

    def served(self, member):
        return self.models[[*self.spec.names, *self.model.parents].index(member)]

    def next_turn(self):
        return self.queue.pop(self.dice.randrange(len(self.queue)))

    def pick(self, likely, others):
        return self.dice.choice(likely if likely and self.dice.random() < 0.85 else others)

    def some_evidence(self):
        known = [each for each in EVIDENCE if each[0] != "C" or each in self.model.claims]
        return sources(*self.dice.sample(known, self.dice.choice([0, 1, 1, 2])))

    def some_challenge(self):
        dice, model = self.dice, self.model
        target = self.pick(list(model.claims), [*self.spec.names, *model.parents, "C99"])
        demand, misleads = dice.choice(["proof", "proof", "counterexample", "clarification"]), dice.random() < 0.3
        return {"target": target, "objection": dice.choice("ab"), "demand": demand, "evidence_misleads": misleads}

    def owed(self, member, side, state):
        return [
            n for n, x in self.model.challenges.items() if (self.model.heir(vars(x)[side]), x.state) == (member, state)
        ]

    def some_response(self, name):
        stance, statement = (
            self.dice.choice(["defend"] * 4 + ["concede", "revise", "revise"]),
            self.dice.choice([*STATEMENTS, ""]),
        )
        return {
            "challenge_id": name,
            "stance": stance,
            "argument": "So.",
            "statement": statement,
            "evidence": self.some_evidence(),
        }

    def some_resolution(self, name):
        return {"challenge_id": name, "outcome": self.dice.choice(["accepted", "rejected"])}

    def some_act(self, member):
        dice, anywhere = self.dice, [*self.model.challenges, "X99"]
        match dice.choice("cccxxxaarrsq" if self.spec.debate.enabled else "cccsq"):
            case "c":
                return forms.MakeClaim(statement=dice.choice(STATEMENTS), evidence=self.some_evidence())
            case "x":
                return forms.Challenge(**self.some_challenge())
            case "a":
                return forms.Respond(**self.some_response(self.pick(self.owed(member, "to", "open"), anywhere)))
            case "r":
                return forms.Resolve(**self.some_resolution(self.pick(self.owed(member, "by", "answered"), anywhere)))
            case "s":
                names = [f"aide{len(self.model.parents) + n}" for n in range(dice.randint(1, 2))]
                return forms.SpawnAgents(agents=[{"role": "aide", "instructions": "Help.", "name": n} for n in names])
        to = dice.choice([*self.spec.names, "Nobody"])
        asked = [forms.AskMember(to=to, question="Why?"), forms.RequestReview(to=to, work="This.")]
        return dice.choice([*asked, forms.Delegate(to=to, title="That", instructions="Do it.")])

    def perform(self, member, terms, act, turn=None):
        before, refusal = len(self.floor.posts), self.model.perform(member, terms, act)
        if refusal is None:
            try:
                super().perform(member, terms, act, turn)
            except Unusable as fault:
                pytest.fail(f"{act!r} of {member} was refused: {fault}")
            return self.compare()
        self.seen[refusal] += 1
        with pytest.raises(Unusable) as refused:
            super().perform(member, terms, act, turn)
        assert len(self.floor.posts) == before
        self.compare()
        raise refused.value

    def compare(self):
        model, floor = self.model, self.floor
        assert {n: (t.state, t.claim) for n, t in floor.threads.items()} == {
            n: (x.state, x.claim) for n, x in model.challenges.items()
        }
        assert {n: case.status for n, case in floor.cases.items()} == {n: model.status(n) for n in model.claims}
        for name, claim in model.claims.items():
            earned, shown = model.grade(name), floor.finding(floor.cases[name]).grade
            doubts = [x for x in claim.doubts if not (x.met and x.claim == name)] * (
                earned in ("confirmed", "inspected")
            )
            inherited = [x for x in doubts if x.first != name]  # these hold only for evidence that it has inherited too
            assert shown in (
                {"asserted"} if len(doubts) > len(inherited) else {earned, "asserted"} if doubts else {earned}
            )

    def answer(self, member, terms, turn):
        self.void, before = False, len(self.floor.posts)
        result = super().answer(member, terms, turn)
        assert bool(result.failure) == self.void, result
        if self.void and terms.move in moves.SINGLE:
            assert len(self.floor.posts) == before
        if member in self.model.parents:
            self.model.gone.add(member)
        return result

    def speak(self, member, terms, turn):
        dice = self.dice
        if terms.move == "position":
            self.put.setdefault(member, []).extend(terms.claims)
        elif terms.move not in moves.SINGLE and member not in self.spec.names[len(self.spec.debaters) :]:
            for _ in range(dice.randint(0, 5)):
                with suppress(Unusable):
                    self.perform(member, terms, self.some_act(member), turn)
        if dice.random() < self.trouble:
            self.void = True
            return dice.choice([None, None, dice.choice(GARBAGE), self.contradiction(member, terms)])
        return self.sense(member, terms)

    def contradiction(self, member, terms):
        both = [{"challenge_id": "X1", "outcome": outcome} for outcome in ("accepted", "rejected")]
        match terms.move:
            case "position" if terms.claims:
                said = agreeable(self, member, terms)
                against = {"claim_id": terms.claims[0].lower(), "stance": "object", "reason": "No."}
                flaws = [{"stances": [*said["stances"], against]}, {"stances": []}, {"resolutions": both}]
                return said | self.dice.choice([*flaws, {"conclusion": " "}, {"objections": ["It is wrong."]}])
            case "cosign":
                flaws = [{"passage": "Yes", "replacement": "No"}, {"new_facts": ["It is."]}, {"action": "maybe"}]
                return {"action": "sign"} | self.dice.choice([*flaws, {"action": "block"}, {"objections": ["No."]}])
            case "vote":
                return {"votes": [{"amendment": self.model.did("amend")[0], "endorse": e} for e in (True, False)]}
            case "challenge":
                return {"summary": "So.", "resolutions": both}
            case "compile" | "outline":
                return {"answer": "Yes [C999]."}
        return {"summary": ""}

    def sense(self, member, terms):
        dice, model, said = self.dice, self.model, agreeable(self, member, terms)
        resolutions = [
            self.some_resolution(name) for name in self.owed(member, "by", "answered") if dice.random() < 0.85
        ]
        match terms.move:
            case "plan":
                names = [str(n) for n in range(min(dice.randint(1, 4), self.spec.debate.max_assignments))]
                parts = [
                    {"id": n, "title": "Look", "instructions": "Look.", "depends_on": dice.sample(names[:k], k // 2)}
                    for k, n in enumerate(names)
                ]
                return said | {"assignments": dice.sample(parts, len(parts))}
            case "review":
                return said | {"verdict": dice.choice(["approve", "revise"])}
            case "answer":
                return said | {"responses": [self.some_response(name) for name in self.owed(member, "to", "open")]}
            case "challenge":
                return said | {"resolutions": resolutions, "challenges": [self.some_challenge() for _ in range(2)]}
            case "position":
                judged = [name for n, name in enumerate(terms.claims) if not n or dice.random() < 0.9]
                stances = [
                    {"claim_id": c, "stance": dice.choice(["endorse"] * 3 + ["object"]), "reason": "So."}
                    for c in judged
                ]
                return said | {"stances": stances, "resolutions": resolutions}
            case "compile" | "outline":
                cited = dice.sample(list(model.claims), min(len(model.claims), 2))
                mended = [f"Mended as {name} asks in {'I' * self.drafts}." for name in model.did("amend")]
                text = " ".join(
                    [f"Draft {'I' * terms.round} says yes.", *mended, *(f"So [{c} confirmed]." for c in cited)]
                )
                sections = [{"heading": "Why", "text": dice.choice(STATEMENTS)}]
                return {"answer": text, "sections": sections, "rests_on": cited[: dice.choice([0, 0, 1])]}
            case "cosign":
                amendment = {
                    "passage": f"Draft {'I' * self.drafts} says",
                    "replacement": f"Mended as {member} asks in {'I' * self.drafts}",
                }
                others = [{"action": "block", "reason": "No."}, {"action": "amend", "reason": "Better.", **amendment}]
                return dice.choices([said, *others], [8, 1, 2])[0]
            case "vote":
                return {"votes": [{"amendment": name, "endorse": dice.random() < 0.6} for name in model.did("amend")]}
        return said

    def concluded(self, member, terms, said, served):
        model = self.model
        match terms.move:
            case "review" if said["verdict"] == "revise" and self.spec.debate.enabled:
                model.add_challenge(member, self.floor.jobs[terms.task].task.by, None, "clarification")
            case "position":
                model.positions.append(MODELS[served])
                model.stances |= {(each["claim_id"], member): each["stance"] for each in said["stances"]}
            case "compile" | "outline":
                self.rests_on, self.written = said["rests_on"], True
            case "cosign":
                model.signatures[member] = said["action"], MODELS[served]
                model.blocks = model.blocks - {member} | ({member} if said["action"] == "block" else set())
            case "vote":
                for vote in said["votes"]:
                    model.votes.setdefault(vote["amendment"], set()).update([member] * vote["endorse"])
        self.compare()

    def closed(self, phase):
        model = self.model
        assert all(job.report for job in self.floor.jobs.values()) or phase.name == "plan"
        if phase.name == "position":
            everyone = phase.round == 1 or not self.spec.debate.skip_unchanged
            assert self.put == dict.fromkeys(self.spec.debaters if everyone else self.put, self.due)
            model.tally()
            for count in self.floor.posts[-1].claims:
                expected = model.agreement[count.claim_id], *model.sides(count.claim_id)
                assert (count.agreement, list(count.endorse), list(count.object)) == expected
        if phase.name in ("compile", "write") and self.written:
            carried = [name for name, voters in model.votes.items() if len(voters | {name}) >= model.needed]
            self.seen["carried"] += len(carried)
            if self.drafts:
                assert carried or model.blocks or model.did("amend") or self.refuted
            self.drafts, self.written, model.signatures, model.votes = self.drafts + 1, False, {}, {}
            self.refuted = any(model.grade(name) == "contradicted" for name in self.rests_on)
        self.put, self.due = {}, model.undecided()
        self.compare()


def check_ending(table):
    model, debate, text = table.model, table.spec.debate, table.text
    signers = model.did("sign")
    two_models = len({model.signatures[name][1] for name in signers} - {None}) >= 2
    blocked = debate.enabled and model.blocks
    wanted = [name for name, voters in model.votes.items() if len(voters | {name}) >= model.needed]
    earned = len(signers) >= model.needed and two_models and not blocked and not table.refuted and not wanted
    assert (table.end.state == "signed") == bool(earned) == text.startswith("# Answer\n")
    if debate.enabled:
        assert bool(table.drafts) <= (len(set(model.positions) - {None}) >= 2)
    if blocked:
        table.seen["blocked"] += 1
        assert text.count("**the block stands**") == len(model.blocks)
    if table.drafts:
        byline, shown, digest = re.search(
            r"(?s)\n>\n> ([^\n]*)\n\n(.*)\n\n## Signatures\n.*?SHA-256 `(\w+)`", text
        ).groups()
        assert shown == table.floor.drafts[-1].text and hashlib.sha256(shown.encode()).hexdigest() == digest
        named = re.match(r"Signed by (.*?\))\.|Nobody signed\.", byline)[1] or ""
        assert sorted(re.findall(r"(\w+) \(", named)) == sorted(signers)
        assert all(name in byline for name in table.spec.debaters)
        assert all(each.sha256 == digest for each in table.floor.signatures if each.round == table.drafts)
    for name in model.claims:
        if model.grade(name) == "contradicted":
            assert model.status(name) != "agreed" and not re.search(rf"\b{name},? \**(confirmed|inspected)", text)
            assert f"- {name}, **contradicted**" in text
            assert not table.drafts or f"**{name} is not established: its check failed**" in text
    assert text.count("**Failed:**") == len(table.failures)


def check_bounds(table):
    debate, phases = table.spec.debate, Counter(phase.name for phase in table.record.phases)
    drafts = 1 + debate.max_revisions * debate.enabled
    assert phases["plan"] == phases["execute"] == 1 and phases["answer"] <= phases["challenge"] <= debate.rounds
    assert phases["position"] <= (1 + debate.converge_rounds) * debate.enabled
    assert phases["vote"] <= phases["cosign"] == table.drafts <= drafts
    assert phases["compile"] + phases["outline"] <= drafts * len(table.spec.debaters)
    assert len(table.floor.helpers) <= table.spec.spawn.max_agents
    assert len(table.floor.of_kind("look")) <= debate.max_looks
    if table.end.state == "signed" and table.model.undecided() and debate.enabled and not debate.skip_unchanged:
        assert phases["position"] == 1 + debate.converge_rounds


def check_replay(table):
    floor = Floor()
    for post in table.floor.posts:
        floor.take(posts.POST.validate_json(post.model_dump_json()))
    assert vars(floor) == vars(table.floor)
    told = {data["claim_id"]: data["status"] for kind, data in table.events if kind.startswith("debate.claim")}
    assert told == {name: case.status for name, case in floor.cases.items()}


def test_seeded_debates_keep_the_rules_and_reach_every_transition_refusal_and_ending():
    seen = Counter()
    for seed in range(100):
        table = Unruly(seed, seen)
        assert len(list(islice(table.steps(), 500))) < 500
        check_ending(table)
        check_bounds(table)
        check_replay(table)
        seen[table.end.state] += 1
    assert set(+seen) == {
        *("open > open", "open > answered", "open > conceded", "answered > conceded", "answered > accepted"),
        *("answered > open", "answered > deadlocked"),
        *("no such target", "withdrawn", "own work", "challenged already", "no challenges left", "no such challenge"),
        *("not its to answer", "not open", "no new wording", "not its to resolve", "not answered", "still planning"),
        *("serving a request", "too deep", "too many helpers", "no requests left", "no such member"),
        *("agreed", "contested", "rejected", "unsettled", "unjudged", "carried", "blocked"),
        *("signed", "unsigned", "no_quorum"),
    }


def test_a_debate_that_is_stopped_anywhere_has_a_deliverable_that_claims_no_agreement():
    stopped = set()
    for seed in range(1000, 1012):
        table = Unruly(seed, Counter())
        for _ in table.steps():
            record, floor = table.record, Floor()
            for post in [*record.floor.posts, *rules.stage(record, None)]:
                floor.take(post)
            waiting = rules.stalled(record) if not table.queue else None
            end = waiting or Finish("cancelled", "It was cancelled.")
            text = deliverable.write(record if waiting else replace(record, floor=floor), end).text
            assert text.startswith("# Unsigned answer\n" if floor.drafts else "# No answer\n")
            assert not floor.drafts or floor.drafts[-1].text in text
            assert all(f"- {name}, **" in text for name in floor.cases)
            stopped |= {table.floor.stage.name, "waiting" if waiting else "cancelled"}
        assert "The record" in rendered(table.text)[0]
    assert stopped == {*moves.SINGLE, "plan", "execute", "answer", "waiting", "cancelled"}
