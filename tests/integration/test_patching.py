"""The pen-holder's edits become a patch, and the user's own git applies it to the user's own files."""

import os
import random
import shlex
import subprocess

import pytest

from moot.errors import Conflict
from moot.snapshot import secrets, unmask
from moot_workers.patching import diff
from moot_workers.sandbox.types import File
from tests.integration.test_sandbox import FOLDER, box  # noqa: F401
from tests.support import projects
from tests.support.projects import as_files

# ruff: noqa: F811
SEEDS = int(os.environ.get("PATCH_SEEDS", "4"))
NAMES = [
    "a",
    "b",
    "c.py",
    "build",
    "two words",
    'q"uo\\te',
    "naïve 文",
    "-dash",
    "tail ",
    "*",
    ":(top)x",
    "dev",
    "null",
]
WORDS = [b"", b"x", b"  ", b"++ b/a", b"-- a/a", b"diff --git a/a b/a", b"@@ -1 +1 @@", b"\\ No", b"**", "é".encode()]
PLACES = {  # the project's folder in the repository, where git is run, the attributes, and git's settings
    "no repository": (None, "", "", ()),
    "root": ("", "", "", ()),
    "subfolder": ("apps/wéb 1", "apps/wéb 1", "", ()),
    "subfolder, from the root": ("apps/web", "", "", ()),
    "ignored subfolder": ("ignored", "ignored", "", ()),
    "text=auto": ("", "", "* text=auto\n", ()),
    "autocrlf=input": ("", "", "", ("-c", "core.autocrlf=input")),
    "autocrlf=true": ("", "", "* text=auto\n", ("-c", "core.autocrlf=true")),
}


def git(folder, *arguments, patch=b""):
    variables = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(["git", *arguments], cwd=folder, input=patch, env=variables, capture_output=True)


def token(number):
    return "ghp_" + "".join(random.Random(number).choices("abcdefXYZ0123456789", k=36 + number))


def content(dice, ends):
    shape = dice.choice(["text"] * 5 + ["latin", "binary", "empty", "late NUL"])
    if shape in ("binary", "empty"):
        return b"\0" + dice.randbytes(300) if shape == "binary" else b""
    words = WORDS + [b"caf\xe9"] * 3 * (shape == "latin") + [b"line %d" % dice.randrange(999) for _ in range(9)]
    ends = dice.choice(ends)
    data = b"".join(dice.choice(words) + dice.choice(ends) for _ in range(dice.randint(1, 25)))
    return (b"y" * 9000 + b"\0" + ends[0]) * (shape == "late NUL") + data + dice.choice([b"", b"", b"end"])


def free_path(dice, files):
    while True:
        path = "/".join(dice.choices(NAMES, k=dice.randint(1, 3)))
        if not any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in files):
            return path


def random_file(dice, ends):
    kind = dice.choice(["file"] * 5 + ["executable", "link"])
    return File(dice.choice([b"nowhere", b"./else/where/"]) if kind == "link" else content(dice, ends), kind)


def random_trees(dice, ends):
    before = {}
    for _ in range(25):
        before[free_path(dice, before)] = random_file(dice, ends)
    after = dict(before)
    for _ in range(30):
        path = dice.choice(sorted(after))
        file = after.pop(path)
        match dice.choice(["edit"] * 5 + ["add", "delete", "rename", "rename", "mode", "replace", "sink", "rise"]):
            case "edit" if file.kind != "link":
                lines, new = unmask.lines(file.content), unmask.lines(content(dice, ends))
                for _ in range(dice.randint(1, 3)):
                    start = dice.randint(0, len(lines))
                    lines[start : start + dice.randint(0, 2)] = new[: dice.randint(0, 2)]
                after[path] = File(b"".join(lines), file.kind)
            case "add":
                after[path] = file
                after[free_path(dice, after)] = random_file(dice, ends)
            case "rename":
                after[free_path(dice, after)] = file
            case "mode" if file.kind != "link":
                after[path] = File(file.content, "file" if file.kind == "executable" else "executable")
            case "replace":
                after[path] = random_file(dice, ends)
            case "sink":
                after[f"{path}/{dice.choice(NAMES)}"] = file
            case "rise":
                top = path.partition("/")[0]
                after = {name: other for name, other in after.items() if not name.startswith(f"{top}/")} | {top: file}
        after = after or {path: file}
    return before, after


def changes_between(before, after):
    return dict.fromkeys(before.keys() - after.keys()) | {p: file for p, file in after.items() if before.get(p) != file}


@pytest.mark.parametrize("place", PLACES)
def test_git_apply_reproduces_random_edits(tmp_path, place):
    inside, start, attributes, options = PLACES[place]
    windows = place == "autocrlf=true"  # where git writes every text file with CRLF
    ends = [[b"\r\n"]] if windows else [[b"\n"], [b"\n"], [b"\r\n"], [b"\n"] * 9 + [b"\r\n"], [b"\r", b"\n"]]
    for seed in range(SEEDS):
        before, after = random_trees(random.Random(f"{place} {seed}"), ends)
        top = tmp_path / f"user{seed}"
        root = projects.write(top / (inside or ""), before)
        if inside is not None:
            git(top, "init", "--template=")
            projects.write(top / ".git/info", {"attributes": attributes, "exclude": "/ignored\n"})
        project = projects.snapshot(root, tmp_path / f"tree{seed}")
        changes = changes_between(before, after)
        made = diff.make(project, changes)
        assert (made.problems, made.left_out) == ((), ()), seed
        assert "\0" not in made.text + made.shown and "apps/" not in made.shown and "GIT binary" not in made.shown
        assert {name for file in made.files for name in (file.path, file.source) if name} == changes.keys()
        assert diff.apply(project, made.text) == changes
        patch = unmask.restore(made.text, root) if attributes or options or seed % 2 else made.text.encode()
        applied = git(top / start, *options, "apply", patch=patch)
        assert applied.returncode == 0, (seed, applied.stderr)
        assert projects.read(root) == after, seed


@pytest.mark.parametrize("box", ["bubblewrap", "bubblewrap-copy"], indirect=True)
def test_git_apply_reproduces_what_commands_did_in_a_sandbox(tmp_path, box):
    for seed in range(SEEDS):
        dice = random.Random(seed)
        before, _ = random_trees(dice, [[b"\n"], [b"\r\n"]])
        project = projects.project(tmp_path / str(seed), before)
        steps = ["mv A B", "rm -r A", "chmod +x A", "echo more >>A", "sed -i 2d A", "cp -R A B", "ln -s nowhere B"]
        steps += [
            "rm -r A && mkdir A && : >A/in",
            "rm -r A && printf 'a\\0\\351' >A",
            "mv T B",
            "rm -r T && echo 1 >T",
        ]
        script = []
        for path in dice.choices([path for path in sorted(before) if before[path].kind != "link"], k=25):
            names = {"A": path, "B": dice.choice(NAMES) + "2", "T": path.partition("/")[0]}
            script.append(dice.choice(steps).translate({ord(k): shlex.quote(f"./{v}") for k, v in names.items()}))
        listing = "find . -type l -printf '%p %l\\n' -o -type f -printf '%p %M ' -exec cksum {} \\; | LC_ALL=C sort"
        litter = (
            "mkdir .scratch && echo 1 >.scratch/m.py && cp .scratch/m.py m.py && python -m compileall -q m.py; rm m.py"
        )
        command = f"umask 022; ({'; '.join(script)}) 2>/dev/null; {listing}; {litter}"
        outcome = box.run(command, tree=project.root, keep_changes=True)
        made = diff.make(project, outcome.changes)
        assert not made.problems and {".scratch/", "__pycache__/"} == {item.path for item in made.left_out}
        root = tmp_path / str(seed) / "user"
        subprocess.run("umask 022; git apply", shell=True, cwd=root, input=made.text.encode(), check=True)
        assert subprocess.check_output(listing, shell=True, cwd=root, text=True) == outcome.output, seed


def test_a_renamed_file_keeps_its_line_ends_even_if_they_follow_latin_1(tmp_path):
    project = projects.project(tmp_path, {"a": b"caf\xe9\r\n"})
    text, root = diff.make(project, {"a": None, "b": project.file("a")}).text, tmp_path / "user"
    assert diff.apply(project, text) == {"a": None, "b": project.file("a")}
    git(root, "init", "--template=")
    git(root, "-c", "core.autocrlf=input", "apply", patch=unmask.restore(text, root))
    assert projects.read(root) == {"b": project.file("a")}


def test_the_summary_and_the_text_for_reviewers(tmp_path):
    long = "".join(f"line {n}\n" for n in range(20))
    project = projects.project(tmp_path, {"a": long, "d/x": "1\n", "d/y": b"\0", "l": b"caf\xe9\n", "same": "s"})
    changes = as_files({"a": None, "b": long + "more\n", "d": None, "l": b"th\xe9\n", "same": "s", "empty": FOLDER})
    made = diff.make(project, changes)
    assert [tuple(file.model_dump().values()) for file in made.files] == [
        ("b", "renamed", "a", 1, 0, False),
        ("d/x", "deleted", None, 0, 1, False),
        ("d/y", "deleted", None, 0, 0, True),
        ("l", "modified", None, 1, 1, False),
    ]
    assert "-caf\\xe9\n+th\\xe9\n" in made.shown
    assert diff.make(project, as_files({"same": "s", "empty": FOLDER, "never": None})) == diff.Made()
    for other, cause in [({"a": "other\n"}, "patch failed"), ({"b/c": ""}, "b/c is in the way")]:
        with pytest.raises(diff.DoesNotApply, match=cause):
            diff.apply(project.edited(as_files(other)), made.text)
    with pytest.raises(diff.DoesNotApply):
        diff.apply(project, "no patch")


def test_edits_around_secrets_keep_the_secrets(tmp_path):
    dice, restored = random.Random(0), 0
    key = [b"-----BEGIN PRIVATE KEY-----", b"MIIEv1" * 10, b"QIBAD2" * 10, b"Ab3=", b"-----END PRIVATE KEY-----"]
    for seed in range(SEEDS * 2):
        before, after = {}, {}
        for name in NAMES:
            end = dice.choice([b"\n", b"\r\n"])
            blocks = [b"v%d = '%s'" % (n, token(n).encode()) for n in range(3)] + [end.join(key)]
            blocks += [b"line %d of the file" % n for n in range(30)] + [b"caf\xe9"] * dice.randint(0, 1)
            dice.shuffle(blocks)
            before[name] = File(end.join(blocks) + dice.choice([end, b""]))
            for number in range(2):
                at = dice.randrange(len(blocks))
                blocks[at : at + 1] = dice.choice([[], [b"new %d" % number, blocks[at]], [b"# " + blocks[at]]])
            after[name] = File(end.join(blocks) + end)
        gone = after.pop("a")
        after |= {"moved": gone} if seed % 2 else {}
        project = projects.project(tmp_path / str(seed), before)
        masked = {path: File(secrets.mask(file.content)[0]) for path, file in after.items()}
        made = diff.make(project, changes_between(before, masked))
        assert not made.problems, seed
        assert "ghp_" not in made.text
        root = tmp_path / str(seed) / "user"
        if git(root, "apply", patch=made.text.encode()).returncode:
            restored += 1
            assert git(root, "apply", patch=unmask.restore(made.text, root)).returncode == 0, seed
        assert projects.read(root) == after, seed
    assert restored


def test_a_secret_is_context_only_where_git_insists_and_is_never_copied(tmp_path):
    text = f"one\ntwo\nKEY = '{token(1)}'\nfour\n"
    project = projects.project(tmp_path, {"c.py": text, "bin": b"\0 " + token(1).encode()})
    masked, root = project.text("c.py"), tmp_path / "user"
    apart = diff.make(project, as_files({"c.py": masked.replace("one", "1").replace("four", "4")}))
    assert "MASKED" not in apart.text and git(root, "apply", "--check", patch=apart.text.encode()).returncode == 0

    beside = diff.make(project, as_files({"c.py": masked.replace("two", "2")}))
    (root / "c.py").write_text("added since\n" + text.replace(token(1), token(1)[:-3] + "new"))
    assert b"new'\n" in unmask.restore(beside.text, root)
    (root / "c.py").write_text("one\ntwo\n")
    with pytest.raises(Conflict, match=r"c\.py beside a masked secret"):
        unmask.restore(beside.text, root)

    for edit in [{"new": masked}, {"c.py": masked * 2}, {"c.py": masked.replace("**'", "'")}, {"bin": None}]:
        made = diff.make(project, as_files(edit))
        assert [problem.partition(":")[0] for problem in made.problems] == [*edit] and not made.text


def test_the_short_last_line_of_a_key_is_a_secret_too(tmp_path):
    key = f"-----BEGIN PRIVATE KEY-----\n{'MIIEv1' * 10}\nAb3=\n-----END PRIVATE KEY-----\n"
    project = projects.project(tmp_path, {"k": f"{key}T = {token(1)}"})
    masked = project.text("k")
    assert diff.make(project, as_files({"k": masked.replace("\n****\n", "\n **** \n")})).problems
    made = diff.make(project, as_files({"k": masked[len(key) :] + "\n"}))
    assert git(tmp_path / "user", "apply", patch=unmask.restore(made.text, tmp_path / "user")).returncode == 0
    assert (tmp_path / "user/k").read_text() == f"T = {token(1)}\n"


def test_files_that_differ_in_little_but_their_secrets_are_not_mixed_up(tmp_path):
    project = projects.project(tmp_path, {name: f"KEY = '{token(1)[:-1]}{name}'\n" for name in "ab"})
    made = diff.make(project, {"a": None, "b": None, "y": project.file("b"), "z": project.file("a")})
    assert len(made.problems) == 2 and not made.text


def test_litter_stays_out_and_source_stays_in(tmp_path):
    tracked = {".gitignore": "*.log\n/out/\n", "pyproject.toml": "", "web/package.json": "{}", "fix/a.orig": ""}
    project = projects.project(tmp_path, tracked | {"old.log": "the user's", "lib/kept.pyc": "1", "lib/dist/a.js": ""})
    source = ["build/release.py", "src/build/lib/x.py", "lib/dist/b.js", "target/x.py", "fix/b.orig", "lib/kept.pyc"]
    source += ["sub/keep.log", "coverage/report.py", "env/settings.py"]
    litter = {
        "new.log": "new.log",
        "old.log": "old.log",
        "out/a/b": "out/",
        "src/__pycache__/x.pyc": "src/__pycache__/",
        "build/lib/x.py": "build/lib/",
        "dist/p-1.whl": "dist/p-1.whl",
        "web/dist/app.js": "web/dist/",
        "web/node_modules/x/i.js": "web/node_modules/",
        "p.egg-info/PKG-INFO": "p.egg-info/",
        "myenv/pyvenv.cfg": "myenv/",
        "myenv/bin/x": "myenv/",
        ".git/HEAD": ".git",
        ".scratch/try.py": ".scratch/",
        ".coverage": ".coverage",
        "c.py.orig": "c.py.orig",
        ".env": ".env",
    }
    made = diff.make(project, as_files(dict.fromkeys([*source, *litter], "x") | {"sub/.gitignore": "!keep.log"}))
    assert {file.path for file in made.files} == {*source, "sub/.gitignore"} and not made.problems
    assert {item.path for item in made.left_out} == set(litter.values())


def test_what_cannot_reach_the_user_is_a_problem(tmp_path, monkeypatch):
    files = {".env": "A=1", "private/x": "", "d/a": "mine", "d/.env": "", "away": File(b"/", "link"), "README": ""}
    project = projects.project(tmp_path, files, exclude=["private"])
    cases = {
        ".env": ("A=2", "the user has .env"),
        "private/new": ("", "excluded"),
        "d": ("", "the user has d/.env"),
        "away/x": ("", "the user has away"),
        "up": (File(b"../x", "link"), "out of the project"),
        "readme": (File(b"d", "link"), "letter case"),
        "new\nline": ("", "control character"),
        "git~1/x": ("", "invalid path"),
        "big": (bytes(21 * 2**20), "larger than 20 MiB"),
        "long": ("x\n" * 999, "Most of that is in long"),
    }
    monkeypatch.setattr(diff, "MAX_PATCH_BYTES", 1000)
    for path, (file, cause) in cases.items():
        (problem,) = diff.make(project, as_files({path: file})).problems
        assert cause in problem
    moved = diff.make(project, as_files({"d/a": None, "new.key": "mine"}))
    assert "would lose it" in moved.problems[0] and not moved.text


def test_a_long_file_pushes_no_other_out_of_the_diff_that_is_shown():
    lock, test = "diff --git a/a.lock b/a.lock\n" + "+pin\n" * 1000, "diff --git a/test.py b/test.py\n-assert x\n"
    shown = diff.shortened(lock + test, 500)
    assert shown.endswith(f"of 5,029 characters.]\n{test}") and 490 < len(shown) < 600
    assert diff.shortened(lock + test, len(lock + test)) == lock + test
