"""The same council on LangGraph: a checkpoint after each model reply and tool result, as Moot journals them.

It is handed the very prompts, tools and schema that Moot sent, so it pays nothing to make them.
"""

import asyncio
import json
import logging
import operator
import uuid
from contextlib import asynccontextmanager
from functools import cache
from typing import Annotated, TypedDict

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from tests.benchmarks.models import ANSWER

logging.getLogger("langchain_google_genai").setLevel(logging.ERROR)  # or it pays for warnings about each tool's schema


class Council(TypedDict):
    answers: Annotated[list[dict], operator.add]


def agent(model, project):
    async def call(state):
        reply = await model.ainvoke(state["messages"])
        reply.id = uuid.uuid4().hex  # LangGraph puts a message in the place of an earlier one with its id
        return {"messages": [reply]}

    async def tools(state):
        calls = state["messages"][-1].tool_calls
        return {
            "messages": [ToolMessage((project / c["args"]["path"]).read_text(), tool_call_id=c["id"]) for c in calls]
        }

    graph = StateGraph(MessagesState).add_node(call).add_node(tools).add_edge(START, "call").add_edge("tools", "call")
    return graph.add_conditional_edges(
        "call", lambda state: "tools" if state["messages"][-1].tool_calls else END
    ).compile()


@cache
def chat_model(api, model, url):
    """Each provider's own package, streaming, with its defaults otherwise."""
    given = {"model": model, "api_key": "none", "streaming": True}
    if api == "anthropic":
        return ChatAnthropic(base_url=url, max_tokens=8000, **given)
    if api == "gemini":
        return ChatGoogleGenerativeAI(base_url=url, temperature=None, **given)
    return ChatOpenAI(base_url=f"{url}/v1", stream_usage=True, use_responses_api=api == "responses", **given)


def council(phases, api, url, project, uses_tools):
    """`phases` holds, for each phase, the model, system prompt, prompt and tools of each of its turns.

    With no `api`, a turn calls no model.
    """
    models = {}
    for name, _, _, tools in phases[0] if api else ():
        model = chat_model(api, name, url).bind_tools(tools)
        models[name] = agent(model, project) if uses_tools else model

    async def turn(place):
        if not api:
            return {"answers": [json.loads(ANSWER)]}
        name, system, prompt, _ = phases[place[0]][place[1]]
        messages = [SystemMessage(system), HumanMessage(prompt)]
        reply = await models[name].ainvoke({"messages": messages} if uses_tools else messages)
        return {"answers": [json.loads((reply["messages"][-1] if uses_tools else reply).text)]}

    async def barrier(state):
        return None

    async def next_phase(state):
        done = len(state["answers"])
        for number, bodies in enumerate(phases):
            if done == 0:
                return [Send("turn", (number, seat)) for seat in range(len(bodies))]
            done -= len(bodies)
        return END

    graph = StateGraph(Council).add_node(turn).add_node(barrier).add_edge("turn", "barrier")
    return graph.add_conditional_edges(START, next_phase).add_conditional_edges("barrier", next_phase)


@asynccontextmanager
async def checkpointer(database_url):
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(database_url, max_size=10, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield saver


async def run(compiled, campaigns, at_once):
    """Returns how many turns they took."""
    slots = asyncio.Semaphore(at_once)

    async def campaign():
        async with slots:
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            return len((await compiled.ainvoke({"answers": []}, config, durability="sync"))["answers"])

    return sum(await asyncio.gather(*(campaign() for _ in range(campaigns))))
