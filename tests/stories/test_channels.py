"""Webhooks, Discord and project boards are told, and never get in a decision's way."""

import base64
import json

import pytest
from jobs import host_env, nax_app
from outside import HANG, SECRET_PATH, SLACK_TOKEN
from standardwebhooks import Webhook, WebhookVerificationError
from world import gated

from nax_app.github.users import Grant
from nax_app.sandbox import Fault

HOOK, DISCORD = "webhook: {urlEnv: NAX_NOTIFY_HOOK}", "discord: {urlEnv: NAX_NOTIFY_DISCORD}"
EVERY_CHANNEL = f"{HOOK}, {DISCORD}, slack: {{channel: '#deploys'}}"
BOARD = "github: {project: {number: 7, status: needs review}}"
SECRET = "whsec_" + base64.b64encode(b"a secret of thirty-two bytes....").decode()


@pytest.fixture
async def world(outside, world):
    return world


def always(channels):
    return f"notify: {{onWait: {{{channels}}}, onResolve: {{{channels}}}, onFailure: {{{channels}}}}}"


async def unsent(world, issue):
    headers = {"Authorization": f"Bearer {world.github.user_token('mia')}"}
    async with world.http.get(f"/api/v1/runs/{(await issue.run()).id}", headers=headers) as response:
        return (await response.json())["data"]["unsentNotifications"]


async def run_page(world, issue):
    key, _ = await world.server.services.accounts.open_session(Grant(token=world.github.user_token("mia")))
    async with world.http.get(f"/runs/{(await issue.run()).id}", headers={"Cookie": f"nax_session={key}"}) as response:
        return await response.text()


def add_board(world):
    world.installation.permissions["organization_projects"] = "write"
    return world.github.project("acme", 7, ["Todo", "Needs review", "Done"])


@pytest.mark.both_databases
async def test_a_webhook_hears_of_the_wait_reminders_escalation_the_decision_and_a_failure(world, outside, monkeypatch):
    monkeypatch.setenv("NAX_NOTIFY_WEBHOOK_SECRET", SECRET)
    issue = await world.waiting(gated("{remindEvery: 2h, escalate: {after: 3h, to: ada}}"), settings=always(HOOK))

    await world.wait(3 * 3600, steps=3)
    await issue.say("/nax approve Go")
    await world.finish("failure")

    told = [Webhook(SECRET).verify(received.raw, received.headers) for received in outside.webhook]
    assert [one["type"] for one in told] == [
        "step.waiting",
        "step.reminder",
        "step.escalated",
        "step.resolved",
        "run.failed",
    ]
    assert [received.headers["webhook-id"] for received in outside.webhook] == list(
        dict.fromkeys(one["id"] for one in told)
    )
    assert told[0]["issue"]["url"].endswith(f"/acme/shop/issues/{issue.number}")
    assert told[3]["step"]["artifact"] == issue.artifacts()[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(outside.webhook[3].raw.replace("mia", "eve"), outside.webhook[3].headers)


async def test_the_nearest_setting_wins_for_each_channel(world, outside):
    flow = "steps: [{id: gate, type: human, notify: {onWait: {webhook: {urlEnv: NAX_NOTIFY_OTHER}}}}]"

    issue = await world.waiting(flow, settings=f"notify: {{onWait: {{{HOOK}, {DISCORD}}}}}")

    assert (len(outside.webhook), len(outside.discord)) == (0, 1)
    assert "`NAX_NOTIFY_OTHER` is not set on the server" in issue.card
    assert "Approved" in await issue.say("/nax approve")


@pytest.mark.parametrize("name", ["NAX_WEBHOOK_SECRET", f"https://hooks.example/{SECRET_PATH}"])
async def test_a_flow_can_name_no_other_variable_and_no_address(world, name):
    world.add_flow(f"notify: {{onWait: {{webhook: {{urlEnv: '{name}'}}}}}}" + gated())

    reply = await world.issue().say("/nax run deploy")

    assert "flow.yml:1: This must name a variable on the server that starts with `NAX_NOTIFY_`" in reply
    assert SECRET_PATH not in reply


async def test_discord_gets_an_embed_that_fits_and_can_ping_nobody(world, outside):
    issue = await world.waiting(gated(), settings=always(DISCORD))

    await issue.say("/nax approve @everyone <@1> [x](http://x) " + "😀*" * 5000)

    waiting, resolved = outside.discord
    assert (resolved.body["allowed_mentions"], resolved.query, "content" in resolved.body) == (
        {"parse": []},
        {"wait": "true"},
        False,
    )
    assert resolved.body["embeds"][0]["description"].startswith(r"\@everyone \<\@1\> \[x\](http://x)")
    assert waiting.body["embeds"][0]["title"] == "Waiting for human: gate"


@pytest.mark.parametrize("channel", ["webhook", "discord", "slack"])
@pytest.mark.both_databases
async def test_a_channel_that_is_down_or_limited_is_tried_again_and_shown_on_the_runs_page(world, outside, channel):
    outside.faults[channel] += [503, 500, (429, 300)]
    issue = await world.waiting(gated(), settings=always(EVERY_CHANNEL))
    await issue.say("/nax approve")
    assert len(world.dispatches) == 1

    await world.wait(20, steps=4)
    await world.restart()
    await world.wait(280)
    [stuck] = await unsent(world, issue)
    assert (stuck["channel"], stuck["tries"], stuck["nextTryAt"] is None) == (channel, 3, False)
    page = await run_page(world, issue)
    assert (f"<strong>{channel.capitalize()}</strong>" in page, "Next try" in page) == (True, True)
    await world.wait(20)

    assert await unsent(world, issue) == []
    assert [received.body["type"] for received in outside.webhook] == ["step.waiting", "step.resolved"]
    assert (len(outside.discord), len(outside.messages)) == (2, 2)
    seen = json.dumps([world.log, stuck, [comment.body for comment in issue.comments]], default=str)
    assert (SECRET_PATH in seen, SLACK_TOKEN in seen, outside.url in seen) == (False, False, False)


@pytest.mark.parametrize(
    ("channel", "faults", "cause"),
    [
        ("discord", [404], "HTTP 404"),
        ("slack", ["not_in_channel"], "Invite the Slack app"),
        ("webhook", [503] * 3, "HTTP 503"),
    ],
)
async def test_a_channel_is_given_up_when_it_refuses_or_after_a_day(world, outside, channel, faults, cause):
    outside.faults[channel] += faults
    issue = await world.waiting(gated(), settings=always(EVERY_CHANNEL))

    await world.wait(26 * 3600, steps=2)

    [stuck] = await unsent(world, issue)
    assert (cause in stuck["error"], stuck["tries"], stuck["nextTryAt"]) == (True, len(faults), None)


async def test_a_channel_that_hangs_does_not_delay_a_decision(world, outside):
    issue = await world.waiting(gated(), settings=f"notify: {{onResolve: {{{HOOK}}}}}")
    outside.faults["webhook"].append(HANG)
    hung_at_dispatch = []

    async def dispatched():
        await outside.hanging.wait()
        hung_at_dispatch.append(not outside.released.is_set())
        outside.released.set()

    world.github.after("POST", "/dispatches$", dispatched)
    await issue.say("/nax approve")

    assert (hung_at_dispatch, (await unsent(world, issue))[0]["error"]) == ([True], "It answered HTTP 504.")


async def test_with_hitl_off_nothing_is_sent(world, outside):
    board = add_board(world)
    flow = gated("{timeout: 1h, onTimeout: continue, remindEvery: 10m}")
    await world.waiting(flow, settings="hitl: {enabled: false}\n" + always(f"{EVERY_CHANNEL}, {BOARD}"))

    await world.wait(3700, steps=4)
    await world.finish("failure")

    assert (outside.webhook, outside.discord, outside.messages, board.items) == ([], [], {}, {})


async def test_people_are_mentioned_on_a_decision_and_assigned_to_a_failure(world):
    notify = """
        notify:
          onResolve: {github: {mention: [ada]}}
          onFailure: {github: {mention: [max], assign: [omar], labels: [ops]}}
    """
    issue = await world.waiting(gated(), settings=notify)

    await issue.say("/nax approve")
    await world.finish("failure")
    assert [notice.split(" [")[0].split(" **")[0] for notice in issue.notices] == ["@ada", "@mia @max"]
    assert (issue.labels, issue.assignees) == ({"nax:failed", "ops"}, {"omar"})
    await issue.say("/nax retry")

    assert (issue.labels, issue.assignees) == (set(), set())


@pytest.mark.parametrize(
    ("before", "on_resolve", "moved_by_hand", "after"),
    [
        ("Todo", "github: {project: {number: 7, status: Done}}", None, "Done"),
        ("Todo", "", None, "Todo"),
        (None, "", None, None),
        ("Todo", "", "Done", "Done"),
    ],
)
async def test_the_board_shows_the_wait_and_moves_on_afterwards(world, before, on_resolve, moved_by_hand, after):
    board, issue = add_board(world), world.issue()
    if before:
        board.items[issue.id] = before

    await world.waiting(gated(), settings=f"notify: {{onWait: {{{BOARD}}}, onResolve: {{{on_resolve}}}}}", on=issue)
    assert board.items == {issue.id: "Needs review"}
    board.items[issue.id] = moved_by_hand or "Needs review"
    await issue.say("/nax approve")

    assert board.items == {issue.id: after}


@pytest.mark.both_databases
async def test_a_board_keeps_the_earlier_status_through_a_lost_answer(world):
    board, issue = add_board(world), world.issue()
    board.items[issue.id] = "Todo"

    def spoil_the_move():
        if any("addProjectV2ItemById" in str(request.body) for request in world.github.requests):
            world.github.fail("POST", "/graphql$", Fault.ERROR_AFTER, times=None)  # the commit may come in between
        else:
            world.github.before("POST", "/graphql$", spoil_the_move)

    world.github.before("POST", "/graphql$", spoil_the_move)
    await world.waiting(gated(), settings=f"notify: {{onWait: {{{BOARD}}}}}", on=issue)
    assert "502" in (await unsent(world, issue))[0]["error"]
    assert board.items == {issue.id: "Needs review"}
    world.github.heal()
    await world.wait(10)
    await issue.say("/nax approve")

    assert board.items == {issue.id: "Todo"}


async def test_a_board_without_the_permission_or_the_status_is_explained(world):
    issue = await world.waiting(gated(), settings=always("github: {project: {number: 7, status: Dnoe}}"))
    assert "optional organization permission Projects" in issue.card

    add_board(world)
    await issue.say("/nax approve")

    assert len(world.dispatches) == 1
    assert "has no status `Dnoe`. Did you mean `Done`?" in (await unsent(world, issue))[-1]["error"]


async def test_notify_test_sends_a_sample_to_each_channel(world, outside):
    board = add_board(world)
    world.add_flow(
        f"notify: {{onFailure: {{{DISCORD}}}}}" + gated(), settings=always(f"{HOOK}, {BOARD}, slack: {{channel: ops}}")
    )
    outside.faults["discord"].append(404)

    status, said = await nax_app(world, "notify", "test", "acme/shop", env=host_env(world))

    assert status == 1
    for line in (
        "project 7 (needs review): found",
        "webhook NAX_NOTIFY_HOOK: sent",
        "slack ops: sent",
        "discord NAX_NOTIFY_DISCORD: FAILED",
    ):
        assert line in said
    assert (outside.webhook[0].body["type"], outside.announcement["channel"], board.items) == ("test", "ops", {})


async def test_a_folder_is_tested_and_run_with_the_webhook_and_discord_channels(world, outside):
    flow = world.folder / ".github/nax-flows/review/flow.yml"
    flow.parent.mkdir(parents=True)
    flow.write_text(always(f"{HOOK}, {DISCORD}") + "\nsteps: [{id: gate, type: human}]")

    for command in (["notify", "test"], ["run", "review"], ["resume", "--reply", "approve"]):
        assert (await nax_app(world, *command))[0] == 0

    assert [received.body["type"] for received in outside.webhook] == ["test", "step.waiting", "step.resolved"]
    assert len(outside.discord) == 3
