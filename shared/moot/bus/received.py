"""Reads what `envelope` writes, without the A2A SDK, which is too slow for the CLI to load."""

from typing import Any

from moot.protocol.debate import posts


def opened(sent: dict[str, Any]) -> tuple[int, posts.Post]:
    """The post that a message carries, and its number in the ledger."""
    return int(sent["messageId"].rpartition("-")[2]), posts.POST.validate_python(sent["parts"][1]["data"])
