"""`moot token`. It goes straight to the database, since the first token cannot come from the API."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from moot_services.cli import output
from moot_services.cli.output import Json, say

if TYPE_CHECKING:
    from moot.store.database import Sql

commands = typer.Typer(
    name="token", help="Create, list and revoke tokens, in MOOT_DATABASE_URL or the local stack.", no_args_is_help=True
)


@contextmanager
def _database() -> Iterator["Sql"]:
    from moot.errors import Unavailable
    from moot.settings import Settings
    from moot.store import setup
    from moot_services.local import stack

    settings = Settings()
    url = settings.database_url
    if not url and settings.url and not stack.is_at(settings, settings.url):
        raise Unavailable(f"the tokens of {settings.url} are in its database; set MOOT_DATABASE_URL")
    if not url:
        if (running := stack.running(settings)) is None:
            raise Unavailable("set MOOT_DATABASE_URL, or start the local stack with `moot up`")
        url = running.database_url
    with setup.connected(url) as sql:
        yield sql


@commands.command()
def create(
    owner: Annotated[str, typer.Argument(help="A person or a team. An owner's tokens share its campaigns.")],
    name: Annotated[str | None, typer.Option(help="Who holds it, for the record; the owner by default.")] = None,
    operator: Annotated[bool, typer.Option("--operator", help="It can also list, cancel and cap everyone.")] = False,
) -> None:
    """Print a new token. It is shown only this once."""
    from moot import files
    from moot.operating import Holder
    from moot.store import tokens

    holder = files.validated(Holder, {"owner": owner, "name": name or owner}, "token")
    with _database() as sql:
        token = tokens.create(sql, tokens.Caller(holder.owner, holder.name, operator))
    output.result(token)
    role = "an operator's token" if operator else "a token"
    say(f"That is {role} of {holder.owner}, with the id {tokens.id_of(token)}. It cannot be shown again.")


@commands.command("list")
def list_tokens(json: Json = False) -> None:
    """List every token's id, owner and holder."""
    from moot.store import tokens

    with _database() as sql:
        issued = tokens.issued(sql)
    if json:
        output.result("[" + ",\n".join(map(output.as_json, issued)) + "]")
        return
    rows = [("ID", "OWNER", "HOLDER", "ROLE", "CREATED", "REVOKED")]
    for token in issued:
        days = (f"{at.astimezone():%Y-%m-%d}" if at else "-" for at in (token.created_at, token.revoked_at))
        rows.append((token.id, token.owner, token.name, "operator" if token.operator else "-", next(days), next(days)))
    output.table(rows)


@commands.command()
def revoke(token: Annotated[str, typer.Argument(metavar="ID", help="Its id, or the token itself.")]) -> None:
    """Shut a token out at once. Its owner's campaigns go on."""
    from moot.settings import Settings
    from moot.store import tokens
    from moot.text import printable
    from moot_services.local import credentials

    with _database() as sql:
        revoked = tokens.revoke(sql, printable(token.strip()))
        renewed = credentials.renew(sql, Settings())
    say(f"Token {revoked.id}, of {revoked.owner} and held by {revoked.name}, is revoked.")
    if renewed:
        say("The local stack has a new token, which `moot env` prints.")
