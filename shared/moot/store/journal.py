"""What a turn has committed so far: its steps, its workspace and its graded claims."""

import os
from collections.abc import Mapping
from typing import Any

from moot.protocol.answer import Claim
from moot.protocol.grades import Finding
from moot.snapshot.manifest import digest
from moot.store.database import Row, Sql


def add_step(sql: Sql, turn_id: str, number: int, body: str, raw: bytes | None) -> None:
    sql.run(
        "INSERT INTO steps VALUES (%(turn)s, %(number)s, %(body)s, %(raw)b)",
        turn=turn_id,
        number=number,
        body=body,
        raw=raw,
    )


def steps(sql: Sql, turn_id: str) -> list[Row]:
    return sql.all("SELECT body, raw FROM steps WHERE turn_id = %(turn)s ORDER BY number", turn=turn_id)


def change_files(sql: Sql, turn_id: str, changed: Mapping[str, tuple[str, bytes]], restored: list[str]) -> None:
    """`changed` gives each path's kind and content; `restored` paths are as in the snapshot again."""
    sql.run(
        "DELETE FROM workspace_files WHERE turn_id = %(turn)s AND path_digest = ANY(%(digests)s)",
        turn=turn_id,
        digests=[digest(os.fsencode(path)) for path in (*changed, *restored)],
    )
    sql.run(
        """INSERT INTO workspace_files SELECT %(turn)s, *
           FROM unnest(%(digests)s::text[], %(paths)b::bytea[], %(kinds)s::text[], %(contents)b::bytea[])""",
        turn=turn_id,
        digests=[digest(os.fsencode(path)) for path in changed],
        paths=[os.fsencode(path) for path in changed],
        kinds=[kind for kind, _ in changed.values()],
        contents=[content for _, content in changed.values()],
    )


def files(sql: Sql, turn_id: str) -> dict[str, tuple[Any, bytes]]:
    rows = sql.all("SELECT path, kind, content FROM workspace_files WHERE turn_id = %(turn)s", turn=turn_id)
    return {os.fsdecode(row["path"]): (row["kind"], row["content"]) for row in rows}


def add_claim(sql: Sql, turn_id: str, position: int, claim: Claim, finding: Finding) -> None:
    sql.run(
        "INSERT INTO claims VALUES (%(turn)s, %(position)s, %(claim)s, %(finding)s)",
        turn=turn_id,
        position=position,
        claim=claim.model_dump_json(exclude_defaults=True),
        finding=finding.model_dump_json(),
    )


def graded(sql: Sql, turn_id: str) -> set[int]:
    return {row["position"] for row in sql.all("SELECT position FROM claims WHERE turn_id = %(turn)s", turn=turn_id)}


def claim(sql: Sql, turn_id: str, position: int) -> Claim | None:
    row = sql.first("SELECT claim FROM claims WHERE turn_id = %(turn)s AND position = %(n)s", turn=turn_id, n=position)
    return Claim.model_validate(row["claim"]) if row else None


def unread_answer(sql: Sql, turn_id: str) -> str | None:
    """The reply that a turn ends on, if it is an answer: paid for, but not graded to the end."""
    last = sql.first("SELECT body FROM steps WHERE turn_id = %(turn)s ORDER BY number DESC LIMIT 1", turn=turn_id)
    return last["body"]["text"] if last and last["body"].get("stop") == "done" else None
