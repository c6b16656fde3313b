"""Moot as a2a-sdk's own client sees it."""

import asyncio
import subprocess
import sys
import uuid
from contextlib import contextmanager

import httpx2
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.types import TaskState
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from moot.councils import NewCouncil
from tests.support import debates
from tests.support.scripts import answer, editing
from tests.support.stack import PAIR, TRIO

QUESTION = {
    "question": "Which store?",
    "alternatives": [{"option": o, "consequence": "It is used."} for o in ("Redis", "Disk")],
}


class Agent:
    """The SDK's client, a call at a time."""

    def __init__(self, run, client):
        self.run, self.client = run, client

    def __getattr__(self, method):
        return lambda request: self.run(getattr(self.client, method)(request))

    def stream(self, updates):
        async def step():
            return await anext(updates, None)

        return iter(lambda: self.run(step()), None)

    def send(self, text=None, data=None, *, at_once=False, **ids):
        message = types.Message(**{"message_id": uuid.uuid4().hex, "role": types.Role.ROLE_USER, **ids})
        if text:
            message.parts.add(text=text)
        if data:
            message.parts.add().data.struct_value.update(data)
        request = types.SendMessageRequest(message=message, configuration={"return_immediately": at_once})
        return self.stream(self.client.send_message(request))

    def ask(self, *parts, **options):
        first, *_ = self.send(*parts, **options)
        return self.get(first.task.id)

    def get(self, task_id):
        return self.get_task(types.GetTaskRequest(id=task_id))

    def follow(self, task_id):
        return self.stream(self.client.subscribe(types.SubscribeToTaskRequest(id=task_id)))

    def listed(self, **filters):
        return self.list_tasks(types.ListTasksRequest(**filters))


@contextmanager
def agent_of(owner, *, streaming=True):
    with asyncio.Runner() as runner:

        async def awaited(call):
            return await call

        def run(call):
            return runner.run(awaited(call))

        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {owner.token}"}, timeout=120)
        config = ClientConfig(streaming=streaming, httpx_client=http)
        try:
            yield Agent(run, run(create_client(owner.running.url, config)))
        finally:
            run(http.aclose())


def artifacts(task):
    return {each.artifact_id: each.parts[0].text for each in task.artifacts}


def test_an_agent_answers_a_plans_question_accepts_it_and_gets_the_patch(owner):
    owner.script(propose_bob=[answer(verdict="ask", questions=[QUESTION])])
    settings = {"kind": "plan", "members": list(PAIR), "snapshot": owner.spec().snapshot, "rounds": {"min": 1}}
    with agent_of(owner) as agent:
        first, *updates = agent.send("Is add() safe?", settings, message_id="m1", context_id="ours")
        task_id, last = first.task.id, updates[-1].status_update
        assert "Round 1: propose." in [
            part.text for each in updates for part in each.status_update.status.message.parts
        ]
        words, data = last.status.message.parts
        waiting = MessageToDict(data.data)
        assert (last.status.state, last.context_id) == (TaskState.TASK_STATE_INPUT_REQUIRED, "ours")
        assert "Which store?\n- Redis\n- Disk" in words.text and waiting["actions"] == ["answer", "reject"]

        assert agent.ask("Is add() safe?", settings, message_id="m1").id == task_id
        with pytest.raises(errors.InvalidParamsError, match="use a new id"):
            agent.ask("Another question?", settings, message_id="m1")
        with pytest.raises(errors.InvalidParamsError, match=f"task {task_id} of this context waits"):
            agent.ask("Redis", context_id="ours")

        *_, plan, ready = agent.send("Redis", task_id=task_id, message_id="m2")
        campaign = owner.client.get(task_id)
        assert plan.artifact_update.artifact.parts[0].text == campaign.deliverable and campaign.state == "ready"
        assert ready.status_update.status.state == TaskState.TASK_STATE_INPUT_REQUIRED
        assert agent.ask("Redis", task_id=task_id, message_id="m2").metadata["version"] == campaign.version
        for unclear in (["Looks fine, I would not accept less"], ["accept: but only half"]):
            with pytest.raises(errors.InvalidParamsError, match="nothing was decided"):
                agent.ask(*unclear, task_id=task_id)
        with pytest.raises(errors.InvalidParamsError, match="has changed"):
            agent.ask(None, {"type": "accept", "version": waiting["version"]}, task_id=task_id)

        done = agent.ask("Accept.", task_id=task_id)
        assert done.status.state == TaskState.TASK_STATE_COMPLETED and artifacts(done).keys() == {
            "deliverable",
            "brief",
        }
        assert [(d.action.type, d.by) for d in owner.client.get(task_id).decisions] == [
            ("answer", "holder"),
            ("accept", "holder"),
        ]
        with pytest.raises(errors.UnsupportedOperationError):
            agent.ask("more", task_id=task_id)
        with pytest.raises(errors.UnsupportedOperationError):
            next(agent.follow(task_id))
        with pytest.raises(errors.TaskNotCancelableError):
            agent.cancel_task(types.CancelTaskRequest(id=task_id))

        owner.script(implement=editing(("edit", {"path": "calc.py", "old": "a + b", "new": "b + a"})))
        patched = agent.ask(None, {"plan": task_id})
        assert "+    return b + a\n" in artifacts(patched)["patch"]
        assert agent.ask(None, {"type": "accept"}, task_id=patched.id).status.state == TaskState.TASK_STATE_COMPLETED


def test_an_agent_resubscribes_lists_and_cancels_and_sees_only_its_owners(owner, new_owner, held):
    settings = {"kind": "plan", "members": list(PAIR)}
    with agent_of(owner, streaming=False) as polling:
        kept, dropped = (polling.ask(question, settings, at_once=True).id for question in ("One?", "Two?"))
    with agent_of(new_owner(operator=True)) as stranger:
        assert (list(stranger.listed().tasks), stranger.listed(context_id=kept).total_size) == ([], 0)
        for attempt in (
            lambda: stranger.get(kept),
            lambda: next(stranger.follow(kept)),
            lambda: stranger.ask("reject", task_id=kept),
            lambda: stranger.cancel_task(types.CancelTaskRequest(id=kept)),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                attempt()
    with agent_of(owner) as agent:
        for _ in range(2):
            assert agent.cancel_task(types.CancelTaskRequest(id=dropped)).status.state == TaskState.TASK_STATE_CANCELED
        updates = agent.follow(kept)
        assert next(updates).task.history[0].parts[0].text == "One?"
        held.set()
        *_, plan, ready = updates
        assert plan.artifact_update.artifact.name == "plan.md" and ready.status_update.metadata["state"] == "ready"

        first = agent.listed(page_size=1)
        second = agent.listed(page_size=1, page_token=first.next_page_token, include_artifacts=True)
        assert [task.id for page in (first, second) for task in page.tasks] == [kept, dropped]
        assert (first.total_size, second.next_page_token) == (2, "")
        assert second.tasks[0].artifacts and not first.tasks[0].artifacts
        assert [task.id for task in agent.listed(status=TaskState.TASK_STATE_CANCELED).tasks] == [dropped]
        assert [task.id for task in agent.listed(status_timestamp_after=first.tasks[0].status.timestamp).tasks] == [
            kept
        ]


def test_plain_text_gets_a_debate_that_keeps_its_advocate_secret(owner):
    owner.argue()
    with agent_of(owner, streaming=False) as agent:
        (sent,) = agent.send("REST or gRPC?", message_id="m1")
        assert sent.task.status.state == TaskState.TASK_STATE_COMPLETED and len(sent.task.metadata["members"]) > 1
        with pytest.raises(errors.InvalidParamsError, match="who may read the project"):
            agent.ask("Is it safe?", {"snapshot": owner.spec().snapshot})
        owner.client.create_council(
            NewCouncil(name="a2a", members=TRIO, debate=debates.BRIEF | {"devils_advocate": True})
        )
        assert agent.ask("REST or gRPC?", message_id="m1").id == sent.task.id
    with agent_of(owner) as agent:
        updates = list(agent.send("Tabs or spaces?"))
        task = agent.get(updates[0].task.id)
    campaign = owner.client.get(task.id)
    assert (campaign.spec.council, campaign.state) == ("a2a", "signed") and campaign.debate.advocate
    assert artifacts(task) == {"deliverable": campaign.deliverable}
    said = str([updates, task])
    assert not any("advocate" in line and campaign.debate.advocate in line for line in said.split("\\n"))
    assert "role_assigned" not in said and "devils_advocate" not in said


def test_the_card_is_public_and_errors_are_a2as_own(owner):
    url = owner.running.url
    proxied = {"Host": "moot.example.com", "X-Forwarded-Proto": "https"}
    card = httpx2.get(f"{url}/.well-known/agent-card.json", headers=proxied).json()
    assert card["supportedInterfaces"][0]["url"] == "https://moot.example.com/a2a"
    assert [skill["id"] for skill in card["skills"]] == ["debate", "plan", "implement"]
    assert httpx2.post(f"{url}/a2a", json={}).status_code == 401

    def sending(*parts, **more):
        return "SendMessage", {"message": {"messageId": "m", "role": "ROLE_USER", "parts": parts, **more}}

    asked = {"text": "confidential?"}
    for (method, params), code, words in [
        (sending(asked, {"data": {"members": PAIR, "confidentail": 1}}), -32602, "unknown key"),
        (sending(asked, {"data": {"council": "none"}}), -32602, "council"),
        (sending(asked, {"data": [1]}), -32602, "JSON object"),
        (sending({"text": "a\0"}, {"data": {"members": PAIR}}), -32602, "NUL"),
        (sending(asked, contextId="\0"), -32602, "contextId"),
        (sending(asked, taskId="\0"), -32001, ""),
        (sending({"url": f"{url}/healthz"}), -32005, "snapshots/archive"),
        (sending(), -32602, ""),
        (("SendMessage", {"message": "confidential"}), -32602, ""),
        (("ListTasks", {"pageToken": "x"}), -32602, "pageToken"),
        (("CreateTaskPushNotificationConfig", {}), -32003, ""),
    ]:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        error = owner.http.post("/a2a", json=body, headers={"A2A-Version": "1.0"}).json()["error"]
        assert error["code"] == code and words in error["message"], error
    assert owner.rows("campaigns") == 0 and "confidentail" not in (owner.home / "logs/api.log").read_text()

    loads = "import sys, moot_services.api.app; sys.exit('a2a.server.routes' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", loads]).returncode == 0
