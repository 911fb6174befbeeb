import os
import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright
from world import World


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def world(tmp_path):
    """On the browser's event loop."""
    async with World(tmp_path) as world:
        yield world


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, world):
    """Opens a page as someone. No page may break its policy, raise an error or ask another host for anything."""
    contexts, faults = [], []

    async def visit(login="noor", path="/", **options):
        context = await browser.new_context(base_url=world.url, **options)
        contexts.append(context)
        context.set_default_timeout(20_000)
        page = await context.new_page()
        ours = (f"{world.url}/", f"{world.github.url}/login/")
        page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(error))
        if options.get("java_script_enabled", True):
            await page.clock.install()
        await page.goto(path)
        if login:
            await page.get_by_role("link", name="Sign in with GitHub").click()
            await page.get_by_role("button", name=f"Sign in as {login}").click()
            await page.get_by_role("link", name="nax", exact=True).wait_for()
            await page.wait_for_load_state()
        return page

    yield visit
    for context in contexts:
        await context.close()
    assert faults == []
