"""Who has agreed to the use of which runner's login. An id stands for the runner, the account and the host."""

from moot.seating import Consent
from moot.store.database import Sql


def give(sql: Sql, owner: str, login: str, by: str) -> None:
    sql.run(
        "INSERT INTO consents (owner, login, given_by) VALUES (%(owner)s, %(login)s, %(by)s) ON CONFLICT DO NOTHING",
        owner=owner,
        login=login,
        by=by,
    )


def withdraw(sql: Sql, owner: str, login: str) -> None:
    sql.run("DELETE FROM consents WHERE owner = %(owner)s AND login = %(login)s", owner=owner, login=login)


def of(sql: Sql, owner: str) -> tuple[Consent, ...]:
    query = "SELECT login AS id, given_by, created_at FROM consents WHERE owner = %(owner)s ORDER BY created_at"
    return tuple(Consent(**row) for row in sql.all(query, owner=owner))


def given(sql: Sql, owner: str, login: str) -> bool:
    return bool(sql.first("SELECT 1 AS yes FROM consents WHERE (owner, login) = (%(o)s, %(l)s)", o=owner, l=login))
