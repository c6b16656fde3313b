"""What the shell offers at Tab."""

from itertools import islice

from moot.errors import MootError

OFFERED = 30


def campaign_ids(incomplete: str) -> list[tuple[str, str]]:
    """The newest whose ids start so. It starts no stack, and leaves questions out, since zsh evaluates the reply."""
    from moot_services.cli import service

    try:
        found = islice(service.connect("read").campaigns(query=incomplete, page_size=OFFERED), OFFERED)
        return [(each.id, f"{each.kind}, {each.state}") for each in found if each.id.isalnum()]
    except MootError:
        return []
