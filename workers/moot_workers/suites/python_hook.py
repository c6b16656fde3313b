"""Runs inside the sandbox, as each Python starts: notes the result of each test that pytest or unittest runs.

It imports neither, prints nothing and sets no variable. It must load quickly, on whichever Python 3 a project uses.
It keeps both from stopping at a failure, since the tests behind that one would go unjudged.
`watch.py` describes the notes, and appends the call to `install`.
"""
# ruff: noqa: PTH110, PTH118, PTH123 (pathlib is slow to import)

import os
import sys
from importlib.machinery import PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

UNITTEST_RESULTS = {
    "startTest": "started",
    "stopTest": "ended",
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}
write = os.write  # as it is before any test stands something in for it


class Notes:
    """Of one run. A run that a test starts, in this process or below it, is that test's own business."""

    def __init__(self, folder: str) -> None:
        from json.encoder import encode_basestring_ascii

        self.quote = encode_basestring_ascii
        self.claim = os.path.join(folder, "running", str(os.getpid()))
        self.file = os.open(os.path.join(folder, "notes"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        os.mkdir(self.claim)  # noqa: PTH102

    @classmethod
    def start(cls, folder: str) -> "Notes | None":
        try:
            process = str(os.getpid())
            while process != "0":
                if os.path.exists(os.path.join(folder, "running", process)):
                    return None
                with open("/proc/" + process + "/stat", "rb") as status:
                    process = status.read().rpartition(b")")[2].split()[1].decode()
            return cls(folder)
        except Exception:  # a test may have stood something in for `open`
            return None

    def add(self, test: str, result: str) -> None:
        try:  # noqa: SIM105 (no import for this)
            write(self.file, (result + " " + self.quote(test) + "\n").encode())
        except OSError:
            pass

    def end(self) -> None:
        try:
            os.rmdir(self.claim)  # noqa: PTH106
            os.close(self.file)
        except OSError:
            pass


class PytestPlugin:
    """With xdist, this is in the controller, which hears of every result."""

    def __init__(self, notes: Notes, root: str) -> None:
        self.notes, self.root = notes, root

    def add(self, node: str, result: str) -> None:
        file, separator, rest = node.partition("::")
        self.notes.add(os.path.relpath(os.path.join(self.root, file), "/work") + separator + rest, result)

    def pytest_collectreport(self, report: "Any") -> None:
        if not report.passed:
            self.add(report.nodeid, report.outcome)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.add(nodeid, "started")

    def pytest_runtest_logreport(self, report: "Any") -> None:
        subtest = getattr(report, "context", None)
        if subtest is not None and hasattr(subtest, "kwargs"):
            self.add(report.nodeid + " " + report.head_line[len(report.location[2]) :].strip(), report.outcome)
            if not report.failed:
                return
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            self.add(report.nodeid, report.outcome)
        if report.when == "teardown":
            self.add(report.nodeid, "ended")


def watch_pytest(module: "Any", folder: str) -> None:
    if not hasattr(module, "wrap_session"):
        return
    original = module.wrap_session

    def wrap_session(config: "Any", *arguments: "Any", **options: "Any") -> "Any":
        notes = Notes.start(folder)
        try:
            if notes:
                root = getattr(config, "rootpath", None) or config.rootdir
                config.pluginmanager.register(PytestPlugin(notes, str(root)))
                config.option.continue_on_collection_errors, config.option.maxfail = True, 0
            return original(config, *arguments, **options)
        finally:
            if notes:
                notes.end()

    module.wrap_session = wrap_session


def unittest_id(test: "Any") -> str:
    """By its file, as pytest has it: a module's name depends on how it was found, and may be `__main__`."""
    name, module = str(test.id()), type(getattr(test, "test_case", test)).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    if module == "unittest.loader":  # which makes a test of a module that failed to load, or skipped itself
        return name.split(".", 3)[-1]
    if not file or not name.startswith(module + "."):
        return name
    return (
        os.path.relpath(os.path.join(STARTED_IN, file), "/work") + "::" + name[len(module) + 1 :].replace(".", "::", 1)
    )


def noting(notes: Notes, method: "Callable[..., Any]", result: "str | None") -> "Callable[..., Any]":
    """With no `result`, the method is `addSubTest`."""

    def noted(test: "Any", *arguments: "Any", **options: "Any") -> "Any":
        if result is None:
            notes.add(unittest_id(arguments[0]), "failed" if arguments[1] else "passed")
        if result or arguments[1]:
            notes.add(unittest_id(test), result or "failed")
        return method(test, *arguments, **options)

    return noted


def watch_unittest(module: "Any", folder: str) -> None:
    """Every runner that is built on unittest hands its own result to the outermost suite."""
    original = module.TestSuite.run

    def run(self: "Any", result: "Any", *arguments: "Any", **options: "Any") -> "Any":
        notes = None if getattr(result, "_testRunEntered", False) else Notes.start(folder)
        if notes is None:
            return original(self, result, *arguments, **options)
        result.failfast = False
        own = dict(vars(result))
        names = [name for name in (*UNITTEST_RESULTS, "addSubTest") if hasattr(result, name)]
        for name in names:
            setattr(result, name, noting(notes, getattr(result, name), UNITTEST_RESULTS.get(name)))
        try:
            return original(self, result, *arguments, **options)
        finally:
            for name in names:
                delattr(result, name)
            vars(result).update({name: own[name] for name in names if name in own})
            notes.end()

    module.TestSuite.run = run


WATCHERS = {"_pytest.main": watch_pytest, "unittest.suite": watch_unittest}
STARTED_IN = os.environ.get("PWD", "/work")


class Finder:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def find_spec(self, name: str, path: "Any" = None, target: object = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path) if name in WATCHERS else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):  # which serves this module alone
            loader: Any = spec.loader
            execute = loader.exec_module

            def exec_module(module: "Any") -> None:
                execute(module)
                WATCHERS[name](module, self.folder)

            loader.exec_module = exec_module
        return spec


def install(folder: str) -> None:
    sys.meta_path.insert(0, Finder(folder))
    for name in WATCHERS:
        if name in sys.modules:
            WATCHERS[name](sys.modules[name], folder)
