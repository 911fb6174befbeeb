"""Finding a run in Chromium."""

import pytest
from playwright.async_api import expect

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_an_ended_run_is_found_without_javascript(world, visit):
    ended, _ = await world.waiting(), await world.waiting()
    await ended.say("/nax stop")
    page = await visit(java_script_enabled=False)

    await page.get_by_role("link", name="Runs", exact=True).click()
    await expect(page.get_by_role("article")).to_have_count(2)
    await page.get_by_text("Filters", exact=True).click()
    await page.get_by_label("Run's status").select_option("Stopped")
    await page.get_by_role("button", name="Apply filters").click()
    await expect(page.get_by_role("article")).to_have_count(1)
    await page.get_by_role("link", name="Deploy").click()

    await expect(page).to_have_url(f"{world.url}/runs/{(await ended.run()).id}")


async def test_a_search_that_is_being_typed_outlasts_a_refresh(world, visit):
    await world.waiting()
    page = await visit(path="/approvals?tab=all")
    await page.get_by_label("Search", exact=True).fill("#2")
    await world.waiting()

    await page.clock.run_for(10_000)
    await expect(page.locator(".step")).to_have_count(2)
    await page.keyboard.press("Enter")

    await expect(page.locator(".step .reference")).to_have_text(["acme/shop#2"])
    await expect(page).to_have_url(f"{world.url}/approvals?tab=all&q=%232")
    await page.get_by_role("link", name="Clear", exact=True).click()
    await expect(page.get_by_label("Search", exact=True)).to_have_value("")
