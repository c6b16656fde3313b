"""Puts a project's tests and their configuration back as they were, so that a patch cannot pass by changing them."""

import posixpath
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial

from moot.protocol.implementing.trial import SUFFIX, levels
from moot_workers.sandbox.types import Changes, File
from moot_workers.sandbox.workspace import parents
from moot_workers.suites import settings
from moot_workers.suites.layout import Harness, Tests
from moot_workers.tools.project import Project

_CONFIGURATION = re.compile(
    r"""conftest\.py | \.?pytest\.(?:ini|toml) | tox\.(?:ini|toml) | noxfile\.py | \.coveragerc
      | (?:nose2|unittest)\.cfg | mocha\.opts | \.rspec
      | (?:jest|vitest|ava|playwright|cypress)(?:[.-][\w-]+)*[.-](?:config|setup|workspace|projects)(?:\.[\w-]+)*
        \.(?:[cm]?[jt]sx?|json)
      | setup-?[Tt]ests\.[jt]sx? | karma\.conf\.[jt]s | \.(?:mocharc|taprc|nycrc|c8rc)(?:\.\w+)?""",
    re.VERBOSE,
)
_VITE = re.compile(r"vite\.config\.[cm]?[jt]s")
_MERGERS = {"pyproject.toml": settings.pyproject, "setup.cfg": settings.setup}
# Python or a runner imports these unasked.
_RUNNER_MODULES = {"sitecustomize", "usercustomize", "pytest", "_pytest", "py", "pluggy", "iniconfig", "xdist"}
_RUNNER_MODULES |= {"unittest", "doctest", "coverage", "tox", "nox", "nose2"}
_INSTALLED = re.compile(r"(?:^|/)node_modules/|\.(?:dist|egg)-info/entry_points\.txt$|\.pth$")
_ONLY_WORDS = re.compile(rb'(?:\s|#[^\r\n]*+|"""[^"\\]*+""")*+')
_SNAPSHOT = re.compile(r"__snapshots__/([^/]+)\.(?:snap|ambr)$")


def restore(reference: Project, patched: Project, commands: Sequence[str]) -> Changes:
    """What to lay over `patched`. New tests stay, but nothing new that would steer the old ones."""
    originals, changes = _Originals(reference, patched, commands), dict[str, File | None]()
    for path, now in reference.changes_to(patched).items():
        if (wanted := originals.wanted(path, now)) != now:
            changes[path] = wanted
    restored = {path for path, file in changes.items() if file and path not in patched.entries}
    if restored:  # the patch may have put a file where their folder was, or a folder in their place
        changes |= {folder: None for path in restored for folder in parents(path) if folder in patched.entries}
        changes |= {path: None for path in patched.entries if not restored.isdisjoint(parents(path))}
    return changes


class Sources:
    """Where to look whether a test is one of the original ones, although it did not run without the patch."""

    def __init__(self, reference: Project, restored: Changes) -> None:
        self._text = cache(reference.text)
        self._restored = "\n".join(file.content.decode(errors="replace") for file in restored.values() if file)

    def of(self, test: str) -> str:
        file = levels(test)[0]
        return (self._text(file) or "") if SUFFIX.search(file) else self._restored


class _Originals:
    def __init__(self, reference: Project, patched: Project, commands: Sequence[str]) -> None:
        self._reference, self._patched, self._tests = reference, patched, Tests(reference)
        self._harness = Harness(reference, self._tests, commands)

    def wanted(self, path: str, now: File | None) -> File | None:
        before, (folder, name) = self._reference.file(path), posixpath.split(path)
        if before and path in self._tests:
            return before
        if (merge := self._merger(path)) and (before or folder in self._tests.covering):
            return _merged(merge, before, now)
        if before:
            return before if _CONFIGURATION.fullmatch(name) or self._harness.runs(path) else now
        if name == "__init__.py" and folder in self._tests.covering and self._tests.is_in_folder(path):
            return File(b"") if now and _has_code(now) else now  # the new tests may need it to be there
        return None if self._steers(path) else now

    def _merger(self, path: str) -> Callable[[str, str], str] | None:
        name = posixpath.basename(path)
        if name == "package.json":
            known = {"test"} if '"test"' in (self._reference.text(path) or "") else set()
            return partial(settings.package, scripts=known | self._harness.package_scripts.get(path, set()))
        return settings.vite if _VITE.fullmatch(name) else _MERGERS.get(name)

    def _steers(self, path: str) -> bool:
        """Whether a new file would change what the old tests do."""
        folder, name = posixpath.split(path)
        if not self._has_tests:
            return path in self._harness.makefiles
        if _CONFIGURATION.fullmatch(name):
            return folder in self._tests.covering
        if path in self._harness.makefiles or _INSTALLED.search(path) or self._shadows(path):
            return True
        if snapshot := _SNAPSHOT.search(path):
            test = path[: snapshot.start()] + snapshot[1]
            return test in self._reference.entries or f"{test}.py" in self._reference.entries
        if name.endswith("_test.go"):
            return folder in self._tests.homes and "func TestMain(" in (self._patched.text(path) or "")
        return path.startswith("__mocks__/")  # Jest uses these in place of packages, unasked

    @cached_property
    def _has_tests(self) -> bool:
        return len(self._tests.covering) > 1 or bool(self._tests.homes)

    def _shadows(self, path: str) -> bool:
        """Whether Python would import it in place of the runner, or of something that the old tests import."""
        if not path.endswith(".py"):
            return False
        for place in (path.removesuffix(".py"), *parents(path)):
            folder, module = posixpath.split(place)
            is_package = place != path.removesuffix(".py")
            if is_package and (f"{place}/__init__.py" not in self._patched.entries or self._tests.is_source(place)):
                continue
            if is_package and f"{place}.py" in self._reference.entries and f"{place}.py" in self._tests:
                return True
            if f"{folder}/__init__.py" in self._reference.entries or (folder not in self._tests.covering | {"src"}):
                continue
            among_tests = self._tests.is_in_folder(f"{place}.py")
            if module in _RUNNER_MODULES or (among_tests and module in sys.stdlib_module_names | self._top_modules):
                return True
        return False

    @cached_property
    def _top_modules(self) -> frozenset[str]:
        sources = (path.removeprefix("src/") for path in self._reference.entries if path.endswith(".py"))
        tops = {path.partition("/")[0].removesuffix(".py") for path in sources}
        return frozenset(name for name in tops if not name.startswith("test"))


def _merged(merge: Callable[[str, str], str], before: File | None, now: File | None) -> File | None:
    if now and now.kind == "link":
        return before
    try:
        original, patched = (file.content.decode("utf-8-sig") if file else "" for file in (before, now))
        text = merge(original, patched)
    except settings.UNREADABLE:
        return before
    return now if text == patched else File(text.encode(), now.kind if now else "file")


def _has_code(file: File) -> bool:
    return file.kind == "link" or not _ONLY_WORDS.fullmatch(file.content)
