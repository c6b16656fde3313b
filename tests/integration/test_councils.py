"""Named councils: saving, using and forgetting them."""

import json
import os
import pty
import subprocess

import pytest

from moot import actions
from moot.councils import NewCouncil
from moot.errors import BadInput, Conflict, NotFound
from moot.spec import Spec
from tests.support.scripts import answer
from tests.support.stack import MOOT, PAIR, write

SAVED = {
    "members": ["claude:ada", {"model": "gpt:bob", "seat": "writer"}, {"model": "chat:cy", "seat": "critic"}],
    "chair": "bob",
    "rounds": {"max": 6},
    "budget": {"usd": 3, "minutes": 5},
    "debate": {"rounds": 0, "consensus": "3/4"},
    "report": True,
}


def save(owner, name="core", replace=False, **settings):
    return owner.client.create_council(NewCouncil(name=name, **{"members": PAIR, **settings}), replace=replace)


def convened(owner, **fields):
    request = Spec(**{"question": "Is add() safe?", "council": "core", "sandbox": {"read_only": True}, **fields})
    return owner.client.submit(request)


def test_a_council_takes_every_setting_of_a_campaign():
    its_own = {"kind", "question", "snapshot", "council", "plan", "test"}
    assert Spec.model_fields.keys() - NewCouncil.model_fields.keys() == its_own


def test_the_request_wins_key_by_key_and_each_kind_takes_its_own_part(owner, held):
    save(owner, **SAVED)
    plan = convened(owner, council=" CORE", budget={"usd": 10}, rounds={"min": 4})
    assert [(m.address, m.seat) for m in plan.spec.members] == [(each, "debater") for each in PAIR]
    assert (plan.spec.council, plan.spec.chair_name, plan.spec.report) == ("core", "bob", False)
    assert (plan.budget.usd, plan.budget.minutes, plan.spec.rounds.min, plan.spec.rounds.max) == (10, 5, 4, 6)
    body = {"question": "Is add() safe?", "council": "core", "sandbox": {"read_only": True}}
    twin = owner.http.post("/v1/campaigns", json={**body, "budget": {"usd": 10}, "rounds": {"min": 4}})
    assert (twin.status_code, twin.json()["id"]) == (200, plan.id)
    assert len(owner.client.seat(Spec(**body, kind="debate")).seats) == 3

    council = owner.client.council("core")
    debate = council.resolve(Spec(**body, kind="debate", report=False, debate={"rounds": 2}))
    assert (debate.debate.rounds, debate.debate.consensus, debate.report, debate.rounds.max) == (2, 0.75, False, 3)
    assert council.resolve(Spec(**body, members=["chat:cy", "chat:dee"])).chair_name == "cy"
    with pytest.raises(BadInput, match="did you mean 'ada'"):
        convened(owner, chair="adda")
    with pytest.raises(Conflict, match=f"moot cancel {plan.id}"):
        owner.client.forget_council("core")


def test_bad_councils_are_refused_with_their_cause(owner):
    with pytest.raises(NotFound, match="moot council create"):
        convened(owner)
    save(owner)
    with pytest.raises(NotFound, match="did you mean 'core'"):
        convened(owner, council="coer")
    for change, status, cause in [
        ({"name": "Core"}, 409, "--replace"),
        ({"name": "a/b"}, 422, "not a council's name"),
        ({"question": "Why?"}, 422, "belongs to one campaign"),
        ({"budgit": {}}, 422, "did you mean 'budget'"),
        ({"members": ["claude:ada"]}, 422, "at least two"),
        ({"members": ["claude:ada", "gtp:bob"]}, 422, "gtp"),
        ({"chair": "nobody"}, 422, "not a member"),
    ]:
        response = owner.http.post("/v1/councils", json={"name": "other", "members": PAIR, **change})
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert "or give a saved `council`" in owner.http.post("/v1/campaigns", json={"question": "?"}).text
    assert [council.name for council in owner.client.councils()] == ["core"]


def test_its_memory_is_its_own_outlasts_a_new_roster_and_goes_when_it_is_forgotten(owner, new_owner):
    other = new_owner()
    for each in (owner, other):
        save(each)
    owner.script(propose_ada=[answer(claims=[{"statement": "add() overflows on zebras."}])])
    first = owner.client.wait(convened(owner).id)
    assert save(owner, replace=True, budget={"usd": 1}).campaigns == 1
    second, foreign = (each.client.wait(convened(each).id) for each in (owner, other))
    assert "zebras" in owner.events(second, "graph.recalled")[0]["text"]
    assert other.events(foreign, "graph.recalled") == []

    owner.client.forget_council("core")
    assert owner.client.get(first.id) == first
    for table in ("graph_nodes", "audiences"):
        assert owner.sql(f"SELECT 1 FROM {table} WHERE campaign_id IN (%s, %s)", first.id, second.id) == []
    owner.models.asks.clear()
    assert owner.decide(first, actions.Revise(text="Once more.")).state == "ready"
    assert owner.asks() and not any("graph_read" in ask.prompt for ask in owner.asks())
    assert save(owner).campaigns == 0 and owner.client.search("zebras add").hits == ()
    assert other.client.council("core").campaigns == 1


def test_the_commands(owner, tmp_path):
    write(tmp_path, {"c.toml": b"\xef\xbb\xbf[debate]\r\nrounds = 1\r\n[budget]\r\nusd = 4\r\n"})
    members = [f"--member={each}" for each in PAIR]
    made = owner.cli(
        "council", "create", "Équipe", *members, "--overseer=critic=chat:cy", f"--config={tmp_path}/c.toml"
    )
    assert "critic   chat:cy" in made.stdout and "debate.rounds = 1" in made.stdout, made.stderr
    used = owner.cli("debate", "Why?", "--council=équipe", "--rounds=2", "--writer=bob", "--dry-run", "--json")
    spec = Spec.model_validate(json.loads(used.stdout)["spec"])
    assert [member.seat for member in spec.members] == ["debater", "writer", "critic"]
    assert (spec.council, spec.debate.rounds, spec.budget.usd) == ("équipe", 2, 4)

    for reply, left in (("", 1), ("y", 0)):
        ours, theirs = pty.openpty()
        env = os.environ | {"MOOT_URL": owner.running.url, "MOOT_TOKEN": owner.token, "MOOT_HOME": str(owner.home)}
        with subprocess.Popen([*MOOT, "council", "forget", "équipe"], stdin=theirs, stderr=theirs, env=env) as asking:
            os.close(theirs)
            seen = b""
            while b"[y/N]" not in seen:
                seen += os.read(ours, 1000)
            os.write(ours, f"{reply}\n".encode())
        os.close(ours)
        assert asking.returncode == len(owner.client.councils()) == left
