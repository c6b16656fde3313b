import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as chromium:
        yield chromium
