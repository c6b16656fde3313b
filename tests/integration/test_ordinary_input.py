"""Projects and files as people really have them."""

import json
import os
import subprocess
import unicodedata

import httpx2
import pytest

from moot import actions, config, files
from moot.errors import BadInput
from moot.snapshot.seal import seal
from moot_workers.sandbox.types import File
from tests.support import projects
from tests.support.scripts import answer, check, editing
from tests.support.stack import MOOT

TEXT = "one\nlimit = 1\nthree\n"
NOTEBOOK = f"import x\nOUTPUT 42\n{'cell' * 3}\n\n\n\n{TEXT}"


def apart(text):
    return unicodedata.normalize("NFD", text)


def shell(command, cwd, **options):
    who = {f"GIT_{role}_{part}": "a" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    return subprocess.run(command, shell=True, cwd=cwd, env=os.environ | who, check=True, **options)


def test_an_odd_project_goes_from_a_plan_to_a_patch_that_changes_only_what_was_meant(moot, tmp_path):
    places = {  # as a member writes it: as it is, and what it holds
        "résumé/한글.txt": (apart("résumé/한글.txt"), TEXT),
        "Shot 9.41 AM.txt": ("Shot 9.41\u202fAM.txt", TEXT.replace("\n", "\r\n")),
        " -a 'b'.txt": (" -a 'b'.txt", f"\ufeff{TEXT}"),
        "alias/latin.txt": ("real/latin.txt", f"é\n{TEXT}".encode("latin-1")),
        "lib/a.txt": ("lib/a.txt", TEXT),
        "id.txt": ("id.txt", f"$Id$\n{TEXT}"),
        "n.ipynb": ("n.ipynb", NOTEBOOK),
    }
    root = moot.project = tmp_path / "repo" / os.fsdecode(b"my caf\xe9")
    more = {"alias": File(b"real", "link"), "wide.ps1": TEXT.encode("utf-16"), "word.txt": apart("café limit = 1\n")}
    projects.write(root, dict(places.values()) | more | {".gitattributes": "*.ipynb filter=strip\nid.txt ident\n"})
    shell(
        "git init -q .. && git init -q lib && git -C lib add . && git -C lib commit -qm x && git add . 2>/dev/null"
        " && rm id.txt && git checkout -q id.txt && git config filter.strip.clean 'grep -v OUTPUT'",
        root,
    )
    quotes = dict.fromkeys(places, "limit = 1") | {"word.txt": "café limit = 1"}
    claims = [{"statement": f"In {path}", "citation": {"path": path, "quote": text}} for path, text in quotes.items()]
    claims.append(check("Eight have it.", "grep -rl 'limit = 1' . | wc -l", "8"))
    reads = [("read", {"path": path}) for path in (*quotes, "wide.ps1")]
    moot.script(propose_ada=editing(*reads, then=answer(claims=claims, plan=["Raise it."])))
    plan = moot.client.act(moot.plan().id, actions.Accept())
    *read, wide = moot.asks("propose", "ada")[-1].results
    assert all("limit = 1" in result for result in read) and "is UTF-16" in wide
    assert [claim.grade for claim in plan.claims] == ["inspected"] * 8 + ["confirmed"]

    expected = {path: File(f.content.replace(b"t = 1", b"t = 2"), f.kind) for path, f in projects.read(root).items()}
    expected[apart("résumé/") + "new.txt"] = File(b"x")
    edits = [("edit", {"path": path, "old": "limit = 1", "new": "limit = 2"}) for path in places]
    edits.append(("edit", {"path": "word.txt", "old": "café limit = 1", "new": apart("café limit = 2")}))
    edits += [("write", {"path": path, "content": "x"}) for path in ("résumé/new.txt", "wide.ps1")]
    moot.script(implement=editing(*edits))
    done = moot.cli("implement", plan.id, "--json")
    assert done.returncode == 0, done.stderr
    piped = moot.cli("export", json.loads(done.stdout)["id"], "--patch")
    assert (piped.returncode, piped.stdout) == (2, "") and "n.ipynb through its filter strip" in piped.stderr
    export, apply = (line.strip() for line in piped.stderr.splitlines()[-2:])
    shell(f"MOOT_HOME={moot.home} {export.replace('moot', ' '.join(MOOT), 1)} && {apply} && rm moot.patch", root)
    found = projects.read(root)
    assert found.pop("id.txt").content.partition(b"\n")[2] == expected.pop("id.txt").content.partition(b"\n")[2]
    assert found == expected


def test_a_folder_outside_git_keeps_its_environments_and_other_histories_at_home(tmp_path):
    names = ("a.py", "venv/pyvenv.cfg", "env/conda-meta/history", ".svn/pristine/3f/3f.svn-base", ".hg/store/x.i")
    manifest = seal(projects.write(tmp_path, dict.fromkeys(names, "x"))).manifest
    assert [entry.path for entry in manifest.entries] == ["a.py"]
    assert [each.path for each in manifest.omitted] == [".hg/", ".svn/", "env/", "venv/"]


def test_a_slip_in_a_typed_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    path = tmp_path / "c.toml"
    for text, cause in {
        "a =\xa01": "retype the no-break space",
        "a = \u201cb\u201d": "retype the left double quotation mark",
        "```toml\na = 1\n```": "remove the ``` lines",
        'a = "C:\\Users"': "'single quotes'",
        'a = "C:\\code"': "'single quotes'",
        "a: 1": "as in YAML",
        "a = True": "lower case",
        "a = [b]": 'needs "quotes"',
        "a = 1\n# caf\udce9": r"not UTF-8 text \(line 2\)",
        "{\\rtf1 a = 1}": "save it as plain text",
        "a." * 101 + "a = 1": "nested more than 100 deep",
        "a = " + "[" * 10_000: "too deeply",
        "a = " + "1" * 5000: "5000 digits",
    }.items():
        path.write_bytes(text.encode(errors="surrogateescape"))
        with pytest.raises(BadInput, match=cause):
            files.read_toml(type(path)("~/c.toml"))
    path.write_text('\ufeff[sandbox]\r\nbackend = "Docker"\r\n')
    assert config.load(path).sandbox.backend == "docker"


def test_a_bad_body_gets_its_cause_and_only_the_first_fault_of_a_list(moot):
    many, ask = [1] * 50, {"question": "Why?", "members": ["a:b", "a:c"]}
    lists = ("entries", "omitted", "masked", "documents", "unreadable")
    member = {"model": "a:b", "tools": {"allow": many, "deny": many}}
    with httpx2.Client(base_url=f"{moot.running.url}/v1/", trust_env=False) as http:
        http.headers.update({"Authorization": f"Bearer {moot.running.token}", "Content-Type": "application/json"})
        for path, body, faults in (
            ("campaigns", ask | {"members": [member, *many], "test": many}, 3),
            ("councils", {"name": "x", "members": many}, 1),
            ("campaigns/x/actions", {"type": "override", "text": "x", "objections": many}, 1),
            ("campaigns/x/actions", {"type": "approve", "requests": many}, 1),
            ("snapshots", {"project": "x", **dict.fromkeys(lists, many)}, 5),
        ):
            detail = http.post(path, json=body).json()["detail"]
            assert detail.count(".0: ") == faults and ".1: " not in detail, detail
        for body, cause in ((b'"caf\xe9"', "not UTF-8"), (b"[" * 10**5, "too deeply"), (b'{"a":1,}', "line 1 column")):
            assert cause in http.post("campaigns", content=body).json()["detail"]
        crowded = http.post(f"{moot.running.url}/a2a", json={"params": [[{"a": 1}] * 10_000]})
        assert "more than 20,000 JSON values" in crowded.json()["error"]["message"]
