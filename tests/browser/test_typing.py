"""Typing outlasts the page, a double click counts once, and a page shows nothing that its reader may no longer see."""

import asyncio

import pytest
from playwright.async_api import expect
from test_inbox_pages import FORM, open_step, press, ten_seconds_pass
from world import gated

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def opened(page, thread):
    step = page.locator(".step", has_text=f"acme/shop#{(await thread.run()).origin.issue}")
    await step.get_by_text("Respond", exact=True).click()
    return step


async def sent_twice(page, button):
    """Returns the statuses with which the server takes the same form twice at once, and once more afterwards."""
    body = await page.get_by_role("button", name=button, exact=True).evaluate(
        "button => new URLSearchParams(new FormData(button.form, button)).toString()"
    )

    async def send():
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        return (await page.request.post(page.url, data=body, headers=headers, max_redirects=0)).status

    return {*await asyncio.gather(send(), send()), await send()}


async def test_typing_outlasts_another_answer_back_and_being_offline(world, visit):
    first, second = await world.waiting(), await world.waiting(gated(FORM))
    page = await visit()
    form = await opened(page, second)
    await form.get_by_label("version").fill("2.0")
    await form.get_by_label("window").select_option("later")
    for label in ("No", "asia"):
        await form.get_by_label(label, exact=True).check()
    await (await opened(page, first)).get_by_label("Note").fill("Go ahead")
    await press(page, "Approve")
    await expect(page.locator("#done")).to_be_focused()
    await expect(form.get_by_label("version")).to_be_visible()
    await expect(page.get_by_label("You typed this")).to_have_count(0)

    await page.get_by_role("link", name="Answered").click()
    await page.wait_for_url("**tab=answered*")
    await page.go_back()
    await expect(form.get_by_label("version")).to_have_value("2.0")

    await page.context.set_offline(True)
    await page.get_by_role("button", name="Submit").click()
    await expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
    await page.context.set_offline(False)
    await press(page, "Submit")
    await world.settle()
    values = second.artifacts()[0]["values"]
    assert [values[key] for key in ("version", "window", "announce", "regions")] == ["2.0", "later", False, ["asia"]]


async def test_a_touched_checklist_shows_others_ticks_and_its_note_outlasts_the_step(world, visit):
    thread = await world.waiting(gated("{mode: checklist, required: [Tested, Documented, Announced]}"))
    page = await visit()
    await open_step(page)
    await page.get_by_label("Tested").check()
    await page.get_by_label("Note").fill("Half a thought")
    await thread.say("/nax check 2", by="omar")
    await ten_seconds_pass(page)
    await expect(page.get_by_label("Documented")).to_be_disabled()
    assert [await box.is_checked() for box in await page.locator(".answer [name=value]").all()] == [True, True, False]

    await thread.say("/nax stop")
    await page.reload()
    await expect(page.get_by_label("You typed this")).to_have_value("Half a thought")
    await page.get_by_role("button", name="Discard it").click()
    await page.reload()
    await expect(page.get_by_label("You typed this")).to_have_count(0)


async def test_a_stale_tab_gets_back_the_note_that_was_not_saved(world, visit):
    thread = await world.waiting(gated("{count: 2}"))
    page = await visit(java_script_enabled=False)
    await open_step(page)
    await thread.say("/nax approve Fine", by="noor")
    await page.get_by_label("Note").fill("But watch the queue")
    assert await press(page, "Approve") == 409
    await expect(page.get_by_role("alert")).to_contain_text("this note was not added")
    await expect(page.get_by_label("What you typed")).to_have_value("But watch the queue")

    await page.goto(f"/runs/{(await thread.run()).id}")
    await page.get_by_text("Stop this run…").click()
    await page.get_by_label("Reason").fill("Wrong week")
    await thread.say("/nax stop", by="noor")
    assert await press(page, "Stop the run") == 409
    await expect(page.get_by_label("What you typed")).to_have_value("Wrong week")


async def test_a_double_click_on_any_answer_counts_once(world, visit):
    page = await visit()
    for approval, choice, button in [
        ("{}", None, "Approve"),
        ("{count: 2}", None, "Approve"),
        ("{}", None, "Reject"),
        ("{mode: review}", None, "Submit review"),
        ("{mode: choose, options: [red, green]}", "green", "Confirm choice"),
        ("{mode: checklist, required: [Tested]}", "Tested", "Approve"),
    ]:
        thread = await world.waiting(gated(approval))
        await open_step(page)
        await page.locator(".answer textarea").fill("My reasons\nin two lines ")
        if choice:
            await page.get_by_label(choice, exact=True).check()
        assert await sent_twice(page, button) == {303}, (approval, button)
        assert len([one for one in (await thread.run()).asks[0].responses if one.action != "check"]) == 1


async def test_a_double_click_on_retry_or_stop_counts_once(world, visit):
    thread = await world.waiting()
    await thread.say("/nax approve")
    await world.finish("failure")
    page = await visit(path=f"/runs/{(await thread.run()).id}")
    assert await sent_twice(page, "Retry") == {303}
    await world.settle()
    assert len(world.dispatches) == 2

    await page.get_by_text("Stop this run…").click()
    await page.get_by_label("Reason").fill("Wrong week")
    assert await sent_twice(page, "Stop the run") == {303}
    await page.get_by_role("button", name="Stop the run").dblclick()
    await expect(page.locator("#run-status")).to_have_text("Stopped")
    await expect(page.locator("main")).to_be_focused()
    await expect(page.locator("[role=alert], [data-draft]")).to_have_count(0)


async def test_a_double_click_on_save_ticks_is_recorded_once(world, visit):
    thread = await world.waiting(gated("{mode: checklist, required: [Tested, Documented]}"))
    page = await visit()
    await open_step(page)
    await page.get_by_label("Tested").check()
    for note in ("", "On staging"):
        await page.get_by_label("Note").fill(note)
        assert await sent_twice(page, "Save ticks") == {303}
    assert [one.comment for one in (await thread.run()).asks[0].responses] == [None, "On staging"]


async def test_a_second_click_on_retry_is_no_error_when_the_run_fails_at_once(world, visit):
    thread = await world.waiting()
    await thread.say("/nax approve")
    await world.finish("failure")
    page = await visit(path=f"/runs/{(await thread.run()).id}", java_script_enabled=False)
    assert await sent_twice(page, "Retry") == {303}
    await world.settle()
    await world.finish("failure")
    assert await thread.status() == "failed"
    assert await sent_twice(page, "Retry") == {303}
    await world.wait(60)
    assert await sent_twice(page, "Retry") == {409}
    assert len(world.dispatches) == 2


async def test_a_double_click_on_override_counts_once(world, visit):
    rules = "environments: {production: {freezes: [{from: 2000-01-01, to: 2999-01-01}], override: [noor]}}"
    flow = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
    thread = await world.waiting(flow, settings=rules)
    await thread.say("/nax approve")
    page = await visit(path=f"/runs/{(await thread.run()).id}")
    await page.get_by_label("Why it cannot wait").fill("Checkout is down")
    assert await sent_twice(page, "Override and deploy now") == {303}
    await world.settle()
    assert len(world.dispatches) == 1


@pytest.mark.parametrize("on_the_runs_page", [False, True])
async def test_a_page_drops_all_but_the_typing_when_access_is_lost(world, visit, on_the_runs_page):
    thread = await world.waiting(gated("{mode: checklist, required: [Tested, Documented]}"))
    page = await visit(path=f"/runs/{(await thread.run()).id}" if on_the_runs_page else "/")
    if not on_the_runs_page:
        await open_step(page)
    await page.get_by_label("Tested").check()
    await press(page, "Save ticks")
    if not on_the_runs_page:
        await opened(page, thread)
    await page.get_by_label("Note").fill("Half a thought")

    title = await page.inner_text("#done a")
    world.repo.grant("noor", "none")
    world.github.clock.advance(61)
    await ten_seconds_pass(page)
    await expect(page.get_by_label("You typed this")).to_have_value("Half a thought")
    for content in ("acme/shop", "Documented", title):
        assert content not in await page.content()

    world.repo.grant("noor", "write")
    world.github.clock.advance(61)
    await ten_seconds_pass(page)
    await expect(page.get_by_label("Note")).to_have_value("Half a thought")
    await expect(page.get_by_label("You typed this")).to_have_count(0)
