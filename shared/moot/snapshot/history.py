"""The commits and the diff since a base ref, as text.

Both sides of each file are masked before they are compared: a hunk from the middle of a private key has no header
by which it could be recognised afterwards.
"""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from moot.errors import BadInput
from moot.snapshot import paths, secrets
from moot.snapshot.git import Git
from moot.snapshot.manifest import MAX_FILE_BYTES, Entry
from moot.snapshot.selection import IGNORED, Policy

MAX_COMPARED_BYTES = 200 * 2**20
MAX_COMMITS = 1000

ABSENT, EXECUTABLE, SUBMODULE = "000000", "100755", "160000"


def fork_point(git: Git, base: str) -> str:
    """The commit at which the current branch left `base`, as in a pull request."""
    if not git.in_repository:
        raise BadInput(f"--base needs a git repository, and {paths.shown(str(git.folder))} is not in one")
    plausible = base.isprintable() and not base.startswith(("-", "^"))
    if not plausible or (found := git.attempt("rev-parse", "--verify", "--quiet", f"{base}^{{commit}}")).returncode:
        raise BadInput(f"--base: git knows no commit {base!r} here; check the name, or fetch it first")
    fork = git.attempt("merge-base", found.stdout.decode().strip(), "HEAD").stdout
    if not fork:
        raise BadInput(f"--base: {base!r} shares no history with HEAD; in a shallow clone, run `git fetch --unshallow`")
    return fork.decode().strip()


def describe(
    git: Git,
    base: str,
    fork: str,
    policy: Policy,
    entries: Mapping[str, Entry],
    omitted: Mapping[str, str],
    read: Callable[[str], bytes],
) -> bytes:
    """`entries`, `omitted` and `read` are the snapshot's, which is the new side of the diff."""
    changes = _changes(git, fork)
    left_out = _left_out(git, changes, policy, entries, omitted)
    old_ids = {path: oid for path, (mode, oid) in changes.items() if mode != ABSENT and path not in left_out}
    old_sizes = dict(zip(old_ids, _sizes(git, list(old_ids.values())), strict=True))
    left_out |= {path: "its earlier version is too large" for path, size in old_sizes.items() if size > MAX_FILE_BYTES}
    old = [path for path in old_ids if path not in left_out]
    new = [entries[path] for path in changes if path in entries and path not in left_out]
    if sum(old_sizes[path] for path in old) + sum(entry.size for entry in new) > MAX_COMPARED_BYTES:
        raise _too_large(base)

    with tempfile.TemporaryDirectory(prefix="moot-") as name:
        scratch = Path(name)
        for side in "ab":
            (scratch / side).mkdir()
        for path, blob in zip(old, git.blobs([old_ids[path] for path in old]), strict=True):
            _write(scratch / "a" / path, policy.mask(path, blob)[0], changes[path][0] == EXECUTABLE)
        for entry in new:
            _write(scratch / "b" / entry.path, read(entry.digest), entry.kind == "executable")
        plain = Git(scratch, {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_DIR": os.devnull})
        options = ("--no-prefix", "--no-color", "--no-ext-diff", "--no-textconv", "--ignore-cr-at-eol", "-M")
        diff = plain.run("diff", "--no-index", *options, "a", "b", codes=(0, 1))

    sections = {
        f"Commits since {base} ({fork[:12]}), newest first": _commits(git, fork),
        "Changed, but left out of the diff": "\n".join(
            f"{paths.shown(path)}: {reason}" for path, reason in sorted(left_out.items())
        ),
        f"Diff from {base} to the working tree, line ends aside": diff.decode(errors="replace"),
    }
    text = "\n".join(f"# {title}\n\n{body.removesuffix(chr(10)) or 'None.'}\n" for title, body in sections.items())
    if len(data := text.encode()) > MAX_FILE_BYTES:
        raise _too_large(base)
    return data


def _changes(git: Git, fork: str) -> dict[str, tuple[str, str]]:
    """Each path that may differ from `fork`, with its mode and object id there."""
    changes = dict.fromkeys(git.names("ls-files", "-z", "--others", "--exclude-standard"), (ABSENT, ""))
    fields = git.names("diff-index", "-z", "--raw", "--relative", "--ignore-submodules=dirty", fork, "--")
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id = summary[1:].split()[:3]
        changes[path] = (SUBMODULE if new_mode == SUBMODULE else old_mode, old_id)
    return changes


def _left_out(
    git: Git,
    changes: Mapping[str, tuple[str, str]],
    policy: Policy,
    entries: Mapping[str, Entry],
    omitted: Mapping[str, str],
) -> dict[str, str]:
    """What stays out of the snapshot stays out of the diff, also when it has been deleted since."""
    reasons, deleted = {}, []
    for path, (mode, _) in changes.items():
        if mode == SUBMODULE or path.endswith("/"):
            reasons[path] = "a repository of its own"
        elif path not in entries:
            above = paths.folders([path])
            causes = [policy.objection(path), omitted.get(path), *(omitted.get(f"{name}/") for name in sorted(above))]
            if reason := next(filter(None, causes), None):
                reasons[path] = reason
            elif any((git.folder / name).is_symlink() for name in above):
                reasons[path] = "its folder is now a link"
            else:
                deleted.append(path)
    asked = b"".join(b"./" + os.fsencode(path) + b"\0" for path in deleted)
    ignored = git.names("check-ignore", "-z", "--no-index", "--stdin", stdin=asked, codes=(0, 1))
    return reasons | {path.removeprefix("./"): IGNORED for path in ignored}


def _sizes(git: Git, ids: list[str]) -> list[int]:
    done = git.attempt("cat-file", "--batch-check=%(objectsize)", stdin=_lines(ids))
    if done.returncode or b"missing" in done.stdout:
        raise BadInput("--base: this clone lacks files of that commit; run `git diff REF` once, which fetches them")
    return [int(size) for size in done.stdout.split()]


def _commits(git: Git, fork: str) -> str:
    layout = "--format=commit %h, by %an on %as%n%n%w(0,4,4)%B"
    options = ("--no-show-signature", "--no-notes", "--no-color", "--no-follow", "--encoding=UTF-8", "-z", layout)
    within = ["."] if git.run("rev-parse", "--show-prefix").strip() else []
    log = git.run("log", *options, f"--max-count={MAX_COMMITS + 1}", f"{fork}..HEAD", "--", *within)
    commits = log.decode(errors="replace").split("\0")[:-1]
    if len(commits) > MAX_COMMITS:
        commits[-1] = f"[Commits before these {MAX_COMMITS:,} are not listed.]"
    return secrets.redact("\n".join(commits))


def _lines(ids: list[str]) -> bytes:
    return "".join(f"{oid}\n" for oid in ids).encode()


def _write(path: Path, data: bytes, executable: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(mode=0o700 if executable else 0o600)
    path.write_bytes(data)


def _too_large(base: str) -> BadInput:
    return BadInput(f"--base: the changes since {base!r} are too large to attach; choose a more recent commit")
