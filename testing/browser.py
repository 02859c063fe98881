"""Drive the dashboard in headless Chromium."""

import shutil
from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from testing.servers import SECRETS_BY_URL

_TIMEOUT_MS = 60_000
_VIEWPORT_HEIGHT_PX = 900
_DISABLED_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextmanager
def launch_chromium():
    """Yield a Playwright browser that runs the `chromium` on PATH."""
    expect.set_options(timeout=_TIMEOUT_MS)
    arguments = [f"--disable-{feature}" for feature in _DISABLED_FEATURES]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)


@contextmanager
def open_dashboard(browser, url, width_px=1440, **context_options):
    """Yield a page that is signed in to `url`. A console error or a request to another origin fails on exit."""
    errors = []

    def check_console_message(message):
        if message.type == "error":
            errors.append(message.text)

    def check_request(request):
        if not request.url.startswith((url, "data:")):
            errors.append(request.url)

    viewport = {"width": width_px, "height": _VIEWPORT_HEIGHT_PX}
    with browser.new_context(viewport=viewport, **context_options) as context:
        context.set_default_timeout(_TIMEOUT_MS)
        page = context.new_page()
        page.on("console", check_console_message)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", check_request)
        secret = SECRETS_BY_URL.get(url)
        page.goto(f"{url}/#secret={secret}" if secret else url)
        page.get_by_role("heading", level=1).wait_for()
        yield page
        assert errors == [], errors


def assert_accessible(page):
    """Assert that axe reports no violation, and that the page has no horizontal overflow."""
    violations = Axe().run(page).response["violations"]
    summaries = [(violation["id"], violation["nodes"][0]["html"]) for violation in violations]
    assert summaries == [], summaries
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
