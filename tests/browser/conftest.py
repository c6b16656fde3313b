import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.driving import Visitor

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as chromium:
        yield chromium


@pytest.fixture
def visitor(moot, browser):
    """A signed-in browser. Its pages may throw nothing, break no policy, and ask no other host for anything."""
    with browser.new_context() as context:
        visitor = Visitor(moot, context)
        yield visitor
    assert visitor.faults == []
