"""Kills a worker just before, and just after, each commit of a small campaign; and drops its connection at each.

python -m tests.faults.sweep [--plot patched]
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from tests.faults import audit
from tests.faults.rig import PATIENCE, rigged, until

TRAPPED = (sys.executable, "-m", "tests.faults.trapped")
FATAL, SURVIVED = ("before", "after"), ("unconfirmed", "undone")  # the sides that `trapped` describes
BATCH = 50  # a trapped thread keeps its connection, and so does each turn that waits for its lock
ENDED = "SELECT id FROM campaigns WHERE id = ANY(%s) AND state NOT IN ('queued', 'running')"


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def trap(rig, folder, traps, plot="agreed"):
    """The campaigns are submitted while no worker runs, so their seating has commits too."""
    runs = [audit.submit(rig, plot) for _ in traps]
    (folder / "sprung").unlink(missing_ok=True)
    (folder / "plan.json").write_text(json.dumps({run.id: each for run, each in zip(runs, traps, strict=True)}))
    (worker,) = rig.joined(rig.launch(TRAPPED, {"TRAPS": str(folder)}))
    return runs, worker


def points_of(rig, folder, plot="brief"):
    (run,), _ = trap(rig, folder, [(None, None)], plot)
    rig.client.wait(run.id)
    rig.reset()
    return lines(folder / "passed")


def spring(rig, folder, expected, traps, plot="brief"):
    """Returns how many sprang, and the audit. News can add a commit to a turn, so a debate may miss its point."""
    runs, _ = trap(rig, folder, traps, plot)
    ids = [run.id for run in runs]

    def over():
        return {*lines(folder / "sprung"), *(name for (name,) in rig.sql(ENDED, ids))} == set(ids)

    if any(side in FATAL for _, side in traps):
        until(over, "every trap to spring", 3 * PATIENCE)
        rig.reset()
        rig.start(1)
    found = audit.audit(rig, audit.finish(rig, runs), expected)
    rig.reset()
    return len(lines(folder / "sprung")), found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sides", nargs="+", choices=FATAL + SURVIVED, default=FATAL + SURVIVED)
    parser.add_argument("--plot", choices=["brief", "patched", "broken", "penned"], default="brief")
    options = parser.parse_args()
    folder, problems = Path(tempfile.mkdtemp(prefix="moot-sweep-")), 0
    print(f"Logs are in {folder}, which is removed if all goes well.", file=sys.stderr)
    with rigged(folder) as rig:
        rig.start(1)
        expected = audit.undisturbed(rig, [options.plot])
        rig.reset()
        points = points_of(rig, folder, options.plot)
        print(f"{len(points)} commit points.")
        for side in options.sides:
            for start in range(0, len(points), BATCH):
                traps = [(point, side) for point in points[start : start + BATCH]]
                sprung, found = spring(rig, folder, expected, traps, options.plot)
                if side in SURVIVED and found.written_off:
                    found.problems.append(f"{found.written_off} calls were lost, though no worker was")
                calls = f"{found.calls} calls committed, {found.repeated} repeated"
                print(f"{side}: {sprung} of {len(traps)} traps sprang; {calls}", *found.problems, sep="\n", flush=True)
                problems += len(found.problems)
    print(f"{problems} problems.")
    if problems:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
