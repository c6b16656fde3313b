"""What Moot would install for a project, from the files that people really write."""

import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from moot_workers.environments import building, python
from moot_workers.environments.declarations import specifier
from tests.support.projects import project as laid_out

PROJECT = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["a"]\n'
LOCK = '[[package]]\nname = "a"\nversion = "1.5"\n'
CASES = {
    "test extras win over dev": (
        {"pyproject.toml": PROJECT + '[project.optional-dependencies]\ntests = ["Shop[x]"]\nx = ["b"]\ndev = ["c"]'},
        "a b",
    ),
    "a name that no package may have": ({"pyproject.toml": PROJECT.replace("shop", "My Café")}, "a"),
    "groups include groups": (
        {"pyproject.toml": PROJECT + '[dependency-groups]\ndev = [{include-group = "x"}]\nx = ["b"]\ndocs = ["c"]'},
        "a b",
    ),
    "an extra that the tests import": (
        {
            "pyproject.toml": PROJECT + '[project.optional-dependencies]\nx = ["PyYAML", "c"]',
            "tests/test_x.py": "import yaml, d\ndef test_it(): pass",
        },
        "PyYAML a pytest",
    ),
    "poetry": (
        {
            "pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.9"\na = "^1.2"\n'
            'b = {version = "*", optional = true}\n[tool.poetry.group.test.dependencies]\n'
            'c = {version = "~2.1", extras = ["x"]}',
            "poetry.lock": LOCK + 'source = {type = "legacy", url = "http://127.0.0.1:1"}',
        },
        "a<2,>=1.2 c[x]<2.2,>=2.1",
    ),
    "pdm": ({"pyproject.toml": PROJECT + '[tool.pdm.dev-dependencies]\ntest = ["b"]', "pdm.lock": LOCK}, "a b"),
    "pipenv": ({"Pipfile.lock": '{"default": {"a": {"version": "==1.5"}}, "develop": {"b": {}}}'}, "a==1.5 b"),
    "pylock": ({"pylock.toml": LOCK.replace("package", "packages")}, "a==1.5"),
    "a folder of requirements": (
        {
            "requirements/base.txt": "a==1 \\\r\n  --hash=sha256:00\r\n\r\n# b\r\n-i http://127.0.0.1:1\r\n",
            "requirements/test.txt": "-r base.txt\n-rtest.txt\n-r ../../outside.txt\nb  # why",
            "requirements/docs.txt": "c",
        },
        "a==1 b",
    ),
    "saved on Windows": ({"Requirements.TXT": "a\r\n".encode("utf-16"), "dev-requirements.txt": "\ufeffb"}, "a b"),
    "tox": (
        {
            "tox.ini": "[testenv]\ndeps =\n  b\n  old: c<1\n  -r{toxinidir}/ci/more.txt\n  .[x]",
            "ci/more.txt": "d",
            "pyproject.toml": PROJECT + 'optional-dependencies = {x = ["e"]}',
        },
        "a b d e",
    ),
    "a workspace": (
        {
            "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]\n[dependency-groups]\ndev = ["shop"]',
            "libs/shop/pyproject.toml": PROJECT,
            "examples/one/requirements.txt": "c",
        },
        "a",
    ),
    "a member with the name of a folder that is set aside": (
        {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]', "libs/testing/pyproject.toml": PROJECT},
        "a",
    ),
    "a backend beside a frontend": ({"backend/requirements.txt": "a", "docs/requirements.txt": "c"}, "a"),
    "a name from git is not asked of the index": (
        {"pyproject.toml": PROJECT + '[tool.uv.sources]\na = {git = "http://127.0.0.1:1"}', "requirements.txt": "b"},
        "b",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_what_the_tests_need(case, tmp_path):
    files, expected = CASES[case]
    found = building.needs(laid_out(tmp_path, files)).python
    recipe = python.recipe(found, found.stated)
    assert " ".join(json.loads(recipe.files["wanted.json"].content)) == expected
    assert recipe.files["locked.txt"].content == b"a==1.5\n" * any("lock" in name for name in files)
    assert bool(recipe.problems) == ("git" in case)


def test_a_project_with_no_dependencies_needs_nothing(tmp_path):
    files = {
        "setup.py": "from setuptools import setup\nsetup(name='shop')",
        "tests/test_shop.py": "import unittest\nclass Shop(unittest.TestCase):\n    def test_it(self): pass",
        "package.json": '{"scripts": {"test": "node --test"}}',
    }
    assert not building.needs(laid_out(tmp_path, files)).anything


@pytest.mark.parametrize(
    ("lock", "text", "installer"),
    [
        ("package-lock.json", "{}", "npm"),
        ("yarn.lock", "# yarn lockfile v1", "yarn@1"),
        ("yarn.lock", "#\n__metadata:", "--package=@yarnpkg/cli-dist@4"),
        ("pnpm-lock.yaml", "lockfileVersion: '6.0'", "pnpm@8"),
    ],
)
def test_a_lock_chooses_its_package_manager_and_a_broken_file_spares_the_other_language(
    lock, text, installer, tmp_path
):
    files = {"web/package.json": '\ufeff{"dependencies": {"a": "1"}}', f"web/{lock}": text, "pyproject.toml": "["}
    needs = building.needs(laid_out(tmp_path, files))
    assert installer in json.loads(needs.node.files["roots.json"].content)["web"]
    assert "pyproject.toml cannot be read" in needs.problems[0]


@pytest.mark.parametrize(
    "root",
    [
        {"package.json": '{"workspaces": ["./packages/*/", "a/**"]}'},
        {"package.json": '{"workspaces": {"packages": ["packages/*", "a/b/c/*"]}}'},
        {"package.json": "{}", "pnpm-workspace.yaml": "packages:\r\n  - 'packages/*' # all\r\n  - a/**\r\n"},
        {"package.json": '{"dependencies": {"t": "file:packages/testing", "d": "link:./a/b/c/deep"}}'},
    ],
)
def test_the_installer_knows_every_package_of_a_workspace_so_none_comes_from_the_registry(root, tmp_path):
    members = {"packages/cart", "packages/testing", "a/b/c/deep"}
    others = {"examples/one", "packages/cart/test/broken"}
    files = {f"{folder}/package.json": '{"dependencies": {"a": "1"}}' for folder in members | others}
    recipe = building.needs(laid_out(tmp_path, files | root | {"packages/testing/yarn.lock": "#"})).node
    assert set(recipe.folders) == {"", *members}
    assert list(json.loads(recipe.files["roots.json"].content)) == [""]


@given(st.lists(st.integers(0, 3), min_size=3, max_size=3), st.lists(st.integers(0, 3), min_size=3, max_size=3))
def test_a_caret_allows_what_keeps_the_first_number_that_is_not_zero(base, other):
    kept = next((place for place, number in enumerate(base) if number), 2) + 1
    allowed = ".".join(map(str, other)) in SpecifierSet(specifier("^" + ".".join(map(str, base))))
    assert allowed == (other >= base and other[:kept] == base[:kept])


def test_no_value_of_the_wrong_kind_breaks_the_reading(tmp_path):
    chance = random.Random(6)
    odd = ["1", "[]", "[1, {}]", "{}", "{type = []}", '"../x"', '"a @ http://127.0.0.1:1"', '["\u00e9", "-r ."]', '"^"']
    for number, (files, _) in enumerate([*CASES.values()] * 4):
        spoilt = {
            path: re.sub(r"(?m)(?<= = ).*$", lambda value: chance.choice([value[0], chance.choice(odd)]), text)
            for path, text in files.items()
            if isinstance(text, str)
        }
        found = building.needs(laid_out(tmp_path / str(number), spoilt)).python
        assert b"://" not in python.recipe(found, found.stated).files["wanted.json"].content
