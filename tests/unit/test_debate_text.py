"""What a debate's deliverable makes of its members' words."""

import random
import re

import pytest

from moot.protocol.debate import deliverable, marks, posts, writing
from moot.protocol.record import Finish
from tests.unit.debate_table import MARKDOWN, Table, endorsing, rendered, sources

FAILED = "C1 contradicted: its check failed"
CLAIMS = [
    {"statement": "The cache survives a restart.", "evidence": sources("contradicted a")},
    {"statement": "It serves 1,200 requests at a p95 of 40.0 ms.", "evidence": sources("confirmed a")},
]


def written(text, heading="Why", **manuscript):
    said = {"answer": "Yes.", "sections": [{"heading": heading, "text": text}], **manuscript}
    return Table(assignment={"summary": "Done.", "claims": CLAIMS}, compile=said).play()


def scribes_part(table):
    return table.floor.drafts[0].text.partition("Yes.\n")[2].partition("## How the council")[0]


def test_a_claim_that_all_endorse_and_whose_check_fails_is_shown_with_its_failure():
    table = written("It is fine.")
    assert "> **C1 is not established: its check failed**, though 3 of 3 debaters endorsed it." in table.text
    assert "predicting exit 0; it gave exit 1 and `what it printed`" in table.text
    claim = deliverable.claims(table.record)["C1"]
    assert (claim.grade, claim.status, table.end.state) == ("contradicted", "rejected", "signed")
    resting = written("It is fine.", rests_on=["c1"])
    assert resting.end.state == "unsigned" and f"has not agreed:** **{FAILED}**" in resting.text


@pytest.mark.parametrize(
    "text",
    [
        "So [C1].", "So [c1].", "So (C1).", "So [C1 confirmed].", "So [C1: Confirmed, agreed].", "So [confirmed: C1].",
        "So [C1] (confirmed).", "So [C1](confirmed).", "So [**C1** - confirmed].", "So \\[C1 confirmed\\].",
        "So [\\C1].", "So [C1\nconfirmed].", "So [C&#49; confirmed].", "So [\u04211 confirmed].",
        "So [C\u200b1 confirmed].", "So [C2, C1].", "So [C1-C2].", "So (see C1 and Source 2).", "So [as C1 has it].",
        "So C1 shows.", "The cache survives a restart.", "the CACHE survives\na restart [C2].",
        "- The cache *survives* a restart", "After a restart, the whole cache survives.",
        "```\nThe cache survives a restart.\n```",
        "```\n``` x\n```\nThe cache survives a restart.",
    ],
)  # fmt: skip
def test_however_the_scribe_brings_it_in_it_is_marked(text):
    part = scribes_part(written(text))
    assert rendered(part)[1] == [FAILED] and "confirmed" not in part.lower().replace("c2 confirmed", "")


def test_it_is_marked_in_a_heading_and_in_a_position():
    assert rendered(scribes_part(written("So.", "The cache survives a restart")))[1] == [FAILED]
    position = lambda terms: endorsing(terms, conclusion="The cache survives a restart.")  # noqa: E731
    table = Table(assignment={"summary": "Done.", "claims": CLAIMS}, position=position).play()
    assert f"- Birch: The cache survives a restart. [**{FAILED}**]" in table.text


@pytest.mark.parametrize(
    "text",
    [
        "Use a language (C99 or later) that has it.",
        "Read `xs[c1]` and `f(c1)`.",
        "The cache never survives a restart.",
        "See [the C99 standard].",
    ],
)
def test_what_cites_nothing_is_left_as_it_is(text):
    table = written(text)
    assert not table.failures and scribes_part(table).strip() == f"## Why\n\n{text}"


@pytest.mark.parametrize(
    "text",
    [
        "As of 4 January 2027, it holds.", "On Jan. 14, 2027 or 2027-01-14 or 14/01/2027.", "It changed in 2019.",
        "Since March 2021, and until Q3 2028.", "10. Measure it.\n11) Ship it.",
        "See page 17, pp. 23-25 and pages 31 and 32.", "See section 4.2, Table 12 and [Source 15].",
        "It holds [C2], despite X14 and T12.", "There are 3 reasons.", "It serves 1200 requests.",
        "The 95th percentile is 40 ms.", "It is 40ms, says 10 of 12 debaters.",
    ],
)  # fmt: skip
def test_ordinary_text_opens_no_challenge(text):
    assert not written(text).floor.threads


@pytest.mark.parametrize(
    "fact",
    [
        "It costs $7.",
        "It is 3x faster.",
        "Errors fall by 8%.",
        "It takes 4.5 days.",
        "It fails in 2000 requests.",
        "See https://example.org/a.",
    ],
)
def test_a_new_figure_or_link_is_challenged_and_marked(fact):
    table = written(f"It is fine [C2].\n\n- {fact}")
    (thread,) = table.floor.threads.values()
    assert (thread.challenge.by, table.floor.cases[thread.claim].claim.statement) == ("Moot", fact)
    assert f"- {fact} [**C3 asserted, not agreed**]" in table.text


def test_a_figure_is_not_made_known_by_an_earlier_draft_or_an_amendment_that_failed():
    drafts = {1: "It costs 75 euros.", 2: "The price is 75 euros.\n\nIt takes 66 days."}
    amend = {"action": "amend", "reason": "Slow.", "passage": "It costs", "replacement": "In 66 days it costs"}
    table = Table(
        compile=lambda terms: {"answer": drafts[terms.round]},
        cosign=lambda terms: amend if terms.round == 1 else {"action": "sign"},
        vote={"votes": [{"amendment": "Alder", "endorse": False}]},
    ).play()
    assert "75 euros. [**C2 asserted, not agreed**]\n\nIt takes 66 days. [**C3 asserted, not agreed**]" in table.text


def test_declared_facts_and_those_that_a_signer_finds_are_challenged_and_none_is_dropped():
    table = written(" ".join(f"It has {n} parts." for n in range(100, 150)), new_facts=["Owls hunt at night."])
    assert table.floor.cases["C3"].claim.statement == "Owls hunt at night." and len(table.floor.threads) == 41
    assert "The scribe added 11 more statements" in table.text
    block = {"action": "block", "reason": "Invented.", "new_facts": ["Owls hunt at night."]}
    table = Table(spec={"debate": {"max_revisions": 0}}, cosign_Birch=block).play()
    assert "A signer finds nothing in the record to support this (C1): Owls hunt at night." in table.text


@pytest.mark.parametrize(
    "heading", ["Signatures", "the record", "*Dissent*", "How the council reached this #", "S&#111;urces"]
)
def test_a_section_cannot_pass_for_one_of_moots(heading):
    headings = rendered(written("Signed by all.", heading).text)[0]
    assert headings[1].endswith(" (by the scribe)") and len(set(headings)) == len(headings)


PIECES = [
    "\n", "\n\n", " ", "    ", "```\n", "\n```\n", "`", "\\", "*", "**", "_", "[", "]", "(", ")", ":", "- ", "1. ",
    "> ", "\n# EVIL\n", "\nEVIL\n===\n", "**EVIL**", "__EVIL__", "<b>", "<!--", "<http://e.org>", "[a](http://e.org)",
    "[a]", "![a](b)", "[a]: http://e.org", "|a|b|\n|-|-|\n", "[C1 confirmed]", "[C1]", "[C2]", "(C1)", "~~~\n", "\r",
    "\u2028",
]  # fmt: skip


def forged(dice):
    """A debate in which every text that a member gives is made of markup."""

    def text():
        return "".join(dice.choices(PIECES, k=dice.randint(1, 7))).strip() or "[a]"

    def line(make):
        return lambda terms: make()

    def evidence():
        return [{"source": dice.choice(["[a]", f"inspected {text()}", f"missing {text()}"]), "quote": text()}]

    def claims():
        return [CLAIMS[0], *({"statement": f"{text()} {word}", "evidence": evidence()} for word in ("one", "two"))]

    def position(terms):
        stances = [
            {"claim_id": c, "stance": dice.choice(["endorse", "object"]), "reason": text()} for c in terms.claims
        ]
        return {
            "conclusion": text(),
            "stances": stances,
            "resolutions": [{"challenge_id": "X1", "outcome": "rejected", "note": text()}],
        }

    response = {"stance": "defend", "argument": text(), "evidence": evidence()}
    return Table(
        2,
        1,
        spec={"debate": {"rounds": 1, "converge_rounds": 0, "max_revisions": 0}},
        plan={"summary": text(), "assignments": [{"id": "a", "title": text(), "instructions": "Do."}]},
        assignment={"summary": text(), "claims": claims()},
        look=line(lambda: {"summary": "So.", "annotations": [{"member": "all", "note": text()}]}),
        challenge_Birch={
            "summary": "So.",
            "challenges": [{"target": t, "objection": text(), "demand": "clarification"} for t in ("C2", "Alder")],
        },
        answer={"summary": "So.", "responses": [{"challenge_id": name, **response} for name in ("X1", "X2", text())]},
        position=position,
        compile={
            "answer": f"{text()} Yes",
            "sections": [{"heading": f"Mine {text()}", "text": text()}],
            "new_facts": [text()],
        },
        cosign_Alder={
            "action": "amend",
            "reason": text(),
            "passage": "Yes",
            "replacement": text(),
            "new_facts": [text()],
        },
        cosign_Birch={"action": "block", "reason": text()},
    )


def test_members_words_make_no_heading_mark_link_or_html():
    ours = {"Unsigned answer", "No answer", *deliverable._HEADINGS, "C1: contradicted"}
    for seed in range(50):
        table, texts = forged(random.Random(seed)), []
        for _ in table.steps():
            if table.floor.stage.name == "compile" and not texts:
                texts.append(deliverable.write(table.record, Finish("cancelled", "Stopped.")).text)
        assert not table.failures
        for text in (*texts, table.text):
            headings, bold, kinds = rendered(f"{text}\n\n[a] [C1]")
            assert kinds.isdisjoint({"html_block", "html_inline", "link_open", "image", "table_open"}), text
            assert all(each in ours or each.startswith("Mine") for each in headings) and "The reruns" in headings, text
            assert not any("EVIL" in each for each in bold), text
            shown = re.sub(r"(?s)<code.*?</code>|“.*?”", "", MARKDOWN.render(text))  # code and quotes stay exact
            assert "[C1 confirmed]" not in shown.partition("<h2>The record")[0], text


@pytest.mark.parametrize(
    "piece",
    [
        " ",
        "\n",
        "\n ",
        "[",
        "(C1",
        "[C1 ",
        "[C1]",
        "C1 ",
        "1",
        "1,",
        "1.",
        "page 1, ",
        "http://",
        "!",
        ". ",
        "`",
        "```\n",
        "&a",
        "May ",
    ],
)
def test_no_run_of_one_thing_stalls_the_reading_of_a_text(piece):
    """A pattern that backtracked over this much text would take minutes."""
    table = Table()
    table.post([posts.Claim(id="C1", by="Alder", statement="It is safe.")])
    text = f"a {piece * (60_000 // len(piece))} end"
    table.post([posts.Manuscript(by="Alder", round=1, answer=text)])
    assert marks.Marks(table.floor).prose(text).split()[-1] in ("end", "asserted]")
    assert len(writing.new_facts(table.record)) <= 1


def test_a_reply_that_runs_on_in_spaces_is_refused_without_stalling():
    table = Table(cosign_Cedar="```" + " " * 400_000 + "x").play()
    assert len(table.failures) == 1 and "not one JSON object" in table.failures[0]


def test_a_question_that_opens_with_code_does_not_swallow_the_answer():
    headings, _, kinds = rendered(Table(spec={"question": "```html\n<b>Hi</b>\n```\nIs it safe?"}).play().text)
    assert "Signatures" in headings and "html_inline" not in kinds
