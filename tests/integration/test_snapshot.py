"""Sealing real folders, with real git."""

import base64
import os
import random
import shutil
import subprocess
import textwrap

import pytest

from moot.errors import BadInput, Conflict
from moot.snapshot import cleared, paths, secrets, selection
from moot.snapshot.manifest import MAX_FILE_BYTES, Baseline, Manifest, digest
from moot.snapshot.seal import seal

TOKEN = "ghp_" + random.Random(1).randbytes(18).hex()
KEY_LINES = textwrap.wrap(base64.b64encode(random.Random(2).randbytes(1200)).decode(), 64)
KEY = "\n".join(["-----BEGIN PRIVATE KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----\n"])


@pytest.fixture(autouse=True)
def plain_git(monkeypatch, tmp_path):
    (tmp_path / "gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def root(tmp_path):
    (tmp_path / "my project").mkdir()
    return tmp_path / "my project"


def git(root, *arguments):
    return subprocess.run(["git", "-C", root, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def commit(root, files, message="Work"):
    write(root, files)
    git(root, "init")
    git(root, "add", "--all")
    git(root, "commit", "--allow-empty", "-m", message)


def contents(sealed):
    """Also checks that the service would accept the snapshot."""
    paths.check(Manifest.model_validate_json(sealed.manifest.model_dump_json()))
    for key, size in sealed.manifest.blobs.items():
        assert (digest(sealed.read(key)), len(sealed.read(key))) == (key, size)
    return {entry.path: sealed.read(entry.digest) for entry in sealed.manifest.entries}


def omitted(sealed):
    return {item.path: item.reason for item in sealed.manifest.omitted if not item.path.rstrip("/").endswith(".git")}


def history(root, base, **options):
    sealed = seal(root, base=base, **options)
    return sealed.read(sealed.manifest.history.digest).decode()


def test_uncommitted_work_is_in(root):
    commit(root, {"kept": "1", "edited": "1", "deleted": "1", "forced.log": "1", "was_a_file": "1"})
    clean = seal(root).manifest
    assert clean.baseline == Baseline(commit=git(root, "rev-parse", "HEAD"), branch="main", dirty=False)
    assert seal(root).manifest.id == clean.id
    (root / "deleted").unlink()
    (root / "was_a_file").unlink()
    write(root, {"edited": "2", "new/run": "3", ".gitignore": "*.log", "was_a_file/x": "4"})
    (root / "new/run").chmod(0o755)
    sealed = seal(root)
    assert contents(sealed) == {
        "kept": b"1",
        "edited": b"2",
        "new/run": b"3",
        "was_a_file/x": b"4",
        ".gitignore": b"*.log",
        "forced.log": b"1",
    }
    assert [entry.path for entry in sealed.manifest.entries if entry.kind == "executable"] == ["new/run"]
    assert sealed.manifest.baseline.dirty


@pytest.mark.parametrize("state", ["no repository", "no commits", "commits", "copied worktree"])
def test_ignore_rules_hold_with_or_without_a_repository(root, state):
    write(root, {".gitignore": "\ufeffbuild/\r\n*.log\r\n!keep.log\r\n", "src/.gitignore": "local", "src/a": ""})
    write(root, {"build/a/b": "", "build/c": "", "x.log": "", "keep.log": "", "src/local": ""})
    write(root, {f"src/{n}.log": "" for n in range(60)})
    (root / "empty/too").mkdir(parents=True)
    if state == "no commits":
        git(root, "init")
    elif state == "commits":
        commit(root, {})
    elif state == "copied worktree":
        write(root, {".git": f"gitdir: {root}/nowhere\n"})
    sealed = seal(root)
    assert set(contents(sealed)) == {".gitignore", "keep.log", "src/.gitignore", "src/a"}
    assert omitted(sealed) == {
        "build/": "ignored by git",
        "x.log": "ignored by git",
        "src/*": "61 files ignored by git",
    }
    assert (sealed.manifest.baseline.commit is not None) == (state == "commits")


def test_a_subfolder_keeps_the_rules_from_above(root):
    commit(root, {".gitignore": "*.log\nvendor/", "top": "", "sub/a": "1", "sub/a.log": "", "vendor/lib/b": "2"})
    write(root, {"top": "changed"})
    sealed = seal(root / "sub")
    assert (contents(sealed), sealed.manifest.project, sealed.manifest.baseline.dirty) == ({"a": b"1"}, "sub", False)
    assert contents(seal(root / "vendor/lib")) == {"b": b"2"}
    assert seal(root / "vendor").manifest.baseline == Baseline(prefix="vendor/")


def test_a_worktree_from_inside_a_hook(root, tmp_path, monkeypatch):
    commit(root, {"a": "1"})
    git(root, "worktree", "add", "-b", "side", tmp_path / "side")
    monkeypatch.setenv("GIT_DIR", str(root / ".git"))
    sealed = seal(tmp_path / "side")
    assert (contents(sealed), sealed.manifest.baseline.branch) == ({"a": b"1"}, "side")


def test_submodules_and_nested_repositories_follow_their_own_rules(root, tmp_path):
    commit(tmp_path / "library", {".gitignore": "*.o", "lib.c": "1"})
    commit(root, {})
    for name in ("used", "unused"):
        git(root, "-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "library", name)
    commit(root, {})
    git(root, "submodule", "deinit", "--force", "unused")
    write(root, {"used/lib.c": "2", "used/lib.o": ""})
    assert seal(root).manifest.baseline.dirty
    commit(root / "nested", {"n": "3"})
    sealed = seal(root)
    assert set(contents(sealed)) == {".gitmodules", "used/.gitignore", "used/lib.c", "nested/n"}
    assert set(omitted(sealed)) == {"used/lib.o", "unused/"}
    assert "not checked out" in omitted(sealed)["unused/"]


def test_links(root, tmp_path):
    commit(root, {"docs/a": "1", "moved/secret": "old"})
    write(tmp_path, {"outside/secret": "private"})
    shutil.rmtree(root / "moved")
    targets = {"in": "docs/a", "docs/up": "../in", "folder": "docs", "dangling": "nothing", "loop": "loop"}
    rewritten = {"docs/absolute": root / "docs/a", "around": "../my project/docs/a"}
    leaving = {"out": "../outside/secret", "moved": tmp_path / "outside", "chain": "moved/secret"}
    for link, target in (targets | rewritten | leaving).items():
        (root / link).symlink_to(target)
    sealed = seal(root)
    assert contents(sealed) == {"docs/a": b"1", "docs/absolute": b"a", "around": b"docs/a"} | {
        link: target.encode() for link, target in targets.items()
    }
    assert omitted(sealed) == dict.fromkeys(leaving, "a link that leaves the project")
    assert "private" not in history(root, "HEAD")


def test_odd_names_and_contents(root):
    plain = {"a b/ü 文.txt": "café\r\n".encode("latin-1"), "-rf": b"\0\xff", 'q"[1]*': b"", ":(top)x": b"x"}
    commit(root, plain | {os.fsdecode(b"caf\xe9"): "", "two\nlines": ""})
    os.mkfifo(root / "a b/pipe")
    with (root / "huge").open("wb") as huge:
        huge.truncate(MAX_FILE_BYTES + 1)
    sealed = seal(root)
    assert contents(sealed) == plain
    assert omitted(sealed) == {
        "caf\\xe9": "its path is not valid UTF-8",
        "two\\x0alines": "its path holds a control character",
        "a b/pipe": "not a regular file",
        "huge": "larger than 20 MiB (20,971,521 bytes)",
    }
    for path in plain:
        (root / path).unlink()
    assert history(root, "HEAD").count("deleted file") == len(plain)


def test_secrets_stay_out_unless_their_path_is_allowed(root):
    files = {".env": "A=1", "app.py": f"T = '{TOKEN}'\n", "tests/app.py": TOKEN, "tests/tls.key": KEY}
    commit(root, files)
    sealed = seal(root)
    assert omitted(sealed) == {".env": "credential file", "tests/tls.key": "credential file"}
    assert contents(sealed)["app.py"] == b"T = 'MASKED-BY-MOOT" + b"*" * 26 + b"'\n"
    assert [(item.path, item.reason) for item in sealed.manifest.masked] == [
        ("app.py", "GitHub token"),
        ("tests/app.py", "GitHub token"),
    ]
    for allowed in ("tests", "./tests/", "tests/*", "tests/**/*", str(root / "tests")):
        found = contents(seal(root, allow_secrets=[allowed]))
        assert (found["tests/app.py"], found["tests/tls.key"]) == (TOKEN.encode(), KEY.encode())
        assert TOKEN.encode() not in found["app.py"]
    assert [item.path for item in seal(root, allow_secrets=["app.py"]).manifest.masked] == ["tests/app.py"]


def test_exclusions(root, tmp_path):
    write(root, {"a": "", "home [1]/stack/identity.json": "", "deep/x.csv": "", "deep/data/y": ""})
    (tmp_path / "alias").symlink_to(root)
    sealed = seal(root, exclude=[str(tmp_path / "alias/home [1]"), "*.csv", "data", str(tmp_path), "/elsewhere"])
    assert set(contents(sealed)) == {"a"}
    assert omitted(sealed) == dict.fromkeys(["home [1]/", "deep/x.csv", "deep/data/"], "excluded")
    with pytest.raises(BadInput, match="MOOT_HOME"):
        seal(root, exclude=[str(root)])


def test_a_file_that_changes_after_sealing_is_noticed(root):
    write(root, {"a": "1"})
    sealed = seal(root)
    for change in (lambda: write(root, {"a": "2"}), (root / "a").unlink, lambda: os.mkfifo(root / "a")):
        change()
        with pytest.raises(Conflict, match="a changed"):
            sealed.read(digest(b"1"))


def test_history_holds_what_the_branch_did(root):
    commit(root, {"sub/a": "one\n", "sub/gone": "bye\n", "other": "x\n"}, "Start")
    git(root, "checkout", "-b", "work")
    git(root, "checkout", "main")
    commit(root, {"later": "main moved on\n"}, "On main")
    git(root, "checkout", "work")
    commit(root, {"sub/a": "two\n"}, "Count higher")
    commit(root, {"other": "y\n"}, "Elsewhere")
    write(root, {"sub/a": "three\n", "sub/new": "hello\n"})
    (root / "sub/gone").unlink()
    text = history(root, "main")
    assert all(part in text for part in ("Count higher", "Elsewhere", "-one\n+three\n", "+hello", "-bye", "+y"))
    assert "On main" not in text and "moved on" not in text
    text = history(root / "sub", "main")
    assert "--- a/a\n+++ b/a\n" in text and "Elsewhere" not in text and "+y" not in text


def test_history_holds_no_secret(root):
    private = {".env": "hidden-1", "old.env": "hidden-2", "local.ini": "hidden-3", "gone.ini": "hidden-4"}
    commit(root, private | {"data/x": "hidden-5", "app.py": f"{TOKEN}\n", "tls.pem": KEY})
    git(root, "rm", "--cached", "local.ini")
    git(root, "rm", "old.env", "gone.ini", "data/x")
    changed = {".env": "hidden-6", "app.py": "fixed\n", "tls.pem": KEY.replace(f"{KEY_LINES[12]}\n", "")}
    commit(root, changed | {".gitignore": "*.ini"}, f"Revoke {TOKEN}")
    text = history(root, "HEAD~1", exclude=["data"])
    assert "+fixed" in text and "old.env: credential file" in text and "tls.pem" in text
    assert not any(secret in text for secret in ("hidden", TOKEN, *KEY_LINES))


@pytest.mark.parametrize("base", ["nope", "--output=x", "", "^HEAD", "HEAD..HEAD", "a\0"])
def test_a_base_that_is_no_commit_is_refused(root, base):
    with pytest.raises(BadInput, match="needs a git repository"):
        seal(root, base=base)
    commit(root, {})
    with pytest.raises(BadInput, match="knows no commit"):
        seal(root, base=base)


def test_the_repository_is_neither_written_nor_obeyed(root, tmp_path):
    files = {".gitattributes": "* filter=odd.one diff=odd", "a": "1", "touched": "1"}
    commit(root / "inner", files)
    commit(root, files)
    commit(root, {"a": "2"})
    program = tmp_path / "program"
    program.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\n")
    program.chmod(0o755)
    for repository in (root, root / "inner"):
        for key in ("core.fsmonitor", "filter.odd.one.clean", "diff.odd.textconv", "diff.external", "core.pager"):
            git(repository, "config", key, program)
        git(repository, "config", "filter.odd.one.required", "true")
        shutil.copy(program, repository / ".git/hooks/post-index-change")
        write(repository, {"a": "3"})
        os.utime(repository / "touched", (1, 1))

    def state():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in root.rglob("*")}

    before = state()
    assert "+3" in history(root, "HEAD~1")
    assert state() == before
    assert not (tmp_path / "ran").exists()


def test_limits_name_the_cause_and_the_fix(root, monkeypatch):
    write(root, {f"videos/{n}": "" for n in range(52)})
    for path in (root / "videos").iterdir():
        os.truncate(path, MAX_FILE_BYTES)
    with pytest.raises(BadInput, match=r"1,040 MiB.*videos/.*\.gitignore"):
        seal(root)
    monkeypatch.setattr(selection, "MAX_FILES", 50)
    with pytest.raises(BadInput, match=r"more than 50 files.*videos/"):
        seal(root)


def test_what_is_no_project_is_refused(root):
    commit(root, {"a": ""})
    for path, words in (("missing", "No such file"), ("a", "Not a directory"), (".git", "git's own data")):
        with pytest.raises(BadInput, match=words):
            seal(root / path)


def test_a_cache_spares_the_search_for_secrets_and_never_changes_the_snapshot(root, tmp_path, monkeypatch):
    write(root, {f"{n}.py": f"n = {n}" for n in range(cleared.FEWEST)} | {"a.py": "x" * len(TOKEN), "b.py": TOKEN})
    cache, searched, mask = tmp_path / "cache", [], secrets.mask
    monkeypatch.setattr(secrets, "mask", lambda data: searched.append(data) or mask(data))

    def again(**options):
        """What was masked, and how many files were searched."""
        plain = seal(root, **options).manifest
        searched.clear()
        assert seal(root, cache=cache, **options).manifest == plain
        return [each.path for each in plain.masked], len(searched)

    assert again(allow_secrets=["b.py"]) == ([], cleared.FEWEST + 1)
    assert again() == (["b.py"], 1)
    before = (root / "a.py").stat()
    write(root, {"a.py": TOKEN})  # of the same size, and then of the same age
    os.utime(root / "a.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert again() == (["a.py", "b.py"], 2)
    (kept,) = cache.iterdir()
    kept.write_bytes(b"\xff\0" + kept.read_bytes()[:30])
    assert again()[1] == cleared.FEWEST + 2
    monkeypatch.setattr(cleared, "RULES", "of a later version")
    os.utime(kept, (0, 0))
    assert again()[1] == cleared.FEWEST + 2 and not kept.exists()
    cache = root / "a.py"  # where nothing can be kept
    assert again()[0] == ["a.py", "b.py"]
