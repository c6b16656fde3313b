"""Writes small PDF and DOCX files."""

import io
import zipfile

import docx

SCAN = b"q 612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID \x80 EI Q"
WORD = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def typeset(text):
    lines = (line.encode("cp1252").hex().encode() for line in text.split("\n"))
    return b"BT /F 10 Tf 14 TL 50 740 Td " + b" ".join(b"<%s> Tj T*" % line for line in lines) + b" ET"


def pdf(*pages, trailer=b""):
    """A page is its text, or the bytes of its content stream."""
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>"
    kids = b" ".join(b"%d 0 R" % (3 + 2 * index) for index in range(len(pages)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(pages), kids)]
    for page in pages:
        stream = page if isinstance(page, bytes) else typeset(page)
        objects += [
            b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources%s/Contents %d 0 R>>" % (font, len(objects) + 2),
            b"<</Length %d>>\nstream\n%s\nendstream" % (len(stream), stream),
        ]
    body, table = bytearray(b"%PDF-1.4\n"), [b"xref\n0 %d\n0000000000 65535 f \n" % (len(objects) + 1)]
    for number, content in enumerate(objects, 1):
        table.append(b"%010d 00000 n \n" % len(body))
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    end = b"trailer\n<</Size %d/Root 1 0 R%s>>\nstartxref\n%d\n%%%%EOF\n" % (len(objects) + 1, trailer, len(body))
    return bytes(body) + b"".join(table) + end


def encrypted_pdf():
    lock = b"/ID[<00><00>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>" % (b"11" * 32, b"22" * 32)
    return pdf("Locked away.", trailer=lock)


def word(body="", footnote=None, header=None):
    """`body` is WordprocessingML."""
    document, saved, result = docx.Document(), io.BytesIO(), io.BytesIO()
    if header:
        document.sections[0].header.paragraphs[0].text = header
    document.save(saved)
    with zipfile.ZipFile(saved) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts["word/document.xml"] = parts["word/document.xml"].replace(b"<w:body>", f"<w:body>{body}".encode())
    if footnote:
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/footnotes"
        link = f'<Relationship Id="notes" Type="{kind}" Target="footnotes.xml"/></Relationships>'
        links = "word/_rels/document.xml.rels"
        parts[links] = parts[links].replace(b"</Relationships>", link.encode())
        parts["word/footnotes.xml"] = (
            f'<w:footnotes {WORD}><w:footnote w:id="2">{paragraph(footnote)}</w:footnote></w:footnotes>'
        )
    with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return result.getvalue()


def run(text, style=""):
    return f'<w:r><w:rPr>{style}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(text):
    return f"<w:p>{run(text)}</w:p>"
