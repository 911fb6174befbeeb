import jwt
import pytest

ACTIONS = "/repos/acme/shop/actions"
DISPATCH = f"{ACTIONS}/workflows/deploy.yml/dispatches"
REQUEST = {"ref": "main", "inputs": {"sha": "abc"}, "return_run_details": True}


async def test_a_dispatch_starts_a_run_that_remembers_the_branches(github, api, repo, announced):
    called = []
    github.on_dispatch = called.append
    record = repo.push({"human.json": "{}"}, "nax/workflows")
    details = (await api("POST", DISPATCH, REQUEST)).parse("WorkflowDispatchResponse")
    repo.push({"later.json": "{}"}, "nax/workflows")

    [run] = repo.workflow_runs
    assert called == [run]
    assert (run.id, run.actor.login, run.inputs) == (details.workflow_run_id, "nax-app[bot]", {"sha": "abc"})
    assert run.inputs_with_defaults == {"sha": "abc", "target": "staging"}
    assert run.branch_heads == {"main": repo.head(), "nax/workflows": record}
    assert (await api("GET", details.run_url)).parse("WorkflowRun").path == ".github/workflows/deploy.yml"
    assert announced() == ["workflow_run.requested"]


async def test_details_come_only_when_asked_for_and_supported(github, api):
    assert (await api("POST", DISPATCH, REQUEST | {"return_run_details": False})).status == 204
    github.returns_run_details = False
    assert (await api("POST", DISPATCH, REQUEST)).status == 204


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ref": "missing"}, "No ref found for: missing"),
        ({"inputs": {}}, "Required input 'sha' not provided"),
        ({"inputs": {"sha": "a", "extra": "b"}}, 'Unexpected inputs provided: ["extra"]'),
        ({"inputs": {"sha": "a", "target": "moon"}}, "not in the list of allowed values"),
        ({"inputs": {"sha": ["a"]}}, "Invalid value"),
        ({"inputs": {"sha": "a" * 65_536}}, "too large"),
    ],
)
async def test_a_bad_dispatch_starts_nothing(api, repo, change, reason):
    status, message = (await api("POST", DISPATCH, REQUEST | change)).refusal
    assert (status, repo.workflow_runs) == (422, [])
    assert reason in message


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("on: workflow_dispatch", 204),
        ("on: [push, workflow_dispatch]", 204),
        ("on: push", 422),
        ("{", 422),
        (None, 404),
    ],
)
async def test_a_workflow_must_exist_and_have_the_trigger(api, repo, source, status):
    repo.push({".github/workflows/deploy.yml": source})
    assert (await api("POST", DISPATCH, {"ref": "main"})).status == status


async def test_runs_are_listed_newest_first_and_filtered(github, api, repo):
    old = repo.run_workflow("deploy.yml", by="sam")
    github.clock.advance(5)
    new = repo.run_workflow("ci.yml", event="push")

    async def ids(path, **params):
        answer = await api("GET", f"{ACTIONS}/{path}", params=params)
        return [run.id for run in answer.parse("ReposOwnerRepoActionsRunsGetResponse200").workflow_runs]

    assert await ids("runs") == [new.id, old.id]
    assert await ids("workflows/deploy.yml/runs") == await ids("runs", actor="sam") == [old.id]
    assert await ids("runs", created=f">={new.created_at.isoformat()}") == await ids("runs", event="push") == [new.id]
    listed = (await api("GET", f"{ACTIONS}/workflows")).parse("ReposOwnerRepoActionsWorkflowsGetResponse200")
    assert (await api("GET", listed.workflows[0].url)).parse("Workflow").name == "Deploy"


async def test_a_run_is_cancelled_once_and_can_run_again(api, repo, announced):
    run = repo.run_workflow("deploy.yml")
    assert [(await api("POST", f"{run.api_url}/cancel")).status for _ in range(2)] == [202, 409]
    run.finish("success")
    assert run.conclusion == "cancelled"

    run.rerun("sam")
    read = (await api("GET", run.api_url)).parse("WorkflowRun")
    assert (read.run_attempt, read.actor.login, read.triggering_actor.login) == (2, "mia", "sam")
    assert announced() == ["workflow_run.requested", "workflow_run.completed", "workflow_run.in_progress"]


async def test_a_job_proves_who_it_is_through_a_key_rotation(github, anyone, repo):
    async def verify(token):
        discovery = (await anyone("GET", f"{github.oidc_issuer}/.well-known/openid-configuration")).json
        keys = jwt.PyJWKSet.from_dict((await anyone("GET", discovery["jwks_uri"])).json)
        key = keys[jwt.get_unverified_header(token)["kid"]]
        return jwt.decode(token, key, ["RS256"], audience="nax", issuer=github.oidc_issuer)

    run = repo.run_workflow("deploy.yml")
    env = run.job_env()
    job, url = anyone.using(env["ACTIONS_ID_TOKEN_REQUEST_TOKEN"]), env["ACTIONS_ID_TOKEN_REQUEST_URL"]
    token = (await job("GET", url + "&audience=nax")).json["value"]
    github.rotate_oidc_key()
    claims = await verify(token)

    assert (claims["run_id"], claims["run_attempt"], claims["repository_id"]) == (str(run.id), "1", str(repo.id))
    assert claims["workflow_ref"] == "acme/shop/.github/workflows/deploy.yml@refs/heads/main"
    assert (await verify(run.oidc_token("nax", actor="sam")))["actor"] == "sam"
    assert (await anyone.using(env["GITHUB_TOKEN"])("GET", url)).status == 403
    run.finish()
    assert (await job("GET", url)).status == 401
