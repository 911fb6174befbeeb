"""An auditor asks what was deployed, and whether anyone has touched the record."""

import csv
import io
import json

import pytest
from jobs import host_env, nax_app
from pipelines import Pipeline
from world import STATE_BRANCH, Thread, gated

from nax_app.core.state import record
from nax_app.core.state.run import load
from nax_app.engine.records.audit import audit_repo
from nax_app.sandbox.api import git_data
from nax_app.store import repos, retention, runs

WITH_NOTE = '{sha: "${run.sha}", note: "${steps.gate.comment}"}'


async def audit(world, *options):
    return await nax_app(world, "audit", *options, env=host_env(world))


async def listed(world, *options):
    status, said = await audit(world, *options, "--format", "json")
    assert "[" in said, said
    return status, json.JSONDecoder().raw_decode(said[said.index("[") :])[0]


async def deployed(world, on=None, note="", conclusion="success"):
    issue = await world.waiting(on=on)
    await issue.say(f"/nax approve {note}", by="noor")
    issue.repo.workflow_runs[-1].finish(conclusion)
    await world.wait(1)
    return issue


async def problems(world):
    engine, repo = world.server.services.engine, await world.db.read(repos.get, world.repo.id)
    audited = await audit_repo(engine, repo)
    return len(audited), {one.run_id: one.problem for one in audited if one.problem}


@pytest.mark.both_databases
async def test_every_deploy_is_listed_with_its_approvers_and_their_seats(world):
    other, unused = world.new_repo("acme/blog"), world.new_repo("acme/wiki")
    world.installation.add(other)
    world.installation.add(unused)
    await world.settle()
    await deployed(world, world.issue(other), conclusion="failure")
    await world.wait(10)
    since = world.github.clock.now().isoformat()
    world.github.team("acme/ops", ["noor", "max"])
    world.github.team("acme/security", ["noor"])
    issue = await world.waiting(gated("{approvers: [acme/ops, acme/security], count: all}", WITH_NOTE))
    await issue.say("/nax approve", by="noor")
    await issue.say("/nax delegate @omar", by="max")
    await issue.say('/nax approve =1+1, "so"', by="omar")
    await (await world.waiting()).say("/nax stop")
    world.github.team("acme/ops").members.clear()
    other.archive()

    status, [failed, running] = await listed(world, "--all")

    assert (status, failed["repo"], failed["outcome"]) == (0, "acme/blog", "failed")
    assert [(one["by"], one["seat"]) for one in failed["approvals"]] == [("noor", "write access")]
    [dispatch] = world.dispatches
    assert (running["workflow"], running["commit"], running["inputs"], running["actions_run"]) == (
        "deploy.yml",
        world.repo.head(),
        dispatch.inputs,
        str(dispatch.id),
    )
    assert (running["asked_by"], running["outcome"]) == ("mia", "running")

    await world.finish()
    other.delete()
    await world.settle()
    await world.lose_database()
    await world.restart()
    status, said = await audit(world, "--all", "--since", since, "--format", "csv")
    [row] = csv.DictReader(io.StringIO(said))
    assert (status, row["outcome"], json.loads(row["inputs"])) == (0, "succeeded", dispatch.inputs)
    assert row["approvals"] == "gate: noor (acme/security)\ngate: omar (acme/ops, delegated by max)"


async def test_an_environment_lists_its_steps_gates_and_protected_jobs_with_any_override(world):
    await deployed(world)
    rules = "environments: {production: {approval: {approvers: [noor]}, override: [omar], freezes: [%s]}}"
    world.repo.push({".github/nax.yml": rules % ""})
    gate = {"name": "=1+1", "environment": "production", "inputs": {"region": "eu"}}
    pipeline = await Pipeline(world, {"deploy": []}, {"deploy": gate}).play()
    await pipeline.thread("deploy").say("/nax approve", by="noor")
    await pipeline.play()
    await world.wait(3)

    protected = world.repo.run_workflow("ci.yml", by="max", event="workflow_dispatch")
    job = protected.add_job("deploy")
    protected.request_deployment("deploy", "Production")
    await world.settle()
    await Thread(world, world.repo, world.repo.issues[max(world.repo.issues)]).say("/nax approve", by="noor")
    job.finish("failure")
    await world.wait(3)

    flow = "steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: production}]"
    issue = await world.waiting(flow, rules % "{from: 2020-01-01, to: 2099-01-01, reason: Holidays}")
    await issue.say("/nax approve", by="noor")
    assert len((await listed(world, "--all", "--environment", "production"))[1]) == 2
    await issue.say("/nax override The checkout is down", by="omar")
    await world.finish()

    status, said = await audit(world, "--all", "--environment", "Production", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(said)))
    assert status == 0
    assert [(row["asked_by"], row["outcome"], row["overrides"], row["actions_run"]) for row in rows] == [
        ("mia", "succeeded", "", str(pipeline.run.id)),
        ("max", "failed", "", str(protected.id)),
        ("mia", "succeeded", "omar: The checkout is down", str(world.dispatches[-1].id)),
    ]
    assert all(row["approvals"].endswith(": noor (noor)") for row in rows)
    assert (rows[0]["step"], rows[0]["inputs"]) == ("'=1+1", '{"region": "eu"}')
    assert "Override by omar" in (await audit(world, "acme/shop", "--deploys"))[1]


@pytest.mark.both_databases
async def test_a_record_that_was_deleted_or_rewound_is_reported_even_after_pruning(world):
    async def tampered_with():
        deleted, rewound = await deployed(world), await deployed(world)
        then = rewound.record(world.dispatches[-1].branch_heads[STATE_BRANCH])
        ids = [(await issue.run()).id for issue in (deleted, rewound)]
        changes = {f"{record.folder_of(ids[0])}/{path}": None for path in deleted.record()}
        changes |= {f"{record.folder_of(ids[1])}/{path}": content for path, content in then.items()}
        world.repo.push(changes, branch=STATE_BRANCH)
        return ids

    await deployed(world)
    pruned = await tampered_with()
    await world.wait(60, steps=2)
    await world.db.write(retention.prune, world.github.clock.now())
    assert not await world.db.read(runs.find, pruned[0])
    kept = await tampered_with()

    status, rows = await listed(world, "--all")

    found = {row["run"]: row for row in rows if row["problem"]}
    assert (status, len(rows), len(found)) == (1, 5, 4)
    for deleted, rewound in (pruned, kept):
        assert "deleted" in found[deleted]["problem"]
        assert "rewound" in found[rewound]["problem"]
    assert [one["by"] for one in found[kept[0]]["approvals"]] == ["noor"]

    world.repo.set_branch(STATE_BRANCH, None)
    status, said = await audit(world, "acme/shop")
    assert (status, said.count("NOT VERIFIED")) == (1, 5)

    world.repo.delete()
    await world.settle()
    status, said = await audit(world, "--all")
    assert (status, said.count("NOT VERIFIED"), "cannot be read" in said) == (1, 5, True)


async def test_a_record_from_another_history_is_reported(world):
    issue = await world.waiting()
    backup, before = await world.backup(), world.repo.head(STATE_BRANCH)
    await issue.say("/nax stop")
    stopped = world.repo.head(STATE_BRANCH)
    await world.crash()
    world.repo.set_branch(STATE_BRANCH, before)
    await world.put_back(backup)
    await world.restart()
    await issue.say("/nax stop", by="ada")
    assert await problems(world) == (1, {})

    world.repo.set_branch(STATE_BRANCH, stopped)

    assert "its record was rew" in (await problems(world))[1][(await issue.run()).id]


async def test_a_head_that_github_names_late_is_no_problem(world):
    await world.waiting()
    older = world.repo.head(STATE_BRANCH)
    await deployed(world)
    newer = world.repo.head(STATE_BRANCH)
    world.repo.set_branch(STATE_BRANCH, older)
    world.github.after("GET", "/git/trees/", lambda: world.repo.set_branch(STATE_BRANCH, newer))

    assert await problems(world) == (2, {})


async def test_files_that_graphql_cuts_short_are_read_whole(world, monkeypatch):
    await deployed(world, note="Grüße 🚀")
    monkeypatch.setattr(git_data, "MAX_TEXT_BYTES", 600)

    assert await problems(world) == (1, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "either a repository"),
        (("--all", "--since", "31.01.2026"), "is not a date"),
        (("--all", "--environment", "prodution"), "No run has used an environment `prodution`"),
    ],
)
async def test_bad_options_are_explained(world, options, message):
    status, said = await audit(world, *options)

    assert (status, message in said) == (2, True)


async def test_the_requests_grow_with_hundreds_of_runs_and_not_with_each(world, monkeypatch):
    count = 300
    run = await (await deployed(world)).run()
    key, state = world.server.services.engine.options.record_key, run.model_dump_json()
    files = {}
    for number in range(1, count):
        copy = load(json.loads(state.replace(run.id, f"{run.id}-{number}")) | {"recorded": 0})
        copy.note("reminded", run.log[-1].at, detail=str(number))  # so that no two runs share a blob
        files |= {f"{record.folder_of(copy.id)}/{path}": text for path, text in record.write(copy, {}, key).items()}
    world.repo.push(files, branch=STATE_BRANCH)

    for most_entries in (git_data.MAX_TREE_ENTRIES, count):
        monkeypatch.setattr(git_data, "MAX_TREE_ENTRIES", most_entries)
        before = len(world.github.requests)
        status, rows = await listed(world, "--all")

        assert (status, len(rows)) == (0, count)
        assert len(world.github.requests) - before < 10 + count / 20
