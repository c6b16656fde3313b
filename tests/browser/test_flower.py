import os
import re
import socket
import subprocess
import threading
from contextlib import contextmanager

import httpx2
import pytest
from playwright.sync_api import expect

from moot import actions
from tests.faults.rig import until
from tests.support import programs, scripts, stack

PRIVATE = "the-merger-is-on-friday"


@contextmanager
def part(*arguments, **variables):
    process = subprocess.Popen([*stack.MOOT, *arguments], env=os.environ | variables, stderr=subprocess.PIPE, text=True)
    with process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def flower(**variables):
    """Yields its address, and the line that it printed."""
    with part("flower", "--port=0", **variables) as process:
        said = process.stderr.readline()
        yield re.search(r"http://127\.0\.0\.1:\d+", said)[0], said
    assert process.returncode == 0


def everything(url, password):
    """The text of every page and listing."""
    with httpx2.Client(base_url=url, auth=("moot", password), timeout=30) as web:
        workers = until(lambda: web.get("/workers?json=1").json()["data"], "a worker in Flower")
        paths = ["/", "/tasks", "/broker", "/api/tasks", "/api/queues/length"]
        paths += [f"/worker/{worker['hostname']}" for worker in workers]
        paths += [f"/task/{task}" for task in web.get("/api/tasks").json()]
        return "".join(web.get(path).raise_for_status().text for path in [*paths, "/api/workers"])


def test_flower_shows_a_live_campaign_and_none_of_its_content(moot, browser, tmp_path):
    go = threading.Event()
    moot.script(propose=scripts.answer(PRIVATE), veto=lambda ask: go.wait(60) and scripts.agreeable(ask))
    with flower(MOOT_HOME=str(moot.home), STAND_IN_KEY=stack.KEY) as (url, said):
        password = said.split()[-1]
        assert browser.new_page().request.get(url).status == 401
        page = browser.new_page(http_credentials={"username": "moot", "password": password})
        page.goto(url)
        expect(page.get_by_role("row").filter(has_text=socket.gethostname()).first).to_contain_text("Online")

        campaign = moot.submit(question=f"Is {PRIVATE} safe?")

        def shows(name, state):
            page.goto(f"{url}/tasks", wait_until="networkidle")
            return page.get_by_role("row").filter(has_text=name).filter(has_text=state).count()

        try:
            until(lambda: shows("turn: veto", "STARTED"), "the live turn", 30)
            page.screenshot(path=tmp_path / "tasks.png")
            assert (shows("turn: propose", "SUCCESS"), shows("phase: propose", "SUCCESS")) == (2, 1)
            page.goto(f"{url}/broker")
            expect(page.get_by_role("row").filter(has_text="turns:claude:sandbox")).to_contain_text("0")
            page.screenshot(path=tmp_path / "queues.png")
            shown = everything(url, password)
            moot.client.act(campaign.id, actions.Cancel())
            until(lambda: not shows("turn: veto", "STARTED"), "a stopped turn to show as such", 30)
        finally:
            go.set()
    assert campaign.id in shown
    assert [secret for secret in (PRIVATE, stack.KEY, moot.running.token, password) if secret in shown] == []


@pytest.fixture
def guarded_redis(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", "broker-5f1c9e", "--save", ""]
    command = [programs.CACHE / "valkey/bin/valkey-server", *options]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "Ready to accept" in line)
            yield f"redis://:broker-5f1c9e@127.0.0.1:{port}/0"
        finally:
            server.terminate()


def test_flower_needs_its_password_changes_nothing_and_hides_the_brokers(moot, guarded_redis, tmp_path):
    servers = {"MOOT_HOME": str(tmp_path), "MOOT_REDIS_URL": guarded_redis}
    password = "with, a:comma"
    with (
        flower(**servers, MOOT_FLOWER_PASSWORD=password, FLOWER_UNAUTHENTICATED_API="1") as (url, said),
        part("worker", **servers, MOOT_DATABASE_URL=moot.running.database_url),  # it joins after Flower has started
    ):
        for path in ("/", "/tasks", "/tasks/datatable", "/broker", "/worker/x", "/api/tasks", "/api/workers"):
            assert {httpx2.get(url + path, auth=auth).status_code for auth in (None, ("moot", "with"))} == {401}
        assert httpx2.get(f"{url}/metrics").status_code == 404
        assert httpx2.post(f"{url}/api/task/send-task/moot.turn", auth=("moot", password)).status_code == 403
        until(lambda: "turns:" in httpx2.get(f"{url}/broker", auth=("moot", password)).text, "the new queues", 30)
        assert "broker-5f1c9e" not in everything(url, password)
    assert password not in said
