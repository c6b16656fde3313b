"""Provider keys stay on the workers, and workers read nothing but JSON."""

import base64
import json
import subprocess
import threading
import uuid
from contextlib import contextmanager

import pytest
import redis

from moot import celery_app
from moot_services.standin import Say
from tests.support.scripts import answer, check
from tests.support.stack import KEY
from tests.support.waiting import until

MEMBERS = ("claude:ada", "gpt:bob", "google:cy", "chat:dee")
ECHOES = {
    "a refusal": Say(status=401, error=f"Incorrect API key provided: {KEY}"),
    "an error inside a stream": Say("So far", error=f"the upstream refused {KEY}"),
    "a web page": Say(status=502, error=f"no route for {KEY}", quirks=["html"]),
    "an odd body": Say(status=400, error={"headers": {"authorization": f"Bearer {KEY}"}}),
}


@contextmanager
def monitored(url):
    """Every command that Redis is sent meanwhile."""
    commands, end = [], uuid.uuid4().hex
    with redis.Redis.from_url(url) as broker, broker.monitor() as monitor:

        def listen():
            while end not in (command := monitor.next_command()["command"]):
                commands.append(command)

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        yield commands
        broker.echo(end)
        listener.join(30)


def logs(moot):
    return "".join(log.read_text(errors="replace") for log in moot.home.glob("logs/*.log*"))


def test_a_provider_key_is_nowhere_but_in_its_requests(moot, owner):
    look = "env; cat /proc/self/environ; echo looked"
    shown = []
    with monitored(moot.running.redis_url) as commands:
        moot.script(propose_ada=[Say(calls=[("run", {"command": look})]), answer(claims=[check("It looks.", look)])])
        campaigns = [owner.plan()]
        (in_sandbox,) = moot.asks("propose", "ada")[-1].results
        assert "PATH=" in in_sandbox and "looked" in in_sandbox
        for name, echo in ECHOES.items():
            moot.script(propose=echo)
            campaigns.append(owner.plan(MEMBERS, question=f"What of {name}?"))
            assert "[key]" in campaigns[-1].model_dump_json(), name
        for campaign in campaigns:
            shown += [campaign.model_dump_json(), owner.http.get(f"/v1/campaigns/{campaign.id}/events").text]
        shown.append(owner.client.survey().model_dump_json())
    assert all(KEY in str(ask.headers) for ask in moot.asks())

    pg_dump = next(moot.home.glob("programs/*/bin/pg_dump"))
    dump = subprocess.run([pg_dump, moot.running.database_url], capture_output=True, text=True, check=True).stdout
    assert "[key]" in dump and any(campaigns[-1].id in command for command in commands)
    places = {
        "Postgres": dump,
        "Redis": "".join(commands),
        "the logs": logs(moot),
        "the sandbox": in_sandbox,
        "the API": "".join(shown),
        "the prompts": json.dumps([ask.body for ask in moot.asks()]),
    }
    forms = [KEY, KEY.encode().hex(), *in_base64(KEY.encode())]
    assert [place for place, text in places.items() if any(form in text for form in forms)] == []


def in_base64(secret):
    """As it reads at each alignment inside a longer text, such as a task's body."""
    return [base64.b64encode(secret[skip:]).decode()[:-4] for skip in range(3)]


@pytest.mark.parametrize("serializer", ["json", "pickle"])
def test_only_a_json_task_is_run(moot, serializer):
    name = uuid.uuid4().hex
    moot.sql("INSERT INTO inquiries (id, batch, queue, question) VALUES (%s, %s, 'none', '{}')", name, name)
    with celery_app.create(moot.running.redis_url) as app:
        app.send_task(celery_app.INQUIRY, args=(name,), serializer=serializer)

    def answered():
        return moot.sql("SELECT answer IS NOT NULL FROM inquiries WHERE id = %s", name)[0][0]

    until(answered if serializer == "json" else lambda: "application/x-python-serialize" in logs(moot))
    assert moot.plan().state == "ready" and answered() == (serializer == "json")
    moot.sql("DELETE FROM inquiries WHERE id = %s", name)
