"""Runs one benchmark in a new process, so that none inherits another's libraries, heap or threads."""

import importlib
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor


def _measure(name, quick):
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # only the table goes to stdout
    return importlib.import_module(f"tests.benchmarks.{name}").measure(quick)


def lines(name, quick):
    """A benchmark that breaks has missed its target, and the others still run."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed Moot has its bytecode cached
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_measure, name, quick).result()
    except Exception as error:
        traceback.print_exc()
        return [{"measure": name, "target": "", "found": f"failed: {error!r:.200}", "met": False}]
