"""Runs the benchmarks, prints their table as Markdown, and exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys

import tests.conftest  # noqa: F401 (clears keys and proxies from the environment)
from tests.benchmarks import isolated

# Each is a module here. Its `measure(quick)` gives lines of the table: measure, target, found, met (None: no target).
USUAL = ("cpu_per_turn", "wall_time", "crowd", "snapshot", "commands", "idle")
ON_REQUEST = ("growth",)
MET = {True: "yes", False: "**no**", None: ""}


def show(*cells):
    print("|", " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer shapes and repeats, so noisier figures")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(USUAL)} by default; or {ON_REQUEST[0]}")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in USUAL + ON_REQUEST]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {', '.join(USUAL + ON_REQUEST)}")
    print(
        f"{os.cpu_count()} {platform.machine()} cores, {platform.system()}, Python {platform.python_version()}, "
        f"load {os.getloadavg()[0]:.1f} at the start{', quick run' * options.quick}.\n"
    )
    show("Measure", "Target", "Found", "Met")
    print("|---" * 4 + "|", flush=True)
    missed = False
    for name in options.rows or USUAL:
        for line in isolated.lines(name, options.quick):
            show(line["measure"], line["target"], line["found"], MET[line["met"]])
            missed |= line["met"] is not None and not line["met"]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
