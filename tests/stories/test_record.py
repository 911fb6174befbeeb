"""The record meets GitHub's limits: commits that it refuses, commits that are too large, and truncated folders."""

import pytest
from jobs import host_env, nax_app
from world import STATE_BRANCH, gated

from nax_app.core.state import record
from nax_app.engine.records import commit
from nax_app.github import contents
from nax_app.sandbox import Fault
from nax_app.sandbox.api import git_data

COMMIT = ("POST", r"/graphql$")
SECRET = "ghp_" + "a1" * 18
AT_ONCE = "steps: [{id: ship, type: workflow, workflow: deploy.yml}]"


def commits_tried(world, since):
    bodies = (made.body for made in world.github.requests[since:] if made.path == "/graphql")
    return [body["variables"]["input"] for body in bodies if "createCommitOnBranch" in body["query"]]


async def hold_commits_during(world, issues, answers):
    """Holds the commits back until every answer is in, so that the runs share one. Returns the requests so far."""

    async def unavailable(*_):
        raise commit.BranchMoved("Not yet")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(commit, "commit_runs", unavailable)
        for issue, answer in zip(issues, answers, strict=True):
            await issue.say(answer)
    return len(world.github.requests)


async def approve_together(world, issues, notes):
    since = await hold_commits_during(world, issues, [f"/nax approve {note}" for note in notes])
    await world.wait(120)
    return commits_tried(world, since)


async def start_with(world, attachments):
    issue = world.issue()
    job = world.repo.run_workflow("deploy.yml", by="mia")
    body = {"flow": "deploy", "issue": issue.number, "attachments": attachments}
    headers = {"Authorization": f"Bearer {job.oidc_token(world.url)}"}
    async with world.http.post("/api/v1/runs", json=body, headers=headers) as response:
        assert response.ok
    await world.wait(120, steps=4)
    return issue


@pytest.fixture
def small_commits(monkeypatch):
    monkeypatch.setattr(commit, "_BYTES_A_COMMIT", 50_000)
    monkeypatch.setattr(git_data, "MAX_COMMIT_BYTES", 51_000)


async def test_only_the_runs_whose_content_is_refused_fail(world):
    world.repo.push_protection = True
    issues = [await world.waiting() for _ in range(4)]

    tried = await approve_together(world, issues, [SECRET, "", "", SECRET])

    assert tried[0]["message"]["headline"].startswith("Record 4 runs")
    assert [await issue.status() for issue in issues] == ["failed", "running", "running", "failed"]
    assert [len(issue.artifacts()) for issue in issues] == [0, 1, 1, 0]
    assert len(world.dispatches) == 2
    assert "Secret detected" in issues[0].notices[-1]

    await issues[0].say("/nax stop")
    await issues[0].say("/nax run deploy")
    assert await issues[0].status() == "awaiting_human"


async def test_a_closed_branch_fails_every_run_after_three_commits(world):
    issues = [await world.waiting() for _ in range(4)]
    world.repo.protected_branches.add(STATE_BRANCH)

    tried = await approve_together(world, issues, [""] * 4)

    assert ({await issue.status() for issue in issues}, len(tried), world.dispatches) == ({"failed"}, 3, [])


@pytest.mark.parametrize("fault", [None, Fault.DROP_AFTER])
async def test_a_large_run_takes_several_commits_and_is_whole_before_its_dispatch(world, small_commits, fault):
    await world.waiting()
    world.add_flow(AT_ONCE)
    attachments = {f"{name}.txt": name * 30_000 for name in "abc"}
    before = len(world.repo.commits(STATE_BRANCH))
    if fault:
        world.github.fail(*COMMIT, fault)

    issue = await start_with(world, attachments)

    [dispatch] = world.dispatches
    then = issue.record(dispatch.branch_heads[STATE_BRANCH])
    assert {name: then[f"attachments/{name}"].decode() for name in attachments} == attachments
    made = world.repo.commits(STATE_BRANCH)[before:][:3]
    assert [[path.split("/", 3)[3] for path in one.changed if "/active/" not in path] for one in made] == [
        ["attachments/a.txt"],
        ["attachments/b.txt"],
        ["attachments/c.txt", "events.jsonl", "run.json"],
    ]


async def test_runs_that_are_written_again_to_a_deleted_branch_do_not_make_one_large_commit(world, small_commits):
    issues = [await start_with(world, {"plan.txt": name * 30_000}) for name in "ab"]
    world.repo.set_branch(STATE_BRANCH, None)

    tried = await approve_together(world, issues, ["", ""])

    assert [len(issue.record()["attachments/plan.txt"]) for issue in issues] == [30_000, 30_000]
    assert len(world.dispatches) == 2
    assert max(sum(len(file["contents"]) for file in one["fileChanges"]["additions"]) for one in tried) < 68_000


async def test_truncated_trees_hide_nothing_from_a_restore_or_an_audit(world, monkeypatch):
    issues = [await world.waiting(gated("{count: 2}")) for _ in range(3)]
    ids = [(await issue.run()).id for issue in issues]
    world.repo.push({f".nax/workflows/{max(ids)}/steps/99-z/human.json": "{}"}, branch=STATE_BRANCH)
    monkeypatch.setattr(git_data, "MAX_TREE_ENTRIES", 2)

    await world.lose_database()
    await world.restart()
    status, said = await nax_app(world, "audit", "acme/shop", env=host_env(world))

    assert [await issue.status() for issue in issues] == ["awaiting_human"] * 3
    assert status == 1
    assert all(run_id in said for run_id in ids)
    assert "steps/99-z/human.json is not part of it" in said


@pytest.mark.parametrize("tree_entries", [2, 100])
async def test_a_flow_is_found_in_a_folder_that_is_listed_only_in_part(world, monkeypatch, tree_entries):
    monkeypatch.setattr(git_data, "MAX_DIRECTORY_ENTRIES", 2)
    monkeypatch.setattr(contents, "_MOST_CONTENTS", 2)
    monkeypatch.setattr(git_data, "MAX_TREE_ENTRIES", tree_entries)
    world.repo.push({f".github/nax-flows/{path}": "" for path in ("a/flow.yml", "b.md", "deploy/a.md", "deploy/b.md")})

    issue = await world.waiting()

    assert issue.headline.endswith("Ship it?")


@pytest.mark.parametrize("answer", ["/nax approve", "/nax stop"])
async def test_finding_out_what_a_moved_branch_holds_costs_no_request_for_each_run(world, answer):
    issues = [await world.waiting() for _ in range(8)]
    world.repo.push({"notes.md": "moved"}, branch=STATE_BRANCH)

    since = await hold_commits_during(world, issues, [answer] * 8)
    await world.wait(120)

    assert [len(issue.artifacts()) for issue in issues] == [1] * 8
    paths = [made.path for made in world.github.requests[since:]]
    # They are the commit that is refused, two reads and the commit that is taken.
    assert sum(path == "/graphql" or "/contents/.nax/" in path for path in paths) == 4


@pytest.mark.parametrize("restored", [False, True])
async def test_a_query_that_costs_github_too_much_is_sent_in_smaller_parts(world, restored):
    issues = [await world.waiting() for _ in range(7)]
    world.github.most_objects_a_query = 2
    if restored:
        await world.lose_database()
        await world.restart()
    world.repo.push({"notes.md": "moved"}, branch=STATE_BRANCH)

    await hold_commits_during(world, issues, ["/nax approve"] * 7)
    await world.wait(120)

    assert [len(issue.artifacts()) for issue in issues] == [1] * 7
    assert len(world.dispatches) == 7


async def test_a_fault_after_a_commit_that_went_through_does_not_continue_an_earlier_backoff(world, small_commits):
    issues = [await start_with(world, {"plan.txt": name * 30_000}) for name in "ab"]
    world.repo.set_branch(STATE_BRANCH, None)
    world.github.fail(*COMMIT, times=None)
    for issue in issues:
        await issue.say("/nax approve")
    await world.wait(600, steps=10)
    world.github.heal()

    def fail_once_a_run_is_committed():
        if any(issue.record() for issue in issues):
            world.github.fail(*COMMIT)
        else:
            world.github.after(*COMMIT, fail_once_a_run_is_committed)

    world.github.after(*COMMIT, fail_once_a_run_is_committed)
    since = len(world.github.requests)
    await world.wait(60)

    assert any(made.fault for made in world.github.requests[since:])
    assert len(world.dispatches) == 2
    assert all("attachments/plan.txt" in issue.record() for issue in issues)


@pytest.mark.parametrize("damage", ["deleted", "rewound", "folder removed"])
@pytest.mark.parametrize("restored", [False, True])
async def test_a_run_is_written_whole_even_if_another_was_first_to_find_the_branch_damaged(world, damage, restored):
    first = await start_with(world, {"plan.txt": "first"})
    before_the_second = world.repo.head(STATE_BRANCH)
    second = await start_with(world, {"plan.txt": "second"})
    if restored:
        await world.lose_database()
        await world.restart()
        await world.wait(60)
    if damage == "folder removed":
        folder = record.folder_of((await second.run()).id)
        world.repo.push({f"{folder}/{path}": None for path in second.record()}, branch=STATE_BRANCH)
    else:
        world.repo.set_branch(STATE_BRANCH, before_the_second if damage == "rewound" else None)

    await first.say("/nax approve")
    await world.restart()
    await second.say("/nax approve")

    then = second.record(world.dispatches[1].branch_heads[STATE_BRANCH])
    assert then["attachments/plan.txt"] == b"second"


async def test_a_read_of_the_moved_branch_that_fails_once_is_repeated_at_once(world):
    issue = await world.waiting()
    world.repo.push({"notes.md": "moved"}, branch=STATE_BRANCH)
    world.github.before("GET", f"/git/ref/heads/{STATE_BRANCH}$", lambda: world.github.fail(*COMMIT))

    await issue.say("/nax approve")

    [failed] = [made for made in world.github.requests if made.fault]
    assert (failed.body["query"].startswith("query"), len(world.dispatches)) == (True, 1)


async def test_most_runs_are_committed_before_the_one_that_is_refused_has_been_found(world):
    world.repo.push_protection = True
    issues = [await world.waiting() for _ in range(8)]

    tried = await approve_together(world, issues, [SECRET, *[""] * 7])

    sizes = [sum(file["path"].endswith("/run.json") for file in one["fileChanges"]["additions"]) for one in tried]
    assert sizes[:9] == [8, 8, 0, 4, 4, 2, 2, 1, 1]
    assert len(world.dispatches) == 7


async def test_waiting_out_rate_limits_does_not_lengthen_the_backoff_after_a_fault(world):
    issue = await world.waiting()
    world.github.limit_seconds = 1
    world.github.fail(*COMMIT, Fault.SECONDARY_LIMIT, times=7)
    world.github.fail(*COMMIT, Fault.ERROR_BEFORE)

    await issue.say("/nax approve")
    await world.wait(30, steps=15)

    assert (sum(bool(made.fault) for made in world.github.requests), len(world.dispatches)) == (8, 1)
