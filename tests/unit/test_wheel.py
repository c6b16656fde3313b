"""What an install gets. tests/deploy/installs.py goes on to run it."""

import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]
FOLDERS = {
    "shared/moot": "moot",
    "workers/moot_workers": "moot_workers",
    "services/moot_services": "moot_services",
    "migrations": "moot/store/migrations",
}


def test_the_wheel_holds_every_file_of_the_source_and_nothing_else(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    source = {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert shipped == source
    assert {Path(name).suffix for name in shipped} >= {".jinja", ".html", ".css", ".js", ".cjs", ".sh", ".typed"}
