"""Which model makes each move, and which debaters are asked again."""

import pytest

from moot.spec import Spec
from moot_services.standin import Model, Say
from tests.support import debates, scripts
from tests.support.debates import challenge, position, reply, response, work
from tests.support.stack import TRIO

OPUS, SONNET, HAIKU = "claude-opus-5-6", "claude-sonnet-5-6", "claude-haiku-5-5"
ASTRA, SOL, LUNA = "gpt-6.3-astra", "gpt-6.2-sol", "gpt-6-luna"
NEON, HYDROGEN = "gemini-4-neon", "gemini-4-hydrogen"
COUNCIL = (f"anthropic:{OPUS}", f"openai:{ASTRA}", f"gemini:{NEON}")
LIGHT = {"challenge", "position", "cosign", "vote"}


@pytest.fixture
def vendors(moot, monkeypatch):
    """The built-in providers, at the stand-in."""
    offered = map(Model, (OPUS, SONNET, HAIKU, ASTRA, SOL, LUNA, NEON, HYDROGEN))
    monkeypatch.setattr(moot.models, "models", [*moot.models.models, *offered])
    table = '[providers.{}]\nbase_url = "{}{}"\napi_key_env = "STAND_IN_KEY"\nretries = 0\n'
    paths = {"anthropic": "", "openai": "/v1", "gemini": ""}
    with moot.configured("".join(table.format(name, moot.models.url, path) for name, path in paths.items())):
        yield moot


def seat(moot, members, **settings):
    return moot.client.seat(Spec(kind="debate", question="Is it safe?", members=members, debate=settings))


def lights(moot, members, **settings):
    return [each.light and each.light.model for each in seat(moot, members, **settings).seats]


def asked(moot, move):
    return sorted(debates.member(ask) for ask in moot.moves(move) if not ask.replies)


def test_light_moves_are_single_calls_on_the_light_model_and_the_record_names_it(vendors):
    vendors.argue(
        challenge_Birch=[work(challenges=[challenge("Cedar")])],
        cosign_Cedar=[reply(action="amend", reason="Too sure.", passage="Yes", replacement="Probably")],
        compile=[reply(answer="Yes, it is safe."), reply(answer="Probably, it is safe.")],
    )
    campaign = vendors.debate(COUNCIL, debate={"devils_advocate": False})
    own, light = {"Alder": OPUS, "Birch": ASTRA, "Cedar": NEON}, {"Alder": HAIKU, "Birch": LUNA, "Cedar": HYDROGEN}
    assert campaign.state == "signed"
    assert {debates.move(ask) for ask in vendors.moves()} == LIGHT | {"plan", "assignment", "answer", "compile"}
    for ask in vendors.moves():
        if debates.move(ask) in LIGHT:
            assert (ask.model, ask.tools, ask.replies) == (light[debates.member(ask)], [], 0)
        else:
            assert ask.model == own[debates.member(ask)]
    assert {each.name: each.light.model for each in campaign.seating.seats} == light
    assert {m.name: (m.resolved_model, m.light_model) for m in campaign.members} == {n: (own[n], light[n]) for n in own}
    for phase in campaign.phases:
        for turn in phase.turns:
            models = light if phase.name in LIGHT else own
            assert (turn.result.served_model, turn.result.light) == (models[turn.member], models is light)
    saving = {each["phase"] for each in vendors.events(campaign, "debate.cost") if each["saved_by_light_usd"] > 0}
    assert saving == LIGHT


def test_the_light_model_is_the_cheapest_that_reasons_well_enough(vendors):
    assert lights(vendors, COUNCIL, light_min_reasoning=4) == [SONNET, SOL, None]
    assert lights(vendors, COUNCIL, light_min_reasoning=5) == [None] * 3
    assert lights(vendors, COUNCIL, light_moves=False) == [None] * 3
    assert seat(vendors, COUNCIL).cost.high < seat(vendors, COUNCIL, light_moves=False).cost.high


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ((SONNET, OPUS), [None, HAIKU]),
        ((OPUS, HAIKU), [SONNET, None]),
        ((OPUS, SONNET, HAIKU), [None, None, None]),
        ((OPUS, OPUS, SONNET), [HAIKU, HAIKU, None]),
    ],
)
def test_distinct_seats_never_share_a_light_model(vendors, models, expected):
    assert lights(vendors, [f"anthropic:{model}" for model in models]) == expected


def test_the_quorum_counts_the_models_that_signed(vendors):
    vendors.argue(cosign=reply({"served_model": HAIKU}, action="sign"))
    campaign = vendors.debate(COUNCIL)
    assert campaign.state == "no_quorum" and f"signatures came only from {HAIKU}" in campaign.reason


def test_a_custom_provider_keeps_its_model_unless_a_light_one_is_named(vendors):
    table = f'api = "anthropic"\nbase_url = "{vendors.models.url}"\napi_key_env = "STAND_IN_KEY"\n'
    with vendors.configured(f'[providers.named]\n{table}light_model = "dee"\n'):
        assert lights(vendors, [f"named:{OPUS}", "claude:dee"]) == [None, None]
        vendors.argue()
        assert vendors.debate([f"claude:{OPUS}", f"named:{SONNET}"]).state == "signed"
    assert {(debates.member(ask), debates.move(ask) in LIGHT, ask.model) for ask in vendors.moves()} == {
        ("Alder", False, OPUS),
        ("Alder", True, OPUS),
        ("Birch", False, SONNET),
        ("Birch", True, "dee"),
    }


def test_a_planning_council_has_no_light_moves(vendors):
    campaign = vendors.plan(COUNCIL)
    assert {ask.model for ask in vendors.asks()} == {OPUS, ASTRA, NEON}
    assert {ask.model for ask in vendors.asks() if scripts.phase(ask) == "veto" and ask.tools} == {ASTRA, NEON}
    assert [each.light for each in campaign.seating.seats] == [None] * 3


def defend(ask):
    return work(responses=[response(each) for each in debates.ids(ask, "Answer the challenges")])


def second_round(moot, settings=None, **lines):
    """Birch challenges Alder's work, and Alder defends it. Returns who was asked to challenge twice."""
    moot.argue(**{"challenge_Birch": [work(challenges=[challenge("Alder", demand="clarification")])], **lines})
    campaign = moot.debate(TRIO, debate={"devils_advocate": False, **(settings or {})})
    assert campaign.state == "signed"
    (again,) = [phase for phase in campaign.phases if (phase.name, phase.round) == ("challenge", 2)]
    members = {turn.member for turn in again.turns}
    skipped = {event["member_id"] for event in moot.events(campaign, "debate.skipped")}
    assert skipped == {"Alder", "Birch", "Cedar"} - members
    assert asked(moot, "challenge") == sorted(["Alder", "Birch", "Cedar", *members])
    return members


def test_an_answer_is_news_to_all_but_its_author(moot):
    assert second_round(moot, answer=defend) == {"Birch", "Cedar"}


def test_nobody_is_skipped_with_skipping_off(moot):
    assert second_round(moot, {"skip_unchanged": False}, answer=defend) == {"Alder", "Birch", "Cedar"}


def test_a_debaters_own_new_claim_is_no_news_to_it(moot):
    claiming = work(responses=[response("X1")], claims=[{"statement": "It cannot overflow."}])
    assert second_round(moot, answer=claiming) == {"Birch", "Cedar"}


def test_a_debater_whose_turn_failed_is_asked_again(moot):
    assert second_round(moot, answer=defend, challenge_Alder=[Say(status=400)]) == {"Alder", "Birch", "Cedar"}


def test_positions_end_once_nobody_has_a_new_reason_to_read(moot):
    moot.argue(position_Birch=lambda ask: position(ask, objects=["C1"]))
    settings = {"devils_advocate": False, "consensus": 1, "converge_rounds": 5}
    campaign = moot.debate(TRIO, debate=settings)
    assert [phase.round for phase in campaign.phases if phase.name == "position"] == [1, 2]
    assert campaign.claims[0].status == "contested"
