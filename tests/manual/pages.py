"""The manual as Markdown tokens."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


@cache
def tokens(page):
    return MarkdownIt("js-default", {"html": True}).parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page):
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    return [target for child in inline if (target := child.attrs.get("href") or child.attrs.get("src"))]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
