"""Runs inside a build's sandbox, on any Python 3.8+, and drives uv or the project's Node package manager.

It writes a log, then MARK, a line of JSON, and an archive of what it installed.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

MARK = b"\0installed\n"
TARGET = Path("/tmp/environment")
PRETEND = "SETUPTOOLS_SCM_PRETEND PDM_BUILD_SCM PBR"
BYPASS = "POETRY_DYNAMIC_VERSIONING_BYPASS UV_DYNAMIC_VERSIONING_BYPASS"
NODE_ATTEMPTS = 5
ABSENT = re.compile(r"(?:version found for |404 +(?:The requested resource )?')(@?[\w./-]+)@")
CACHES = (".cache", ".vite", ".vite-temp", ".tmp")  # which tools expect to write in node_modules


def failure(*command: str | Path, cwd: str | Path = ".", **variables: str) -> str:
    """Empty if the command succeeds, and otherwise what it said."""
    print("$", *command)
    environment = {**os.environ, **variables}
    done = subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = done.stdout.decode(errors="replace")
    print(said[-4000:])
    if done.returncode == 0:
        return ""
    telling = [line for line in said.splitlines() if not re.match(r"npm (warn|notice)|warning |.*complete log", line)]
    said = " ".join(" ".join(telling).split())
    return (said if len(said) < 500 else f"{said[:200]} … {said[-300:]}") or f"exit code {done.returncode}"


def uv(*arguments: str | Path, **variables: str) -> str:
    return failure("uv", "pip", *arguments, "--python", sys.executable, "--quiet", cwd="/work", **variables)


def need_uv() -> None:
    """The host's own is mounted, unless the host is not Linux."""
    if not shutil.which("uv") or failure("uv", "--version"):
        if why := failure(sys.executable, "-m", "pip", "install", "--target=/tmp/uv", "uv"):
            sys.exit(f"uv does not run in this sandbox, and pip cannot install it: {why}")
        os.environ["PATH"] = f"/tmp/uv/bin:{os.environ['PATH']}"


def inspect(folder: str, version: str) -> dict[str, object]:
    """Asks a package's build backend. Only text leaves."""
    need_uv()
    root = Path("/work", folder)
    before = set(root.rglob("*version*.py"))
    pretend = dict.fromkeys([*(f"{name}_VERSION" for name in PRETEND.split()), *BYPASS.split()], version)
    if why := uv("install", "--no-deps", "--no-sources", "--target=/tmp/own", "--editable", root, **pretend):
        sys.exit(why)
    (info,) = Path("/tmp/own").glob("*.dist-info")
    points = info / "entry_points.txt"
    written = set(root.rglob("*version*.py")) - before
    inspected = {
        "metadata": (info / "METADATA").read_text().partition("\n\n")[0],
        "entry_points": points.read_text() if points.exists() else "",
        "generated": {str(path): path.read_text() for path in written if path.stat().st_size < 20_000},
    }
    return {"inspected": inspected}


def pins(path: str) -> set[tuple[str, str]]:
    found = re.findall(r"(?m)^([\w.-]+)==([^\s;]+)", Path(path).read_text())
    return {(re.sub("[-_.]+", "-", name).lower(), version) for name, version in found}


def install(requirements: list[str]) -> str:
    """The lock is uv's starting point, so its versions hold wherever the requirements still allow them."""
    Path("wanted.txt").write_text("\n".join(requirements))
    shutil.copy("locked.txt", "resolved.txt")
    limits = "--constraints=constraints.txt", "--excludes=excluded.txt"
    return uv("compile", "wanted.txt", *limits, "--output-file=resolved.txt") or uv(
        "install", "--no-deps", "--requirements=resolved.txt", "--target", TARGET
    )


def most_of(wanted: list[str], kept: list[str], failed: dict[str, str]) -> None:
    """Halves the list until it has found what cannot be installed. One such package need not stop every test."""
    why = install(kept + wanted)
    if not why:
        kept += wanted
    elif "424 Failed Dependency" in why:  # the index is out of reach
        sys.exit(why)
    elif len(wanted) == 1:
        failed[wanted[0]] = why
    elif wanted:
        most_of(wanted[: len(wanted) // 2], kept, failed)
        most_of(wanted[len(wanted) // 2 :], kept, failed)


def python() -> dict[str, object]:
    need_uv()
    kept: list[str] = []
    failed: dict[str, str] = {}
    most_of(json.loads(Path("wanted.json").read_text()), kept, failed)
    problems = [f"{', '.join(failed)} could not be installed: {next(iter(failed.values()))}"] if failed else []
    if failed:  # start again, so that nothing is left of the attempts
        shutil.rmtree(TARGET)
        if not kept or install(kept):
            sys.exit(problems[0])
    locked, resolved = pins("locked.txt"), pins("resolved.txt")
    names = {name for name, _ in locked}
    moved = sorted(f"{name} {version}" for name, version in resolved - locked if name in names)
    for wheel in Path("own").glob("*.whl"):
        if why := uv("install", "--no-deps", "--target", TARGET, wheel):
            problems.append(f"the project's own metadata could not be installed: {why}")
    failure(sys.executable, "-I", "-m", "compileall", "-qq", "-j0", "-s", TARGET, "-p", "/environment/python", TARGET)
    return {"count": len(resolved), "problems": problems, "moved": moved}


def node() -> dict[str, object]:
    program = shutil.which("node")
    if not program or not shutil.which("npm"):
        sys.exit("the sandbox has no node and npm; install them on the worker, or in the operator's image")
    prefix = Path(program).resolve().parent.parent
    if (prefix / "include/node").is_dir():  # or node-gyp would try to download the headers
        os.environ["npm_config_nodedir"] = str(prefix)  # noqa: SIM112
    TARGET.rmdir()
    shutil.copytree("project", TARGET)
    problems, roots, built = [], json.loads(Path("roots.json").read_text()), 0
    for folder, command in roots.items():
        manifest = Path(folder, "package.json")
        for _ in range(NODE_ATTEMPTS):
            why = first = failure(*command, cwd=TARGET / folder)
            if "ERESOLVE" in why and "--legacy-peer-deps" not in command:
                command.append("--legacy-peer-deps")
            elif (absent := ABSENT.search(why)) and do_without(absent[1], TARGET / manifest):
                problems.append(f"{absent[1]} could not be installed: {why}")
            else:
                break
        if why and not re.search(r"\bE?424\b", why):  # most often a script that wants to download a program
            skip = "--mode=skip-build" if "--no-immutable" in command else "--ignore-scripts"
            why = failure(*command, skip, cwd=TARGET / folder)
        built += not why
        if first:
            what = "nothing was installed" if why else "install scripts were skipped, as one failed"
            problems.append(f"for {manifest}, {what}: {why or first}")
    if not built:
        sys.exit(problems[-1])
    return {**settle(), "problems": problems}


def do_without(name: str, manifest: Path) -> bool:
    """Whether the project itself asked for this package, which may be only its linter."""
    data = json.loads(manifest.read_text())
    asked = [data[key].pop(name) for key in ("dependencies", "devDependencies") if name in data.get(key, ())]
    manifest.write_text(json.dumps(data))
    return bool(asked)


def settle() -> dict[str, object]:
    """Points the links to the project's own packages at the workspace, and the caches at scratch space."""
    count, folders = 0, []
    for parent, inner, names in os.walk(TARGET):
        here = Path(parent)
        count += "package.json" in names and "node_modules" in (here.parent.name, here.parent.parent.name)
        for link in (here / name for name in inner + names):
            if link.is_symlink():
                target = Path(os.path.normpath(here / os.readlink(link)))  # noqa: PTH115
                if TARGET in (target, *target.parents) and "node_modules" not in target.parts:
                    link.unlink()
                    link.symlink_to("/work" / target.relative_to(TARGET))
        if here.name == "node_modules" and "node_modules" not in here.parent.parts:
            folders.append("/".join(here.parent.relative_to(TARGET).parts))
            for name in CACHES:
                shutil.rmtree(here / name, ignore_errors=True)
                (here / name).symlink_to("/var/tmp")
            inner[:] = [name for name in inner if name not in CACHES]
    return {"count": count, "folders": folders}


def main(task: str, *arguments: str) -> None:
    TARGET.mkdir()
    report = inspect(*arguments) if task == "inspect" else python() if task == "python" else node()
    sys.stdout.flush()
    sys.stdout.buffer.write(MARK + json.dumps(report).encode() + b"\n")
    sys.stdout.flush()
    os.execvp("tar", ["tar", "-cf", "-", "-C", str(TARGET), "."])


if __name__ == "__main__":
    main(*sys.argv[1:])
