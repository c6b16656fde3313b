"""The same council on LangGraph: a checkpoint after each model reply and tool result, as Moot journals them.

It is handed the very prompts, tools and schema that Moot sent, so it pays nothing to make them.
"""

import asyncio
import json
import operator
import uuid
from contextlib import asynccontextmanager
from typing import Annotated, TypedDict

from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.types import Send
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool


class Council(TypedDict):
    answers: Annotated[list[dict], operator.add]


def agent(model, project):
    async def call(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    async def tools(state):
        calls = state["messages"][-1].tool_calls
        return {
            "messages": [ToolMessage((project / c["args"]["path"]).read_text(), tool_call_id=c["id"]) for c in calls]
        }

    graph = StateGraph(MessagesState).add_node(call).add_node(tools).add_edge(START, "call").add_edge("tools", "call")
    return graph.add_conditional_edges(
        "call", lambda state: "tools" if state["messages"][-1].tool_calls else END
    ).compile()


def council(phases, url, project, uses_tools):
    """`phases` holds, for each phase, the first request body of each of its turns."""
    models = {}
    for body in phases[0]:
        chat = ChatOpenAI(model=body["model"], base_url=f"{url}/v1", api_key="none", streaming=True, stream_usage=True)
        model = chat.bind_tools(body["tools"])
        models[body["model"]] = agent(model, project) if uses_tools else model

    async def turn(place):
        body = phases[place[0]][place[1]]
        messages = [SystemMessage(body["messages"][0]["content"]), HumanMessage(body["messages"][1]["content"])]
        reply = await models[body["model"]].ainvoke({"messages": messages} if uses_tools else messages)
        return {"answers": [json.loads((reply["messages"][-1] if uses_tools else reply).content)]}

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
async def runner(graph, database_url, at_once):
    """Yields a function that runs so many campaigns and returns how many turns they took."""
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(database_url, max_size=10, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        compiled, slots = graph.compile(checkpointer=saver), asyncio.Semaphore(at_once)

        async def campaign():
            async with slots:
                config = {"configurable": {"thread_id": uuid.uuid4().hex}}
                return len((await compiled.ainvoke({"answers": []}, config, durability="sync"))["answers"])

        async def run(campaigns):
            return sum(await asyncio.gather(*(campaign() for _ in range(campaigns))))

        yield run
