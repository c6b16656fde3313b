"""Documents, from the user's files to a cited page in the plan."""

import io
import json
import os
import subprocess
import sys
import zipfile

import pytest

from moot.errors import BadInput
from moot.snapshot import extraction, paths
from moot.snapshot.manifest import Document, Manifest, digest
from moot.snapshot.seal import Sealed, seal
from moot.spec import Spec
from moot_services.standin import Say
from tests.support.documents import SCAN, encrypted_pdf, paragraph, pdf, run, typeset, word
from tests.support.scripts import answer, check
from tests.support.stack import PAIR, write

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
PLAN = ("plan", "Is it safe?", "--member", "claude:ada", "--member", "gpt:bob")
REPORT = pdf(
    "Cache study\nIt opens here.\n1",
    "Cache study\nThe inter-\nnational rate fell by\n12 percent. It\u2019s a gain that\n2",
    "Cache study\nlasts for a year.\nIt opens here.\n3",
    SCAN,
)


def texts(sealed):
    return {document.name: sealed.read(document.digest).decode() for document in sealed.manifest.documents}


def troubles(sealed):
    return {item.path: item.reason for item in sealed.manifest.unreadable}


def cite(path, quote):
    return {"statement": f"{path} says {quote}", "citation": {"path": path, "quote": quote}}


@pytest.fixture
def papers(tmp_path):
    write(tmp_path / "papers", {"report.pdf": REPORT, "notes.md": "# Notes\n\nKeep the\ncache.\n", "s.pdf": pdf(SCAN)})
    return tmp_path / "papers"


def test_each_format_keeps_its_tables_notes_and_meaning(tmp_path):
    cells = "".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in ("EU", "", "12"))
    power, struck = run("3", '<w:vertAlign w:val="superscript"/>'), run("not", "<w:strike/>")
    body = (
        f"<w:p>{run('Up to 10')}{power}<w:del>{run(' gone')}</w:del><w:ins>{run(' units ')}</w:ins>{struck}"
        f'<w:r><w:footnoteReference w:id="2"/></w:r></w:p><w:tbl><w:tr>{cells}</w:tr></w:tbl>'
        f"<w:sdt><w:sdtContent>{paragraph('In a control')}</w:sdtContent></w:sdt>"
    )
    page = (
        "<title>T</title><script>no()</script><p>Up to\n 10<sup>3</sup> &amp; <b>caf\xe9</b><!-- no --> <del>not</del>"
        "<table><tr><td><p>EU</p><td><td>12</table><pre>a\n  b</pre></body></html><footer>Last words</footer>"
    )
    files = {
        "a.DOCX": word(body, footnote="Except Malta.", header="Draft"),
        "b.html": page,
        "c.htm": f'<meta charset="windows-1252">{page}'.encode("cp1252"),
        "d.txt": "caf\xe9\r\ntwo\fthree".encode("utf-16"),
        "e.md": f"\ufeff# Key\r\n{TOKEN}",
    }
    write(tmp_path / "in", files)
    sealed = seal(None, [tmp_path / "in"])
    html = "T\nUp to 10^3 & caf\xe9 ~~not~~\n| EU |  | 12 |\na\n  b\nLast words"
    assert texts(sealed) == {
        "in/a.DOCX": "Up to 10^3 units ~~not~~[footnote 2]\n| EU |  | 12 |\nIn a control\n\n"
        "[Header]\nDraft\n\n[Footnotes]\n[footnote 2] Except Malta.\n",
        "in/b.html": html,
        "in/c.htm": html,
        "in/d.txt": "caf\xe9\ntwo three",
        "in/e.md": "# Key\n" + "MASKED-BY-MOOT".ljust(len(TOKEN), "*"),
    }
    assert {document.pages for document in sealed.manifest.documents} == {None} and not troubles(sealed)
    assert [item.path for item in sealed.manifest.masked] == ["in/e.md"]


def test_what_cannot_be_read_is_listed_with_its_cause(tmp_path):
    bomb = io.BytesIO()
    with zipfile.ZipFile(bomb, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("x", "w") as part:
        for _ in range(257):
            part.write(bytes(2**20))
    cases = {
        "gaps.pdf": (pdf("Text.", SCAN, SCAN, b"", "More."), "scanned or only a picture: pages 2-3; empty: page 4"),
        "stamped.pdf": (pdf(SCAN + b" " + typeset("Scanned by the library")), "scanned"),
        "locked.pdf": (encrypted_pdf(), "encrypted"),
        "cut.pdf": (REPORT[:200], "corrupt"),
        "long.pdf": (pdf(*[b""] * 10_000), "too large: 10,000 pages"),
        "bomb.docx": (bomb.getvalue(), "too large"),
        "fake.docx": ("plain words", "corrupt"),
        "blank.docx": (word(), "no text"),
        "deep.html": ("<div>" * 100_000 + "x", ("too large", "corrupt")),
        "latin.txt": (b"caf\xe9 noir", "not UTF-8"),
        "empty.md": ("", "empty"),
        "slides.pptx": ("x", "unsupported type"),
        ".env": ("A=b", "credential file"),
        ".ssh/notes.txt": ("x", "credential file"),
        "private.md": ("x", "ignored by git"),
        "draft.md": ("x", "excluded"),
    }
    folder = tmp_path / "in"
    write(folder, {name: case[0] for name, case in cases.items()} | {".gitignore": "private.md", ".DS_Store": "x"})
    os.mkfifo(folder / "pipe.txt")
    sealed = seal(None, [folder], exclude=["draft.md"])
    found = troubles(sealed)
    assert found.pop("in/pipe.txt") == "not a regular file" and len(found) == len(cases)
    assert {
        name: found[f"in/{name}"] for name, (_, why) in cases.items() if not found[f"in/{name}"].startswith(why)
    } == {}
    assert [(document.name, document.pages) for document in sealed.manifest.documents] == [("in/gaps.pdf", 5)]
    (tmp_path / "link.txt").symlink_to(folder / ".env")
    with pytest.raises(BadInput, match=r"link\.txt: credential file\n  notes\.txt: credential file"):
        seal(None, [folder / ".ssh/notes.txt", tmp_path / "link.txt"])


def test_a_file_that_stalls_its_reader_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "STALL_SECONDS", 2)
    monkeypatch.setattr(extraction, "MAX_CHILDREN", 1)
    os.mkfifo(stuck := tmp_path / "stuck.pdf")
    write(tmp_path, {"next.txt": "Still read."})
    found = extraction.extract([stuck, tmp_path / "next.txt"])
    assert "stalled" in found[stuck].trouble and found[tmp_path / "next.txt"].text == "Still read."


def test_names_tell_documents_apart_and_leave_the_project_as_it_was(tmp_path):
    names = ["2023/r.txt", "2024/r.txt", "other/README.md", "app/README.md", "app/docs/spec.txt"]
    write(tmp_path, {name: f"Text of {name}" for name in names})
    given = [*names[:3], "app/docs", "app/docs/../docs/spec.txt"]
    sealed, bare = seal(tmp_path / "app", [tmp_path / name for name in given]), seal(tmp_path / "app").manifest
    assert texts(sealed) == {name.removeprefix("app/"): f"Text of {name}" for name in names if name != "app/README.md"}
    assert sealed.manifest.tree == bare.tree and sealed.manifest.id != bare.id
    paths.check(sealed.manifest)


def test_a_snapshot_without_documents_keeps_its_id_and_loads_no_parser(tmp_path):
    stored = (
        '{"project":"a","entries":[],"omitted":[],"masked":[],'
        '"baseline":{"commit":null,"branch":null,"dirty":false},"history":null}'
    )
    assert Manifest.model_validate_json(stored).id == digest(stored.encode())
    code = "import sys, pathlib; from moot.snapshot.seal import seal; seal(pathlib.Path()); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "moot.snapshot.seal" in loaded and not {"pypdfium2", "docx", "lxml"} & set(loaded)


def test_members_read_search_and_cite_documents_with_no_project(moot, papers):
    calls = {
        "papers/report.pdf (document, 4 pages)": ("list", {}),
        "[page 3]\n9\tCache study\n10\tlasts for a year.": ("read", {"path": "report.pdf p. 3"}),
        "[page 2]\n6\tnational rate": ("read", {"path": "papers/report.pdf", "start_line": 6}),
        "has only 4 pages": ("read", {"path": "report.pdf#page=9"}),
        "report.pdf:5: [page 2] Cache study The international rate fell by 12": (
            "search",
            {"pattern": "international rate.* by 12"},
        ),
        "report.pdf:7: [page 2]": ("search", {"pattern": "It's a gain that lasts", "path": "*.pdf"}),
        "papers/notes.md:3: Keep the cache.": ("search", {"pattern": "(?i)keep[ ]the cache"}),
        "left out of the snapshot: scanned": ("read", {"path": "papers/s.pdf"}),
        "on pages 2 to 2 of": ("read", {"path": "report.pdf#page=2"}),
        "Lines 2 to 3 of": ("read", {"path": "report.pdf", "start_line": 2, "lines": 2}),
        "files=0": ("run", {"command": "echo files=$(ls -A | wc -l | xargs)"}),
    }
    claims = [
        cite("report.pdf#page=1", "The international rate fell by 12 percent."),
        cite("papers/report.pdf", "It's a gain that lasts for a year."),
        cite("Report.pdf, page 3", "It opens here."),
        cite("notes.md p. 2", "Keep the cache."),
        cite("report.pdf", "rate fell by 1"),
        check("Two and two.", "echo $((2+2))", "4"),
    ]
    moot.script(propose_ada=[Say(calls=list(calls.values())), answer(claims=claims)])
    spec = Spec.model_validate(
        {"question": "Safe?", "members": PAIR, "snapshot": moot.client.upload(seal(None, [papers]))}
    )
    campaign = moot.client.wait(moot.client.submit(spec).id)
    ask = moot.asks("propose", "ada")[-1]
    for expected, result in zip(calls, ask.results, strict=True):
        assert expected in result
    assert "papers/report.pdf: scanned or only a picture: page 4" in ask.prompt and "The project," not in ask.prompt
    assert [(claim.grade, claim.page) for claim in campaign.claims] == [
        *(("inspected", page) for page in (2, 2, 3, None)),
        *[("asserted", None)] * 2,
    ]
    sum_ = campaign.claims[-1]
    assert "reproduced calculation" in sum_.reason and sum_.evidence.snapshot is sum_.evidence.control is None
    assert campaign.snapshot.files == 0 and "Snapshot " not in campaign.deliverable
    for expected in (
        "`papers/report.pdf`, page 2, says `The international",
        "`papers/notes.md` says `Keep",
        "Document `papers/report.pdf`, 4 pages: opened.",
        "Unreadable, in whole or in part (scanned or only a picture: page 4): `papers/report.pdf`",
    ):
        assert expected in campaign.deliverable


def test_a_model_without_tools_is_shown_every_document_with_its_pages(moot, papers):
    write(papers, {"a-long.txt": "It goes on. " * 100_000})
    snapshot = moot.client.upload(seal(moot.project, [papers]))
    spec = Spec.model_validate({"question": "Safe?", "members": ["claude:ada", "toolless:bob"], "snapshot": snapshot})
    assert moot.client.wait(moot.client.submit(spec).id).state == "ready"
    for expected in ("[page 3]\nCache study\nlasts for a year.", "Keep the\ncache.", "It goes on.", "def add(a, b):"):
        assert expected in moot.asks("propose", "bob")[0].prompt


def test_the_command_lists_unreadable_documents_before_any_spend(moot, papers):
    dry = moot.cli(*PLAN, "--docs", str(papers), "--no-repo", "--dry-run")
    for expected in ("document  papers/report.pdf (4 pages)", "has gaps  papers/report.pdf", "not read  papers/s.pdf"):
        assert expected in dry.stdout
    for path, cause in ((papers / "s.pdf", "s.pdf: scanned"), (papers / "gone.pdf", "No such file")):
        refused = moot.cli(*PLAN, "--docs", str(path))
        assert refused.returncode == 2 and cause in refused.stderr
    assert "calc.py" not in dry.stdout and moot.asks() == []

    moot.script(propose_ada=answer(claims=[cite("calc.py", "def add(a, b):"), cite("report.pdf", "lasts for a year")]))
    done = moot.cli(*PLAN, "--docs", str(papers), "--json")
    assert done.stderr.index("not read  papers/s.pdf (scanned") < done.stderr.index("Campaign ")
    assert [(c["grade"], c["page"]) for c in json.loads(done.stdout)["claims"]] == [
        ("inspected", None),
        ("inspected", 3),
    ]


def test_the_service_checks_uploaded_documents(moot, papers):
    sealed = seal(None, [papers / "notes.md"])
    moot.client.upload(sealed)
    (good,) = sealed.manifest.documents
    cases = {
        "holds '..'": [good.model_copy(update={"name": "../x"})],
        "listed twice": [good, good],
        "wrong size": [good.model_copy(update={"size": 1})],
        "the limit is": [Document(name=f"{n}.txt", digest=good.digest, size=20 * 2**20) for n in range(4)],
    }
    for cause, documents in cases.items():
        with pytest.raises(BadInput, match=cause):
            moot.client.upload(Sealed(Manifest(project="", entries=(), documents=documents), None))
