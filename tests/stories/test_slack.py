"""Answering from Slack, as a linked GitHub account."""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import pytest
import yaml
from outside import words
from world import gated
from yarl import URL

SLACK = "notify: {onWait: {slack: {channel: '#deploys'}}}"


@pytest.fixture
async def world(outside, world):
    return world


@asynccontextmanager
async def link_page(world, login, link=None):
    """Yields the page, and a function that submits one of its forms and returns the next page."""
    link = link or f"{world.url}/slack/link"
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        at_github = await browser.get(link)
        page = await (await browser.get(at_github.url.update_query(login=login))).text()

        async def post(to=link, **form):
            csrf = re.search(r'name="csrf" value="(\w+)"', page)[1]
            return await (await browser.post(to, data={"csrf": csrf, **form})).text()

        yield page, post


def code_on(page):
    return re.search(r"readonly>(.*?)<", page)[1]


async def code_for(world, login, link):
    async with link_page(world, login, link) as (_, post):
        return code_on(await post(confirm="yes"))


async def announced(world, outside, approval="{}", linked=("mia",)):
    """Each Slack user has the same name as the GitHub account that they link."""
    issue = await world.waiting(gated(approval), settings=SLACK)
    for login in linked:
        await outside.click(world, login, "Reject")
        code = await code_for(world, login, outside.link)
        assert f"You answer as {login}" in await outside.submit(world, login, code)
    return issue


async def test_an_approval_goes_through_its_modal_and_the_message_becomes_the_outcome(world, outside):
    issue = await announced(world, outside, "{onRequestChanges: gate}")
    assert list(outside.buttons) == ["Approve", "Request changes", "Reject"]
    assert f"/issues/{issue.number}|" in words(outside.announcement)
    assert f"{world.url}/runs/" in words(outside.announcement)

    await outside.click(world, "mia", "Approve")
    assert await outside.submit(world, "mia", "<!channel> & <http://x|go> " + "&" * 2900) is None
    await world.settle()

    [response] = issue.artifacts()[0]["responses"]
    assert (response["by"], response["via"], len(world.dispatches)) == ("mia", "slack", 1)
    assert words(outside.announcement).startswith("Approved by mia: gate\n&lt;!channel&gt; &amp; &lt;http")
    assert (outside.buttons, "Answered through Slack" in issue.card) == ({}, True)


@pytest.mark.parametrize(("button", "status"), [("Reject", "rejected"), ("Request changes", "changes-requested")])
async def test_a_reason_that_is_too_short_is_an_error_inside_the_modal(world, outside, button, status):
    issue = await announced(world, outside, "{onRequestChanges: gate}")

    await outside.click(world, "mia", button)
    assert "5 characters" in await outside.submit(world, "mia", "no")
    await outside.submit(world, "mia", "It drops a column")
    await world.settle()

    assert (issue.artifacts()[0]["status"], issue.artifacts()[0]["comment"]) == (status, "It drops a column")


async def test_an_option_takes_one_click(world, outside):
    options = ", ".join(f"{{value: v{number}, label: '{number} {'&' * 190}'}}" for number in range(19))
    issue = await announced(
        world, outside, f"{{mode: choose, options: [{options}, {{value: eu, label: Europe}}]}}", ["mia", "rita"]
    )

    await outside.click(world, "rita", "Europe")
    await world.wait(3)
    assert [(user, "write access" in text) for user, text in outside.whispers] == [("rita", True)]
    await outside.click(world, "mia", "Europe")
    await world.settle()

    assert issue.artifacts()[0]["selectedOption"] == "eu"


async def test_buttons_stay_until_the_quorum_is_met_wherever_the_answers_come_from(world, outside):
    issue = await announced(world, outside, "{count: 2, remindEvery: 1h}")

    await outside.click(world, "mia", "Approve")
    assert "1 of 2" in await outside.submit(world, "mia", "")
    await world.wait(3600)
    assert ("*1 of 2*" in words(outside.announcement), "Approve" in outside.buttons) == (True, True)
    announced_at, reminder = next(iter(outside.messages)), list(outside.messages.values())[1]
    assert (reminder["thread_ts"], reminder["text"]) == (announced_at, "Still waiting: gate")
    await issue.say("/nax approve", by="noor")

    assert (outside.announcement["text"], outside.buttons) == ("Approved by mia and noor: gate", {})


@pytest.mark.both_databases
async def test_a_code_is_for_the_slack_account_that_was_confirmed_and_links_once(world, outside):
    issue = await announced(world, outside, linked=())
    await outside.click(world, "mia", "Approve")
    link, name = outside.link, "@mia.slack (mia) in the workspace acme"
    async with link_page(world, "mia", link) as (page, post):
        assert (name in page, "readonly" in page) == (True, False)
        assert "Reload the page" in await post(confirm="yes", csrf="of an earlier sign-in")
        assert "link is incomplete" in await post(link[:-5], confirm="yes")
        code = code_on(await post(confirm="yes"))

    await outside.click(world, "eve", "Approve")
    for typed in ("mia", code):
        assert "another Slack account" in await outside.submit(world, "eve", typed)
    await outside.click(world, "mia", "Approve")
    first_modal = outside.modal
    assert "You answer as mia" in await outside.submit(world, "mia", f" {code}\n")
    outside.modals["again"] = first_modal
    assert "wrong, used or too old" in await outside.submit(world, "mia", code)

    await outside.click(world, "mia", "Approve")
    async with link_page(world, "mia") as (page, post):
        assert (name in page, "readonly" in page, name in await post()) == (True, False, False)
    assert "no longer linked" in await outside.submit(world, "mia", "")
    assert await issue.status() == "awaiting_human"


@pytest.mark.both_databases
async def test_waiting_unlinking_and_signing_out_each_void_a_code(world, outside):
    await announced(world, outside, linked=())
    await outside.click(world, "mia", "Approve")

    async with link_page(world, "mia", outside.link) as (_, post):
        for void in (lambda: world.wait(601), post, lambda: post(f"{world.url}/auth/logout")):
            code = code_on(await post(confirm="yes"))
            await void()
            assert "wrong, used or too old" in await outside.submit(world, "mia", code)
        assert "You are signed out" in await post(confirm="yes")


@pytest.mark.both_databases
async def test_a_user_who_has_lost_access_is_refused_at_the_click_and_again_on_submit(world, outside):
    issue = await announced(world, outside)
    await outside.click(world, "mia", "Approve")

    world.repo.grant("mia", "read")

    assert "write access" in await outside.submit(world, "mia", "")
    await outside.click(world, "mia", "Approve")
    assert ("write access" in words(outside.modal), "submit" in outside.modal) == (True, False)
    assert await issue.status() == "awaiting_human"


async def test_a_step_that_is_already_decided_says_who_decided(world, outside):
    issue = await announced(world, outside)
    stale_button = outside.buttons["Approve"]
    await outside.click(world, "mia", "Reject")

    await issue.say("/nax approve", by="noor")

    assert "Approved by @noor" in await outside.submit(world, "mia", "Too risky")
    await outside.click(world, "mia", stale_button)
    assert "Approved by @noor" in words(outside.modal)


async def test_forged_and_old_requests_and_borrowed_modals_count_for_nothing(world, outside):
    issue = await announced(world, outside, linked=["mia", "noor"])

    assert await outside.click(world, "mia", "Approve", secret="a guess") == 401
    assert await outside.click(world, "mia", "Approve", age=301) == 401
    assert (
        await world.http.post(
            "/slack/interactions", data=b"\xff", headers={"X-Slack-Request-Timestamp": "x", "X-Slack-Signature": "é"}
        )
    ).status == 401
    assert await outside.interact(world, {"type": "block_actions"}) == 400
    await outside.click(world, "mia", "Approve")
    assert "not yours" in await outside.submit(world, "noor", "")
    assert "not yours" in await outside.submit(world, "mia", "", private_metadata='{"ask": "x"}')

    assert await issue.status() == "awaiting_human"


async def test_slack_is_answered_in_time_while_github_hangs_and_the_answer_survives_a_crash(world, outside):
    issue = await announced(world, outside)
    github_is_back = asyncio.Event()
    world.github.before("GET", "/permission$", github_is_back.wait)
    await outside.click(world, "mia", "Approve")
    world.github.before("GET", "/permission$", github_is_back.wait)

    assert "Your answer is saved" in await outside.submit(world, "mia", "Go")
    await world.crash()
    github_is_back.set()
    await world.restart()
    await world.wait(31)  # on PostgreSQL, the dead server's lease must lapse

    assert (words(outside.modal), issue.artifacts()[0]["comment"], len(world.dispatches)) == ("Approved.", "Go", 1)


async def test_the_manifest_points_at_the_route(world):
    manifest = yaml.safe_load((Path(__file__).parents[2] / "slack-app.yml").read_text())

    response = await world.http.post(URL(manifest["settings"]["interactivity"]["request_url"]).path)

    assert response.status == 401
