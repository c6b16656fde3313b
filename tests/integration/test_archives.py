"""Projects that come as archives, the listing of uploads, and whether a project has moved."""

import gzip
import io
import lzma
import subprocess
import tarfile
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from moot.errors import BadInput
from moot.snapshot import archive
from moot.snapshot.seal import seal
from tests.support.scripts import editing
from tests.support.stack import PAIR, run_moot, write

SECRET = "sk-ant-api03-" + "k9Xq" * 10


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return buffer.getvalue()


def tarred(*entries, mode="w:gz"):
    """Each is a name with its content, or with the fields of its header."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode) as file:
        for name, content in entries:
            info = tarfile.TarInfo(name)
            fields, content = (content, b"") if isinstance(content, dict) else ({"size": len(content)}, content)
            for field, value in fields.items():
                setattr(info, field, value)
            file.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def link(target, kind=tarfile.SYMTYPE):
    return {"type": kind, "linkname": str(target)}


def manifest_of(data, *arguments):
    with archive.sealed(io.BytesIO(data), *arguments) as sealed:
        return sealed.manifest


def test_an_archive_is_sealed_as_its_folder_is_and_its_git_runs_nothing(owner, tmp_path):
    project, ran = owner.project, tmp_path / "ran"
    files = {".gitignore": "*.log\n", "a.log": "x", ".env": "A=1", "conf.py": f"KEY = '{SECRET}'\n", "né e.txt": "x"}
    write(project, files | {"run.sh": "true\n", ".gitattributes": "* filter=spy\n"})
    (project / "run.sh").chmod(0o755)
    (project / "alias.py").symlink_to("calc.py")
    (project / "outside").symlink_to(tmp_path)

    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.run(["git", "-C", project, *identity, *arguments], check=True, capture_output=True).stdout

    for command in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(*command)
    write(project, {".git/info/exclude": "mine.txt\n", "mine.txt": "private"})
    tree, commit = seal(project).manifest.tree, git("rev-parse", "HEAD").decode().strip()
    for form in ("zip", "tar.gz"):
        manifest = manifest_of(git("archive", f"--format={form}", "--prefix=calc-main/", "HEAD"))
        assert (manifest.tree, manifest.project, manifest.baseline.commit) == (tree, "calc-main", commit)

    for setting in ("core.fsmonitor", "filter.spy.clean"):
        git("config", setting, f"touch {ran}")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:xz") as file:
        file.add(project, ".")
    sent = owner.http.post("/v1/snapshots/archive?name=calc.tar.xz", content=buffer.getvalue()).json()
    assert (sent["tree"], sent["project"], [each["path"] for each in sent["masked"]]) == (tree, "calc", ["conf.py"])
    assert [each["path"] for each in sent["omitted"]] == [".env", ".git/", "a.log", "mine.txt", "outside"]
    assert not ran.exists() and not owner.sql("SELECT FROM blobs WHERE position(%s IN content) > 0", SECRET.encode())
    assert owner.http.post("/v1/snapshots/archive?name=calc.tar.xz", content=buffer.getvalue()).json() == sent
    assert owner.http.post("/v1/seatings", json={"question": "?", "members": PAIR, "snapshot": sent["id"]}).is_success


def test_what_file_managers_add_makes_no_difference():
    files = {"app/a.py": "1", "app/src/b.py": "1"}
    plain = manifest_of(zipped(files))
    for data in (
        zipped({"app/": "", **files, "__MACOSX/app/._a.py": "x", ".DS_Store": "x"}),
        zipped({name.replace("/", "\\"): content for name, content in files.items()}, zipfile.ZIP_STORED),
        tarred(
            ("./._app", b"x"),
            ("./app/a.py", b"1"),
            ("./app/src/b.py", link("./app/a.py", tarfile.LNKTYPE)),
            mode="w:bz2",
        ),
    ):
        assert manifest_of(data) == plain
    bare = {"HEAD": "ref: refs/heads/main\n", "config": "[broken", "objects/x": "", "refs/x": ""}
    more = {"node_modules/x/i.js": "1", "big.bin": bytes(archive.MAX_FILE_BYTES + 1), "data/pay.csv": "1", "a\nb": "1"}
    manifest = manifest_of(zipped(bare | more), "Site.ZIP", ["/data"])
    assert (manifest.project, {entry.path for entry in manifest.entries}) == ("Site", bare.keys())
    assert [each.path for each in manifest.omitted] == ["a\\x0ab", "big.bin", "data/", "node_modules/"]
    with pytest.raises(BadInput, match="dat matches nothing"):
        manifest_of(zipped(files), "", ["dat"])


def test_a_bad_archive_is_refused_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_TOTAL_BYTES", 2**20)
    monkeypatch.setattr(archive, "MAX_XZ_MEMORY", 2**22)
    monkeypatch.setattr(archive, "MAX_ENTRIES", 50)
    two = tarred(("a", b"1"), ("b", b"2"), mode="w")
    huge = tarfile.TarInfo(".git/pack")
    huge.size = 2**32
    for data, words in [
        (b"", "not a zip"),
        (b"7z\xbc\xaf" * 200, "not a zip"),
        (zipped({}), "no files"),
        (zipped({"a": "1"})[:-9], "damaged"),
        (zipped({"a": "abc"}, zipfile.ZIP_STORED).replace(b"abc", b"abd"), "damaged"),
        (gzip.compress(two)[:-4], "damaged"),
        (two[:1024], "damaged"),
        (lzma.compress(two, preset=0)[:-4], "damaged"),
        (lzma.compress(two, preset=6), "Memory usage"),
        (two[:1024] + b"x" + two[1025:], "damaged"),
        (zipped({"a": "1"}, zipfile.ZIP_BZIP2), "unusual way"),
        (zipped({"caf?": "1"}).replace(b"caf?", b"caf\x82"), "not UTF-8"),
        (zipped({"..\\x": "1"}), "leads outside"),
        (tarred((f"{tmp_path}/x", b"1")), "leads outside"),
        (tarred(("a", link(tmp_path)), ("a/x", b"1")), "through a file or a link"),
        (tarred(("a", link(tmp_path)), ("a/x", link("y"))), "through a file or a link"),
        (tarred(("a", link(__file__, tarfile.LNKTYPE))), "leads outside"),
        (tarred(("a", b"1"), ("a", b"2")), "twice"),
        (zipped({name: bytes(2**19) for name in "abc"}), "come to more"),
        (tarred(("a", bytes(2**19)), *((name, link("a", tarfile.LNKTYPE)) for name in "bc")), "come to more"),
        (zipped({str(number): "" for number in range(51)}), "more than 50 entries"),
        (tarred(("a" * 2**19, b"1")), "list of files is too large"),
        (gzip.compress(huge.tobuf()), "unpacks to more"),
    ]:
        with pytest.raises(BadInput, match=words):
            manifest_of(data)
    assert list(tmp_path.iterdir()) == []


def test_uploads_are_listed_and_tell_whether_a_project_has_moved(owner, tmp_path):
    def judged(campaign_id):
        found = owner.http.get(f"/v1/campaigns/{campaign_id}/baseline").json()
        return found["state"], found["by"]

    plan = owner.accepted()
    assert judged(plan.id) == ("unchecked", None)
    owner.script(implement=editing(("edit", {"path": "calc.py", "old": "a + b", "new": "b + a"})))
    patched = owner.implement(plan)
    assert judged(plan.id) == ("current", "upload")
    write(owner.project, {"calc.py": "def add(a, b):\n    return b + a\n"})
    assert [each["id"] for each in owner.http.get("/v1/snapshots").json()["snapshots"]] == [plan.snapshot.id]
    later = owner.client.upload(seal(owner.project))
    assert (judged(plan.id), judged(patched.id)) == (("moved", "upload"), ("current", "upload"))
    first = owner.http.get("/v1/snapshots?limit=1").json()
    second = owner.http.get("/v1/snapshots", params={"limit": 1, "before": first["next"]}).json()
    assert [page["snapshots"][0]["id"] for page in (first, second)] == [later, plan.snapshot.id] and not second["next"]

    note = {f"sources/{plan.id}.json": f'{{"root": "{owner.project}"}}'}
    write(owner.project, {"calc.py": "def add(a, b):\n    return a + b\n"})
    env = {"MOOT_URL": owner.running.url, "MOOT_TOKEN": owner.token}
    assert "/open#code=" in run_moot(write(tmp_path / "laptop", note), "open", plan.id, "--print", env=env).stdout
    assert judged(plan.id) == ("current", "report")
    write(owner.home, note)
    write(owner.project, {"new.txt": "1"})
    assert judged(plan.id) == judged(patched.id) == ("moved", "folder")
    owner.project.rename(tmp_path / "gone")
    assert judged(plan.id) == ("unchecked", None)


@settings(max_examples=60)
@given(st.sampled_from(["zip", "w", "w:gz", "w:bz2", "w:xz"]), st.integers(0, 2000), st.binary(min_size=1, max_size=4))
def test_damage_anywhere_is_refused_or_harmless(form, place, noise):
    data = zipped({"p/a": "1", "p/b": "2"}) if form == "zip" else tarred(("p/a", b"1"), ("p/b", b"2"), mode=form)
    place %= len(data)
    with suppress(BadInput):
        assert [each.size for each in manifest_of(data[:place] + noise + data[place + len(noise) :]).entries] == [1, 1]
