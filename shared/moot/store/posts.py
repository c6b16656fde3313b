"""A debate's ledger: its posts, numbered from 1 without a gap."""

from moot.protocol.debate.floor import Floor
from moot.protocol.debate.posts import POST, Post
from moot.store.database import Sql


def add(sql: Sql, campaign_id: str, number: int, post: Post) -> None:
    sql.run(
        "INSERT INTO posts VALUES (%(id)s, %(number)s, %(body)s)",
        id=campaign_id,
        number=number,
        body=post.model_dump_json(),
    )


def catch_up(sql: Sql, campaign_id: str, floor: Floor, count: int) -> Floor:
    """Until the floor has all `count` of them."""
    if len(floor.posts) < count:
        for row in sql.all(
            "SELECT body::text FROM posts WHERE campaign_id = %(id)s AND number > %(has)s ORDER BY number",
            id=campaign_id,
            has=len(floor.posts),
        ):
            floor.take(POST.validate_json(row["body"]))
    return floor
