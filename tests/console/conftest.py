import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    """In real Chromium. Any script error, or anything that the content security policy had to block, fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
        page, faults = browser.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
        page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog.message))
        yield page
        browser.close()
    assert faults == []
