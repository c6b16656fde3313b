"""The text of a PDF, DOCX, HTML, Markdown or text file. Each library is imported when its format comes up."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from moot.errors import BadInput
from moot.shapes import Shape
from moot.snapshot.manifest import MAX_FILE_BYTES, MAX_PAGES

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_XML_BYTES = 64 * 2**20
FEW_CHARACTERS = 100  # a scan may carry a stamp or a page number as real text

LIGATURES = dict(
    zip("\ufb00\ufb01\ufb02\ufb03\ufb04\ufb05\ufb06", ("ff", "fi", "fl", "ffi", "ffl", "st", "st"), strict=True)
)
_PLAINER = LIGATURES | {
    "\r\n": "\n",
    "\r": "\n",
    "\f": " ",
    "\v": " ",
    "\xa0": " ",
    "\xad": "",
    "\xad\n": "-\n",
    "\xad\r\n": "-\n",
}
_UNUSUAL = re.compile("\xad\r?\n|\r\n|[\x00-\x08\x0b-\x1f\xa0\xad\ufb00-\ufb06\ud800-\udfff]")
_SCANNED = "scanned or only a picture"
_OLE = b"\xd0\xcf\x11\xe0"

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_WORD_MARKS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-", "sym": "\ufffd"}
_WORD_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr"}
_WORD_PARTS = {name: name.capitalize() for name in ("header", "footer", "footnotes", "endnotes", "comments")}

_HTML_UNSEEN = {"script", "style", "template", "svg"}
_HTML_BLOCK = re.compile(
    "address|article|aside|blockquote|caption|d[dlt]|details|div|fieldset|figcaption|figure|footer|form|h[1-6r]|header"
    "|legend|li|main|nav|[ou]l|option|p|pre|section|summary|table|title|center"
)
_HTML_AROUND = {"sup": ("^", ""), "del": ("~~", "~~"), "s": ("~~", "~~"), "strike": ("~~", "~~"), "br": ("\n", "")}
_EDGE = "\0"  # of a block; any run of them is one line break


class Extract(Shape):
    text: str = ""  # empty if the file is unreadable
    pages: int | None = None
    trouble: str = ""  # why it is unreadable, or which parts are


def _plain(text: str) -> str:
    return _UNUSUAL.sub(lambda match: _PLAINER.get(match[0], "\ufffd"), text)


def _decoded(data: bytes) -> str:
    import charset_normalizer

    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"too large: over {MAX_FILE_BYTES >> 20} MiB of text")
    best = charset_normalizer.from_bytes(data, threshold=1.0, cp_isolation=["utf_8", "utf_16", "utf_32"]).best()
    if best is None or "\0" in (text := str(best)):
        raise BadInput("not UTF-8 text; save it as UTF-8")
    return _plain(text.removeprefix("\ufeff"))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(' '.join(cell.replace(_EDGE, ' ').split()) for cell in cells)} |"


def text(data: bytes, progress: Callable[[], object]) -> Extract:
    """Markdown too stays as it was written, so its line numbers are the file's own."""
    return Extract(text=_decoded(data))


def pdf(data: bytes, progress: Callable[[], object]) -> Extract:
    import pypdfium2  # type: ignore[import-untyped]

    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise BadInput("encrypted; save a copy without a password") from error
        raise
    texts, gaps = [], dict[str, list[int]]()
    with closing(document):
        if len(document) > MAX_PAGES:
            raise BadInput(f"too large: {len(document):,} pages, and the limit is {MAX_PAGES:,}; split it")
        for index in range(len(document)):
            progress()
            try:
                with closing(document[index]) as page:
                    found, gap = _pdf_page(page)
            except pypdfium2.PdfiumError:
                found, gap = "", "corrupt"
            texts.append(found)
            if gap:
                gaps.setdefault(gap, []).append(index + 1)
        troubles = [f"{gap}: {_ranges(numbers)}" for gap, numbers in gaps.items()]
        if len(gaps.get(_SCANNED, ())) == len(texts) or (_SCANNED in gaps and not any(texts)):
            raise BadInput("scanned: its pages are pictures; run it through OCR first")
        if not any(texts):
            raise BadInput(f"no text ({'; '.join(troubles)}); if it shows any, run it through OCR first")
        if document.get_formtype():
            troubles.append("what is typed into its form fields is not read")
    return Extract(text="\f".join(texts), pages=len(texts), trouble="; ".join(troubles))


def _pdf_page(page: Any) -> tuple[str, str | None]:
    """Its text, and what is wrong with it."""
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE  # type: ignore[import-untyped]

    # PDFium puts U+FFFE in place of a hyphen and the line break after it.
    found = _plain(page.get_textpage().get_text_range(errors="replace").replace("\ufffe", "-\n")).strip()
    if found.count("\ufffd") * 4 > len(found):
        return "", "unreadable font"
    if len(found) < FEW_CHARACTERS:
        boxes = [image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE])]
        covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
        if boxes and (not found or covered > page.get_width() * page.get_height() * 0.7):
            return found, _SCANNED
    return found, None if found else "empty"


def _ranges(numbers: list[int]) -> str:
    held = set(numbers)
    runs = list(zip((n for n in numbers if n - 1 not in held), (n for n in numbers if n + 1 not in held), strict=True))
    shown = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs[:20])
    more = f" and {sum(last - first + 1 for first, last in runs[20:]):,} more" if runs[20:] else ""
    return f"page{'s' * (len(numbers) > 1)} {shown}{more}"


def docx(data: bytes, progress: Callable[[], object]) -> Extract:
    """python-docx's own `text` skips insertions, content controls, text boxes and notes, so its XML is walked."""
    from docx import Document
    from docx.oxml.parser import parse_xml

    if data.startswith(_OLE):
        raise BadInput("encrypted, or in Word's old format; save it as DOCX without a password")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:  # which never unpacks more than a member's stated size
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise BadInput(f"too large: it unpacks to over {MAX_UNPACKED_BYTES >> 20} MiB")
    if sum(member.file_size for member in members if member.filename.endswith(".xml")) > MAX_XML_BYTES:
        raise BadInput(f"too large: it unpacks to over {MAX_XML_BYTES >> 20} MiB of XML")
    document = Document(io.BytesIO(data))
    progress()
    sections = [_word(document.element)]
    for kind, title in _WORD_PARTS.items():
        parts = [link.target_part for link in document.part.rels.values() if link.reltype.endswith(f"/{kind}")]
        texts = dict.fromkeys(_word(parse_xml(part.blob)).strip() for part in parts)
        sections += [f"[{title}]\n{found}\n" for found in texts if found]
    embedded = next(document.element.iter(f"{_W}altChunk", f"{_W}object"), None) is not None
    return Extract(text=_plain("\n".join(sections)), trouble="the files embedded in it are not read" * embedded)


def _word(node: Any) -> str:
    name = str(node.tag).rpartition("}")[2]
    if name == "t":
        return node.text or ""
    if name in _WORD_UNSEEN:
        return ""
    if name in _WORD_MARKS:
        return _WORD_MARKS[name]
    if name in ("footnoteReference", "endnoteReference"):
        return f"[{name.removesuffix('Reference')} {node.get(f'{_W}id')}]"
    if name == "tr":
        return _row(_word(cell) for cell in node if cell.tag in (f"{_W}tc", f"{_W}sdt", f"{_W}customXml")) + "\n"
    inner = "".join(map(_word, node))
    if not inner.strip():
        return "" if name == "p" else inner
    if name == "r" and node.find(f"{_W}rPr") is not None:
        style = {item.tag.removeprefix(_W): item.get(f"{_W}val") for item in node.iterfind(f"{_W}rPr/*")}
        if any(style.get(line, "0") not in ("0", "false", "off") for line in ("strike", "dstrike")):
            return f"~~{inner}~~"
        return f"^{inner}" if style.get("vertAlign") == "superscript" else inner
    if name in ("footnote", "endnote"):
        return f"[{name} {node.get(f'{_W}id')}] {inner.lstrip()}"
    before, after = {"p": ("", "\n"), "sup": ("^", ""), "num": ("(", ")/"), "den": ("(", ")")}.get(name, ("", ""))
    return before + inner + after


def html(data: bytes, progress: Callable[[], object]) -> Extract:
    """All of the page: a main-content extractor would decide in silence what the council does not see."""
    from lxml import etree  # type: ignore[import-untyped]

    try:
        data, encoding = _decoded(data).encode(), "utf-8"
    except BadInput:
        if len(data) > MAX_FILE_BYTES or b"charset" not in data[:4096].lower():
            raise
        encoding = None  # the page names its own
    parser = etree.HTMLParser(encoding=encoding, huge_tree=True, remove_comments=True, remove_pis=True)
    root = etree.fromstring(re.sub(rb"(?i)</(?:body|html)\s*>", b"", data), parser)  # libxml2 stops at these
    if fatal := parser.error_log.filter_from_fatals():
        raise BadInput(f"corrupt: {fatal[0].message.strip()}")
    found = "" if root is None else _markup(root, verbatim=False)
    return Extract(text=_plain("\n".join(filter(None, (block.strip() for block in found.split(_EDGE))))))


def _markup(node: Any, *, verbatim: bool) -> str:
    if node.tag in _HTML_UNSEEN:
        return ""
    if node.tag == "img":
        return f"[image: {alt}]" if (alt := node.get("alt", "").strip()) else ""
    verbatim = verbatim or node.tag == "pre"

    def own(piece: str | None) -> str:
        return piece or "" if verbatim else re.sub(r"\s+", " ", piece or "")

    pieces = [own(node.text), *(_markup(child, verbatim=verbatim) + own(child.tail) for child in node)]
    if node.tag == "tr" and node.find(".//table") is None:  # a table that holds another is only layout
        return _EDGE + _row(pieces if pieces[0].strip() else pieces[1:]) + _EDGE
    block = node.tag in ("td", "th") or _HTML_BLOCK.fullmatch(node.tag)
    before, after = (_EDGE, _EDGE) if block else _HTML_AROUND.get(node.tag, ("", ""))
    return before + "".join(pieces) + after


READERS = {".pdf": pdf, ".docx": docx} | dict.fromkeys((".html", ".htm", ".xhtml"), html)
READERS |= dict.fromkeys((".md", ".markdown", ".mdx", ".txt", ".text", ".rst", ".adoc", ".csv", ".tsv", ""), text)
