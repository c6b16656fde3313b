"""Which earlier campaigns a campaign may recall.

They are those of its scope, which is one owner's named council or else that owner's other campaigns, and only while
they are not at work. One that saw a project or documents is private. A private campaign is open only to one that has
no web tools, no provider that it did not have, and the same project unless the council is a named one. Whoever can
recall a private campaign is private in turn, so nothing leaks at second hand.
"""

from collections.abc import Iterable

from moot.store.database import Sql

_OPEN_TO = """
    SELECT earlier.campaign_id, earlier.content, earlier.private
    FROM audiences viewer JOIN audiences earlier USING (scope) JOIN campaigns ON id = earlier.campaign_id
    WHERE viewer.campaign_id = %(id)s AND id <> %(id)s AND state NOT IN ('queued', 'running') AND (
        NOT earlier.private
        OR viewer.private AND NOT viewer.web AND viewer.providers <@ earlier.providers
           AND viewer.project IS NOT DISTINCT FROM earlier.project
    )"""


def own_scope(owner: str) -> str:
    return f"owner {owner}"


def add(
    sql: Sql, campaign_id: str, scope: str, providers: Iterable[str], project: str | None, content: str | None, *,
    web: bool, recalls: bool
) -> None:  # fmt: skip
    sql.run(
        "INSERT INTO audiences VALUES (%(id)s, %(scope)s, %(providers)s, %(web)s, true, %(project)s, %(content)s)",
        id=campaign_id,
        scope=scope,
        providers=sorted(set(providers)),
        web=web,
        project=project,
        content=content,
    )
    if content is None:
        sql.run(
            f"""UPDATE audiences SET private = %(recalls)s AND EXISTS ({_OPEN_TO} AND earlier.private)
                WHERE campaign_id = %(id)s""",
            id=campaign_id,
            recalls=recalls,
        )


def share(sql: Sql, parent_id: str, child_id: str) -> None:
    """A sub-council reports to its parent, so it may know what its parent may, and no more."""
    sql.run(
        """INSERT INTO audiences SELECT %(child)s, scope, providers, web, private, project, content FROM audiences
           WHERE campaign_id = %(parent)s""",
        parent=parent_id,
        child=child_id,
    )


def open_to(sql: Sql, campaign_id: str) -> dict[str, str | None]:
    """Each with the content of its snapshot."""
    return {row["campaign_id"]: row["content"] for row in sql.all(_OPEN_TO, id=campaign_id)}
