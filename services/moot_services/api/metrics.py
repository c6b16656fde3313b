"""`/metrics`, for Prometheus. It is read from Postgres, so every replica of the API gives the same."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import get_args
from urllib.parse import unquote

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

from moot import routing
from moot.protocol.record import State
from moot.store import fleet, metrics
from moot.store.database import Row, Sql
from moot_services.api.access import Operator, Service

router = APIRouter(tags=["operator"])

Samples = Iterable[tuple[list[str], float]]


@dataclass(frozen=True)
class Reading:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(runtime: Service, _: Operator) -> PlainTextResponse:
    """Queues, turns, recoveries and spend, in Prometheus's text format. Takes an operator's token."""
    with runtime.database.read() as sql:
        queues = {queue: served for queue, served in sorted(fleet.queues(sql).items()) if queue != routing.CONTROL}
        providers = {unquote(queue.split(":")[1]) for queue in queues}
        reading = Reading([*_present(sql, queues), *_turns(metrics.tallies(sql), providers), *_spend(sql)])
    return PlainTextResponse(generate_latest(reading), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _family(name: str, meaning: str, labels: list[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"moot_{name}", meaning, labels=labels)
    for values, number in samples:
        family.add_metric(values, number)
    return family


def _present(sql: Sql, served: dict[str, bool]) -> Iterator[Metric]:
    turns, campaigns = metrics.open_turns(sql), metrics.campaigns(sql)
    queues = sorted({*served, *(row["queue"] for row in turns)})
    found = {(row["queue"], row["state"]): row["turns"] for row in turns}
    for name, meaning, state in (
        ("queue_depth", "Turns that no worker has taken yet.", "queued"),
        ("turns_running", "Turns that a worker holds.", "running"),
    ):
        yield _family(name, meaning, ["queue"], (([queue], found.get((queue, state), 0)) for queue in queues))
    waiting = (([row["queue"], row["waits_for"]], row["turns"]) for row in turns if row["waits_for"])
    yield _family("turns_waiting", "Turns that wait, but not for the human.", ["queue", "waits_for"], waiting)
    serving = (([queue], served.get(queue, False)) for queue in queues)
    yield _family("queue_served", "1 if a live worker takes this queue's turns.", ["queue"], serving)
    yield _family("workers", "Live workers.", [], [([], fleet.alive(sql))])
    states = (([state], campaigns.get(state, 0)) for state in get_args(State))
    yield _family("campaigns", "Stored campaigns.", ["state"], states)


def _turns(tallies: list[Row], providers: set[str]) -> Iterator[Metric]:
    """A series starts at zero as soon as its provider is known, so that `rate` sees its first rise."""
    grouped = defaultdict(list)
    for row in tallies:
        grouped[row["provider"], row["event"]].append(row)
    meaning = "From a turn's creation to its result, waits included."
    latency = HistogramMetricFamily("moot_turn_seconds", meaning, labels=["provider", "outcome"])
    recoveries = {}
    for provider in sorted(providers | {row["provider"] for row in tallies}):
        recoveries[provider] = sum(row["turns"] for row in grouped[provider, "taken_over"])
        for outcome in ("answered", "failed"):
            rows = grouped[provider, outcome]
            buckets = [
                (str(float(bound)), sum(row["turns"] for row in rows if row["bound"] and row["bound"] <= bound))
                for bound in metrics.LATENCY_BOUNDS
            ]
            buckets.append(("+Inf", sum(row["turns"] for row in rows)))
            latency.add_metric([provider, outcome], buckets, sum(row["seconds"] for row in rows))
    yield latency
    taken = (([provider], turns) for provider, turns in recoveries.items())
    yield _family("recoveries_total", "Turns taken over from a worker that was lost.", ["provider"], taken)


def _spend(sql: Sql) -> Iterator[Metric]:
    rows = metrics.spend(sql)
    for column, meaning in (
        ("calls", "Model calls that were charged."),
        ("lost_calls", "Calls that were in flight when their turn was stopped or taken over."),
        ("unpriced_calls", "Calls whose price is unknown, and so is not in the spend."),
    ):
        yield _family(f"{column}_total", meaning, ["owner"], (([row["owner"]], row[column]) for row in rows))
    tokens = (([row["owner"], way], row[f"{way}_tokens"]) for row in rows for way in ("input", "output"))
    yield _family("tokens_total", "Tokens charged.", ["owner", "direction"], tokens)
    dollars = (([row["owner"]], row["cost"] / 1e9) for row in rows)
    yield _family("spend_usd_total", "US dollars charged.", ["owner"], dollars)
