"""The speed of the graph's search, and its agreement with bm25s:

    uv run --group bench python -m tests.benchmarks.graph_search [--nodes 100000 1000000]

The texts are the entries of two dictionaries, as Debian ships them (`apt-get install dict-gcide dict-foldoc`): the
Collaborative International Dictionary of English (GNU; GPL) and Denis Howe's Free On-line Dictionary of Computing
(GFDL). They repeat once they run out. The graph grows as in use: many campaigns at once, a few nodes a transaction.
"""

import argparse
import gzip
import itertools
import os
import random
import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import bm25s
import numpy as np

from moot.protocol.nodes import Edge, Node, Ref
from moot.protocol.terms import entities, terms
from moot.settings import Settings
from moot.store import graph, graph_index
from moot.store.database import Database
from moot_services.local import stack
from tests.support import programs
from tests.support.graphs import open_campaign

SCOPE = "benchmark"
AT_ONCE = 200  # campaigns
CAMPAIGN_NODES = (20, 100)
KINDS = ("claim", "evidence", "result", "decision", "question")
COMMON = "the of a to and or in as is by with that which for an from see n 1 2 1913 webster"
QUERIES = 200


def dictionaries(folder, joined):
    texts = []
    for name in ("gcide", "foldoc"):
        whole = gzip.decompress((folder / f"{name}.dict.dz").read_bytes()).decode(errors="replace")
        texts += [" ".join(entry.split()) for entry in re.split(r"\n\n(?=\S)", whole) if entry.strip()]
    random.Random(0).shuffle(texts)
    return [" ".join(texts[at : at + joined]) for at in range(0, len(texts), joined)]


class Growth:
    def __init__(self, database, texts):
        self.database, self.texts, self.random = database, itertools.cycle(texts), random.Random(1)
        self.campaigns, self.open = [], {}
        self.nodes = {}  # the text of each

    def grow(self, size):
        adds, packs = [], []
        while len(self.nodes) < size:
            with self.database.begin() as sql:
                sql.run("SET LOCAL synchronous_commit = off")
                campaign = self._campaign(sql)
                nodes, edges = self._step(campaign)
                with timed(adds):
                    graph.add(sql, SCOPE, campaign, nodes, edges)
            if len(adds) % 20 == 0:
                with timed(packs):
                    packed = graph.compact(self.database)
                if not packed:
                    packs.pop()
        print(f"\n{len(self.nodes):,} nodes of {len(self.campaigns):,} campaigns")
        report("add: two texts, their entities and edges", adds)
        report(f"compact, {len(packs):,} times", packs)

    def drop(self):
        campaign = self.campaigns.pop(len(self.campaigns) // 2)
        self.open.pop(campaign, None)
        self.nodes = {ref: text for ref, text in self.nodes.items() if ref.campaign_id != campaign}
        return campaign

    def _campaign(self, sql):
        while len(self.open) < AT_ONCE:
            self.campaigns.append(open_campaign(sql))
            self.open[self.campaigns[-1]] = (self.random.randint(*CAMPAIGN_NODES), [])
        return self.random.choice(list(self.open))

    def _step(self, campaign):
        size, keys = self.open[campaign]
        nodes, edges = [], []
        for text in itertools.islice(self.texts, 2):
            node = Node(f"N{len(keys)}", self.random.choice(KINDS), text[:40], text[:300], text)
            nodes.append(node)
            here = Ref(campaign, node.key)
            self.nodes[here] = f"{node.label}\n{text}"
            if keys:
                edges.append(Edge(here, "supports", Ref(campaign, self.random.choice(keys))))
            keys.append(node.key)
            for key, label in entities(text[:300]).items() if node.type == "claim" else ():
                nodes.append(Node(key, "entity", label))
                edges.append(Edge(here, "mentions", Ref(campaign, key)))
                self.nodes.setdefault(Ref(campaign, key), label)
        if len(keys) >= size:
            del self.open[campaign]
        return nodes, edges


@contextmanager
def timed(times):
    start = time.perf_counter()
    yield
    times.append(time.perf_counter() - start)


def report(what, times):
    median, slow, worst = 1000 * np.percentile(times, [50, 95, 100])
    print(f"  {what:58} median {median:6.1f} ms, p95 {slow:6.1f}, most {worst:6.1f}", flush=True)


def queries(texts, count=QUERIES):
    chance = random.Random(2)

    def passages(size):
        long = [words for text in texts[:30_000] if len(words := text.split()) >= size]
        return [" ".join(words[(at := chance.randint(0, len(words) - size)) : at + size]) for words in draw(long)]

    def draw(items):
        return chance.choices(items, k=count)

    return {
        "3 words": passages(3),
        "10 of the commonest words": [" ".join(chance.sample(COMMON.split(), 10)) for _ in range(count)],
        "30 words": passages(30),
        "100 words": passages(100),
    }


def searches(database, asked, campaigns, hops):
    times = []
    for query in asked:
        with timed(times), database.begin() as sql:
            graph.search(sql, [SCOPE], query, campaigns, hops=hops)
    return times


def latency(database, asked, campaigns):
    chance = random.Random(3)
    searches(database, ["numpy is imported now"], None, 0)
    print(f"  load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    for name, some in asked.items():
        report(f"{name}, whole scope, 1 hop", searches(database, some, None, 1))
    most = set(chance.sample(campaigns, len(campaigns) * 9 // 10))
    for seen, hops in ((None, 0), (None, 2), (most, 1), (most, 2), (set(chance.sample(campaigns, 1)), 2)):
        name = f"30 words, {f'{len(seen):,} campaigns' if seen else 'whole scope'}, hops {hops}"
        report(name, searches(database, asked["30 words"], seen, hops))
    with database.begin() as sql:
        size = sql.one("SELECT pg_size_pretty(pg_database_size(current_database())) AS size")["size"]
    print(f"  load average {os.getloadavg()[0]:.1f}; the database takes {size}")


def agreement(database, nodes, asked, campaigns):
    """On our terms, the two must give the same scores. On plain words, bm25s also shows what our terms change."""
    refs = [ref for ref in nodes if campaigns is None or ref.campaign_id in campaigns]
    places, texts = {ref: place for place, ref in enumerate(refs)}, [nodes[ref] for ref in refs]
    ranked = np.array([ref.key.startswith("N") for ref in refs])  # entities count, but twins make one hit
    with database.read() as sql:
        found = {query: graph.search(sql, [SCOPE], query, campaigns, KINDS, hops=0).hits for query in asked}
    for name, split in (("our terms", terms), ("plain words", lambda text: re.findall(r"\w+", text.lower()))):
        peer = bm25s.BM25(k1=graph_index.K1, b=graph_index.B, method="lucene")
        peer.index([split(text) for text in texts], show_progress=False)
        same, shared, errors = [], [], []
        for query, hits in found.items():
            if hits:
                scores = peer.get_scores(split(query)) * ranked
                theirs, best = scores[[places[hit.card.ref] for hit in hits]], -np.sort(-scores)[: len(hits)]
                same.append(np.allclose(theirs, best, rtol=1e-5))
                shared.append(np.mean(theirs >= best[-1] * (1 - 1e-5)))
                errors.append(np.max(np.abs(theirs / [hit.score for hit in hits] - 1)))
        print(
            f"  bm25s on {name}, {len(refs):,} nodes: same top ten in order (ties aside) for {sum(same)} of "
            f"{len(same)} queries, {np.mean(shared):.1%} of hits shared, scores differ by {max(errors):.0e} at most"
        )


def deletion(database, asked, campaign):
    times = []
    with timed(times), database.begin() as sql:
        sql.run("DELETE FROM campaigns WHERE id = %(id)s", id=campaign)
    report("deleting a campaign", times)
    report("30 words, 1 hop, before the next compact", searches(database, asked["30 words"][:40], None, 1))
    with timed(times := []):
        while graph.compact(database):
            pass
    report("compacting after that", times)


def measure(database, texts, sizes):
    growth, asked = Growth(database, texts), queries(texts)
    for size in sizes:
        growth.grow(size)
        latency(database, asked, growth.campaigns)
        if size <= 200_000:
            mixed = [query for some in asked.values() for query in some[:100]]
            agreement(database, growth.nodes, mixed, None)
            agreement(database, growth.nodes, mixed, set(growth.campaigns[::2]))
        deletion(database, asked, growth.drop())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--nodes", type=int, nargs="+", default=[100_000])
    parser.add_argument("--dictionaries", type=Path, default=Path("/usr/share/dictd"))
    parser.add_argument("--entries", type=int, default=1, help="for each node; an entry has about 45 words")
    options = parser.parse_args()
    texts = dictionaries(options.dictionaries, options.entries)
    os.environ |= {"DOCKER_HOST": "unix:///dev/null/no-engine.sock", "OLLAMA_HOST": "127.0.0.1:0"}
    with tempfile.TemporaryDirectory() as folder:
        programs.share(home := Path(folder, "home"))
        try:
            measure(Database(stack.up(Settings(home=home), workers=0).database_url), texts, sorted(options.nodes))
        finally:
            stack.down(Settings(home=home))


if __name__ == "__main__":
    main()
