"""Calls of gated tools, and what the human said to each. They change under their root campaign's lock."""

from moot.protocol.record import Petition
from moot.store.database import Sql


def of(sql: Sql, campaign_id: str) -> tuple[Petition, ...]:
    rows = sql.all("SELECT body FROM petitions WHERE campaign_id = %(id)s ORDER BY number", id=campaign_id)
    return tuple(Petition(**row["body"]) for row in rows)


def find(sql: Sql, key: str) -> Petition | None:
    row = sql.first("SELECT body FROM petitions WHERE key = %(key)s", key=key)
    return Petition(**row["body"]) if row else None


def add(sql: Sql, campaign_id: str, key: str, member: str, tool: str, arguments: str) -> Petition:
    number = sql.one("SELECT count(*) + 1 AS next FROM petitions WHERE campaign_id = %(id)s", id=campaign_id)["next"]
    petition = Petition(id=f"G{number}", member=member, tool=tool, arguments=arguments)
    sql.run(
        "INSERT INTO petitions VALUES (%(id)s, %(number)s, %(key)s, %(body)s)",
        id=campaign_id,
        number=number,
        key=key,
        body=petition.model_dump_json(),
    )
    return petition


def decide(sql: Sql, campaign_id: str, petition: Petition) -> None:
    sql.run(
        "UPDATE petitions SET body = %(body)s WHERE campaign_id = %(id)s AND number = %(number)s",
        id=campaign_id,
        number=int(petition.id[1:]),
        body=petition.model_dump_json(),
    )


def lapse(sql: Sql, campaign_id: str, turn_id: str) -> None:
    """The turn will not make the calls that it has asked about. A key starts with its turn's id."""
    for row in sql.all(
        "SELECT body FROM petitions WHERE campaign_id = %(id)s AND starts_with(key, %(turn)s)",
        id=campaign_id,
        turn=f"{turn_id} ",
    ):
        if (petition := Petition(**row["body"])).approved is None:
            decide(sql, campaign_id, petition.model_copy(update={"approved": False, "lapsed": True}))
