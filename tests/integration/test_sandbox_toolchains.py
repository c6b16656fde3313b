"""A project's real tests run in the sandbox, on the snapshot's code and never on an installed copy."""

import shutil
import sys
import venv
from pathlib import Path

import pytest

from moot_workers.sandbox.types import File, SandboxError
from tests.integration.test_sandbox import box, python, write_tree  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.parametrize("box", ["bubblewrap", "docker"], indirect=True)
WHERE = python("import shop.cart; print(shop.cart.WHERE)")
STALE_FINDER = """import sys, importlib.util
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, __file__.replace("finder.py", "kept/shop/__init__.py"))
sys.meta_path.insert(0, Finder)
"""


def package(root, where):
    return {f"{root}shop/__init__.py": "", f"{root}shop/cart.py": f"WHERE = {where!r}\n"}


@pytest.fixture
def environment(tmp_path):
    """A virtual environment in a project's folder, whose interpreter lives elsewhere."""
    folder = tmp_path / "my shop/.venv"
    venv.create(folder, symlinks=True)
    write_tree(folder, {"pip.conf": "host-secret", "../.env": "host-secret"})
    write_tree(site(folder), {"thirdparty.py": "VALUE = 42\n"})
    return folder


def site(folder):
    return next(folder.glob("lib/python*/site-packages"))


@pytest.mark.parametrize(
    ("root", "build", "install"),
    [
        ("", {}, "copy"),
        ("src/", {}, "copy"),
        ("src/", {}, "finder"),
        ("code/python/", {}, "editable"),
        ("lib/", {"pyproject.toml": '\ufeff[tool.setuptools.packages.find]\r\nwhere = ["lib"]\r\n'}, "copy"),
        ("lib/", {"setup.py": "setup(package_dir={'': 'lib'})"}, "copy"),
        ("packages/shop/src/", {"packages/shop/pyproject.toml": "not [toml"}, "copy"),
    ],
)
def test_the_snapshot_is_imported_and_nothing_stands_in_for_it(box, environment, root, build, install):
    write_tree(box.tree, package(root, "snapshot") | build)
    write_tree(environment.parent, package(root, "working tree"))
    installed = {
        "copy": package("", "installed"),
        "editable": {"shop.pth": f"{environment.parent / root}\n"},
        "finder": {"shop.pth": "import finder\n", "finder.py": STALE_FINDER, **package("kept/", "installed")},
    }
    write_tree(site(environment), installed[install])
    script = (
        f"#!/bin/sh\n'''exec' '{environment}/bin/python' \"$0\" \"$@\"\n' '''\nimport shop.cart as c; print(c.WHERE)\n"
    )
    write_tree(environment, {"bin/shop": script})
    command = f"{WHERE}; PYTHONPATH=. shop; cd /; {WHERE.replace('-c', '-I -c')}; {python('import thirdparty')}"
    assert box.run(command, toolchain=[environment]).output == "snapshot\n" * 3
    control = box.run(command, toolchain=[environment], without_project=True)
    assert (control.output.count("ModuleNotFoundError: No module named 'shop'"), control.exit_code) == (3, 0)


def test_namesakes_and_namespace_neighbours_stay_importable(box, environment):
    ours = ("src/redis.py", "alembic/__init__.py", "alembic/env.py", "docker/utils.py", "src/json.py")
    write_tree(box.tree, dict.fromkeys(ours, "raise SystemExit('wrong one')") | package("src/acme/", "snapshot"))
    theirs = ("redis/__init__", "redis/client", "alembic/__init__", "alembic/op", "docker/__init__", "docker/utils")
    write_tree(site(environment), {f"{name}.py": "" for name in (*theirs, "acme/bank")} | package("acme/", "installed"))
    code = "import redis.client, alembic.op, docker.utils, json, acme.bank; print('ok'); from acme.shop import cart"
    command = f"cd /tmp; {python(code + '; print(cart.WHERE)')}"
    assert box.run(command, toolchain=[environment]).output == "ok\nsnapshot\n"
    control = box.run(command, toolchain=[environment], without_project=True).output
    assert control.startswith("ok\n") and "No module named 'acme.shop'" in control


def test_real_pytest_runs_from_a_real_environment(box):
    """The environment is Moot's own, in which `moot` and the pytest plugin `pytest_timeout` are installed."""
    test = "import orjson, moot, pytest_timeout\ndef test(): assert moot.WHERE == pytest_timeout.WHERE == 'snapshot'\n"
    marked = "WHERE = 'snapshot'\n"
    write_tree(box.tree, {"src/moot/__init__.py": marked, "src/pytest_timeout.py": marked})
    options = {"toolchain": [Path(sys.prefix)], "changes": {"tests/test_it.py": File(test.encode())}}
    outcome = box.run("pytest -q -p no:hypothesispytest -p no:anyio --import-mode=importlib", **options)
    assert "1 passed" in outcome.output
    control = box.run("pytest -q", without_project=True, **options)
    assert "No module named 'pytest_timeout'" in control.output


def test_a_toolchain_is_read_only_and_shows_nothing_around_it(box, environment, tmp_path):
    tools = write_tree(tmp_path / "tools", {"bin/greet": "#!/bin/sh\necho hi\n"})
    modules = write_tree(tmp_path / "web/node_modules", {".bin/jest": "#!/bin/sh\necho jest\n"})
    command = (
        f"greet; jest; ls -A ../node_modules; grep -rs host-secret /toolchain /tmp; "
        f"for d in {tools} /node_modules /toolchain/0/lib; do touch $d/x 2>/dev/null && echo wrote $d; done"
    )
    assert box.run(command, toolchain=[environment, tools, modules]).output == "hi\njest\n.bin\n"
    job = box.job("", toolchain=[environment])
    assert str(environment) in box.backend.describe(job.environment, job.limits)


def test_a_toolchain_that_cannot_work_is_explained(box, environment, tmp_path):
    moved = shutil.copytree(environment, tmp_path / "moved", symlinks=True)
    (moved / "pyvenv.cfg").write_text("home = /nowhere/bin\n")
    for folder, message in {
        tmp_path / "absent": "no such folder",
        Path(".venv"): "relative",
        Path("~"): "whole home folder",
        environment.parent: f"Name {environment}",
        moved: "Python is gone from /nowhere/bin",
    }.items():
        job = box.job("", toolchain=[folder])
        with pytest.raises(SandboxError, match=message):
            box.backend.describe(job.environment, job.limits)
