"""One card follows a run to its end, and a new comment is for what a person must notice."""

import asyncio

import pytest
from world import DEPLOY_WORKFLOW, gated

TWO_GATES = """
steps:
  - {id: first, type: human}
  - {id: extra, type: workflow, workflow: deploy.yml, if: "${steps.first.comment} == more"}
  - {id: second, type: human, approval: {count: 2}}
  - {id: ship, type: workflow, workflow: deploy.yml}
"""


def steps(card):
    return [line[2:] for line in card.splitlines() if line.startswith(("- ✅", "- ⏳", "- ▫️", "- ❌", "- ⏭️", "- ⏹️"))]


async def whole_run(world, answer):
    issue = await world.waiting()
    await (issue.label(answer, by="noor") if answer.startswith("nax:") else issue.say(answer, by="noor"))
    await world.finish()
    assert await issue.status() == "completed"
    return issue


# A label has to be taken off again, and only a second listing shows that no comment came before it.
@pytest.mark.parametrize(("answer", "most_requests"), [("/nax approve", 18), ("nax:approve", 19)])
async def test_a_run_with_one_gate_keeps_to_its_budget(world, answer, most_requests):
    world.add_flow(gated(), settings="hitl: {enabled: true}")
    await whole_run(world, answer)  # the first one creates the state branch
    world.repo.push({"app.py": "print(2)\n", ".github/CODEOWNERS": "* @mia\n"})
    await world.settle()
    before = len(world.github.requests)

    issue = await whole_run(world, answer)

    made = world.github.requests[before:]
    assert len(made) <= most_requests
    assert sum(request.creates_content for request in made) <= 4
    assert [comment for comment in issue.comments if comment.user.login == world.app.bot.login] == issue.cards
    assert len(issue.cards) == 1
    assert "**deploy** is complete." in issue.card


async def test_a_start_sees_each_change_to_files_that_were_read_before(world):
    await world.waiting(gated())

    assert "admin access" in (await world.waiting(gated("{permission: admin}"))).card
    world.repo.push({".github/workflows/deploy.yml": DEPLOY_WORKFLOW.replace("sha: {}, ", "")})
    assert "`sha`" in await world.issue().say("/nax run deploy")
    world.repo.push({".github/nax.yml": "nonsense: true"})
    assert "nonsense" in await world.issue().say("/nax run deploy")


async def test_the_latest_card_shows_the_steps_and_a_failure_gets_a_comment(world):
    issue = await world.waiting(TWO_GATES)
    page = f"]({world.url}/runs/{(await issue.run()).id})"
    assert steps(issue.card) == ["⏳ first: waiting", "▫️ extra: may follow", "▫️ second: to come", "▫️ ship: to come"]

    await issue.say("/nax approve")
    assert steps(issue.cards[0].body) == []
    assert steps(issue.card) == ["✅ first: done", "⏭️ extra: skipped", "⏳ second: waiting", "▫️ ship: to come"]

    await issue.say("/nax approve")
    await issue.say("/nax approve", by="noor")
    assert steps(issue.card)[-1] == f"⏳ ship: [running]({world.dispatches[0].html_url})"
    assert (issue.replies, issue.notices) == (["@mia Your approval is counted: 1 of 2."], [])

    await world.finish("failure")
    assert steps(issue.card)[-1] == f"❌ ship: [failed]({world.dispatches[0].html_url})"
    assert "@mia" in issue.notices[0]
    assert all(page in comment.body for comment in [*issue.cards, issue.comments[-1]])

    await issue.say("/nax retry")
    await world.finish()
    assert steps(issue.card)[-1] == f"✅ ship: [done]({world.dispatches[1].html_url})"
    assert ("is complete." in issue.card, len(issue.notices)) == (True, 1)


async def test_a_stop_gets_a_reply_even_if_the_card_is_gone_and_leaves_no_step_to_come(world):
    kept, deleted = await world.waiting(gated()), await world.waiting()
    deleted.cards[0].delete(by="ada")

    await kept.say("/nax stop")

    assert steps(kept.card) == ["⏹️ gate: stopped", "▫️ ship: not run"]
    assert "Stopped" in await deleted.say("/nax stop")


async def test_a_run_without_a_card_says_that_it_is_complete(world):
    issue = await world.waiting("steps: [{id: ship, type: workflow, workflow: deploy.yml}]")
    await world.finish()

    assert issue.notices == ["**deploy** is complete."]


async def test_a_long_flow_shows_the_steps_around_the_current_one(world):
    issue = await world.waiting("steps:\n" + "".join(f"  - {{id: gate-{n}, type: human}}\n" for n in range(200)))

    assert len(steps(issue.card)) == 15
    assert "all 200 steps" in issue.card


async def test_an_answer_that_only_a_card_shows_is_not_handled_again_after_the_database_is_lost(world):
    issue = await world.waiting(TWO_GATES)
    await issue.say("/nax approve")
    delivery = next(one for one in reversed(world.github.webhooks.deliveries) if body_of(one) == "/nax approve")

    await world.lose_database()
    await world.restart()
    world.github.webhooks.redeliver(delivery)
    await issue.say("/nax approve", by="noor")

    assert issue.replies == ["@noor Your approval is counted: 1 of 2."]


def body_of(delivery):
    return delivery.payload.get("comment", {}).get("body")


ASSIGNED = """
steps:
  - id: gate
    type: human
    notify: {onWait: {github: {assign: [noor], labels: [needs-review]}}}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {sha: "${run.sha}"}}
"""


@pytest.mark.parametrize(("labels", "most_requests"), [("[]", 18), ("[needs-review]", 19)])
async def test_a_gate_with_an_assignee_keeps_to_its_budget(world, labels, most_requests):
    world.add_flow(ASSIGNED.replace("[needs-review]", labels))
    await whole_run(world, "/nax approve")
    before = len(world.github.requests)

    issue = await whole_run(world, "/nax approve")

    made = world.github.requests[before:]
    assert len(made) <= most_requests
    assert sum(request.creates_content for request in made) <= 4
    assert not issue.assignees


async def test_a_label_added_while_the_start_was_delayed_stays(world):
    world.add_flow(ASSIGNED)
    issue = world.issue()
    await world.crash()
    issue.type("/nax run deploy")
    issue.add_label("needs-review", by="mia")
    await world.github.webhooks.idle()
    world.github.clock.advance(30)
    await world.restart()
    await world.wait(600, steps=4)

    await issue.say("/nax approve")

    assert (len(world.dispatches), issue.labels) == (1, {"needs-review"})


async def test_comments_say_what_a_deleted_card_would_have_shown(world):
    issue = await world.waiting(gated())
    await issue.say("/nax approve")
    issue.cards[0].delete(by="ada")

    await world.finish()
    await world.restart()
    await world.wait(3600)

    (reply,) = issue.replies
    assert reply.startswith("@mia Approved.")
    assert issue.notices == ["**deploy** is complete."]


async def test_an_approval_gets_a_reply_if_the_card_is_deleted_before_it_can_be_edited(world):
    issue = await world.waiting(gated())
    world.github.on_dispatch = lambda _: issue.cards[0].delete(by="ada")

    assert (await issue.say("/nax approve")).startswith("@mia Approved.")
    await world.finish()

    assert (len(issue.replies), issue.notices) == (1, ["**deploy** is complete."])


async def test_two_approvers_at_once_each_get_an_answer(world):
    issue = await world.waiting(gated())
    comments = [issue.type("/nax approve", by=login) for login in ("mia", "noor")]
    await world.settle()

    assert all(map(issue.reply_to, comments))
    assert len(world.dispatches) == 1


async def test_a_crash_before_the_card_is_edited_loses_no_answer(world):
    issue = await world.waiting(gated())
    dispatched = asyncio.Event()
    world.github.on_dispatch = lambda _: dispatched.set()
    comment = issue.type("/nax approve")
    await dispatched.wait()
    await world.crash()
    assert issue.reply_to(comment) is None

    await world.restart()
    await world.wait(300, steps=5)

    assert "Approved by @mia" in issue.reply_to(comment)
    assert len(world.dispatches) == 1
