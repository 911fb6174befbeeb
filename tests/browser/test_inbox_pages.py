"""The inbox as people use it, in Chromium."""

import json

import pytest
from jobs import ECHO, add_agent_flow, call, result
from playwright.async_api import expect
from world import gated

from nax_app.web.inbox import listing

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=20_000)

SCRIPT = "<script>document.title='owned'</script><img src=x>"
PLANNED = """
steps:
  - {id: plan, agents: [planner], prompt: task.md}
  - {id: gate, type: human, input: [{step: plan, results: all}], approval: {onRequestChanges: plan}}
"""
FORM = """{mode: input, fields: [
    {key: version, required: true}, {key: percent, type: number}, {key: announce, type: boolean, default: "true"},
    {key: window, type: select, options: [now, later]}, {key: regions, type: multiselect, options: [eu, us, asia]}]}"""


async def press(page, name):
    """Returns the status with which the server took the form."""
    async with page.expect_navigation(), page.expect_response(lambda got: got.request.method == "POST") as posted:
        await page.get_by_role("button", name=name, exact=True).click()
    return (await posted.value).status


async def open_step(page):
    await page.goto("/approvals")
    await page.get_by_text("Respond", exact=True).click()


async def ten_seconds_pass(page):
    await page.clock.run_for(10_000)


async def agent_reports(world, report, flow=PLANNED):
    add_agent_flow(world, flow, {"planner": ECHO})
    thread = await world.waiting()
    await call(world, world.dispatches[-1], "claim")
    assert (await call(world, world.dispatches[-1], "report", report))[0] == 200
    return thread


async def artifact_of(world, thread):
    await world.settle()
    return thread.artifacts()[-1]


async def test_sign_in_approve_and_sign_out_without_javascript(world, visit):
    thread = await world.waiting(gated("{count: 2}"))
    page = await visit(java_script_enabled=False)
    assert await page.title() == "(1) Inbox · nax"

    await open_step(page)
    await page.get_by_label("Note").fill("Go ahead")
    await press(page, "Approve")
    assert "Your approval is counted: 1 of 2" in await page.inner_text(".notices")
    assert "Nothing is waiting on you" in await page.inner_text("main")
    await page.get_by_role("link", name="Answered").click()
    await expect(page.locator(".quorum")).to_have_text("1 of 2 approvals")
    await thread.say("/nax approve", by="omar")
    assert thread.artifacts()[0]["comment"] == "noor: Go ahead"

    await press(page, "Sign out")
    await expect(page.get_by_role("link", name="Sign in with GitHub")).to_be_visible()


async def test_decisions_a_review_and_a_checklist(world, visit):
    page = await visit()
    thread = await world.waiting(gated("{mode: choose, options: [red, {value: green, label: Go green}]}"))
    await open_step(page)
    assert await press(page, "Confirm choice") == 400
    await page.get_by_label("Go green").check()
    await press(page, "Confirm choice")
    assert (await artifact_of(world, thread))["selectedOption"] == "green"

    thread = await world.waiting(gated("{mode: choose, multiple: true, options: [red, green, blue]}"))
    await open_step(page)
    for option in ("red", "blue"):
        await page.get_by_label(option, exact=True).check()
    await press(page, "Confirm choice")
    assert (await artifact_of(world, thread))["selectedOption"] == "red,blue"

    thread = await world.waiting(gated("{mode: review}"))
    await open_step(page)
    await page.get_by_label("Your review").fill("Fine.\nShip it.")
    await press(page, "Submit review")
    assert (await artifact_of(world, thread))["comment"] == "Fine.\nShip it."

    thread = await world.waiting(gated("{mode: checklist, required: [Tested, Documented, Announced]}"))
    await open_step(page)
    await page.get_by_label("Tested").check()
    await press(page, "Save ticks")
    await open_step(page)
    await expect(page.get_by_label("Tested")).to_be_disabled()
    await page.get_by_label("Documented").check()
    assert await press(page, "Approve") == 400
    await expect(page.get_by_role("alert")).to_contain_text("Tick every item")
    await page.get_by_label("Announced").check()
    await press(page, "Approve")
    assert (await artifact_of(world, thread))["status"] == "approved"


async def test_a_form_shows_errors_at_their_fields_and_keeps_what_was_typed(world, visit):
    thread = await world.waiting(gated(FORM))
    page = await visit()
    await open_step(page)
    await expect(page.get_by_label("Yes")).to_be_checked()
    await page.get_by_label("percent").fill("ten")
    await page.get_by_label("window").select_option("later")
    for label in ("No", "eu", "asia"):
        await page.get_by_label(label, exact=True).check()

    assert await press(page, "Submit") == 400
    await expect(page.get_by_label("version")).to_have_accessible_description("It is required.")
    await expect(page.get_by_label("percent")).to_have_attribute("aria-invalid", "true")
    await world.waiting()
    await ten_seconds_pass(page)
    await expect(page).to_have_title("(2) Inbox · nax")
    form = page.locator("[data-edited]")
    await expect(form.get_by_label("percent")).to_have_value("ten")

    await form.get_by_label("version").fill("2.0")
    await form.get_by_label("percent").fill("12.50")
    await press(page, "Submit")
    values = {"version": "2.0", "percent": 12.5, "announce": False, "window": "later", "regions": ["eu", "asia"]}
    assert (await artifact_of(world, thread))["values"] == values
    assert (await artifact_of(world, thread))["digits"] == {"percent": "12.50"}
    await page.goto("/approvals?tab=answered")
    await expect(page.locator(".responses")).to_contain_text("12.50")


async def test_an_agents_question(world, visit):
    asked = {"question": "Which database?", "options": ["sqlite", "postgres"]}
    thread = await agent_reports(world, {"turns": [{"agent": "planner", "status": "needs_human", "ask": asked}]})
    page = await visit()
    await open_step(page)
    await expect(page.get_by_text("Which database?")).to_be_visible()
    await page.get_by_label("postgres").check()
    await page.get_by_label("Your answer").fill("Version 16")
    await press(page, "Send answer")
    assert (await artifact_of(world, thread))["comment"] == "postgres\n\nVersion 16"


async def test_a_long_text_is_answered_only_where_all_of_it_shows(world, visit):
    thread = await agent_reports(world, result("planner", "Harmless. " * 300 + "Then drop the database."))
    page = await visit()
    await open_step(page)
    await expect(page.get_by_text("This is only the start")).to_be_visible()
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    await page.get_by_role("link", name="Read all of it, then answer").click()
    await expect(page.get_by_text("Then drop the database.").last).to_be_visible()
    assert await press(page, "Request changes") == 400
    await expect(page.get_by_label("Note")).to_have_accessible_description("Say why, in 5 characters or more.")
    await page.get_by_label("Note").fill("Keep the database")
    await press(page, "Request changes")
    assert (await artifact_of(world, thread))["status"] == "changes-requested"


async def test_markup_from_anyone_stays_text(world, visit):
    gate = {"id": "gate", "type": "human", "title": SCRIPT, "input": [{"step": "plan", "results": "all"}]}
    gate["approval"] = {"mode": "choose", "options": [{"value": "a", "label": SCRIPT}, "b"]}
    flow = json.dumps({"steps": [{"id": "plan", "agents": ["planner"], "prompt": "task.md"}, gate]})
    output = f"{SCRIPT}\n\n![x]({world.github.url}/x.png) [y](javascript:alert(1))\n\n|a|\n|-:|\n|b|"
    await agent_reports(world, result("planner", output), flow)
    page = await visit()
    await open_step(page)
    for place in (".step h2", ".choices", ".prose"):
        await expect(page.locator(place)).to_contain_text(SCRIPT)

    await page.get_by_role("link", name="The whole run").click()
    await page.get_by_label(SCRIPT).check()
    await page.get_by_label("Note").fill(f"</textarea>{SCRIPT}")
    await press(page, "Confirm choice")
    await expect(page.locator(".note")).to_have_text(f"</textarea>{SCRIPT}")
    await expect(page.locator("body script, main img, [href^=javascript]")).to_have_count(0)


async def test_typing_survives_a_refresh_and_someone_elses_decision(world, visit):
    thread = await world.waiting()
    page = await visit()
    await open_step(page)
    await page.get_by_label("Note").fill("Half a")
    note = page.locator("[data-edited] textarea")

    world.github.clock.advance(5)
    other = await world.waiting()
    await ten_seconds_pass(page)
    await expect(page.locator(".reference")).to_have_text(["acme/shop#2", "acme/shop#1"])
    await page.keyboard.type(" thought")
    await expect(note).to_have_value("Half a thought")

    for decided in (thread, other):
        await decided.say("/nax approve", by="omar")
    await ten_seconds_pass(page)
    await expect(page.locator(".headline")).to_have_text(["Approved by @omar"])
    await expect(page.get_by_role("alert")).to_contain_text("This changed while you were answering")
    await expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    await expect(note).to_be_focused()
    await expect(page).to_have_title("Inbox · nax")

    await page.context.clear_cookies()
    await ten_seconds_pass(page)
    await expect(page.get_by_text("You are signed out")).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text("acme/shop")
    await expect(page.get_by_label("You typed this")).to_have_value("Half a thought")


async def test_a_forged_form_is_refused_and_a_stale_one_says_who_decided(world, visit):
    thread = await world.waiting()
    page = await visit(java_script_enabled=False)
    await open_step(page)
    forged = {"step": await page.locator("[name=step]").input_value(), "action": "approve", "csrf": "guessed"}
    assert (await page.request.post("/approvals", form=forged)).status == 403
    assert await thread.status() == "awaiting_human"

    await thread.say("/nax approve", by="omar")
    await page.get_by_label("Note").fill("Not this week")
    assert await press(page, "Reject") == 409
    await expect(page.get_by_role("alert")).to_contain_text("Approved by @omar")
    await expect(page.get_by_label("What you typed")).to_have_value("Not this week")


async def test_a_freeze_is_overridden_on_the_runs_page(world, visit):
    rules = "environments: {production: {freezes: [{from: 2000-01-01, to: 2999-01-01}], override: [noor]}}"
    flow = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
    thread = await world.waiting(flow, settings=rules)
    await thread.say("/nax approve")
    other = await visit("omar", f"/runs/{(await thread.run()).id}")
    await expect(other.get_by_text("is frozen")).to_be_visible()
    await expect(other.locator("#override-form")).to_have_count(0)
    page = await visit("noor", f"/runs/{(await thread.run()).id}")
    await page.get_by_label("Why it cannot wait").fill("Checkout is down")
    await press(page, "Override and deploy now")
    await expect(page.locator("#override-form")).to_have_count(0)
    await world.settle()
    assert len(world.dispatches) == 1


async def test_a_failed_run_is_retried_and_stopped_by_those_who_may(world, visit):
    thread = await world.waiting()
    await thread.say("/nax approve")
    await world.finish("failure")
    path = f"/runs/{(await thread.run()).id}"
    page = await visit(path=path)
    await expect(page.locator(".timeline h2")).to_have_text(["Ship it?", "ship"])
    reader = await visit("rita", path)
    await expect(reader.locator("main button")).to_have_count(0)

    await press(page, "Retry")
    await expect(page.locator("#run-status")).to_have_text("Running")
    await page.get_by_text("Stop this run…").click()
    await press(page, "Stop the run")
    await expect(page.locator("#run-status")).to_have_text("Stopped")

    world.github.user("zoe")
    stranger = await visit("zoe")
    assert (await stranger.goto(path)).status == 404


async def test_the_page_of_a_pruned_run_links_to_its_record(world, visit):
    thread = await world.waiting()
    await thread.say("/nax stop")
    run = await thread.run()
    await world.restart(retention_days=1)
    await world.wait(2 * 24 * 3600)

    page = await visit(path=f"/runs/{run.id}")

    address = await page.get_by_role("link", name="Open the record on GitHub").get_attribute("href")
    assert address.endswith(f"/acme/shop/tree/nax/workflows/.nax/workflows/{run.id}")


async def test_filter_order_and_pages(world, visit, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    for approval in ("{}", "{timeout: 1h}", "{timeout: 9h}"):
        await world.waiting(gated(approval))
    await world.wait(7200)
    page = await visit()
    for link, numbers in [("Next", [1]), ("Oldest", [1, 2]), ("Due first", [2, 3]), ("Overdue only", [2])]:
        await page.get_by_role("link", name=link, exact=True).click()
        await expect(page.locator(".reference")).to_have_text([f"acme/shop#{number}" for number in numbers])
    assert (await page.goto("/approvals?page=none")).status == 400


async def test_trouble_is_explained(world, visit):
    page = await visit()
    world.github.fail("GET", "/user", times=None)
    world.github.clock.advance(60)
    await ten_seconds_pass(page)
    await expect(page.get_by_text("may be out of date")).to_be_visible()
    assert (await page.reload()).status == 503
    await expect(page.get_by_role("heading")).to_have_text("GitHub is not answering")

    world.github.heal()
    await world.restart(client_id=None, client_secret=None)
    await page.reload()
    await expect(page.get_by_role("heading")).to_have_text("Sign-in is off")
