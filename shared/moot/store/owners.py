"""What the engine needs to hold an owner to the operator's caps."""

from dataclasses import dataclass

from moot.store.database import Sql

THIS_MONTH = "date_trunc('month', now() AT TIME ZONE 'UTC')::date"


@dataclass(frozen=True)
class Allowance:
    """Of one unit."""

    cap: int | None
    spent: int
    reserved: int

    @property
    def left(self) -> int:
        """Before reservations."""
        return 2**63 if self.cap is None else max(0, self.cap - self.spent)


def allowances(sql: Sql, owner: str, *, apart_from: str = "") -> tuple[Allowance, Allowance]:
    """This month's, in nanodollars and in tokens, without the reservations of the campaign `apart_from`.

    The caller holds the owner's spending until it commits.
    """
    sql.lock(f"spend {owner}")
    row = sql.one(
        f"""SELECT * FROM
            (SELECT max(monthly_cost) AS cost_cap, max(monthly_tokens) AS token_cap
             FROM owners WHERE name = %(owner)s) caps,
            (SELECT coalesce(sum(cost), 0)::bigint AS cost,
                    coalesce(sum(input_tokens + output_tokens), 0)::bigint AS tokens
             FROM spend WHERE owner = %(owner)s AND month = {THIS_MONTH}) spent,
            (SELECT coalesce(sum(reserved_cost), 0)::bigint AS held_cost,
                    coalesce(sum(reserved_tokens), 0)::bigint AS held_tokens
             FROM campaigns WHERE owner = %(owner)s AND id <> %(apart)s AND id IN (
                 SELECT id FROM campaigns WHERE owner = %(owner)s AND state IN ('queued', 'running')
                 UNION SELECT campaign_id FROM exchanges WHERE NOT settled
             )) held""",
        apart=apart_from,
        owner=owner,
    )
    return (
        Allowance(row["cost_cap"], row["cost"], row["held_cost"]),
        Allowance(row["token_cap"], row["tokens"], row["held_tokens"]),
    )


def running_limit_reached(sql: Sql, owner: str, campaign_id: str, *, lock: bool = False) -> int | None:
    """The owner's limit, if it leaves no room for this campaign. Older ones that could start go first."""
    row = sql.first("SELECT running FROM owners WHERE name = %(owner)s AND running IS NOT NULL", owner=owner)
    if row is None:
        return None
    if lock:
        sql.lock(f"running {owner}")
    ahead = sql.one(
        """SELECT count(*) FROM campaigns JOIN papers ON campaign_id = id
           WHERE owner = %(owner)s AND state IN ('queued', 'running') AND id = budget_root AND (
               state = 'running'
               OR (seating IS NOT NULL AND created_at < (SELECT created_at FROM campaigns WHERE id = %(id)s))
           )""",
        owner=owner,
        id=campaign_id,
    )
    return int(row["running"]) if ahead["count"] >= row["running"] else None


def next_in_line(sql: Sql, owner: str) -> list[str]:
    """The oldest queued campaigns of an owner that has a limit."""
    rows = sql.all(
        """SELECT id FROM campaigns WHERE owner = %(owner)s AND state = 'queued' AND id = budget_root
           ORDER BY created_at LIMIT coalesce((SELECT running FROM owners WHERE name = %(owner)s), 0)""",
        owner=owner,
    )
    return [row["id"] for row in rows]
