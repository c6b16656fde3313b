"""The debate's rules, case by case."""

import cProfile
import pstats

import pytest

from moot.protocol.answer import Unusable
from moot.protocol.debate import argument, deliverable, forms, moves, posts, tally, work, writing
from moot.protocol.record import Finish, Terms
from moot.spec import HUMAN
from tests.unit.debate_table import Table, endorsing, sources

WORKING = Terms(move="assignment", round=1, heard=0)
BLOCK = {"action": "block", "reason": "It misstates the risk."}


def claiming(*statements, evidence=()):
    return {"summary": "Done.", "claims": [{"statement": s, "evidence": sources(*evidence)} for s in statements]}


def by_round(*answers):
    return lambda terms: answers[min(terms.round, len(answers)) - 1]


class Ledger(Table):
    """Alder has claimed C1, and Birch has challenged it in X1."""

    def __init__(self, *evidence, misleads=False, **more):
        super().__init__(**more)
        self.post([posts.Stage(name="execute", round=1, phase=2)])
        self.claim("It is safe.", *evidence)
        self.challenge("Birch", evidence_misleads=misleads)

    def claim(self, statement, *evidence):
        return self.perform("Alder", WORKING, forms.MakeClaim(statement=statement, evidence=sources(*evidence)))

    def challenge(self, by, target="C1", objection="Show it.", **more):
        self.perform(by, WORKING, forms.Challenge(target=target, objection=objection, demand="proof", **more))

    def respond(self, stance, *evidence, to="X1", statement=""):
        act = forms.Respond(
            challenge_id=to, stance=stance, argument="So.", evidence=sources(*evidence), statement=statement
        )
        self.perform("Alder", WORKING, act)

    def resolve(self, outcome):
        self.perform("Birch", WORKING, forms.Resolve(challenge_id="X1", outcome=outcome))

    @property
    def grades(self):
        return [claim.grade for claim in deliverable.claims(self.record).values()]


@pytest.mark.parametrize("consensus", [2 / 3, 0.67, 0.667, "2/3"])
def test_two_of_three_pass_and_one_of_three_does_not(consensus):
    given = {"spec": {"debate": {"consensus": consensus}}, "assignment": claiming("It is safe.")}
    two = Table(**given, position_Cedar=None, cosign_Cedar=None).play()
    assert (two.floor.cases["C1"].status, two.end.state) == ("agreed", "signed")
    assert "endorsed by 2 of 3" in two.text and "Cedar (model-Cedar) gave no usable answer" in two.text
    one = Table(
        **given, position_Cedar=None, position_Birch=lambda t: endorsing(t, ["C1"]), cosign_Birch="", cosign_Cedar=None
    ).play()
    assert one.floor.cases["C1"].status == "contested" and one.end.state != "signed"


def test_a_tie_never_passes():
    assert tally.needed(Table(4, spec={"debate": {"consensus": 0.5001}}).spec) == 3


def test_every_claim_is_put_to_every_debater_in_batches():
    table = Table(assignment=lambda t: claiming(*(f"Part {n} is safe." for n in range(40))), answer=None)
    table.lines["plan"] = {
        **claiming(*(f"Side {n} is safe." for n in range(5))),
        "assignments": [{"id": "a", "title": "A", "instructions": "Do."}],
    }
    table.play()
    assert [len(case.count.endorse) for case in table.floor.cases.values()] == [3] * 45


def test_an_objection_to_a_claim_that_was_agreed_counts_though_nobody_asked():
    def second_thoughts(terms):
        said = endorsing(terms, ["C2"])
        said["stances"] += [{"claim_id": "C1", "stance": "object", "reason": "I was wrong."}] * (terms.round == 2)
        return said

    table = Table(2, assignment=claiming("It is safe.", "It is fast."), position_Birch=second_thoughts)
    table.lines["position_Birch"] = lambda terms: second_thoughts(terms) if terms.round < 3 else None
    assert table.play().floor.cases["C1"].status == "contested" and "Birch objects: I was wrong." in table.text
    assert "Alder endorses it: " in table.text


def test_a_signature_does_not_pass_to_the_next_draft_and_a_block_does():
    sign = {"action": "sign"}
    table = Table(
        cosign_Alder=by_round(sign, None), cosign_Birch=by_round(sign, None), cosign_Cedar=by_round(BLOCK, sign)
    ).play()
    assert table.floor.drafts[0].text == table.floor.drafts[1].text
    assert table.end.state != "signed" and "Signed by Cedar (model-Cedar)." in table.text
    table = Table(cosign_Cedar=by_round(BLOCK, None)).play()
    assert table.end.state == "unsigned" and "**the block stands**" in table.text


def test_a_signature_on_another_text_does_not_count():
    table = Table().play()
    table.post([table.floor.signatures[0].model_copy(update={"sha256": "0" * 64})])
    assert [each.by for each in tally.signing(table.record).of("sign")] == ["Birch", "Cedar"]


@pytest.mark.parametrize(
    ("passage", "replacement", "revision", "applied"),
    [
        ("It is unsafe and slow", "It is unsafe", "It is unsafe and slow.", False),
        ("It is unsafe and slow", "It is unsafe", "It is unsafe.", True),
        ("unsafe", "safe", "It is unsafe and slow.", False),
        ("unsafe", "safe", "It is safe and slow.", True),
        ("slow", "slow at night", "It is unsafe and slow.", False),
        ("slow", "slow at night", "It is unsafe and slow at night.", True),
        ("and slow", "", "It is unsafe and slow.", False),
        ("and slow", "", "It is unsafe.", True),
    ],
)
def test_a_carried_amendment_must_be_applied(passage, replacement, revision, applied):
    amend = {"action": "amend", "reason": "Truer.", "passage": passage, "replacement": replacement}
    drafts = by_round({"answer": "It is unsafe and slow."}, {"answer": revision})
    table = Table(compile=drafts, cosign_Cedar=by_round(amend, {"action": "sign"})).play()
    assert table.end.state == ("signed" if applied else "unsigned") and "(carried, with 3 of 3)" in table.text


def test_a_passage_may_be_copied_with_moots_marks_and_a_last_amendment_is_not_called_outvoted():
    passage = "It is safe [**C1 contradicted: its check failed**]."
    table = Table(
        spec={"debate": {"max_revisions": 0}},
        assignment=claiming("It is safe.", evidence=["contradicted a"]),
        compile={"answer": "It is safe [C1]."},
        cosign_Cedar={"action": "amend", "reason": "It is not.", "passage": passage, "replacement": "It is not."},
    ).play()
    assert passage in table.floor.drafts[0].text and not table.failures and "(not put to a vote)" in table.text


def test_rewording_does_not_restore_a_grade_that_a_challenge_lowered():
    ledger = Ledger("confirmed a", misleads=True)
    assert ledger.grades == ["asserted"]
    ledger.respond("revise", "confirmed a", statement="It is really safe.")
    assert ledger.grades == ["asserted", "asserted"]
    ledger.resolve("accepted")
    assert ledger.grades == ["asserted", "confirmed"]
    ledger = Ledger("confirmed a", misleads=True)
    ledger.respond("revise", "confirmed b", statement="It is really safe.")
    assert ledger.grades == ["asserted", "confirmed"]


def test_a_check_that_fails_in_a_second_answer_to_one_rewording_counts():
    ledger = Ledger()
    ledger.challenge("Cedar")
    ledger.respond("revise", statement="It is mostly safe.")
    ledger.respond("revise", "contradicted a", to="X2", statement="It is mostly safe.")
    assert ledger.grades == ["asserted", "contradicted"]


def test_a_failed_check_is_shown_even_if_it_backs_no_claim():
    ledger = Ledger()
    ledger.challenge("Birch", "Alder")
    ledger.respond("defend", "contradicted a", to="X2")
    ledger.finish(Finish("cancelled", "Stopped."))
    assert "Check `run contradicted a`, predicting exit 0; it gave exit 1" in ledger.text


def test_only_a_true_repeat_is_dropped_from_an_answer_unseen():
    ledger = Ledger()
    ledger.respond("defend", "inspected a")

    def shown(do):
        with pytest.raises(Unusable) as refusal:
            do()
        return moves.worth_showing(forms.PostNote(text="any act"), refusal.value)

    assert not shown(lambda: ledger.respond("defend", "inspected a"))
    assert not shown(lambda: ledger.challenge("Birch"))
    assert shown(lambda: ledger.respond("concede"))
    assert shown(lambda: ledger.respond("defend", "contradicted a"))
    assert shown(lambda: ledger.challenge("Birch", objection="And another thing."))
    ledger.resolve("accepted")
    assert not shown(lambda: ledger.resolve("accepted"))
    assert shown(lambda: ledger.resolve("rejected"))


def test_a_member_that_closes_its_own_helpers_challenge_has_not_met_it():
    ledger = Ledger()
    ledger.perform("Alder", WORKING, forms.SpawnAgents(agents=[{"role": "aide", "instructions": "Help."}]))
    ledger.challenge("aide")
    ledger.post([posts.Report(by="aide", task="T1", summary="Done.")])
    ledger.respond("defend", "inspected a", to="X2")
    ledger.perform("Alder", WORKING, forms.Resolve(challenge_id="X2", outcome="accepted"))
    ledger.finish(Finish("cancelled", "Stopped."))
    assert "aide's challenge X2 to C1 was not met" in ledger.text and "(X2, closed by the member" in ledger.text


@pytest.mark.parametrize(
    ("plan", "fault"),
    [
        ([{"id": "a", "depends_on": ["B"]}, {"id": "b", "depends_on": ["a"]}], "cycle"),
        ([{"id": "a", "depends_on": ["a"]}], "cycle"),
        ([{"id": "a", "depends_on": ["z"]}], "not an assignment"),
        ([{"id": "a"}, {"id": "A"}], "same id"),
        ([{"id": "a", "assignee": "Nobody"}], "not a debater"),
        ([{"id": "a", "assignee": "Dogwood"}], "not a debater"),
        ([{"id": str(n)} for n in range(25)], "24 assignments at most"),
        ([], "no assignment"),
    ],
)
def test_a_plan_that_cannot_be_carried_out_is_refused_whole(plan, fault):
    table = Table(
        3, 1, plan={"summary": "So.", "assignments": [{"title": "T", "instructions": "Do.", **a} for a in plan]}
    )
    assert fault in table.play().failures[0]
    assert [job.task.title for job in table.floor.of_kind("assignment")] == ["The whole question"] * 3


def test_a_chair_that_made_no_plan_can_still_answer_when_the_fallback_exceeds_the_limit():
    assert Table(spec={"debate": {"max_assignments": 1}}, plan=None).play().failures == ["it was down"]


def test_work_is_spread_and_starts_once_what_it_needs_has_ended_in_any_way():
    ledger = Ledger()
    steps = [forms.Assignment(id=n, title=n, instructions="Do.", depends_on=needs) for n, *needs in ("ca", "a", "b")]
    made = ledger.post(work.assign(ledger.record, "Alder", steps))
    assert [(task.title, task.to) for task in made] == [("a", "Alder"), ("b", "Birch"), ("c", "Cedar")]
    assert [job.task.title for job in work.ready(ledger.floor)] == ["a", "b"]
    ledger.post([posts.Report(task="T1", status="failed", summary="No.")])
    assert [job.task.title for job in work.ready(ledger.floor)] == ["b", "c"]


def test_a_helper_gets_no_tool_that_its_parent_lacks_and_a_sub_council_needs_two_models():
    ledger = Ledger()

    def spawn(by, **agent):
        return ledger.perform(
            by, WORKING, forms.SpawnAgents(agents=[{"role": "Moot", "instructions": "Go.", **agent}])
        )[0]

    first = spawn("Alder", tools=["spawn_agents"])
    assert first.to == "Moot-2" and set(spawn(first.to).helper.tools) <= {"spawn_agents", "recall"}
    for by, tool in ((first.to, "make_claim"), ("Alder", "add_step")):
        with pytest.raises(Unusable, match="not a tool that you can pass on"):
            spawn(by, tools=[tool])
    with pytest.raises(Unusable, match="2 distinct models"):
        ledger.perform("Alder", WORKING, forms.ConveneCouncil(question="Why?", members=["Birch"]))
    ledger.perform("Alder", WORKING, forms.ConveneCouncil(question="Why?"))
    with pytest.raises(Unusable, match="used its 1 sub-council"):
        ledger.perform("Alder", WORKING, forms.ConveneCouncil(question="Why?"))


def test_at_the_limit_of_claims_a_revision_is_refused_and_changes_nothing():
    ledger = Ledger()
    for n in range(argument.MAX_CLAIMS - 1):
        ledger.claim(f"Part {n} is safe.")
    with pytest.raises(Unusable, match="1,000 claims"):
        ledger.respond("revise", statement="It is mostly safe.")
    assert ledger.floor.threads["X1"].state == ledger.floor.cases["C1"].status == "open"


def test_the_humans_guidance_does_not_name_the_advocate_in_the_deliverable():
    table = Table()
    table.post(
        [
            posts.Note(
                form="guidance", id="N1", by=HUMAN, to="Birch", text="Mind the cost. You are the devil's advocate."
            )
        ]
    )
    assert "Mind the cost." in table.play().text and "advocate" not in table.text


def crowded(size):
    """That many claims and challenges, and a text that restates every claim."""
    ledger = Ledger(spec={"debate": {"max_challenges": 1000}})
    statements = [f"Part number {n} of the system is safe." for n in range(2, size + 1)]
    for n, statement in enumerate(statements, 2):
        ledger.claim(statement, ["confirmed a", "contradicted a", "inspected a"][n % 3])
        ledger.challenge("Birch", f"C{n}")
        ledger.respond("defend", "inspected b", to=f"X{n}")
    for member in ledger.spec.debaters:
        terms = Terms(move="position", round=1, heard=0, claims=tuple(ledger.floor.cases))
        ledger.post(moves.conclude(ledger.record, member, terms, forms.Position(**endorsing(terms)), member))
    ledger.post([tally.count(ledger.record)])
    sections = [posts.Section(heading="All", text="\n".join(f"- {each}" for each in statements))]
    ledger.post([posts.Manuscript(by="Alder", round=1, answer="Yes.", sections=sections)])
    ledger.post(writing.challenged(ledger.floor, writing.new_facts(ledger.record)))
    ledger.post([posts.Draft(round=1, text=deliverable.draft(ledger.record), sha256="")])
    ledger.finish(Finish("unsigned", "Nobody signed."))


def test_ten_times_the_claims_and_challenges_take_ten_times_the_calls():
    def calls(size):
        with cProfile.Profile() as profile:
            crowded(size)
        return pstats.Stats(profile).total_calls

    crowded(2)  # compiles the templates
    assert calls(1000) < 11 * calls(100)


def test_a_vote_for_one_amendment_does_not_carry_its_authors_next():
    amend = {"action": "amend", "reason": "Truer.", "passage": "Yes", "replacement": "Yes indeed"}
    table = Table(
        compile=by_round({"answer": "Yes."}, {"answer": "Yes indeed."}),
        cosign_Cedar=amend,
        vote=lambda terms: {"votes": [{"amendment": "Cedar", "endorse": terms.round == 1}]},
    ).play()
    assert (len(table.floor.drafts), table.end.state) == (2, "signed") and "(not carried, with 1 of 3)" in table.text


def test_a_question_that_went_unanswered_is_listed_without_its_words():
    ledger = Ledger()
    ledger.perform("Alder", WORKING, forms.AskMember(to="Birch", question="Between us?"))
    ledger.finish(Finish("cancelled", "Stopped."))
    assert "**Not done:** a question for Alder (Birch)" in ledger.text and "Between us" not in ledger.text
