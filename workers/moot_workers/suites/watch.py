"""Runs a test command, and learns the result of each test in it, whatever the command prints.

Hooks in the sandbox's Python and Node append notes to one file. A note is a line: `passed`, `failed`, `skipped`,
`started` or `ended`, and the test's id as a JSON string. The file enters the workspace only after the command has
ended, and comes out with the workspace's changes, so it counts neither as output nor against the output's cap.
"""

import json
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import cast

from moot.snapshot.manifest import digest
from moot_workers.sandbox.types import Changes, File, Outcome
from moot_workers.suites import printed
from moot_workers.suites.printed import Result, Results
from moot_workers.tools.commands import Commands

FOLDER = "/var/tmp/.moot"
CARRIER = ".moot-watch"  # of the notes, in the workspace
MAX_ID = 500  # characters

_PYTHON_HOOK = Path(__file__).with_name("python_hook.py").read_text() + f"\n\ninstall({FOLDER!r})\n"
_NODE = f"""\
#!/bin/sh
case $NODE_OPTIONS in
    *{FOLDER}/watch.cjs*) ;;
    *) export NODE_OPTIONS="--require {FOLDER}/watch.cjs${{NODE_OPTIONS:+ $NODE_OPTIONS}}" ;;
esac
exec /moot/node "$@"
"""
_HOOKS = {
    f"{FOLDER}/node": File(_NODE.encode(), "executable"),
    f"{FOLDER}/moot_watch.py": File(_PYTHON_HOOK.encode()),
    f"{FOLDER}/watch.cjs": File(Path(__file__).with_name("node_hook.cjs").read_bytes()),
    f"{FOLDER}/running": File(b"", "folder"),  # an entry for each process that is running tests
}
# The hooks must hold even when the command sets its own PYTHONPATH or NODE_OPTIONS. So Python's goes wherever the
# import guard is, and Node's is named by a `node` of ours in the first folder of PATH.
_BEFORE = f"""\
exec 3>&2 2>/dev/null
for guard in /moot/python/sitecustomize.py /moot/lib/python*/site-packages/moot_guard.py; do
    [ -f "$guard" ] && cp {FOLDER}/moot_watch.py "${{guard%/*}}" && echo "import moot_watch" >>"$guard"
done
if node=$(command -v node); then
    mkdir -p /moot/bin
    mv /moot/bin/node /moot/node || ln -s "$node" /moot/node
    cp {FOLDER}/node /moot/bin/node
fi
"""
_VERBOSE_GO = 'export GOFLAGS="-test.v=true${GOFLAGS:+ $GOFLAGS}"\n'  # a flag that only `go test` knows
_AFTER = f"""\
code=$?
find /work -type f -cnewer {FOLDER}/watch.cjs -delete  # or all that it built would be carried out too
cp {FOLDER}/notes /work/{CARRIER}
exit $code
"""

_RANK = {"skipped": 0, "passed": 1, "failed": 2}
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]{6,}")


def run(commands: Commands, command: str, changes: Changes) -> tuple[Outcome, dict[str, Result]]:
    """The results are empty where they cannot be told: for an unknown runner, or a command that met a cap."""
    names = {path.rpartition("/")[2] for path in chain(commands.project.entries, changes)}
    script = f"{_BEFORE}{_VERBOSE_GO * ('go.mod' in names)}(exec /bin/sh -c -- {shlex.quote(command)} 2>&3 3>&-)\n"
    outcome = commands.run(script + _AFTER, changes, keep_changes=True, extras=_HOOKS)
    if outcome.changes is None:
        return outcome, {}
    notes = outcome.changes.get(CARRIER)
    found = [
        _noted(notes.content) if notes and notes.content else printed.tap(outcome.output),
        printed.go(outcome.output) if "go.mod" in names else (),
        printed.cargo(outcome.output) if "Cargo.toml" in names else (),
    ]
    return replace(outcome, changes=None, left_out=()), _worst(chain(*found))


def _noted(notes: bytes) -> Results:
    unfinished: dict[str, None] = {}
    for line in notes.decode(errors="replace").split("\n"):
        word, _, quoted = line.partition(" ")
        with suppress(ValueError):  # a process may die in the middle of a note
            test = json.loads(quoted) if quoted.startswith('"') else ""
            if word == "started":
                unfinished[test] = None
            elif word == "ended":
                unfinished.pop(test, None)
            elif word in _RANK:
                yield test, cast(Result, word)
    yield from ((test, "failed") for test in unfinished)  # it took its process down with it


def _worst(found: Iterable[tuple[str, Result]]) -> dict[str, Result]:
    """A test has several results when it passes and its teardown fails, or when the command runs it twice."""
    results: dict[str, Result] = {}
    for test, result in found:
        test = _ADDRESS.sub("0x", test).encode(errors="replace").decode().replace("\0", "?")
        if len(test) > MAX_ID:
            test = f"{test[: MAX_ID - 12]}... {digest(test.encode())[:8]}"
        results[test] = max(result, results.get(test, result), key=_RANK.__getitem__)
    return results
