"""The project's own Python packages. An environment holds their metadata and none of their code."""

import io
import re
import zipfile
from email import message_from_string
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from moot.shapes import Shape
from moot_workers.environments.declarations import MAIN, Declared
from moot_workers.environments.files import Files, at, strings, table

FINDER = Path(__file__).with_name("generated.py").read_text()
EXTRA = re.compile(r"""\bextra\s*==\s*['"]([^'"]+)['"]""")
NAME = re.compile(r"[A-Za-z0-9]([\w.-]{0,100}[A-Za-z0-9])?", re.A)
VERSION_FILE = re.compile(r"(?i)(^|/)(__init__\.py|__about__\.py|_*version_*(\.py|\.txt)?|PKG-INFO)$")
NEEDS = re.compile(r"install_requires|extras_require|requires[-_]dist|\bpbr\b")
OUR_HEADERS = ("metadata-version", "name", "version", "requires-python")
UNKNOWN = "0.0.0"


class Package(Shape):
    name: str
    version: str
    requires: dict[str, list[str]]  # by extra
    about: list[tuple[str, str]]  # the rest of its metadata
    entry_points: str
    generated: dict[str, str]  # the version modules that its build writes, by their path in a sandbox


class Inspected(Shape):
    """What a package's own build backend made of it. Untrusted."""

    metadata: str
    entry_points: str
    generated: dict[str, str]

    def package(self) -> Package | None:
        headers = message_from_string(self.metadata)
        requires: dict[str, list[str]] = {MAIN: []}
        for line in map(str, headers.get_all("Requires-Dist", [])):
            for extra in EXTRA.findall(line) or [MAIN]:
                requires.setdefault(extra, []).append(EXTRA.sub("python_version >= '2'", line))
        about = [(key, str(value)) for key, value in headers.items() if key.lower() not in OUR_HEADERS]
        rest = {"requires": requires, "about": about, "entry_points": self.entry_points, "generated": self.generated}
        return _package(headers["Name"], headers["Version"], **rest)


def _package(name: object, version: object, **rest: object) -> Package | None:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        return None
    try:
        version = str(Version(str(version)))
    except InvalidVersion:
        version = UNKNOWN
    return Package.model_validate({"name": name, "version": version, **rest})


def released(files: Files, folder: str) -> str:
    """The version for a build that would ask git, which a snapshot lacks."""
    return str(message_from_string(files.text(folder, "PKG-INFO"))["Version"] or UNKNOWN)


def stated(files: Files, folder: str) -> Package | None:
    """As far as pyproject.toml says it outright."""
    pyproject = files.data(folder, "pyproject.toml")
    project, poetry = table(pyproject, "project"), table(pyproject, "tool", "poetry")
    requires = {name: strings(lines) for name, lines in table(project, "optional-dependencies").items()}
    groups = {
        **table(poetry, "plugins"),
        **table(project, "entry-points"),
        "console_scripts": project.get("scripts") or poetry.get("scripts"),
        "gui_scripts": project.get("gui-scripts"),
    }
    entry_points = "".join(
        f"[{group}]\n" + "".join(f"{name} = {to}\n" for name, to in table(points).items() if isinstance(to, str))
        for group, points in groups.items()
        if points
    )
    version = project.get("version") or poetry.get("version") or released(files, folder)
    requires[MAIN] = strings(project, "dependencies")
    about = [("Project-URL", f"{label}, {url}") for label, url in table(project, "urls").items()]
    about += [("Summary", str(project["description"]))] if "description" in project else []
    name = project.get("name") or poetry.get("name")
    if project and not NAME.fullmatch(str(name or "")):  # such as "My App", whose dependencies are still needed
        name = "unnamed-project"
    return _package(name, version, requires=requires, about=about, entry_points=entry_points, generated={})


def is_dynamic(files: Files, folder: str) -> bool:
    """Whether only the package's build backend knows some of its metadata."""
    if project := table(files.data(folder, "pyproject.toml"), "project"):
        return bool(project.get("dynamic"))
    return bool(files.content(folder, "setup.py")) or files.ini(folder, "setup.cfg").has_option("metadata", "name")


def may_need_more(files: Files, folder: str) -> bool:
    dynamic = strings(at(files.data(folder, "pyproject.toml"), "project"), "dynamic")
    setup = files.text(folder, "setup.py") + files.text(folder, "setup.cfg")
    return any(name.endswith("dependencies") for name in dynamic) or bool(NEEDS.search(setup))


def marks(files: Files, folder: str, declared: Declared) -> list[object]:
    """What a build backend's answer is taken to depend on."""
    versions = [
        line if path.endswith(".py") else files.text(path)[:200]
        for path in files.shallow
        if path.startswith(folder) and VERSION_FILE.search(path)
        for line in re.findall(r"(?im)^_*version\w*\b.*=.*", files.text(path)) or [""] * (not path.endswith(".py"))
    ]
    builds = [files.text(folder, name) for name in ("pyproject.toml", "setup.py", "setup.cfg")]
    return [folder, builds, dict(declared.lists), versions]


def wheel(package: Package) -> tuple[str, bytes]:
    """A wheel with no code of the project's. Installing it makes the metadata and the console scripts."""
    name = canonicalize_name(package.name).replace("-", "_")
    info = f"{name}-{package.version}.dist-info"
    headers = [("Metadata-Version", "2.4"), ("Name", package.name), ("Version", package.version), *package.about]
    files = {
        f"{info}/METADATA": "".join(f"{key}: {' '.join(value.split())}\n" for key, value in headers),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": package.entry_points,
    }
    if package.generated:
        files[f"moot_generated_{name}.py"] = f"{FINDER}\n\nsys.meta_path.append(Generated({package.generated!a}))\n"
        files[f"moot_generated_{name}.pth"] = f"import moot_generated_{name}\n"
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text.encode(errors="replace"))
    return f"{name}-{package.version}-py3-none-any.whl", packed.getvalue()
