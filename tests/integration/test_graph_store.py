"""The graph's store, on a database of its own, where no sweeper packs behind a test's back."""

import math
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest

from moot.errors import BadInput
from moot.protocol.nodes import Edge, Node, Ref
from moot.protocol.terms import entity_key, terms
from moot.store import campaigns, deletion, graph, graph_index, setup
from moot.store.database import Database
from tests.support.graphs import open_campaign

VOCABULARY = [f"w{n}" for n in range(300)]


@pytest.fixture(scope="module")
def database(shared_stack):
    url = shared_stack.running.database_url
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE DATABASE graphs")
    setup.prepare(url := url.replace("/postgres?", "/graphs?"))
    yield (database := Database(url))
    database.engine.dispose()


class Scope:
    def __init__(self, database):
        self.database, self.name = database, uuid4().hex

    def __call__(self, function, *arguments, **options):
        with self.database.begin() as sql:
            return function(sql, *arguments, **options)

    def campaign(self, *nodes, edges=()):
        self.add(campaign := self(open_campaign), nodes, [link(campaign, *edge) for edge in edges])
        return campaign

    def add(self, campaign, nodes, edges=()):
        with self.database.begin() as sql:
            campaigns.get(sql, campaign, lock=True)
            graph.add(sql, self.name, campaign, nodes, edges)

    def search(self, query, campaigns=None, **options):
        return self(graph.search, [self.name], query, campaigns, **options)

    def keys(self, query, campaigns=None, **options):
        return [hit.card.ref.key for hit in self.search(query, campaigns, **options).hits]

    def pack(self):
        self(graph_index.pack, self.name)

    def delete(self, campaign):
        self(deletion.delete, campaign, "graphs")

    def count(self, table):
        return self(lambda sql: sql.run(f"SELECT FROM {table} WHERE scope = %(scope)s", scope=self.name))

    def traces(self, word):
        """Rows that hold the word, or its hash."""
        (term,) = graph._hashed(word)
        forms = [f"%{form}%" for form in (word, word.encode().hex(), term.hex(), int.from_bytes(term))]
        tables = [f"graph_{name}" for name in ("nodes", "edges", "loose", "segments", "postings")]
        query = "SELECT FROM {} t WHERE t::text LIKE ANY(%(forms)s)"
        return {table for table in tables if self(lambda sql, t: sql.run(query.format(t), forms=forms), table)}


@pytest.fixture
def scope(database, monkeypatch):
    monkeypatch.setattr(graph, "LOOSE_WEIGHT", 300)
    monkeypatch.setattr(graph_index, "SEGMENT_WEIGHT", 2000)
    scope = Scope(database)
    yield scope
    scope(graph.forget, scope.name)


def claim(key, text=""):
    return Node(key, "claim", text)


def link(campaign, source, relation, target):
    return Edge(Ref(campaign, source), relation, Ref(campaign, target))


def prose(chance, most):
    return " ".join(chance.choices(VOCABULARY, [1 / (n + 1) for n in range(300)], k=chance.randint(0, most)))


def bm25(nodes, query):
    counts = {ref: Counter(terms(f"{node.label} {node.body}")) for ref, node in nodes.items()}
    mean, scores = sum(count.total() for count in counts.values()) / max(len(counts), 1), Counter()
    for term in terms(query):
        holders = {ref: count for ref, count in counts.items() if term in count}
        idf = math.log(1 + (len(counts) - len(holders) + 0.5) / (len(holders) + 0.5))
        for ref, count in holders.items():
            scores[ref] += idf * count[term] / (count[term] + 1.2 * (0.25 + 0.75 * count.total() / mean))
    return scores


def assert_ranks_like_bm25(scope, nodes, query, visible=None, types=None, limit=10):
    scores = bm25({ref: node for ref, node in nodes.items() if visible is None or ref[0] in visible}, query)
    scores = {ref: score for ref, score in scores.items() if types is None or nodes[ref].type in types}
    hits = scope.search(query, visible, types=types, limit=limit).hits
    assert [hit.score for hit in hits] == pytest.approx(sorted(scores.values(), reverse=True)[:limit], rel=1e-5)
    assert [hit.score for hit in hits] == pytest.approx([scores[hit.card.ref] for hit in hits], rel=1e-5)
    assert len({hit.card.ref for hit in hits}) == len(hits)


def test_a_node_reads_back_and_is_added_once(scope):
    body, data = "a\0b 'é' \\u0000 %s 数据库\r\n", {"z": "\0", "a": [1]}
    node = Node("C1", "claim", "Two\nlines\0", "s" * 400, body + "\ud800", "ada", "open", "asserted", 0.7, data)
    campaign = scope.campaign(node, claim("C2"), claim("C2", "again"), edges=[("C2", "refutes", "C1")] * 2)
    edge = link(campaign, "C2", "refutes", "C1")
    scope.add(campaign, [claim("C1", "again")], [edge, link(campaign, "C1", "cites", "missing\0")])
    assert scope(graph.restate, campaign, "C1", "refuted", None)
    assert not scope(graph.restate, campaign, "C9", "refuted", None)

    second, first = scope(graph.read, [Ref(campaign, key) for key in ("C2", "C9", "\0", "C1")])
    assert (first.body, first.edges, second.edges) == (body + "?", [edge], [edge])
    card = first.card
    assert (card.label, len(card.summary), card.author, card.confidence) == ("Two lines\\x00", 300, "ada", 0.7)
    assert (card.status, card.grade, card.data, card.scope) == ("refuted", "asserted", data, scope.name)
    assert [scope.keys(query) for query in ("again", "数据", "b\0", "", "?!")] == [[], ["C1"], ["C1"], [], []]
    assert scope(graph.read, []) == []


def test_what_is_out_of_bounds_is_refused(scope):
    for options in ({"hops": 3}, {"limit": 0}, {"limit": 101}):
        with pytest.raises(BadInput, match="0 to 2 hops"):
            scope.search("a", **options)
    with pytest.raises(BadInput, match="key"):
        scope.campaign(claim("k" * 201))


@pytest.mark.parametrize("seed", range(3))
def test_ranking_is_bm25_over_what_is_visible_however_the_index_stands(scope, seed):
    chance, nodes, live = random.Random(seed), {}, [scope.campaign() for _ in range(6)]
    for step in range(60):
        campaign = chance.choice(live)
        new = [
            Node(f"N{step}.{n}", chance.choice(["claim", "result"]), prose(chance, 3), body=prose(chance, 30))
            for n in range(chance.randint(1, 8))
        ]
        scope.add(campaign, new)
        nodes |= {Ref(campaign, node.key): node for node in new}
        if step % 25 == 24:
            scope.delete(campaign)
            live.remove(campaign)
            nodes = {ref: node for ref, node in nodes.items() if ref.campaign_id != campaign}
        elif chance.random() < 0.5:
            graph.compact(scope.database)
        visible = chance.choice([None, set(chance.sample(live, chance.randint(0, 4)))])
        types, limit = chance.choice([None, ["claim"]]), chance.choice([1, 5, 100])
        assert_ranks_like_bm25(scope, nodes, prose(chance, 12), visible, types, limit)
    assert scope.count("graph_segments") > 1


def test_of_equal_nodes_the_newest_come_first(scope):
    for n in range(5):
        scope.campaign(claim(f"C{n}", "the same words"))
        if n % 2:
            scope.pack()
    assert scope.keys("same words", limit=3) == ["C4", "C3", "C2"]


def test_an_entity_is_one_hit_and_leads_to_other_visible_campaigns(scope):
    entity = Node(key := entity_key("HTTPClient"), "entity", "HTTPClient")
    first, second, hidden = (
        scope.campaign(claim("C1", text), entity, edges=[("C1", "mentions", key)])
        for text in ("slow client", "leaks", "secret")
    )
    Scope(scope.database).campaign(claim("C1", "foreign"), entity, edges=[("C1", "mentions", key)])
    assert scope.keys("http client", limit=2) == [key, "C1"]

    def near(query, hops):
        found = scope.search(query, {first, second}, hops=hops)
        return [card.ref for card in found.neighbours], set(found.edges)

    mentions = [link(campaign, "C1", "mentions", key) for campaign in (first, second)]
    assert near("slow", 0) == ([], set())
    assert near("slow", 1) == ([(first, key)], {mentions[0]})
    assert near("slow", 2) == ([(first, key), (second, "C1"), (second, key)], set(mentions))
    assert (hidden, "C1") in [card.ref for card in scope.search("slow", hops=2).neighbours]


def test_a_hub_gives_a_few_neighbours_and_its_refutation_first(scope):
    edges = [("C0", "refutes", "H"), *((f"C{n}", "supports", "H") for n in range(1, 50))]
    scope.campaign(claim("H", "hub"), *(claim(f"C{n}") for n in range(50)), edges=edges)
    assert [card.ref.key for card in scope.search("hub").neighbours] == ["C0", "C49", "C48", "C47", "C46", "C45"]


def test_nothing_of_a_hidden_campaign_or_another_scope_comes_back(scope):
    seen = scope.campaign(claim("C1", "a cache and more"), claim("C2"), claim("C3"), edges=[("C3", "cites", "C1")])
    alone = scope.search("cache", {seen}, hops=2, limit=1)
    hidden = scope.campaign(*(claim(f"C{n}", "cache") for n in range(20)))
    drawn = [Edge(Ref(hidden, f"C{n}"), "refutes", Ref(seen, "C1")) for n in range(20)]
    scope.add(hidden, [], [*drawn, link(seen, "C2", "refutes", "C1")])
    scope.add(seen, [], [Edge(Ref(seen, "C1"), "cites", Ref(hidden, "C1"))])
    other = Scope(scope.database)
    foreign = other.campaign(claim("C1", "cache"))
    other.add(foreign, [], [Edge(Ref(foreign, "C1"), "refutes", Ref(seen, "C1"))])
    refs = [Ref(seen, "C1"), Ref(hidden, "C1")]
    for _ in ("loose", "packed"):
        assert scope.search("cache", {seen, foreign}, hops=2, limit=1) == alone
        assert scope.keys("cache", set()) == []
        assert [page.edges for page in scope(graph.read, refs, {seen})] == [alone.edges]
        scope.pack()
    assert len(scope(graph.read, refs)[0].edges) == 23
    assert len(scope(graph.search, [scope.name, other.name], "cache", {seen, foreign}).hits) == 2


def test_deleted_and_forgotten_words_are_nowhere(scope):
    kept, doomed = scope.campaign(claim("C1", "shared quokka")), scope.campaign(claim("C1", "shared xylophone"))
    scope.add(doomed, [], [Edge(Ref(kept, "C1"), "cites", Ref(kept, "C1"), "xylophone")])
    scope.pack()
    assert scope.traces("xylophone") == {"graph_nodes", "graph_edges", "graph_postings"}
    scope.delete(doomed)
    assert scope.traces("xylophone") == set()
    assert [hit.card.ref for hit in scope.search("shared").hits] == [(kept, "C1")]
    scope.pack()
    assert scope(graph.forget, scope.name) == 1
    assert (scope.traces("quokka"), scope.count("graph_segments")) == (set(), 0)


def test_an_open_transaction_holds_up_no_other_campaign(scope):
    one, other, doomed = (scope.campaign(claim("C1", "word"), claim("C2", "word")) for _ in range(3))
    scope.pack()
    scope.add(one, [claim("C3", "word")])
    edges = [Edge(Ref(one, "C1"), "cites", Ref(target, "C1")) for target in (other, doomed)]
    with scope.database.begin() as deleting, scope.database.begin() as first, scope.database.begin() as second:
        deletion.delete(deleting, doomed, "graphs")
        for sql, campaign in ((first, one), (second, other)):
            sql.run("SET LOCAL lock_timeout = '1s'")
            campaigns.get(sql, campaign, lock=True)
            assert graph.restate(sql, campaign, "C1", "open", None)
            graph.add(sql, scope.name, campaign, [Node("entity:word", "entity", "word")], edges)
    with scope.database.begin() as packing, scope.database.begin() as sql:
        graph_index.pack(packing, scope.name)
        sql.run("SET LOCAL lock_timeout = '1s'")
        assert graph.restate(sql, one, "C1", "settled", None)
        graph.add(sql, scope.name, one, [claim("C4", "word")], edges)
    assert len(scope.keys("word")) == 7
    assert scope(graph.read, [Ref(one, "C1")])[0].edges == edges[:1]


def test_writers_packers_deleters_and_readers_at_once(scope):
    anchor, nodes, done = scope.campaign(*(claim(f"A{n}", "anchor") for n in range(5))), {}, threading.Event()
    opened = [anchor]

    def write(seed):
        chance = random.Random(seed)
        for turn in range(6):
            opened.append(campaign := scope.campaign())
            new = [claim(f"C{n}", prose(chance, 20) + " doomed" * (turn % 2)) for n in range(8)]
            for node in new:
                here, there = Ref(campaign, node.key), Ref(chance.choice(opened[-4:]), "C0")
                scope.add(campaign, [node], [Edge(here, "cites", there), Edge(there, "cites", here)])
            if turn % 2:
                scope.delete(campaign)
            else:
                nodes.update({Ref(campaign, node.key): node for node in new})

    def watch():
        while not done.is_set():
            graph.compact(scope.database)
            assert scope.keys("anchor") == ["A4", "A3", "A2", "A1", "A0"]

    with ThreadPoolExecutor(6) as pool:
        watchers = [pool.submit(watch) for _ in range(2)]
        try:
            list(pool.map(write, range(4)))
        finally:
            done.set()
        for watcher in watchers:
            watcher.result()
    while graph.compact(scope.database):
        pass
    nodes |= {Ref(anchor, f"A{n}"): claim(f"A{n}", "anchor") for n in range(5)}
    assert_ranks_like_bm25(scope, nodes, "w0 w1 w7 anchor doomed", limit=100)
    assert scope.traces("doomed") == set()
