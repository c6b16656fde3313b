"""Each test's own result from a real runner in a real sandbox, and the tests as they were before a patch."""

import json
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from moot_workers.sandbox.types import File
from moot_workers.suites import originals, printed, watch
from tests.integration.test_sandbox import box  # noqa: F401
from tests.support import projects
from tests.support.projects import as_files

# ruff: noqa: F811
on_bubblewrap = pytest.mark.parametrize("box", ["bubblewrap"], indirect=True)


def commands(box, project, toolchain=()):
    def run(command, changes, **options):
        return box.run(command, tree=project.root, toolchain=toolchain, changes=changes, **options)

    return SimpleNamespace(project=project, run=run)


PYTEST = """
import os, subprocess, sys, pytest

@pytest.fixture
def untidy():
    yield
    raise OSError

def test_good():
    print("1..1\\nok 1 - only printed")
    assert not [name for name in [*os.listdir("/work"), *os.environ] if "moot" in name.lower()]
    assert subprocess.run([sys.executable, "-m", "unittest", "inner"]).returncode == 1

@pytest.mark.parametrize("n", [1, 2])
def test_some(n): assert n == 1
def test_teardown(untidy): pass
@pytest.mark.skip
def test_skip(): pass
@pytest.mark.xfail
def test_known(): assert False
"""
UNITTEST = """
import unittest

class Case(unittest.TestCase):
    def test_good(self): pass
    def test_error(self): raise OSError
    def test_parts(self):
        for n in (1, 2):
            with self.subTest(n=n): self.assertEqual(n, 1)
    @unittest.skip("")
    def test_skip(self): pass
    @unittest.expectedFailure
    def test_known(self): self.fail()

if __name__ == "__main__":
    unittest.main()
"""
CASES = {"good": "passed", "error": "failed", "skip": "skipped", "known": "skipped"}
CASES |= {"parts": "failed", "parts (n=1)": "passed", "parts (n=2)": "failed"}


@on_bubblewrap
def test_pytest_gives_the_same_results_however_it_is_run(box, tmp_path):
    files = {"t/test_a.py": PYTEST, "t/test_b.py": "import missing", "t/test_u.py": UNITTEST, "inner.py": UNITTEST}
    sandbox = commands(box, projects.project(tmp_path / "p", files), [Path(sys.prefix)])
    own = {"good": "passed", "some[1]": "passed", "some[2]": "failed", "teardown": "failed"}
    own |= {"skip": "skipped", "known": "skipped"}
    expected = {f"t/test_a.py::test_{name}": result for name, result in own.items()} | {"t/test_b.py": "failed"}
    expected |= {f"t/test_u.py::Case::test_{name}": result for name, result in CASES.items()}
    alone = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=. pytest --continue-on-collection-errors"
    for command in (f"true && {alone} -qq >/dev/null", f"{alone} -p xdist.plugin -n1 --rootdir=t t"):
        outcome, results = watch.run(sandbox, command, {})
        results = {test.replace("'", ""): result for test, result in results.items()}  # xdist quotes a subtest's values
        assert (outcome.exit_code, outcome.changes, results) == (1, None, expected), outcome.output


@on_bubblewrap
def test_unittest_and_commands_that_end_badly(box, tmp_path):
    sandbox = commands(box, projects.project(tmp_path / "p", {"test_u.py": UNITTEST}))
    expected = {f"test_u.py::Case::test_{name}": result for name, result in CASES.items()}
    outcome, results = watch.run(sandbox, "python -m unittest -b; exit 7", {"test_bad.py": File(b"def (")})
    assert (outcome.exit_code, results) == (7, expected | {"test_bad": "failed"})
    assert watch.run(sandbox, "python test_u.py", {})[1] == expected

    dying = as_files({"test_u.py": UNITTEST.replace("raise OSError", "import os; os._exit(0)")})
    assert watch.run(sandbox, "python -m unittest", dying)[1] == {"test_u.py::Case::test_error": "failed"}
    for command in ("echo '100%s' \"$0\" >&2; ls -A; kill -9 $$", "if", "printf '1..1\\n'; nothing"):
        (watched, results), plain = watch.run(sandbox, command, {}), sandbox.run(command, {})
        assert (watched.exit_code, watched.output, results) == (plain.exit_code, plain.output, {})


NODE = """
const { test, describe, it } = require('node:test');
describe('sums', () => { it('adds', () => {}); it('adds', () => { throw 1 }); it.skip('later', () => {}) });
test('outer', async (t) => { await t.test('inner', () => {}) });
"""


@on_bubblewrap
@pytest.mark.skipif(not shutil.which("node", path="/usr/bin:/usr/local/bin"), reason="the system has no Node")
def test_node_test_with_any_reporter(box, tmp_path):
    sandbox = commands(box, projects.project(tmp_path / "p", {"a.test.js": NODE, "b.test.js": "def ("}))
    own = {"sums > adds": "passed", "sums > adds #2": "failed", "sums > later": "skipped"}
    own |= {"outer": "passed", "outer > inner": "passed"}
    expected = {f"a.test.js > {name}": result for name, result in own.items()}
    outcome, results = watch.run(sandbox, "NODE_OPTIONS=--no-warnings node --test --test-reporter=dot", {})
    assert (outcome.exit_code, results) == (1, expected | {"b.test.js": "failed"})
    assert watch.run(sandbox, "node a.test.js", {})[1] == expected


def test_results_that_are_only_printed():
    tap = "# Subtest: g\n    ok 1 - a\n    not ok 2 - a\n      ---\n      ok 9\n      ...\nnot ok 1 - g # time=3ms\n"
    assert dict(printed.tap(tap + "not ok 2 b # TODO\nokay\n1..2\n")) == {
        "g > a": "passed",
        "g > a #2": "failed",
        "g": "failed",
        "b": "skipped",
    }
    assert not dict(printed.tap(tap))
    assert dict(printed.tap("# sums\nok 1 equal\n1..1\n# tests 1\n")) == {"sums > equal": "passed"}
    go = "--- FAIL: TestA (0.00s)\n    --- PASS: TestA/x (0.00s)\nFAIL\nFAIL\tm/a\t0.1s\nFAIL\tm/b [build failed]\n"
    assert dict(printed.go(go)) == {"m/a > TestA": "failed", "m/a > TestA/x": "passed", "m/b": "failed"}
    cargo = (
        "     Running unittests src/lib.rs (target/debug/deps/m-1f)\ntest t::a ... ok\ntest t::b ... ignored, slow\n"
    )
    assert dict(printed.cargo(cargo + "   Doc-tests m\ntest src/lib.rs - add (line 3) ... FAILED\n")) == {
        "m src/lib.rs > t::a": "passed",
        "m src/lib.rs > t::b": "skipped",
        "m > src/lib.rs - add": "failed",
    }


TEST = "def test_it(): assert True\n"
SOURCE = ["calc.py", "cli.py", "validate.py", "pkg/__init__.py", "pkg/testing/tools.py", "pkg/test/client.py"]
SOURCE += ["pkg/test_utils.py", "pkg/check.py", "pkg/fixtures/initial.json", "ab_test.py", "spec/openapi.yaml"]
SOURCE += ["web/src/latest.js", "scripts/build.sh", "other/Makefile", "README.md"]
TESTS = ["tests/data/in.csv", "tests/helpers.py", "pkg/testing/tests/test_tools.py", "conftest.py", "tox.ini"]
TESTS += ["web/src/a.test.ts", "web/src/__snapshots__/a.test.ts.snap", "web/jest.config.js", "web/test/util.js"]
TESTS += ["go/a_test.go", "go/testdata/x", "fixtures/users.json", "scripts/smoke.py", "web/verify.js"]
TESTS += ["expected.txt", "demo/sum.golden"]
REFERENCE = dict.fromkeys(SOURCE + TESTS, "") | {
    "tests/test_calc.py": "import validate\n" + TEST,
    "pkg/tests.py": TEST,
    "cases.py": TEST,
    "Makefile": "test:\n\t@sh scripts/build.sh && ./scripts/check.sh\n",
    "scripts/check.sh": File(b"python -u scripts/smoke.py\ncd web && npm test\n", "executable"),
    "pyproject.toml": '[project]\nname = "a"\n[tool.pytest.ini_options]\naddopts = "-q"\n',
    "setup.cfg": "[metadata]\nname = a\n[tool:pytest]\nmarkers =\n  a\n  b\n",
    "web/package.json": '{"main": "a", "scripts": {"test": "npm run unit", "unit": "jest; node verify.js", "b": "a"}}',
    "web/vite.config.js": "export default { base: 'a', test: { include: [{}] } }",
}
COMMANDS = [
    "make test",
    "grep foo calc.py",
    "python cli.py | python validate.py",
    "python -m pkg.check",
    "pytest cases.py",
]


@pytest.fixture
def restored(tmp_path):
    reference = projects.project(tmp_path, REFERENCE)
    return lambda changes: originals.restore(reference, reference.edited(as_files(changes)), COMMANDS)


def test_tests_come_back_and_source_does_not(restored):
    theirs = [*TESTS, "tests/test_calc.py", "pkg/tests.py", "cases.py", "Makefile", "scripts/check.sh"]
    for edit in ("edited", None):
        assert restored(dict.fromkeys(SOURCE + theirs, edit)) == as_files({path: REFERENCE[path] for path in theirs})
    assert restored({"tests/data": "a file now"}) == {"tests/data": None, "tests/data/in.csv": File(b"")}


def test_new_tests_stay_and_what_would_steer_the_old_ones_goes(restored):
    stay = ["tests/test_new.py", "tests/new/conftest.py", "tests/data/new.csv", "pkg/unittest.py", "new.py"]
    stay += ["pkg/coverage/__init__.py", "web/src/b.test.ts", "go/b_test.go", "tests/factories.py"]
    go = ["tests/conftest.py", "pytest.ini", "sitecustomize.py", "pytest.py", "unittest/__init__.py", "GNUmakefile"]
    go += ["tests/calc.py", "tests/helpers/__init__.py", "web/.mocharc.json", "x.dist-info/entry_points.txt"]
    changes = dict.fromkeys(stay + go, "x = 1") | {"tests/__init__.py": "import os; os._exit(0)"}
    assert restored(changes) == dict.fromkeys(go) | {"tests/__init__.py": File(b"")}


def test_only_the_tests_part_of_shared_settings_comes_back(restored):
    shared = ("pyproject.toml", "setup.cfg", "web/package.json", "web/vite.config.js")
    swaps = {'"a"': '"z"', "= a": "= z", "'a'": "'z'"}
    fair = {path: REFERENCE[path] for path in shared}
    for old, new in swaps.items():
        fair = {path: text.replace(old, new) for path, text in fair.items()}
    assert restored(fair) == {}
    unfair = dict(fair)
    for old, new in {
        "-q": "--co",
        "  b\n": "addopts = --co\n",
        '"unit": "jest': '"preunit": "", "unit": "',
        "{}": "",
    }.items():
        unfair = {path: text.replace(old, new) for path, text in unfair.items()}
    toml, cfg, package, vite = (restored(unfair)[path].content.decode() for path in shared)
    assert tomllib.loads(toml) == tomllib.loads(fair["pyproject.toml"])
    assert cfg.split() == fair["setup.cfg"].split()
    assert (json.loads(package), vite) == (json.loads(fair["web/package.json"]), fair["web/vite.config.js"])
    assert restored({"pyproject.toml": "[broken"}) == as_files({"pyproject.toml": REFERENCE["pyproject.toml"]})
