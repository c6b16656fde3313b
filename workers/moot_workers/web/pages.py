"""Turns a download into the text that a member reads."""

from dataclasses import dataclass

from moot.errors import BadInput

LONGEST_TEXT = 1_000_000
LONGEST_TITLE = 300
LARGEST_HTML = 5 << 20
MOST_ELEMENTS = 20_000  # past this, finding a page's main content takes too long, and all of its text is taken

_HTML = ("text/html", "application/xhtml+xml")
_UNLABELLED = ("", "application/octet-stream", "binary/octet-stream")
_TEXT_ENDINGS = ("json", "xml", "yaml", "toml", "javascript", "markdown", "/x-sh")


@dataclass(frozen=True)
class Download:
    url: str
    media: str
    charset: str | None
    body: bytes
    cut: bool


@dataclass(frozen=True)
class Page:
    url: str  # after redirects
    title: str  # empty if the page has none
    text: str
    note: str = ""  # what a reader should know, such as that the text was cut


def check_media(media: str) -> None:
    if not (media.startswith("text/") or media.endswith((*_TEXT_ENDINGS, "pdf")) or media in _UNLABELLED):
        raise BadInput(f"the page is {media[:60]!r}; only HTML, PDF and text can be read")


def read(download: Download) -> Page:
    title, cut, notes = "", download.cut, []
    opening = download.body[:200].lstrip().lower()
    if download.media in _HTML or (download.media in _UNLABELLED and opening.startswith((b"<!doctype html", b"<html"))):
        cut |= len(download.body) > LARGEST_HTML
        title, text = _html(_decoded(download.body[:LARGEST_HTML], download.charset))
    else:
        text = _decoded(download.body, download.charset)
    if "\0" in text:
        raise BadInput("the page is binary data; only HTML, PDF and text can be read")
    if not text.strip():
        raise BadInput("the page has no text; it may need JavaScript, which is not run")
    if cut or len(text) > LONGEST_TEXT:
        text = text[:LONGEST_TEXT]
        notes.append(f"The page was cut: these are its first {len(text):,} characters.")
    return Page(download.url, " ".join(title.split())[:LONGEST_TITLE], text, " ".join(notes))


def _decoded(body: bytes, charset: str | None) -> str:
    from trafilatura.utils import decode_file

    return decode_file(body)


def _html(markup: str) -> tuple[str, str]:
    import trafilatura

    tree = trafilatura.load_html(markup)
    if tree is None:
        return "", ""
    return tree.findtext(".//title") or "", trafilatura.extract(tree, output_format="markdown") or ""
