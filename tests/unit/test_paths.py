import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot.errors import BadInput
from moot.snapshot import paths
from moot.snapshot.manifest import MAX_FILE_BYTES, Entry, Manifest, digest

names = st.sampled_from(["a", "A", "b c", "é", "..", ".", "", ".git", ".GIT", "...", "\0", "\n", "\udcff", "-", "\\"])
near_paths = st.lists(names, max_size=4).map("/".join)


def manifest(*entries):
    return Manifest(project="p", entries=entries)


def entry(path, kind="file", size=1):
    return Entry(path=path, digest=digest(str(size).encode()), size=size, kind=kind)


@pytest.mark.parametrize("path", ["a", "a b/ü/文.py", ".gitignore", ".github/ci.yml", "a..b", "...", "x\\y", "-rf"])
def test_ordinary_paths_are_safe(path):
    assert paths.problem(path) is None


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("", "empty"),
        ("/etc/x", "absolute"),
        ("a/../b", "'..'"),
        ("./a", "'./'"),
        ("a//b", "'//'"),
        ("a/", "ends in"),
        ("a\0", "NUL"),
        ("a\x1b[2J", "control"),
        ("a\udcff", "UTF-8"),
        ("sub/.Git/config", ".git"),
        ("é" * 128, "255 bytes"),
        ("abcdefghijklmnop/" * 60 + "x", "1,000 bytes"),
        ("a/" * 100 + "x", "deep"),
    ],
)
def test_unsafe_paths_say_why(path, words):
    assert words in paths.problem(path)


@given(near_paths | st.text())
def test_a_safe_path_is_the_one_name_of_a_place_inside(path):
    if paths.problem(path) is None:
        assert posixpath.normpath(posixpath.join("/tree", path)) == f"/tree/{path}"
        assert ".git" not in path.lower().split("/")
        assert paths.shown(path) == path


@given(st.binary())
def test_any_name_can_be_shown_on_one_line(name):
    shown = paths.shown(name.decode(errors="surrogateescape")).encode()
    assert not any(byte < 32 for byte in shown)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ([entry("../x")], r"'\.\.'"),
        ([entry("a"), entry("a", "link")], "twice"),
        ([entry("a/b/c/d"), entry("a/b")], "goes through"),
        ([entry("a", "link"), entry("a/b")], "goes through"),
        ([entry("A", "link"), entry("a/b")], "letter case"),
        ([entry("a", "link", size=0)], "target"),
        ([entry("a", size=5), entry("b", size=5).model_copy(update={"size": 1})], "not its size"),
        ([entry(f"f{n}", size=MAX_FILE_BYTES) for n in range(52)], "limit"),
    ],
)
def test_a_manifest_that_could_escape_is_refused(entries, words):
    with pytest.raises(BadInput, match=words):
        paths.check(manifest(*entries))


@given(st.lists(st.tuples(st.lists(st.sampled_from("abA"), min_size=1, max_size=3), st.booleans()), max_size=5))
def test_an_accepted_manifest_writes_nothing_through_a_link(drawn):
    entries = [entry("/".join(parts), "link" if link else "file") for parts, link in drawn]
    clash = any(
        f"{b.path}/".startswith(f"{a.path}/")
        or (a.kind == "link" and b.path.lower().startswith(f"{a.path.lower()}/"))
        or (a.kind == "link" != b.kind and a.path.lower() == b.path.lower())
        for a in entries
        for b in entries
        if a is not b
    )
    if clash:
        with pytest.raises(BadInput):
            paths.check(manifest(*entries))
    else:
        paths.check(manifest(*entries))
