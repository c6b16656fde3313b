"""A planning council's turn: it ends in one answer, whose claims are graded before the barrier lifts."""

from moot.engine.runtime import Locked
from moot.protocol import answer
from moot.protocol.answer import Answer, Check, Claim, Part
from moot.protocol.grades import Finding
from moot.store import journal as stored
from moot.text import one_line
from moot_workers.evidence import rerun
from moot_workers.turn.journal import Parked
from moot_workers.turn.manner import Manner
from moot_workers.turn.steps import Step


class Planning(Manner):
    form = Answer

    def read(self, text: str) -> Answer:
        return answer.parse(text, frozenset(self.lease.summons.prompt.claims), self.journal.written)

    def conclude(self, given: Part, steps: list[Step]) -> Part | Parked | None:
        assert isinstance(given, Answer)
        refused = self.refusals(claim.check for claim in given.claims if claim.check)
        if isinstance(refused, Parked):
            return refused
        for position, claim in enumerate(given.claims):
            if self.commands.worker.stopping.is_set():
                return None
            if position not in self.journal.graded:
                self._grade(position, claim, refused.get(claim.check) if claim.check else None)
        return given

    def _grade(self, position: int, claim: Claim, refusal: Finding | None) -> None:
        if claim.check and not (refusal or self.lease.summons.sandbox.read_only):
            self.journal.tell_human("check.started", command=one_line(claim.check.command, 200))
            self.journal.flush()
        finding = refusal or rerun.grade(claim, self.commands)

        def record(locked: Locked) -> None:
            stored.add_claim(locked.sql, self.lease.turn_id, position, claim, finding)

        self.journal.queue(record)

    def own_check(self, claim_id: str) -> Check | None:
        if claim_id not in self.lease.summons.prompt.claims:
            return None
        with self.journal.runtime.database.begin() as sql:
            claim = stored.claim(sql, *self.lease.summons.prompt.claims[claim_id])
        return claim.check if claim else None
