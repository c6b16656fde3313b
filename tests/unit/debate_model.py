"""The debate's rules, written a second time, for the property tests to hold the real ones to."""

from types import SimpleNamespace

from moot.protocol.debate import forms

# Served names, and which model each really is.
MODELS = {"ada": "A", "gateway/ADA-20270101": "A", "bob": "B", "cy:latest": "C", None: None}
# How many of 2, 3, 4 and 5 debaters must agree.
NEEDED = {2 / 3: (2, 2, 3, 4), 0.67: (2, 2, 3, 4), "3/4": (2, 3, 3, 4), 1: (2, 3, 4, 5), 0.5001: (2, 2, 3, 3)}
LIVE = ("open", "answered")


class Model:
    """Each act gives the name of the rule that refuses it, or else takes effect."""

    def __init__(self, spec, seen):
        self.spec, self.seen = spec, seen
        self.claims, self.challenges, self.parents, self.gone = {}, {}, {}, set()
        self.used = self.requests = 0
        self.stances, self.agreement, self.positions = {}, {}, []
        self.signatures, self.blocks, self.votes = {}, set(), {}  # the first and last are for the latest draft
        size = len(spec.debaters)
        self.needed = size // 2 + 1

    def heir(self, member):
        return self.heir(self.parents[member]) if member in self.gone else member

    def against(self, claim):
        return [each for each in self.challenges.values() if each.claim == claim]

    def move(self, challenge, state):
        self.seen[f"{challenge.state} > {state}"] += 1
        challenge.state = state

    def add_claim(self, by, statement, evidence=(), doubts=()):
        name = f"C{len(self.claims) + 1}"
        self.claims[name] = SimpleNamespace(by=by, says=statement, evidence=set(evidence), out=None, doubts=[*doubts])
        return name

    def add_challenge(self, by, to, claim, demand, objection=None):
        made = SimpleNamespace(by=by, to=to, claim=claim, first=claim, demand=demand, objection=objection)
        vars(made).update(state="open", rejected=0, met=False)
        self.challenges[f"X{len(self.challenges) + 1}"] = made
        self.used += by != "Moot"
        return made

    def grade(self, name):
        claim = self.claims[name]
        own = next((g for g in ("contradicted", "confirmed", "inspected", "blocked") if self.has(claim, g)), "asserted")
        twins = [each for each in self.claims.values() if each.says == claim.says]
        return "contradicted" if own != "confirmed" and any(self.has(t, "contradicted") for t in twins) else own

    def has(self, claim, grade):
        return any(each.startswith(grade) for each in claim.evidence)

    def proves(self, source, about):
        if cited := self.claims.get(source):
            backed = self.has(cited, "confirmed") or self.has(cited, "inspected")
            return backed and source != about and not cited.out and self.grade(source) != "contradicted"
        return source.startswith(("confirmed", "inspected"))

    def status(self, name):
        against = self.against(name)
        if self.claims[name].out or self.agreement.get(name) in ("agreed", "contested", "rejected"):
            return self.claims[name].out or self.agreement[name]
        if any(each.rejected and each.state != "accepted" for each in against):
            return "disputed"
        return "supported" if against and all(each.met for each in against) else "open"

    def make_claim(self, by, act):
        evidence = {each.source for each in act.evidence}
        if not any((c.by, c.says) == (by, act.statement) and evidence <= c.evidence for c in self.claims.values()):
            self.add_claim(by, act.statement, evidence)

    def challenge(self, by, act):
        claim = self.claims.get(act.target)
        to, name = (claim.by, act.target) if claim else (act.target, None)
        own = [each for each in self.against(name) if (each.by, each.state in LIVE) == (by, True)]
        if not claim and to not in (*self.spec.debaters, *self.parents):
            return "no such target"
        if claim and claim.out:
            return "withdrawn"
        if self.heir(to) == by:
            return "own work"
        if any(claim or (each.to, each.objection) == (to, act.objection) for each in own):
            return "challenged already"
        if self.used >= self.spec.debate.max_challenges:
            return "no challenges left"
        made = self.add_challenge(by, to, name, act.demand, act.objection)
        if claim and act.evidence_misleads:
            claim.doubts.append(made)
        return None

    def respond(self, by, act):
        if not (raised := self.challenges.get(act.challenge_id)):
            return "no such challenge"
        if self.heir(raised.to) != by:
            return "not its to answer"
        if raised.state != "open":
            return "not open"
        claim, evidence = self.claims.get(raised.claim), {each.source for each in act.evidence}
        live = [each for each in self.against(raised.claim) if each.state in LIVE] if claim else [raised]
        if act.stance == "concede":
            for each in live:
                self.move(each, "conceded")
            if claim:
                claim.out = "conceded"
            return None
        if act.stance == "revise" and claim and not (act.statement == claim.says and raised.claim != raised.first):
            if act.statement in ("", claim.says):
                return "no new wording"
            claim.out, name = (
                "revised",
                self.add_claim(by, act.statement, doubts=[d for d in claim.doubts if not d.met]),
            )
            claim = self.claims[name]
            for each in live:
                each.claim = name
        proven = any(self.proves(each, raised.claim) for each in evidence)
        self.move(raised, "open" if (act.stance, raised.demand, proven) == ("defend", "proof", False) else "answered")
        raised.answerer = by
        if claim:
            claim.evidence |= evidence
        return None

    def resolve(self, by, act):
        if not (raised := self.challenges.get(act.challenge_id)):
            return "no such challenge"
        if self.heir(raised.by) != by:
            return "not its to resolve"
        if raised.state != "answered":
            return "not answered"
        raised.rejected += act.outcome == "rejected"
        raised.met = act.outcome == "accepted" and raised.answerer != by
        self.move(raised, "accepted" if act.outcome == "accepted" else "open" if raised.rejected == 1 else "deadlocked")
        return None

    def may_ask(self, terms):
        if terms.move == "plan":
            return "still planning"
        return "serving a request" if terms.move in ("question", "review", "delegation") else None

    def spawn(self, by, terms, act):
        depth, member = 1, by
        while member := self.parents.get(member):
            depth += 1
        if refusal := self.may_ask(terms):
            return refusal
        if depth > self.spec.spawn.max_depth:
            return "too deep"
        if len(self.parents) + len(act.agents) > self.spec.spawn.max_agents:
            return "too many helpers"
        self.parents |= {agent.name: by for agent in act.agents}
        return None

    def request(self, by, terms, act):
        if refusal := self.may_ask(terms):
            return refusal
        if self.requests >= self.spec.debate.max_requests:
            return "no requests left"
        if act.to == by or act.to not in (self.spec.debaters if isinstance(act, forms.Delegate) else self.spec.names):
            return "no such member"
        self.requests += 1
        return None

    def perform(self, by, terms, act):
        match act:
            case forms.MakeClaim():
                return self.make_claim(by, act)
            case forms.Challenge():
                return self.challenge(by, act)
            case forms.Respond():
                return self.respond(by, act)
            case forms.Resolve():
                return self.resolve(by, act)
            case forms.SpawnAgents():
                return self.spawn(by, terms, act)
        return self.request(by, terms, act)

    def undecided(self):
        decided = {name for name, agreement in self.agreement.items() if agreement in ("agreed", "rejected")}
        return [name for name, claim in self.claims.items() if not claim.out and name not in decided]

    def sides(self, name):
        return [[m for m in self.spec.debaters if self.stances.get((name, m)) == s] for s in ("endorse", "object")]

    def tally(self):
        for name, claim in self.claims.items():
            yes, no = map(len, self.sides(name))
            if claim.out or self.grade(name) == "contradicted" or no > len(self.spec.debaters) / 2:
                self.agreement[name] = "rejected"
            elif yes >= self.needed:
                self.agreement[name] = "contested" if any(x.state in LIVE for x in self.against(name)) else "agreed"
            else:
                self.agreement[name] = "contested" if yes and no else "unsettled" if yes + no else "unjudged"
            self.seen[self.agreement[name]] += 1

    def did(self, action):
        return [name for name, (done, _) in self.signatures.items() if done == action]
