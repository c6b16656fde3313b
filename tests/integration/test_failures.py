"""The ways that councils fail their users, each with what Moot does instead."""

import json
import threading
import time

import pytest

from moot.errors import BadInput
from moot_services.standin import Say
from tests.support.scripts import agreeable, answer, check, objection, until_hung_up
from tests.support.stack import PAIR, TRIO, write

ONE_ROUND = {"rounds": {"max": 1}}


def failures(campaign, name):
    return next(member.failures for member in campaign.members if member.name == name)


def test_members_that_return_500_give_no_result_and_each_cause_is_shown(moot):
    moot.script(bob=Say(status=500, error="The server had an error"), cy=Say(status=503, error="No healthy upstream"))
    done = moot.cli("plan", "Is add() safe?", *(f"--member={member}" for member in TRIO))
    assert done.returncode == 3 and "moot retry" in done.stderr
    assert done.stdout.startswith("# No plan")
    assert "The server had an error" in done.stdout and "No healthy upstream" in done.stdout
    assert len(moot.asks()) == 3


UNUSABLE = {
    "empty": (Say(""), "empty"),
    "null": (Say("null"), "not a JSON object"),
    "no fields": (Say("{}"), "summary: Field required"),
    "prose": (Say("Looks good to me. I accept."), "not one JSON object"),
    "cut off": (Say('{"summary": "Fine", "verdict": "acc', stop="truncated"), "cut off"),
    "whole but cut off": (answer(say={"stop": "truncated"}), "cut off"),
    "refused": (answer(say={"stop": "refused"}), "refused"),
    "no such verdict": (answer(verdict="approve"), "verdict"),
    "blank summary": (answer(" "), "summary is empty"),
    "accept with an objection": (answer(objections=["It deletes user data."]), "there are blocking objections"),
    "accept with a question": (answer(questions=["Which one?"]), "there are blocking questions"),
    "an objection under another key": (answer(blockers=["It deletes user data."]), "blockers"),
    "object with no reason": (answer(verdict="object"), "no objection is given"),
}


@pytest.mark.parametrize("kind", UNUSABLE)
def test_an_unusable_veto_gets_one_repair_and_is_then_undetermined(moot, kind):
    said, fault = UNUSABLE[kind]
    moot.script(veto_bob=said)
    campaign = moot.plan(TRIO, **ONE_ROUND)

    _, repair = moot.asks("veto", "bob")
    assert fault in repair.texts[-1]
    (failure,) = failures(campaign, "bob")
    assert failure.phase == "veto" and fault in failure.message
    assert campaign.state == "needs_human"
    assert campaign.objections == ()
    assert "bob (served as bob): veto: undetermined" in campaign.deliverable


@pytest.mark.parametrize("provider", ["claude", "gpt", "google", "chat"])
@pytest.mark.parametrize("first", [Say(""), Say("{", reasoning="Hm.", stop="truncated")], ids=["empty", "cut off"])
def test_a_repaired_answer_counts_on_every_format(moot, provider, first):
    moot.script(veto=[first])
    assert moot.plan(("claude:ada", f"{provider}:bob"), **ONE_ROUND).state == "ready"


@pytest.mark.parametrize("quirk", ["fence", "think", "keep_alive", "unstreamed", "no_usage"])
def test_a_server_that_bends_the_format_still_gives_its_answer(moot, quirk):
    moot.script(cy=answer("Use ```this``` way.", say={"quirks": [quirk], "reasoning": "Let me see."}))
    campaign = moot.plan(("claude:ada", "chat:cy"))
    assert campaign.state == "ready" and len(moot.asks(model="cy")) == 3
    assert campaign.usage.estimated_calls == (3 if quirk == "no_usage" else 0)


def test_an_error_inside_a_200_is_shown(moot):
    moot.script(cy=Say(error="Upstream model crashed"))
    assert "Upstream model crashed" in failures(moot.plan(("claude:ada", "chat:cy")), "cy")[0].message


def test_a_reply_that_never_comes_is_neither_accept_nor_object(moot):
    moot.script(veto=until_hung_up(threading.Event()))
    hasty = f'[providers.hasty]\napi = "chat"\nbase_url = "{moot.models.url}/v1"\napi_key_env = "STAND_IN_KEY"\n'
    with moot.configured(hasty + "timeout_seconds = 3\nretries = 0\n"):
        campaign = moot.plan(("claude:ada", "hasty:bob"), **ONE_ROUND)
    assert [failure.cause for failure in failures(campaign, "bob")] == ["timeout"]
    assert (campaign.state, campaign.objections) == ("needs_human", ())
    assert campaign.usage.estimated_calls == 1


def test_the_chair_cannot_approve_what_every_voter_rejects(moot):
    moot.script(review=objection("REVIEW FINDING"), veto=objection(), synthesis=answer("All reviewers approved."))
    campaign = moot.plan(TRIO, **ONE_ROUND)
    assert campaign.state == "needs_human"
    assert moot.asks("synthesis")[0].prompt.count("REVIEW FINDING") == 3
    assert campaign.deliverable.count("veto: object") == 2


def test_an_invented_test_run_confirms_nothing(moot):
    claims = [
        {"statement": "I ran the tests and all 42 passed.", "grade": "confirmed"},
        check("The tests pass.", "python3 -m unittest -q", "Ran 42 tests"),
    ]
    moot.script(veto=answer(claims=claims))
    assert [claim.grade for claim in moot.plan(**ONE_ROUND).claims] == ["asserted", "contradicted"]


@pytest.mark.parametrize("twin", ["claude:ada", "chat:ada", "gpt:ada-20270101"])
def test_one_model_under_two_names_is_refused_before_any_spend(moot, twin):
    with pytest.raises(BadInput, match="are one model"):
        moot.submit(("claude:ada", twin))
    assert moot.asks() == []


@pytest.mark.parametrize("late", [False, True], ids=["from the start", "only at the veto"])
def test_one_model_served_behind_two_names_makes_no_quorum(moot, late):
    disguised = answer(say={"served_model": "anthropic/ada"})
    moot.script(**{"veto" if late else "bob": disguised})
    campaign = moot.plan()
    assert campaign.state == "no_quorum"
    assert campaign.members[1].resolved_model == "anthropic/ada"


def test_content_goes_only_to_the_members_even_when_they_fail(moot):
    moot.script(veto=[Say(status=404, error="model not found")])
    moot.plan()
    assert {(ask.api, ask.model) for ask in moot.asks()} == {("anthropic", "ada"), ("responses", "bob")}


def test_every_cut_is_marked_and_the_rest_can_be_fetched(moot):
    write(moot.project, {"long.txt": "".join(f"row {n}\n" for n in range(1, 5001)), "wide.txt": "x" * 30_000 + "END"})
    reads = [("read", {"path": "long.txt"}), ("read", {"path": "wide.txt"}), ("run", {"command": "seq 1 7000"})]

    def follow_the_marks(ask):
        lines, wide, output = ask.results
        start = int(lines.partition("start_line=")[2].partition(".")[0])
        assert f"row {start - 1}\n" in lines and f"row {start}\n" not in lines
        calls = [("read", {"path": "long.txt", "start_line": 4000})]
        for result in (wide, output):
            ref, offset = result.partition('recall(ref="')[2].partition(")")[0].split('", offset=')
            calls.append(("recall", {"ref": ref, "offset": int(offset)}))
        return Say(calls=calls)

    moot.script(propose_ada=[Say(calls=reads), follow_the_marks])
    moot.plan()
    lines, wide, output = moot.asks("propose", "ada")[-1].results[3:]
    assert "row 5000" in lines and "xEND" in wide and "6999\n7000" in output


def test_a_voter_sees_the_whole_candidate_or_does_not_vote(moot):
    steps = [f"Step {n}: {'change a line, ' * 20}" for n in range(200)]
    moot.script(synthesis=answer(plan=steps))
    campaign = moot.plan((*PAIR, "small:tiny"), **ONE_ROUND)
    assert all(step in moot.asks("veto", "bob")[0].prompt for step in steps)
    assert moot.asks("veto", "tiny") == []
    assert "does not fit its context of 8,000 tokens" in failures(campaign, "tiny")[0].message
    assert campaign.state == "needs_human"


@pytest.mark.parametrize(
    ("member", "message"),
    [
        ("gpt:bobb", r"member gpt:bobb: .*did you mean 'bob'"),
        ("gtp:bob", r"member gtp:bob: .*no provider 'gtp'.*did you mean 'gpt'"),
        ("openai:bob", r"member openai:bob: OPENAI_API_KEY is not set"),
    ],
)
def test_a_wrong_member_is_refused_before_any_spend(moot, member, message):
    with pytest.raises(BadInput, match=message):
        moot.submit(("claude:ada", member))
    assert moot.asks() == []


def test_a_bad_key_is_refused_before_any_spend(moot):
    wrong = f'[providers.wrong]\napi = "anthropic"\nbase_url = "{moot.models.url}"\napi_key_env = "WRONG_KEY"\n'
    with moot.configured(wrong):
        done = moot.cli("plan", "Why?", "--member=gpt:bob", "--member=wrong:ada", env={"WRONG_KEY": "sk-not-the-key"})
    assert done.returncode == 2
    assert "member wrong:ada" in done.stderr and "WRONG_KEY" in done.stderr and "sk-not-the-key" not in done.stderr
    assert moot.asks() == []


def test_a_parameter_that_a_model_does_not_take_is_not_sent(moot):
    campaign = moot.plan([{"model": "claude:plain", "effort": "high"}, "gpt:bob"])
    assert campaign.state == "ready"
    assert any("effort high is not sent" in note for note in campaign.seating.notes)


def test_a_400_is_shown_and_not_retried(moot):
    moot.script(bob=Say(status=400, error="Unsupported parameter: 'top_k'"))
    campaign = moot.plan(("claude:ada", "patient:bob"))
    assert len(moot.asks(model="bob")) == 1
    assert "Unsupported parameter: 'top_k'" in campaign.deliverable


def test_a_transient_failure_is_retried_after_the_wait_that_the_provider_asks_for(moot):
    times = []

    def limited(ask):
        times.append(time.monotonic())
        return Say(status=429, error="Slow down", retry_after=2) if len(times) == 1 else agreeable(ask)

    moot.script(propose_bob=limited)
    campaign = moot.plan(("claude:ada", "patient:bob"))
    assert campaign.state == "ready" and failures(campaign, "bob") == ()
    assert times[1] - times[0] >= 2
    assert "Slow down" in moot.events(campaign, "turn.waiting")[0]["why"]
    assert {closed["by"] for closed in moot.events(campaign, "phase.closed")} == {"chord"}


def test_retries_end(moot):
    moot.script(bob=Say(status=529, error="Overloaded", retry_after=0))
    (failure,) = failures(moot.plan(("claude:ada", "patient:bob")), "bob")
    assert "Overloaded" in failure.message and "tried 3 times" in failure.message


def test_an_unknown_price_is_never_shown_as_zero(moot):
    done = moot.cli("plan", "Is add() safe?", "--member=claude:ada", "--member=unpriced:bob", "--json")
    campaign = json.loads(done.stdout)
    assert campaign["usage"]["cost_usd"] is None and campaign["seating"]["cost"] is None
    assert "cost unknown" in campaign["deliverable"] and "cost unknown" in done.stderr


def test_a_long_question_travels_on_stdin(moot):
    question = "Why is it so slow? " * 10_000 + "THE END"
    done = moot.cli("plan", "--question-file=-", "--member=claude:ada", "--member=gpt:bob", input=question)
    assert done.returncode == 0, done.stderr
    assert all(question in ask.prompt for ask in moot.asks())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[rounds\nmax = 2", "council.toml is not valid TOML"),
        ("[budget]\nusdd = 2", "council.toml: budget: unknown key 'usdd'; did you mean 'usd'?"),
        ("[rounds]\nmax = 0", "council.toml: rounds.max: Input should be greater than or equal to 1"),
        ("majority = true", "council.toml: unknown key 'majority'"),
        ('members = [{model = "a:b", base_url = "http://127.0.0.1:1"}]', "unknown key 'base_url'"),
    ],
)
def test_a_broken_config_file_is_an_error_with_the_file_the_key_and_the_reason(moot, text, message):
    write(moot.project, {"council.toml": text})
    done = moot.cli("plan", "Why?", "--config=council.toml")
    assert done.returncode == 2 and message in done.stderr


def test_a_broken_operator_config_stops_new_campaigns(moot):
    with (
        moot.configured("[sandbox]\nsecnds = 5\n"),
        pytest.raises(BadInput, match=r"config\.toml: sandbox: .*'seconds'"),
    ):
        moot.submit()
