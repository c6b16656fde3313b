import json
import subprocess
import sys

import httpx2

from moot import actions
from tests.faults.rig import until
from tests.support import scripts
from tests.support.stack import KEY

PRIVATE = "the-merger-is-on-friday"


def lines(moot, part, campaign):
    every = [json.loads(line) for log in moot.home.glob(f"logs/{part}*.log") for line in log.read_text().splitlines()]
    return [line for line in every if line.get("campaign") == campaign.id]


def test_lines_are_json_with_ids_and_no_content(moot):
    moot.script(propose=scripts.answer(PRIVATE))
    campaign = moot.plan(question=f"Is {PRIVATE} safe?")
    moot.client.act(campaign.id, actions.Cancel())
    httpx2.get(f"{moot.running.url}/v1/campaigns/{campaign.id}/{PRIVATE}?key={KEY}")

    turns = sorted(event["turn"] for event in moot.events(campaign, "turn.settled"))
    until(lambda: len(lines(moot, "worker", campaign)) >= len(turns) and len(lines(moot, "api", campaign)) >= 3, "logs")
    settled = [line for line in lines(moot, "worker", campaign) if line["message"] == "turn settled"]
    assert sorted(line["turn"] for line in settled) == turns
    assert {(line["provider"], line["failure"]) for line in settled} == {("claude", None), ("gpt", None)}
    requests = [(line["method"], line["status"], line["owner"]) for line in lines(moot, "api", campaign)]
    assert requests == [("POST", 201, "local"), ("POST", 200, "local"), ("GET", 401, None)]
    assert lines(moot, "api", campaign)[0]["route"] == "add_campaign"
    everything = "".join(log.read_text() for log in moot.home.glob("logs/*.log"))
    assert [secret for secret in (PRIVATE, KEY, moot.running.token) if secret in everything] == []


def test_a_fault_is_one_line_that_says_where_but_quotes_no_value(tmp_path):
    script = tmp_path / "fails.py"
    script.write_text(
        "import logging, sys, warnings\n"
        "from moot import logs\n"
        "logs.start()\n"
        "with logs.about(turn='t1'):\n"
        "    logging.getLogger('kombu').warning('no %s\\n\\udc80', 'redis://:hunter2hunter2@cache/0')\n"
        "warnings.warn('old')\n"
        "try:\n"
        "    open(sys.argv[1])\n"
        "except OSError:\n"
        "    int(sys.argv[1])\n"
    )
    said = subprocess.run([sys.executable, script, PRIVATE], cwd=tmp_path, capture_output=True, text=True).stderr
    library, warning, fault = map(json.loads, said.splitlines())
    assert (library["turn"], "turn" in warning, fault["level"]) == ("t1", False, "critical")
    for expected in ("Traceback", "line 8", "FileNotFoundError: No such file or directory", "line 10", "ValueError"):
        assert expected in fault["exception"]
    assert PRIVATE not in said and "hunter2" not in said
