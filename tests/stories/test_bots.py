"""A bot's job starts a flow only where `allowActors` names it, and a bot never answers."""

from test_gating import start
from world import DEPLOY_WORKFLOW, gated

FLOW = gated("{preventSelfApproval: true}", "{}")
PLAN = {".github/workflows/plan.yml": DEPLOY_WORKFLOW}


def job_of(world, bot):
    return world.repo.run_workflow("plan.yml", by=f"{bot}[bot]")


async def refusal(world, bot, **request):
    status, error, _ = await start(world, job_of(world, bot), **request)
    assert (status, error["code"]) == (403, "ACTOR_HAS_NO_ACCESS")
    assert f"`{bot}[bot]`" in error["message"]
    assert "`allowActors`" in error["message"]
    return error["message"]


async def test_only_a_listed_bot_starts_a_run_and_it_cannot_answer(world):
    world.add_flow(FLOW, files=PLAN)
    assert ".github/nax.yml" in await refusal(world, "dependabot")

    world.add_flow(FLOW, settings="allowActors: Dependabot[bot]\nallowForks: true")
    await refusal(world, "renovate")
    fork = world.pull(by="stranger", fork=True)
    assert "fork" in await refusal(
        world, "dependabot", claims={"ref": f"refs/pull/{fork.number}/merge", "sha": fork.head}
    )
    _, _, issue = await start(world, job_of(world, "dependabot"))
    await issue.say("/nax approve", by="dependabot[bot]")
    await issue.label("nax:approve", by="dependabot[bot]")
    assert not world.dispatches
    await issue.say("/nax approve", by="noor")
    await world.finish("failure")
    assert (await issue.status(), "@dependabot" in issue.notices[-1]) == ("failed", False)

    world.add_flow(f"allowActors: []{FLOW}")
    assert "flow's own" in await refusal(world, "dependabot")
    world.add_flow(f"allowActors: [rita]{FLOW}")
    assert "`rita` is not the login of a bot" in await world.issue().say("/nax run deploy")
    world.add_flow(f"allowActors: [dependabot[bot]]{FLOW}")
    assert "quotes around the login" in await world.issue().say("/nax run deploy")


async def test_the_author_behind_a_merge_queue_cannot_approve_and_started_by_still_holds(world):
    allowed = 'allowActors: ["github-merge-queue[bot]"]'
    world.add_flow(allowed + FLOW, files=PLAN)
    pull = world.pull(by="noor")
    queue = {"ref": f"refs/heads/gh-readonly-queue/main/pr-{pull.number}-{pull.head}", "event_name": "merge_group"}
    _, _, issue = await start(world, job_of(world, "github-merge-queue"), claims=queue)

    await issue.say("/nax approve", by="noor")
    assert not world.dispatches
    await issue.say("/nax approve", by="omar")
    assert len(world.dispatches) == 1

    world.add_flow(f"startedBy: deploy.yml\n{allowed}{FLOW}")
    assert (await start(world, job_of(world, "github-merge-queue")))[1]["code"] == "NOT_STARTED_BY"
