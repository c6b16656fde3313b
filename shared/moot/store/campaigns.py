"""A campaign's row, its papers and its record."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace
from datetime import datetime
from operator import attrgetter

from moot.actions import Decision
from moot.errors import NotFound
from moot.protocol.charter import Charter
from moot.protocol.debate.floor import Floor
from moot.protocol.grades import Finding
from moot.protocol.implementing.patch import Mandate, Patch
from moot.protocol.record import Deliverable, Phase, Record, Result, State, Turn, Usage, Waiting
from moot.seating import Seating
from moot.shapes import Shape
from moot.spec import Budget, Kind, Spec
from moot.store import patches, petitions, posts, snapshots, sources
from moot.store.database import Row, Sql

NANO = 10**9
EVENT_PAGE = 500


@dataclass(slots=True)
class Counters:
    """The part of the row that changes. Whoever holds its lock edits this, and `save` writes it back."""

    state: State
    phase: int
    open_turns: int
    last_event: int
    cap_cost: int
    cap_tokens: int
    cap_seconds: float
    calls: int
    estimated_calls: int
    unpriced_calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: int
    reserved_tokens: int
    reserved_cost: int
    crowded: bool
    shortfall: str | None
    called_at: datetime | None
    posts: int


@dataclass(slots=True)
class CampaignRow(Counters):
    id: str
    owner: str
    kind: Kind
    protocol_version: int
    title: str
    seconds: float
    created_at: datetime
    owner_capped: bool  # the operator limits what its owner spends
    max_parallel: int | None
    max_live: int | None
    scope: str | None

    @property
    def parent(self) -> str | None:
        return root if (root := root_of(self.id)) != self.id else None

    @property
    def usage(self) -> Usage:
        return Usage(
            calls=self.calls,
            input_tokens=self.input_tokens,
            cached_tokens=self.cached_tokens,
            output_tokens=self.output_tokens,
            cost_usd=None if self.unpriced_calls else self.cost / NANO,
            estimated_calls=self.estimated_calls,
            seconds=round(self.seconds, 1),
        )

    @property
    def budget(self) -> Budget:
        return Budget.model_construct(usd=self.cap_cost / NANO, tokens=self.cap_tokens, minutes=self.cap_seconds / 60)


class Outcome(Shape):
    """Where a campaign came to rest, as written then, so that a plan's text and hash never change."""

    reason: str
    waiting: Waiting | None = None
    deliverable: Deliverable | None = None
    brief: str | None = None


class Papers(Shape):
    spec: Spec
    charter: Charter
    seating: Seating | None = None
    outcome: Outcome | None = None
    secret: str = ""
    recalled: str = ""
    mandate: Mandate | None = None


def root_of(campaign_id: str) -> str:
    """A sub-council's id is its parent's, which is hexadecimal, and then that of the task which convened it. So the
    parent, which holds the budget, can be locked first."""
    return campaign_id.partition("t")[0]


COLUMNS = ", ".join(f"campaigns.{field.name}" for field in fields(CampaignRow)).replace(
    "campaigns.owner_capped",
    """EXISTS (SELECT FROM owners WHERE name = campaigns.owner AND coalesce(monthly_cost, monthly_tokens) IS NOT NULL)
       AS owner_capped""",
)
_COUNTERS = [field.name for field in fields(Counters)]
counters = attrgetter(*_COUNTERS)
# A longer gap was sleep or an outage, and counts no further. A heartbeat skips a busy row, so a call's end
# counts the time too.
_WORKED = "seconds + greatest(0, least(extract(epoch FROM now() - ticked_at), 3))"
_CALLED = "state = 'running' AND calls < %(calls)s"
_SAVE = f"""
    WITH added AS (
        INSERT INTO events SELECT %(id)s, %(first)s + n - 1, body
        FROM unnest(string_to_array(%(events)s, E'\\n')::json[]) WITH ORDINALITY AS new (body, n)
    )
    UPDATE campaigns SET {", ".join(f"{name} = %({name})s" for name in _COUNTERS)},
        seconds = CASE WHEN {_CALLED} THEN {_WORKED} ELSE seconds END,
        ticked_at = CASE WHEN {_CALLED} THEN greatest(now(), ticked_at) ELSE ticked_at END
    WHERE id = %(id)s"""


def add(
    sql: Sql,
    campaign_id: str,
    owner: str,
    fingerprint: str,
    version: int,
    title: str,
    papers: Papers,
    scope: str | None,
) -> None:
    spec = papers.spec
    sql.run(
        """WITH campaign AS (
               INSERT INTO campaigns (id, owner, kind, protocol_version, budget_root, fingerprint, title, snapshot_id,
                                      state, cap_cost, cap_tokens, cap_seconds, max_parallel, max_live, scope)
               VALUES (%(id)s, %(owner)s, %(kind)s, %(version)s, %(root)s, %(fingerprint)s, %(title)s, %(snapshot)s,
                       'queued', %(cost)s, %(tokens)s, %(seconds)s, %(parallel)s, %(live)s, %(scope)s)
           )
           INSERT INTO papers (campaign_id, spec, charter, seating, secret, mandate)
           VALUES (%(id)s, %(spec)s, %(charter)s, %(seating)s, %(secret)s, %(mandate)s)""",
        id=campaign_id,
        root=root_of(campaign_id),
        parallel=spec.parallel,
        live=spec.spawn.max_live,
        secret=papers.secret,
        mandate=papers.mandate.model_dump_json() if papers.mandate else None,
        scope=scope if spec.graph.enabled else None,
        owner=owner,
        kind=spec.kind,
        version=version,
        fingerprint=fingerprint,
        title=title,
        snapshot=spec.snapshot,
        cost=round(spec.budget.usd * NANO),
        tokens=spec.budget.tokens,
        seconds=spec.budget.minutes * 60,
        spec=spec.model_dump_json(),
        charter=papers.charter.model_dump_json(),
        seating=papers.seating.model_dump_json() if papers.seating else None,
    )


def get(sql: Sql, campaign_id: str, owner: str | None = None, *, lock: bool = False) -> CampaignRow:
    ending = "FOR NO KEY UPDATE" if lock else ""
    row = sql.first(f"SELECT {COLUMNS} FROM campaigns WHERE id = %(id)s {ending}", id=campaign_id)
    if row is None or owner not in (None, row["owner"]):
        raise NotFound(f"there is no campaign {campaign_id!r}; `moot list` shows yours")
    return CampaignRow(**row)


def lock(sql: Sql, campaign_id: str) -> None:
    sql.run("SELECT FROM campaigns WHERE id = %(id)s FOR NO KEY UPDATE", id=campaign_id)


def sub_councils(sql: Sql, row: CampaignRow) -> list[str]:
    """Those that have not ended."""
    if not row.posts:
        return []
    rows = sql.all(
        """SELECT id FROM campaigns WHERE budget_root = %(id)s AND id <> %(id)s AND state IN ('queued', 'running')
           ORDER BY id""",
        id=row.id,
    )
    return [found["id"] for found in rows]


def save(sql: Sql, row: CampaignRow, events: list[str]) -> None:
    values = dict(zip(_COUNTERS, counters(row), strict=True))
    sql.run(_SAVE, values, id=row.id, first=row.last_event - len(events) + 1, events="\n".join(events))


def by_key(sql: Sql, owner: str, key: str) -> Row | None:
    return sql.first(
        """SELECT id, fingerprint FROM idempotency_keys AS keys JOIN campaigns ON id = campaign_id
           WHERE keys.owner = %(owner)s AND key = %(key)s""",
        owner=owner,
        key=key,
    )


def add_key(sql: Sql, owner: str, key: str, campaign_id: str) -> None:
    sql.run("INSERT INTO idempotency_keys VALUES (%(owner)s, %(key)s, %(id)s)", owner=owner, key=key, id=campaign_id)


def active_twin(sql: Sql, owner: str, fingerprint: str) -> str | None:
    row = sql.first(
        """SELECT id FROM campaigns
           WHERE owner = %(owner)s AND fingerprint = %(fingerprint)s AND state IN ('queued', 'running')""",
        owner=owner,
        fingerprint=fingerprint,
    )
    return row["id"] if row else None


def expect_advance(sql: Sql, campaign_id: str) -> None:
    sql.run("UPDATE campaigns SET due_at = now() + interval '2 s', sends = 0 WHERE id = %(id)s", id=campaign_id)


def hurry(sql: Sql) -> None:
    """Ends every back-off, since whatever was sent before may be gone."""
    sql.run(
        """UPDATE campaigns SET due_at = now(), sends = 0
           WHERE id IN (SELECT id FROM campaigns WHERE due_at IS NOT NULL FOR NO KEY UPDATE SKIP LOCKED)"""
    )


def take_overdue(sql: Sql) -> list[str]:
    """Campaigns whose advance never came. Each is put off for longer every time."""
    rows = sql.all(
        """UPDATE campaigns SET sends = sends + 1, due_at = now() + least(2 + sends, 30) * interval '1 s'
           WHERE id IN (SELECT id FROM campaigns WHERE due_at < now() LIMIT 200 FOR NO KEY UPDATE SKIP LOCKED)
           RETURNING id"""
    )
    return [row["id"] for row in rows]


def tick(sql: Sql, campaign_ids: list[str]) -> list[str]:
    """Counts working time, and returns the campaigns that have used theirs up."""
    rows = sql.all(
        f"""UPDATE campaigns SET ticked_at = now(), seconds = {_WORKED}
           WHERE id IN (
               SELECT id FROM campaigns WHERE id = ANY(%(ids)s) AND state = 'running' FOR NO KEY UPDATE SKIP LOCKED
           ) RETURNING id, seconds >= cap_seconds AS over""",
        ids=campaign_ids,
    )
    return [row["id"] for row in rows if row["over"]]


def papers(sql: Sql, campaign_id: str) -> Papers:
    return Papers.model_validate(sql.one("SELECT * FROM papers WHERE campaign_id = %(id)s", id=campaign_id))


def set_seating(sql: Sql, campaign_id: str, seating: Seating) -> None:
    sql.run(
        "UPDATE papers SET seating = %(seating)s WHERE campaign_id = %(id)s AND seating IS NULL",
        id=campaign_id,
        seating=seating.model_dump_json(),
    )


def set_recalled(sql: Sql, campaign_id: str, text: str) -> None:
    sql.run("UPDATE papers SET recalled = %(text)s WHERE campaign_id = %(id)s", id=campaign_id, text=text)


def set_outcome(sql: Sql, campaign_id: str, outcome: Outcome | None) -> None:
    sql.run(
        """WITH rested AS (UPDATE campaigns SET due_at = NULL, ticked_at = now() WHERE id = %(id)s)
           UPDATE papers SET outcome = %(outcome)s WHERE campaign_id = %(id)s""",
        id=campaign_id,
        outcome=outcome.model_dump_json() if outcome else None,
    )


def add_decision(sql: Sql, row: CampaignRow, decision: Decision) -> None:
    sql.run(
        "INSERT INTO decisions VALUES (%(id)s, %(seq)s, %(body)s)",
        id=row.id,
        seq=row.last_event,
        body=decision.model_dump_json(),
    )


def setting(sql: Sql, row: CampaignRow, papers: Papers) -> Record:
    """The part of the record that never changes."""
    spec, seats = papers.spec, papers.seating.seats if papers.seating else ()
    if row.scope is None and spec.graph.enabled:  # it has no nodes for a digest to point to
        spec = spec.model_copy(update={"graph": spec.graph.model_copy(update={"enabled": False})})
    return Record(
        id=row.id,
        spec=spec,
        charter=papers.charter.text,
        project=snapshots.overview(sql, row.owner, spec.snapshot) if spec.snapshot else None,
        sandbox=papers.seating.sandbox if papers.seating else None,
        scripted=any(seat.scripted for seat in seats),
        seats=seats,
        recalled=papers.recalled,
        secret=papers.secret,
        mandate=papers.mandate,
    )


def record(sql: Sql, row: CampaignRow, papers: Papers) -> Record:
    found = sql.all(
        """SELECT number, round, name, closed_at IS NOT NULL AS closed, id, member, result,
                  (SELECT json_object_agg(position, finding) FROM claims WHERE turn_id = turns.id) AS findings
           FROM phases JOIN turns ON (turns.campaign_id, phase) = (phases.campaign_id, number)
           WHERE phases.campaign_id = %(id)s ORDER BY number, turns.created_at, chord_index""",
        id=row.id,
    )
    phases, written = defaultdict(list), patches.of(sql, row.id) if papers.mandate else {}
    for turn in found:
        phases[turn["number"], turn["round"], turn["name"], turn["closed"]].append(_turn(turn, written.get(turn["id"])))
    decided = sql.all("SELECT body FROM decisions WHERE campaign_id = %(id)s ORDER BY seq", id=row.id)
    return replace(
        setting(sql, row, papers),
        phases=tuple(
            Phase(n, round_, name, tuple(turns), closed) for (n, round_, name, closed), turns in phases.items()
        ),
        decisions=tuple(Decision.model_validate(decision["body"]) for decision in decided),
        usage=row.usage,
        floor=posts.catch_up(sql, row.id, Floor(), row.posts),
        sources=sources.of(sql, row.id) if row.posts else (),
        petitions=petitions.of(sql, row.id),
    )


def _turn(row: Row, patch: Patch | None) -> Turn:
    result = Result.model_validate(row["result"]) if row["result"] is not None else None
    graded = {int(position): Finding.model_validate(finding) for position, finding in (row["findings"] or {}).items()}
    made = len(result.answer.claims) if result and result.answer else 0
    findings = tuple(graded.get(position) for position in range(made))
    return Turn(row["id"], row["member"], result, findings, patch if result and result.answer else None)


def events(sql: Sql, campaign_id: str, after: int) -> list[tuple[int, str]]:
    """A page of them."""
    rows = sql.all(
        "SELECT seq, body::text FROM events WHERE campaign_id = %(id)s AND seq > %(after)s ORDER BY seq LIMIT %(most)s",
        id=campaign_id,
        after=after,
        most=EVENT_PAGE,
    )
    return [(row["seq"], row["body"]) for row in rows]
