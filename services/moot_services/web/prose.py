"""Markdown as HTML. Raw HTML, links and images are not parsed, so they show as typed. nh3 then checks that."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import nh3
from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from moot.text import printable
from moot_services.web.words import GRADES, MARKS

_TAGS = "p br hr h2 h3 h4 h5 h6 ul ol li blockquote pre code em strong s table thead tbody tr th td a span"
_CLEANER = nh3.Cleaner(
    tags=set(_TAGS.split()),
    attributes={"a": {"href"}, "ol": {"start"}, "h3": {"id"}, "*": {"class"}},
    url_schemes=set(),
    link_rel=None,
)
_CLAIM = re.compile(r"\bC\d{1,4}\b")


def _text(_: object, tokens: Sequence[Token], at: int, __: object, env: dict[str, Any]) -> str:
    def link(found: re.Match[str]) -> str:
        name = found[0]
        return f'<a class="ref" href="{escape(env["link"](name))}">{name}</a>' if name in env["claims"] else name

    text = str(escape(tokens[at].content))
    return _CLAIM.sub(link, text) if env else text


def _code(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    rows = str(escape(tokens[at].content)).splitlines(keepends=True)
    if tokens[at].info == "diff":
        rows = [f'<span class="{kind}">{row}</span>' if (kind := _SIGNS.get(row[0])) else row for row in rows]
    return f"<pre><code>{''.join(rows)}</code></pre>\n"


_SIGNS = {"+": "added", "-": "removed"}
_NESTING = 60
_MARKDOWN = MarkdownIt("js-default", {"maxNesting": _NESTING}).disable(["link", "image", "autolink", "reference"])
_MARKDOWN.add_render_rule("text", _text)
_MARKDOWN.add_render_rule("fence", _code)
_MARKDOWN.add_render_rule("code_block", _code)


def _parse(text: str) -> list[Token]:
    """The parser drops what is nested too deeply, so such a text is shown as it was typed."""
    tokens = _MARKDOWN.parse(text)
    return [Token("code_block", "code", 0, content=text)] if any(t.level >= _NESTING - 1 for t in tokens) else tokens


def _html(tokens: Sequence[Token], env: dict[str, Any]) -> Markup:
    return Markup(_CLEANER.clean(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, env)))


def said(text: str) -> Markup:
    """A member's words. Its headings become paragraphs, so that it cannot add to the page's outline."""
    tokens = _parse(printable(text))
    for token in tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag, token.attrs = "p", {"class": "lead"} if token.nesting > 0 else {}
    return _html(tokens, {})


def coded(text: str) -> Markup:
    """A message of Moot's, in which only backticks mean anything."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(printable(text)))))


@dataclass(frozen=True)
class Paper:
    html: Markup
    contents: list[tuple[str, str]]  # each section's anchor and heading


def paper(text: str, claims: Collection[str], link: Callable[[str], str]) -> Paper:
    """A deliverable. Only Moot writes its headings and its bold, so a grade in bold is Moot's own."""
    tokens, contents = _parse(text), list[tuple[str, str]]()
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.tag == "h2":
            token.attrs = {"id": (anchor := f"section-{len(contents) + 1}")}
            contents.append((anchor, "".join(child.content for child in tokens[at + 1].children or ())))
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 1, 6)}"
        children = token.children or []
        for child, following in pairwise(children):
            if child.type == "strong_open" and following.content in GRADES:
                child.attrs = {"class": f"grade {MARKS[following.content].tone}"}
    return Paper(_html(tokens, {"claims": claims, "link": link}), contents)
