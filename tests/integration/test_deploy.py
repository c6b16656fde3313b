"""What can be checked of deploy/ with no engine and no cluster. tests/deploy/compose_stack.py runs the compose file."""

import copy
import os
import signal
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from tests.faults.rig import until
from tests.integration.test_metrics import scrape

DEPLOY = Path(__file__).parents[2] / "deploy"
FILES = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each
    for name in FILES
    for each in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text())
}


def validate(manifest):
    kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_the_manifests_fit_the_kubernetes_schema():
    assert {path.name for path in DEPLOY.glob("kubernetes/*")} == {*FILES, "kustomization.yaml"}
    for manifest in OBJECTS.values():
        validate(manifest)
    misspelt = copy.deepcopy(OBJECTS["Deployment", "moot-worker"])
    misspelt["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["periodSecond"] = 1
    with pytest.raises(kubernetes_validate.ValidationError):
        validate(misspelt)


def test_only_workers_are_given_provider_keys():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    assert [name for name, service in services.items() if "env_file" in service] == ["worker"]
    assert [name for (_, name), manifest in OBJECTS.items() if "moot-providers" in str(manifest)] == ["moot-worker"]


def test_the_autoscaler_asks_for_metrics_that_exist(moot):
    wanted = OBJECTS["HorizontalPodAutoscaler", "moot-worker"]["spec"]["metrics"]
    assert {metric["external"]["metric"]["name"] for metric in wanted} <= scrape(moot).keys()


def test_an_outage_of_redis_leaves_a_worker_alive_but_not_ready(moot, tmp_path):
    alive, ready = tmp_path / "alive", tmp_path / "ready"
    valkey = int((moot.home / "stack/valkey.pid").read_text())
    with moot.popen("worker", f"--probes={tmp_path}") as worker:
        try:
            until(lambda: alive.exists() and ready.exists(), "both probes")
            os.kill(valkey, signal.SIGSTOP)
            try:
                alive.unlink()
                ready.unlink()
                until(alive.exists, "a sign of life")
                assert not ready.exists()
            finally:
                os.kill(valkey, signal.SIGCONT)
            until(ready.exists, "the worker to be ready again")
        finally:
            worker.terminate()
