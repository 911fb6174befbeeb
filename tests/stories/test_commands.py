"""Which comments and labels count, and what the App says to those that do not."""

import pytest
from world import gated

from nax_app.engine.requests.lookup_limits import REQUESTS_AN_HOUR

TWO_GATES = """
steps:
  - {id: first, type: human}
  - {id: second, type: human}
  - {id: ship, type: workflow, workflow: deploy.yml, inputs: {sha: "${run.sha}"}}
"""


@pytest.mark.parametrize(
    ("comment", "says"),
    [
        ("/nax aprove", "Did you mean `/nax approve`?"),
        ("/nax approve?", "reads as a question"),
        ("Fine by me.\n/nax approve", "first line"),
        ("`/nax approve`", "without backticks"),
        ("/nax approve\n/nax stop", "two commands"),
        ("@nax-app /nax approve", "Start a new comment with `/nax approve`"),
        ("LGTM!", "does not count as an answer"),
        ("/nax status", "is waiting for a person"),
        ("/nax help", "Flows: `deploy`."),
        ("/nax approve " + "x" * 20_001, "20,000 characters"),
    ],
    ids=lambda value: value[:20],
)
async def test_a_comment_that_decides_nothing_gets_one_reply_and_changes_nothing(world, comment, says):
    issue = await world.waiting()
    before = await issue.run()

    assert says in await issue.say(comment)
    assert await issue.run() == before


@pytest.mark.parametrize(
    ("command", "says"),
    [("/nax approve", "no run here"), ("/nax run", "Name the flow"), ("/nax run depoly", "Did you mean `deploy`?")],
)
async def test_commands_with_no_run(world, command, says):
    issue = world.issue()

    assert says in await issue.say(command)
    assert await issue.run() is None


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({".github/nax-flows/deploy/flow.yml": gated("{aprovers: [ada]}")}, "flow.yml:3: `aprovers` is not a key here"),
        ({".github/nax-flows/deploy/flow.json": "{}"}, "needs exactly one of"),
        ({".github/nax.yml": "hitl: {enabled: true}\nallowFork: true"}, "nax.yml:2: `allowFork` is not a key here"),
        ({".github/nax-flows/deploy/flow.yml": "disabled: true" + gated()}, "`disabled: true`"),
    ],
)
async def test_a_broken_flow_is_explained_and_starts_nothing(world, files, says):
    world.repo.push(files)
    issue = world.issue()

    assert says in await issue.say("/nax run deploy")
    assert (await issue.run(), issue.labels, world.repo.head("nax/workflows")) == (None, set(), None)


async def test_bots_edits_and_bystanders_are_passed_over(world):
    issue = await world.waiting()

    issue.type("/nax approve", by="dependabot[bot]")
    issue.type("Looking now").edit("/nax approve", by="mia")
    issue.type("- /nax approve", by="rita")
    await issue.say("lgtm", by="rita")

    assert (await issue.status(), issue.replies) == ("awaiting_human", [])


@pytest.mark.parametrize("command", ["/nax approve", "/nax stop", "/nax run deploy"])
@pytest.mark.parametrize("login", ["rita", "stranger"])
async def test_someone_without_write_access_changes_nothing(world, login, command):
    issue = await world.waiting()
    before = await issue.run()

    assert "write access" in await issue.say(command, by=login)
    assert await issue.run() == before


async def test_access_is_checked_at_the_moment_of_each_answer(world):
    issue = await world.waiting()

    world.repo.grant("mia", "triage")
    assert "write access" in await issue.say("/nax approve")
    world.repo.grant("mia", "write")
    await issue.say("/nax approve")

    assert len(world.dispatches) == 1


async def test_a_stranger_gets_one_reply_an_hour(world):
    issue = await world.waiting()

    replies = [await issue.say("/nax approve", by="stranger") for _ in range(3)]
    await world.wait(3600)
    replies.append(await issue.say("/nax approve", by="stranger"))

    assert [reply is not None for reply in replies] == [True, False, False, True]


@pytest.mark.both_databases
async def test_a_crowd_of_strangers_spends_a_small_budget_and_holds_nobody_up(world):
    issue = await world.waiting()
    before = len(world.github.requests)

    for number in range(2 * REQUESTS_AN_HOUR):
        issue.issue.comment("/nax stop", by=f"stranger{number}")
    await world.settle()
    spent = len(world.github.requests) - before
    await issue.say("/nax approve")

    assert spent <= REQUESTS_AN_HOUR
    assert len(world.dispatches) == 1


async def test_a_double_approve_never_opens_the_next_gate(world):
    issue = await world.waiting(TWO_GATES)

    issue.type("/nax approve")
    world.github.webhooks.hold()
    second = issue.issue.comment("/nax approve", by="mia")
    world.github.webhooks.release()
    await world.settle()

    assert issue.headline == "Waiting for human: second"
    assert "`first` had already ended" in issue.reply_to(second)


async def test_an_answer_sent_before_the_card_does_not_count(world):
    issue = world.issue()

    world.github.webhooks.hold()
    issue.type("/nax run deploy")
    early = issue.issue.comment("/nax approve", by="mia")
    world.github.webhooks.release()
    await world.wait(0)
    await world.wait(2)

    assert "before the card appeared" in issue.reply_to(early)
    assert not world.dispatches


async def test_labels_are_commands_and_are_taken_off_again(world):
    issue = world.issue()

    await issue.label("nax:run:deploy")
    assert issue.labels == {"nax:waiting-human", "needs-review"}
    world.repo.grant("tia", "triage")
    await issue.label("nax:approve", by="tia")
    assert ("nax:approve" in issue.labels, world.dispatches) == (False, [])
    await issue.label("nax:approve")
    assert issue.artifacts()[0]["responses"][0]["via"] == "label"
    await issue.label("nax:stop")

    assert (await issue.status(), issue.labels, len(world.dispatches)) == ("stopped", set(), 1)


async def test_taking_off_the_waiting_label_approves_nothing(world):
    issue = await world.waiting()

    issue.remove_label("nax:waiting-human", by="mia")
    await world.settle()

    assert "nax:waiting-human" in issue.labels
    assert "is not an answer" in issue.replies[-1]
    assert not world.dispatches


async def test_a_pull_request_is_gated_at_its_head_by_the_default_branchs_flow(world):
    pull = world.pull()
    pull.push({".github/nax-flows/deploy/flow.yml": "steps: [{id: ship, type: workflow, workflow: deploy.yml}]"})
    await world.waiting(on=pull)
    assert not world.dispatches

    await pull.say("/nax approve")

    assert (world.dispatches[0].inputs["sha"], world.dispatches[0].ref) == (pull.head, "main")


async def test_a_forks_commit_goes_to_no_step_unless_allowed(world):
    pull = world.pull(by="stranger", fork=True)

    assert "allowForks" in await pull.say("/nax run deploy")
    await world.waiting(settings="allowForks: true", on=pull)
    await pull.say("/nax approve")

    assert world.dispatches[0].inputs["sha"] == pull.head


async def test_a_near_stop_or_retry_gets_a_hint_whenever_the_command_would_count(world):
    issue = await world.waiting(gated("{count: 2}"))
    await issue.say("/nax approve", by="noor")
    assert "Start a new comment with `/nax stop`" in await issue.say("nax stop", by="noor")

    world.repo.push({".github/workflows/deploy.yml": None})
    await issue.say("/nax approve", by="omar")
    assert await issue.status() == "failed"
    assert "Start a new comment with `/nax retry`" in await issue.say("nax retry", by="noor")

    replies = len(issue.replies)
    await issue.say("nax retry", by="rita")
    assert (await issue.status(), len(issue.replies)) == ("failed", replies)
