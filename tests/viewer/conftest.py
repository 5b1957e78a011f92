import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
        assert errors == []


@pytest.fixture
def view(runner):
    """Starts `runner view` and returns its address."""
    with contextlib.ExitStack() as stack:
        yield lambda *args: stack.enter_context(runner.serving("view", *args))
