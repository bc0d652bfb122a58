"""The machine's browser, for Playwright."""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    # Each window would otherwise load the address bar's own pages, which cost more than the shop's.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def program_of(playwright):
    programs = (*BROWSERS, playwright.chromium.executable_path)
    program = next(filter(None, map(shutil.which, programs)), None)
    if not program:
        pytest.skip("no browser was found: install chromium, or run .venv/bin/playwright install chromium")
    return program


def launch(playwright):
    return playwright.chromium.launch(executable_path=program_of(playwright), args=FLAGS)


@asynccontextmanager
async def page_at(url, **options):
    async with async_playwright() as playwright, await launch(playwright) as browser:
        page = await browser.new_page(**options)
        await page.goto(url)
        yield page
