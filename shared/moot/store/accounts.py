"""Owners as the operator sees and caps them. An owner exists from its first token on."""

from moot.errors import NotFound
from moot.operating import Account, Caps
from moot.shapes import suggest
from moot.store.campaigns import NANO
from moot.store.database import Sql
from moot.store.owners import THIS_MONTH


def of_all(sql: Sql) -> list[Account]:
    rows = sql.all(
        f"""SELECT * FROM (SELECT DISTINCT owner FROM tokens) known
            LEFT JOIN (SELECT name AS owner, monthly_cost, monthly_tokens, running AS most FROM owners) caps
                USING (owner),
            LATERAL (SELECT coalesce(sum(cost), 0)::bigint AS cost, coalesce(sum(calls), 0)::bigint AS calls,
                            coalesce(sum(input_tokens + output_tokens), 0)::bigint AS tokens,
                            coalesce(sum(unpriced_calls), 0)::bigint AS unpriced_calls
                     FROM spend WHERE spend.owner = known.owner AND month = {THIS_MONTH}) spent,
            LATERAL (SELECT count(*) FILTER (WHERE state = 'running') AS running,
                            count(*) FILTER (WHERE state = 'queued') AS queued
                     FROM campaigns WHERE campaigns.owner = known.owner AND state IN ('queued', 'running')) at_work
            ORDER BY owner"""
    )
    for row in rows:
        usd = None if row["monthly_cost"] is None else row["monthly_cost"] / NANO
        row |= {
            "caps": Caps(usd=usd, tokens=row["monthly_tokens"], running=row["most"]),
            "cost_usd": row["cost"] / NANO,
        }
    return [Account.model_validate(row) for row in rows]


def set_caps(sql: Sql, owner: str, changes: Caps) -> Account:
    sql.lock(f"caps {owner}")
    known = {account.owner: account for account in of_all(sql)}
    if owner not in known:
        raise NotFound(f"there is no owner {owner!r}; {suggest(owner, known)}")
    caps = known[owner].caps.model_copy(update=changes.model_dump(exclude_unset=True))
    sql.run(
        """INSERT INTO owners VALUES (%(owner)s, %(cost)s, %(tokens)s, %(running)s) ON CONFLICT (name) DO UPDATE
           SET monthly_cost = %(cost)s, monthly_tokens = %(tokens)s, running = %(running)s""",
        caps.model_dump(),
        owner=owner,
        cost=None if caps.usd is None else round(caps.usd * NANO),
    )
    return known[owner].model_copy(update={"caps": caps})


def admissible(sql: Sql, account: Account) -> list[str]:
    """The oldest queued campaigns, as many as the owner has room to run."""
    most = account.caps.running
    rows = sql.all(
        "SELECT id FROM campaigns WHERE owner = %(owner)s AND state = 'queued' ORDER BY created_at LIMIT %(room)s",
        owner=account.owner,
        room=None if most is None else max(0, most - account.running),
    )
    return [row["id"] for row in rows]
