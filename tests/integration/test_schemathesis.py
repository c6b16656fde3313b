"""Requests generated from the OpenAPI document, valid and not, never meet a fault of the server's."""

import json
import subprocess
import sys
from pathlib import Path

from moot.operating import Caps

# Most requests name real things, so that they get past the first check.
CONFIG = """
seed = 1
generation = {{ max-examples = 15, database = "none" }}
dictionaries.campaigns.values = ["{ready}", "{queued}"]
dictionaries.spare.values = ["{spare}"]
dictionaries.ended.values = ["{ended}"]
dictionaries.snapshots.values = ["{snapshot}"]

[parameters]
"path.id" = {{ dictionary = "campaigns", probability = 0.8 }}
"path.owner" = "{capped}"
"body.snapshot" = {{ dictionary = "snapshots", probability = 0.8 }}

[[operations]]
include-method = "DELETE"
parameters."path.id" = {{ dictionary = "spare", probability = 0.8 }}

[[operations]]  # a queued campaign's stream has no end
include-path = "/v1/campaigns/{{id}}/events"
parameters."path.id" = {{ dictionary = "ended", probability = 0.8 }}
parameters."query.stay" = false

[[operations]]
include-name = "POST /v1/campaigns"
generation = {{ max-examples = 100, database = "none" }}  # most mix the settings of different kinds, and are refused
parameters = {{ "body.members" = ["claude:ada", "gpt:bob"], "body.chair" = "ada" }}
"""


def test_no_generated_request_gets_a_500(moot, new_owner, tmp_path):
    operator = new_owner(operator=True)
    ready = operator.plan()
    moot.client.cap(operator.name, Caps(running=0))
    names = {name: operator.submit(question=name).id for name in ("queued", "spare", "ended")}
    for name in ("spare", "ended"):
        operator.client.cancel_any(names[name])
    names |= {"ready": ready.id, "snapshot": ready.spec.snapshot}
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(**names, capped=new_owner().name))

    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{moot.running.url}/openapi.json"]
    options = ["--checks=not_a_server_error", "--phases=coverage,fuzzing", "--no-color", "--report-har-path=sent.har"]
    options += [f"--header=Authorization: Bearer {operator.token}"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stdout + done.stderr
    sent = json.loads((tmp_path / "sent.har").read_text())["log"]["entries"]  # other requests delete campaigns again
    admitted = [
        each for each in sent if each["request"]["url"].endswith("/campaigns") and each["response"]["status"] == 201
    ]
    assert len(admitted) > 1
