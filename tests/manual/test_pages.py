"""What the manual says of itself and of the code."""

import os
import pkgutil
import re

from tests.manual import pages, reference
from tests.manual.pages import PAGES, ROOT

UNITS = {"": 1, " MiB": 2**20, " GiB": 2**30}
INTERNAL = {"MOOT_BUBBLEWRAP", "MOOT_DEMO_KEY", "MOOT_DEMO_URL", "MOOT_HANDOVER_SOCKET", "MOOT_PLACEHOLDER"}


def sources():
    for folder in ("shared", "workers", "services", "deploy", "tests"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".yaml", ".toml", ".jinja", ".html", ".js"):
                yield folder, path.read_text(encoding="utf-8")


def test_the_reference_is_current():
    written = {path: path.read_text(encoding="utf-8") for path in reference.FOLDER.iterdir()}
    assert written == reference.pages(), "run python -m tests.manual.reference"


def test_the_reference_has_every_variable():
    own = (text for folder, text in sources() if folder != "tests")
    used = {name for text in own for name in re.findall(r'"(MOOT_[A-Z_]+)"', text)}
    assert used - INTERNAL <= set(re.findall(r"MOOT_\w+", "".join(reference.variables())))


def test_every_link_leads_somewhere_and_the_index_to_every_page():
    reached = {page: set() for page in PAGES}
    for page in PAGES:
        for link in pages.links(page):
            path, _, anchor = link.partition("#")
            target = os.path.relpath((ROOT / page).parent / path, ROOT) if path else page
            assert (ROOT / target).exists() and (not anchor or anchor in pages.anchors(target)), f"{page}: {link}"
            reached[page].add(target)
    assert set(PAGES) - reached["docs/README.md"] == {"README.md", "docs/README.md"}


def test_the_pages_that_the_code_names_exist():
    named = {name for folder, text in sources() if folder != "tests" for name in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and named <= set(PAGES)


def test_the_limits_are_those_of_the_code():
    text = (ROOT / "docs/guarantees.md").read_text(encoding="utf-8")
    stated = re.findall(r"(\d[\d,]*)( [MG]iB)?<!-- ([\w.]+) -->", text)
    assert len(stated) == text.count("<!--") > 0
    for figure, unit, name in stated:
        assert int(figure.replace(",", "")) * UNITS[unit] == pkgutil.resolve_name(name), name
