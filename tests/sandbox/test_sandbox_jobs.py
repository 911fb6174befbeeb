import jwt
import pytest

DAY = 24 * 3600


@pytest.fixture
def run(github, repo, installation):
    """`build` and `lint` passed, `deploy` failed, and so `smoke` was skipped."""
    run = repo.run_workflow("deploy.yml", event="push")
    for name, needs in {"build": [], "lint": [], "deploy": ["build"], "smoke": ["deploy"]}.items():
        run.add_job(name, needs)
    run.job("build").outputs["version"] = "1.2"
    run.artifacts["site"] = b"<html>"
    for name, conclusion in {"build": "success", "lint": "success", "deploy": "failure"}.items():
        run.job(name).finish(conclusion)
    github.clock.advance(60)
    return run


async def listed(api, run, path="jobs", **params):
    answer = await api("GET", f"{run.api_url}/{path}", params=params)
    return answer.parse("ReposOwnerRepoActionsRunsRunIdJobsGetResponse200").jobs


def outcomes(jobs):
    return {job.name: job.conclusion or job.status for job in jobs}


async def test_a_job_runs_again_with_those_that_need_it_and_the_others_are_carried_over(api, run, announced):
    first = await listed(api, run)
    assert outcomes(first) == {"build": "success", "lint": "success", "deploy": "failure", "smoke": "skipped"}
    assert (await api("POST", f"{first[2].url}/rerun")).status == 201

    second = await listed(api, run)
    assert outcomes(second) == {"build": "success", "lint": "success", "deploy": "queued"}
    assert not {job.id for job in first} & {job.id for job in second}
    assert [(job.run_attempt, job.started_at == first[0].started_at) for job in second[::2]] == [(2, True), (2, False)]
    assert (run.job("build").outputs, run.artifacts) == ({"version": "1.2"}, {"site": b"<html>"})
    assert await listed(api, run, "attempts/1/jobs") == first
    assert await listed(api, run, filter="all") == first + second
    assert (await api("GET", f"{run.api_url}/attempts/3/jobs")).status == 404

    run.job("deploy").finish()
    run.job("smoke").finish()
    assert (await api("GET", second[2].url)).parse("Job").runner_name not in (None, first[2].runner_name)
    assert (run.conclusion, run.triggering_actor.login) == ("success", "nax-app[bot]")
    assert announced() == ["workflow_run.in_progress", "workflow_run.completed"]
    assert (await api("POST", f"{run.api_url}/rerun-failed-jobs")).status == 403


@pytest.mark.parametrize(
    ("path", "again", "artifacts"),
    [("rerun-failed-jobs", ["deploy", "smoke"], ["site"]), ("rerun", ["build", "lint", "deploy", "smoke"], [])],
)
async def test_only_a_full_rerun_repeats_what_passed_and_loses_the_artifacts(api, run, path, again, artifacts):
    assert (await api("POST", f"{run.api_url}/{path}")).status == 201
    assert [job.name for job in run.jobs if job.status == "queued"] == again
    assert list(run.artifacts) == artifacts


async def test_a_rerun_is_refused_for_each_of_githubs_reasons(github, api, installation, repo, run):
    async def refusal(job=None):
        status, message = (await api("POST", f"{repo.api_url}/actions/jobs/{(job or run.jobs[2]).id}/rerun")).refusal
        assert status == 403
        return message

    old = run.job("deploy")
    run.rerun(job=old)
    assert "already running" in await refusal()
    run.job("deploy").finish("failure")
    assert "current attempt" in await refusal(old)
    repo.disabled_workflows.add("deploy.yml")
    assert "disabled" in await refusal()
    repo.disabled_workflows.clear()
    for _ in range(49):
        run.rerun_failed()
        run.finish("failure")
    assert "50 re-runs" in await refusal()
    github.clock.advance(30 * DAY)
    api = api.using(installation.issue_token().value)
    assert "over a month ago" in await refusal()


async def test_a_token_names_its_job_and_the_merge_commit_of_a_pull_request(github, anyone, api, repo):
    pull = repo.open_pull("Add search")
    run = repo.run_workflow("deploy.yml", event="pull_request", pull=pull)
    env = run.add_job("plan").job_env()

    async def claims():
        answer = await anyone.using(env["ACTIONS_ID_TOKEN_REQUEST_TOKEN"])("GET", env["ACTIONS_ID_TOKEN_REQUEST_URL"])
        return jwt.decode(answer.json["value"], options={"verify_signature": False})

    [job], said = await listed(api, run), await claims()
    assert (said["check_run_id"], env["RUNNER_NAME"], job.status) == (str(job.id), job.runner_name, "in_progress")
    assert (said["ref"], said["head_ref"]) == (f"refs/pull/{pull.number}/merge", pull.branch)
    assert (await api("GET", run.api_url)).parse("WorkflowRun").head_sha == pull.head != said["sha"]
    github.enterprise_server = True
    assert "check_run_id" not in await claims()
