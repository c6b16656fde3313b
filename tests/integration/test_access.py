"""Tokens, and what each one lets its holder see."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from moot import actions
from moot.client import Client
from moot.errors import BadInput
from moot.settings import Settings
from moot.snapshot.seal import seal
from moot.store import setup
from moot_services.local import stack
from moot_services.standin import Say
from tests.support.scripts import answer
from tests.support.stack import PAIR, run_moot, started

OPEN = {"/healthz", "/openapi.json"}


def routes(moot):
    paths = httpx2.get(f"{moot.running.url}/openapi.json").json()["paths"]
    found = [(method, path, operation) for path in paths.keys() - OPEN for method, operation in paths[path].items()]
    assert {"/metrics", "/v1/campaigns/{id}/events", "/v1/operator/owners"} <= {path for _, path, _ in found}
    return found


def test_every_route_needs_a_live_token(moot, owner):
    moot.sql("UPDATE tokens SET revoked_at = now() WHERE owner = %s", owner.name)
    digest = moot.sql("SELECT digest FROM tokens WHERE owner = 'local'")[0][0]
    wrong = ["Bearer", "Bearer wrong", f"Bearer {owner.token}", f"Bearer {digest}", f"Basic {moot.running.token}"]
    with httpx2.Client(base_url=moot.running.url) as http:
        assert http.get("/healthz").json() == {"database": True, "redis": True, "workers": 1}
        for method, path, operation in routes(moot):
            assert operation["security"]
            for headers in ({}, *({"Authorization": value} for value in wrong)):
                response = http.request(method, re.sub(r"{\w+}", "x", path), headers=headers)
                assert response.status_code == 401, (method, path, headers)


@pytest.mark.parametrize("operator", [False, True])
def test_no_route_shows_or_changes_another_owners_things(moot, owner, new_owner, operator):
    """A route that this test has no request for fails it."""
    owner.http.post("/v1/councils", json={"name": "theirs", "members": PAIR}).raise_for_status()
    spec = owner.spec(question="The confidential question?")
    campaign = owner.client.wait(owner.client.submit(spec, idempotency_key="shared-key").id)
    chat = owner.client.open_chat(campaign.id)
    moot.models.script = lambda ask: Say("The confidential reply.")
    list(owner.client.reply(campaign.id, chat.number, owner.client.ask(campaign.id, chat.number, "Why?").number))
    campaign, chat = owner.client.get(campaign.id), owner.client.chat(campaign.id, chat.number)
    manifest, other = seal(moot.project).manifest, new_owner(operator=operator)
    body, key = spec.model_dump(mode="json"), {"Idempotency-Key": "shared-key"}
    octets = {"Content-Type": "application/octet-stream"}
    requests = {
        "post /v1/campaigns": ({"json": body, "headers": key}, 404),
        "post /v1/snapshots": ({"json": manifest.model_dump(mode="json")}, 200),
        "post /v1/snapshots/missing": ({"json": {"digests": list(manifest.blobs)}}, 200),
        "post /v1/snapshots/blobs": ({"content": b"\0\0\0\1x", "headers": octets}, 204),
        "post /v1/seatings": ({"json": {"question": "?", "members": PAIR, "snapshot": spec.snapshot}}, 200),
        "post /v1/campaigns/{id}/actions": ({"json": {"type": "accept"}}, 404),
        "post /v1/campaigns/{id}/chats": ({}, 404),
        "get /v1/campaigns/{id}/chats": ({}, 404),
        "get /v1/campaigns/{id}/chats/{chat}": ({}, 404),
        "post /v1/campaigns/{id}/chats/{chat}/close": ({}, 404),
        "post /v1/campaigns/{id}/chats/{chat}/messages": ({"json": {"text": "Why?", "usd": 1}}, 404),
        "get /v1/campaigns/{id}/chats/{chat}/messages/{message}/reply": ({}, 404),
        "post /v1/snapshots/archive": ({"content": b"no archive"}, 422),
        "get /v1/snapshots": ({}, 200),
        "put /v1/campaigns/{id}/baseline": ({"json": {"tree": manifest.tree}}, 404),
        "post /v1/sessions": ({"json": {"origin": moot.running.url}}, 201),
        "delete /v1/sessions/current": ({}, 204),
        "get /v1/campaigns": ({"params": {"q": "confidential", "order": "waiting"}}, 200),
        "post /v1/trials": ({"json": {"snapshot": spec.snapshot}}, 422),  # by then it has sent the manifest alone
        "get /v1/survey": ({}, 200),
        "get /v1/councils": ({}, 200),
        "post /v1/councils": ({"json": {"name": "mine", "members": PAIR}}, 201),
        "get /v1/councils/{name}": ({}, 404),
        "delete /v1/councils/{name}": ({}, 404),
        "get /v1/graph": ({"params": {"query": "confidential"}}, 200),
        "get /v1/graph/node": ({"params": {"id": f"{campaign.id}_Q"}}, 404),
        "get /v1/consents": ({}, 200),
        "put /v1/consents/{login}": ({}, 204),
        "delete /v1/consents/{login}": ({}, 204),
        "get /v1/usage": ({}, 200),
    }
    answers, names = {}, {"owner": owner.name, "name": "theirs", "chat": chat.number, "message": 1, "login": "0" * 24}
    for method, path, _ in sorted(routes(moot), key=lambda route: route[1]):
        if path.startswith("/v1/operator/") or path == "/metrics":
            if operator:
                continue
            options, status = {} if method == "get" else {"json": {}}, 403
        else:
            options, status = requests.get(f"{method} {path}") or ({}, 404 if "{id}" in path else None)
        response = other.http.request(method, path.format(id=campaign.id, **names), **options)
        assert response.status_code == status, (method, path, response.text)
        assert not re.search(f"confidential|calc.py|{owner.name}", response.text)
        if "{id}" in path:  # exactly as if it did not exist
            absent = other.http.request(method, path.format(id="0" * 12, **names), **options)
            assert response.text.replace(campaign.id, "0" * 12) == absent.text
        answers[path, method] = response
    assert answers["/v1/campaigns", "get"].json()["campaigns"] == []
    assert answers["/v1/snapshots", "get"].json()["snapshots"] == []
    assert answers["/v1/snapshots/missing", "post"].json()["digests"] == list(manifest.blobs)
    assert set(answers["/v1/snapshots", "post"].json()["missing"]) == set(manifest.blobs)
    assert (owner.client.get(campaign.id), list(owner.client.chats(campaign.id))) == (campaign, [chat])


def test_an_engineer_answers_what_ci_submitted(moot, new_owner):
    ci = new_owner(holder="ci")
    made = moot.cli("token", "create", f" {ci.name.upper()}", "--name", "Renée")
    token = made.stdout.strip()
    assert re.fullmatch(r"moot_[\w-]{43}", token) and token not in made.stderr
    with Client(moot.running.url, token) as engineer:
        accepted = engineer.act(ci.plan().id, actions.Accept())
        assert (accepted.owner, [decision.by for decision in accepted.decisions]) == (ci.name, ["Renée"])

        listing = moot.cli("token", "list").stdout
        (line,) = [line for line in listing.splitlines() if "Renée" in line]
        assert token not in listing + str(moot.sql("SELECT * FROM tokens")) and "operator" not in line
        assert moot.cli("token", "revoke", line.split()[0].upper()).returncode == 0
        with pytest.raises(BadInput, match="revoked"):
            engineer.get(accepted.id)
    assert ci.client.get(accepted.id).state == "accepted"


@pytest.mark.parametrize(
    ("arguments", "env", "code", "message"),
    [
        (["create", "a/b"], {}, 2, "is not an owner's name"),
        (["revoke", "moot_unknown"], {}, 2, "no such token"),
        (["list"], {"MOOT_URL": "http://127.0.0.1:0"}, 5, "set MOOT_DATABASE_URL"),
        (["list"], {"MOOT_DATABASE_URL": "postgres:/me:hunter2222@nowhere"}, 2, "not a Postgres URL"),
    ],
)
def test_a_mistaken_token_command_names_its_cause(moot, arguments, env, code, message):
    done = moot.cli("token", *arguments, env=env)
    assert (done.returncode, done.stdout) == (code, "") and message in done.stderr
    assert "hunter2222" not in done.stderr


@pytest.mark.parametrize("busy", [False, True])
def test_revoking_ends_an_open_stream(moot, owner, held, busy):
    if busy:
        moot.script(propose=answer("word " * 3000, say={"chunks": 600, "chunk_delay": 0.1}))
    campaign, following = owner.submit(), threading.Event()

    def follow():
        for event in owner.client.events(campaign.id):
            if event.type == ("tail" if busy else "turn.started"):
                following.set()

    with ThreadPoolExecutor() as pool:
        stream = pool.submit(follow)
        assert following.wait(30)
        moot.sql("UPDATE tokens SET revoked_at = now() WHERE owner = %s", owner.name)
        with pytest.raises(BadInput, match="revoked"):
            stream.result(30)
    assert [listed.state for listed in moot.client.all_campaigns(owner=owner.name)] == ["running"]


def test_migrating_lets_no_token_in(moot):
    env = {"MOOT_DATABASE_URL": moot.running.database_url, "MOOT_TOKEN": "left-in-the-shell"}
    assert moot.cli("migrate", env=env).returncode == 0
    with Client(moot.running.url, "left-in-the-shell") as client, pytest.raises(BadInput, match="unknown"):
        client.owners()


def test_revoking_the_local_stacks_token_replaces_it(tmp_path):
    def works(token):
        response = httpx2.get(f"{moot.running.url}/v1/operator/owners", headers={"Authorization": f"Bearer {token}"})
        return response.is_success

    with started(tmp_path / "home") as moot:
        first = moot.running.token
        assert "new token" in moot.cli("token", "revoke", first).stderr
        setup.prepare(moot.running.database_url, first)
        second = stack.running(Settings(home=moot.home)).token
        assert works(second) and not works(first)

        elsewhere = run_moot(tmp_path, "token", "revoke", second, env={"MOOT_DATABASE_URL": moot.running.database_url})
        assert elsewhere.returncode == moot.cli("down").returncode == moot.cli("up", "--workers=0").returncode == 0
        assert [account["owner"] for account in json.loads(moot.cli("owners", "--json").stdout)] == ["local"]
        assert not works(first) and not works(second)
