"""The reasons, colours, labels and times that the pages show, in Chromium."""

import re

import pytest
from jobs import result
from playwright.async_api import expect
from rest import Caller
from test_inbox_pages import agent_reports, open_step, press
from world import gated

pytestmark = pytest.mark.asyncio(loop_scope="module")

PHONE = {"width": 375, "height": 800}
BRANCHES = """
steps:
  - id: pick
    type: human
    approval:
      mode: choose
      options: [{value: a, label: Canary first, next: canary}, {value: b, label: Everywhere, next: all}]
  - {id: canary, type: workflow, workflow: deploy.yml, next: tell, onFailure: undo}
  - {id: all, type: workflow, workflow: deploy.yml, next: tell}
  - {id: undo, type: workflow, workflow: deploy.yml, next: stop}
  - {id: tell, type: workflow, workflow: deploy.yml}
"""


async def test_each_person_is_given_their_own_reason(world, visit):
    thread = await world.waiting(gated("{approvers: [mia, noor, max, ada], count: 2, preventSelfApproval: true}"))
    await thread.say("/nax delegate @omar", by="noor")
    await thread.say("/nax approve", by="max")
    run = await thread.run()
    reasons = {"mia": "forbids self-approval", "max": "already counted", "rita": "Only `mia`, `noor`"}
    for login, reason in reasons.items():
        assert reason in (await Caller(world, login).step(f"{run.id}.1"))["whyNotActionable"]
    assert (await Caller(world, "omar").step(f"{run.id}.1"))["whyNotActionable"] is None

    page = await visit("noor", f"/runs/{run.id}")
    await expect(page.get_by_text("You delegated this step to omar, who now answers for you.")).to_be_visible()
    await expect(page.locator(".delegation")).to_have_text("noor delegated to omar")


async def test_the_confirmation_names_the_repository_and_is_green_only_for_a_pass(world, visit):
    page = await visit()
    for number, (button, tone) in enumerate([("Approve", "good"), ("Reject", "bad"), ("Stop it", "")], start=1):
        await world.waiting()
        await open_step(page)
        await page.get_by_label("Note").fill("For a reason")
        await page.get_by_text("Stop the run…").click()
        await press(page, button)
        await expect(page.locator(".notices .notice")).to_contain_text(f"Ship it? on acme/shop#{number}:")
        await expect(page.locator(".notices .notice")).to_have_class(f"notice {tone}")


async def test_the_timeline_shows_labels_dates_and_only_steps_that_can_come(world, visit):
    thread = await world.waiting(BRANCHES)
    run = await thread.run()
    page = await visit(path=f"/runs/{run.id}")
    maybe, surely = "A workflow, only if the run goes that way", "A workflow, still to come"
    steps = [f"canary {maybe}", f"all {maybe}", f"undo {maybe}", f"tell {surely}"]
    await expect(page.locator(".upcoming")).to_have_text(steps)

    await page.get_by_label("Everywhere").check()
    await press(page, "Confirm choice")
    await expect(page.locator(".upcoming")).to_have_text([f"tell {surely}"])
    await expect(page.locator(".headline")).to_have_text("Everywhere chosen by @noor")
    await expect(page.locator(".responses")).to_contain_text("noor chose Everywhere")
    await expect(page.locator("time").first).to_have_text(f"just now ({run.origin.at:%Y-%m-%d %H:%M} UTC)")


async def test_a_wide_table_scrolls_on_a_phone_and_its_words_stay_whole(world, visit):
    row = "|production|replacement|eu-central|unavailable|irreversible|\n"
    thread = await agent_reports(world, result("planner", f"{row}{'|-' * 5}|\n{row}"))
    page = await visit(path=f"/runs/{(await thread.run()).id}", viewport=PHONE)
    assert (await page.locator("td:visible").first.bounding_box())["height"] < 60
    assert await page.locator(".table:visible").evaluate("table => table.scrollWidth > table.clientWidth")
    assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


async def test_a_wrong_address_is_a_page_only_for_a_person(world, visit):
    page = await visit(None)
    wrong = {"/aprovals": 404, "/runs/a/b": 404, "/webhook": 405, "/api/v1/human-steps": 401}
    for path, status in wrong.items():
        assert (await page.goto(path)).status == status
        await expect(page.get_by_role("link", name="Go to your inbox")).to_be_visible()
        await expect(page.locator("main")).not_to_contain_text(re.compile("<code>|`"))
    for headers in ({}, {"Accept": "text/html, */*", "Authorization": "Bearer x"}):
        async with world.http.get("/api/v1/none", headers=headers) as response:
            assert (response.status, response.content_type) == (404, "text/plain")
        async with world.http.get("/api/v1/human-steps", headers=headers) as response:
            assert (response.status, response.content_type) == (401, "application/json")
