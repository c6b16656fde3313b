"""A debate's plan, its parallel work, and what members see of each other."""

import threading

import pytest

from moot_services.standin import Say
from tests.support.debates import BRIEF, call, has_called, items, once, plan, steps, told, work
from tests.support.stack import PAIR, TRIO


def terms(ask):
    return items(ask, "Your task's terms")[0]


def test_each_assignment_starts_when_what_it_needs_has_ended(moot):
    """`slow` outlasts all the rest, so nothing waits for a whole layer of the plan."""

    def assignment(ask):
        match terms(ask)["title"]:
            case "slow":
                return once(lambda: any(terms(a)["title"] == "added" for a in moot.moves("assignment")))(ask)
            case "broken":
                return Say(status=400, error="no such luck")
            case "second" if not ask.replies:
                return call("add_step", title="added", instructions="More.", depends_on=[terms(ask)["id"]])
        return work(f"The result of {terms(ask)['title']}.", details="At length. " * 500 + "The end.")

    sound = plan(("second", "Alder", "first", "broken"), ("first", "Birch"), ("slow", "Cedar"), ("broken", "birch"))
    moot.argue(plan=[plan(("a", "Alder", "b"), ("b", "Birch", "a")), sound], assignment=assignment)
    campaign = moot.debate(debate=BRIEF)

    assert "make them independent" in moot.moves("plan")[0].prompt
    assert "in a cycle" in moot.moves("plan")[1].texts[-1]
    tasks = {each.task.title: each for each in campaign.debate.tasks}
    assert {title for title, each in tasks.items() if each.state != "completed"} == {"broken"}
    needed = {
        terms(ask)["title"]: {each["title"]: each["summary"] for each in items(ask, "The results that it depends on")}
        for ask in moot.moves("assignment")
    }
    assert not any("The end." in ask.prompt for ask in moot.moves("assignment"))
    assert needed["added"] == {"second": "The result of second."}
    assert needed["second"]["first"] == "The result of first." and "no such luck" in needed["second"]["broken"]
    assert campaign.state == "signed" and "**Not done:** broken (Birch)" in campaign.deliverable


@pytest.mark.parametrize(
    ("chair", "cause"),
    [(plan(("one", "Brich")), "'Brich' is not a debater; did you mean 'Birch'?"), (Say(status=400, error="no"), "no")],
    ids=["unknown member", "refused call"],
)
def test_with_no_plan_each_debater_takes_the_whole_question(moot, chair, cause):
    moot.argue(plan=chair)
    campaign = moot.debate(PAIR, debate=BRIEF)
    assert cause in campaign.members[0].failures[0].message
    assert [(each.task.to, each.state) for each in campaign.debate.tasks] == [
        ("Alder", "completed"),
        ("Birch", "completed"),
    ]
    assert campaign.state == "signed" and "**Failed:** Alder, round 1 plan" in campaign.deliverable


def test_no_more_turns_run_than_allowed_and_one_that_waits_takes_no_place(moot):
    both = threading.Barrier(2, timeout=60)

    def assignment(ask):
        if terms(ask)["title"] in ("0", "1", "2") and not ask.replies:
            return call("ask_member", to="Birch", question="Well?")
        return work()

    def first_two(ask):
        both.wait()
        return assignment(ask)

    moot.argue(
        plan=plan(*((str(n), "Alder") for n in range(5))), assignment_Alder=[first_two] * 2, assignment=assignment
    )
    campaign = moot.debate(debate=BRIEF, max_parallel_agents=2)

    running, most = set(), 0
    for event in moot.client.events(campaign.id):
        if event.type == "turn.started":
            running.add(event.data["turn"])
        elif event.type in ("turn.waiting", "turn.settled"):
            running.remove(event.data["turn"])
        most = max(most, len(running))
    assert (campaign.state, most) == ("signed", 2)
    assert [each.state for each in campaign.debate.tasks] == ["completed"] * 8


def test_members_share_a_board_and_keep_direct_words_from_third_parties(moot):
    """Cedar is at work while Alder writes to Birch, and it looks for what they said."""
    said = [
        ("post_note", {"text": "For everyone."}),
        ("write_artifact", {"name": "table", "text": "row " * 200 + "last row"}),
        ("send_message", {"to": "Birch", "text": "The word is zebra."}),
        ("request_review", {"to": "Birch", "work": "A draft on zebra."}),
        ("ask_member", {"to": "Birch", "question": "Is it zebra?"}),
    ]
    prying = Say(
        calls=[*(("graph_read", {"ids": [name]}) for name in ("N3", "N4", "T3")), ("graph_query", {"query": "zebra"})]
    )
    moot.argue(
        plan=plan(("one", "Alder"), ("two", "Cedar")),
        assignment_Alder=steps(once(has_called(moot, "assignment", "Cedar"), Say(calls=said)), work()),
        assignment_Cedar=steps(once(has_called(moot, "question", "Birch"), prying), work()),
        review=Say(status=400, error="no such luck"),
        question=once(has_called(moot, "assignment", "Cedar", 2), work("The reply is zebra.")),
    )
    campaign = moot.debate((*TRIO, {"model": "google:dee", "seat": "security"}), debate=BRIEF)

    cedar = moot.moves("assignment", "Cedar")[-1]
    assert "last row" in cedar.results[0] and all("the graph has no" in result for result in cedar.results[1:3])
    assert "For everyone." in told(cedar) and "last row" not in "".join(cedar.texts)
    assert {each["member"] for each in items(cedar, "Working now")} == {"Alder"}
    assert [ask for ask in moot.moves(member="Cedar") if "zebra" in told(ask)] == []
    assert [note["text"] for note in items(moot.moves("question")[0], "Said to you")] == ["The word is zebra."]
    assert "The reply is zebra." in moot.moves("assignment", "Alder")[-1].results[-1]
    assert "The word is zebra." in told(moot.moves("look")[-1])
    assert campaign.state == "signed" and "zebra" not in campaign.deliverable


def test_a_member_that_answers_through_a_tool_of_its_own_is_soon_made_to_write(moot):
    moot.argue(assignment=lambda ask: work() if ask.answer_now else call("final_answer", summary="Done."))
    campaign = moot.debate(PAIR, debate=BRIEF)
    assert max(ask.replies for ask in moot.moves("assignment")) == 3
    assert {each.state for each in campaign.debate.tasks} == {"completed"}
