"""The files from which a Node project's own package manager can install its dependencies."""

import json
import posixpath
import re
from typing import Any

from moot.errors import BadInput
from moot_workers.environments.files import Files, at, strings, table
from moot_workers.environments.proxy import NODE_URL, TARBALL
from moot_workers.environments.recipe import Recipe
from moot_workers.sandbox.types import File

MAX_ROOTS = 8
NEEDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
# The project's own scripts are not among these: they need its source, and what they make would go stale.
KEPT = (
    *NEEDS,
    *("name", "version", "private", "bin", "workspaces", "overrides", "resolutions", "pnpm"),
    *("peerDependenciesMeta", "dependenciesMeta"),
)
LOCKS = ("pnpm-lock.yaml", "yarn.lock", "npm-shrinkwrap.json", "package-lock.json")
SETTINGS = re.compile(
    r"(?m)^\s*(?:legacy-peer-deps|shamefully-hoist|node-linker|(?:public-)?hoist-pattern\[\]|auto-install-peers"
    r"|strict-peer-dependencies|link-workspace-packages|ignore-scripts)\s*=.*"
)
PNPM_PACKAGES = re.compile(r"(?ms)^packages:(.*?)(?:^\w|\Z)")
PNPM_BY_LOCK = {"5": "7", "6": "8"}


def recipe(files: Files) -> Recipe | None:
    own = {folder: files.data(folder, name) for folder, name in files.own() if name == "package.json"}
    members = (each for folder, manifest in own.items() for each in _members(files, folder, manifest))
    manifests = own | {folder: files.data(folder, "package.json") for folder in members if folder not in own}
    if not any(table(manifest, key) for manifest in manifests.values() for key in NEEDS):
        return None
    given: dict[str, bytes] = {}
    roots = {}
    for folder, manifest in manifests.items():
        kept = {key: manifest[key] for key in KEPT if key in manifest}
        given[posixpath.join(folder, "package.json")] = json.dumps(kept).encode()
    for folder, manifest in own.items():
        lock = next((name for name in LOCKS if files.content(folder, name)), None)
        if lock or not any(other != folder and (not other or folder.startswith(f"{other}/")) for other in own):
            roots[folder] = _installer(files, folder, manifest, lock)
            given |= _beside(files, folder, lock)
    if len(roots) > MAX_ROOTS:
        raise BadInput(f"the project holds more than {MAX_ROOTS} Node projects; give --repo one of them")
    changes = {f"project/{path}": File(content) for path, content in given.items()}
    return Recipe("node", {**changes, "roots.json": File(json.dumps(roots).encode())}, folders=tuple(manifests))


def _members(files: Files, folder: str, manifest: dict[str, Any]) -> list[str]:
    """An installer that did not know of one would take its published copy from the registry."""
    patterns = strings(manifest, "workspaces") + strings(manifest, "workspaces", "packages")
    if pnpms := PNPM_PACKAGES.search(re.sub("#.*", "", files.text(folder, "pnpm-workspace.yaml"))):
        patterns += re.findall(r"[!\w@.*][\w@.*/-]*", pnpms[1])
    for version in (str(version) for key in NEEDS for version in table(manifest, key).values()):
        patterns += re.findall("^(?:file|link|portal):(.+)", version)
    return files.members(folder, patterns, "package.json") if patterns else []


def _beside(files: Files, folder: str, lock: str | None) -> dict[str, bytes]:
    found = {".npmrc": "\n".join(SETTINGS.findall(files.text(folder, ".npmrc"))).encode()}
    if lock:  # it names whichever registry its author used
        found[lock] = TARBALL.sub(rf"{NODE_URL}\1", files.text(folder, lock)).encode(errors="replace")
    prefix = f"{folder}/" if folder else ""
    for path in files.project.entries:
        name = path.removeprefix(prefix)
        if path.startswith(prefix) and (
            name == "pnpm-workspace.yaml"
            or (name.startswith(("patches/", ".yarn/patches/")) and name.endswith(".patch"))
        ):
            found[name] = files.content(path) or b""
    return {prefix + name: content for name, content in found.items()}


def _installer(files: Files, folder: str, manifest: dict[str, Any], lock: str | None) -> list[str]:
    """Each keeps to its lock, and adds what the lock lacks: a patch made with no network cannot update it."""
    named = re.match(r"(pnpm|yarn)@(\d+\.\d+\.\d+)", str(at(manifest, "packageManager")))
    tool, version = (named[1], named[2]) if named else ("", "")
    text = files.text(folder, lock) if lock else ""
    if tool == "pnpm" or (not tool and (lock == "pnpm-lock.yaml" or files.content(folder, "pnpm-workspace.yaml"))):
        format_ = re.match(r"lockfileVersion: '?(\d+)", text)
        version = version or PNPM_BY_LOCK.get(format_[1] if format_ else "", "10")
        return ["npx", "--yes", f"pnpm@{version}", "install", "--no-frozen-lockfile"]
    if "\n__metadata:" in text or (tool == "yarn" and not version.startswith("1.")):
        return ["npx", "--yes", f"--package=@yarnpkg/cli-dist@{version or 4}", "yarn", "install", "--no-immutable"]
    if tool == "yarn" or lock == "yarn.lock":
        return ["npx", "--yes", "yarn@1", "install", "--non-interactive", "--ignore-engines"]
    return ["npm", "install"]
