import asyncio

import aiohttp
import pytest

from nax_app.sandbox import Fault, Sandbox

SHOP = "/repos/acme/shop"
OPEN_ISSUE = ("POST", f"{SHOP}/issues", {"title": "Hi"})


@pytest.mark.parametrize(("fault", "issues"), [(Fault.ERROR_BEFORE, 0), (Fault.ERROR_AFTER, 1)])
async def test_an_error_comes_before_or_after_the_effect(github, api, repo, fault, issues):
    github.fail("POST", r"/issues$", fault)
    assert ((await api(*OPEN_ISSUE)).status, len(repo.issues)) == (502, issues)
    assert (await api(*OPEN_ISSUE)).status == 201


@pytest.mark.parametrize(
    ("fault", "error", "issues"),
    [
        (Fault.DROP_BEFORE, aiohttp.ClientConnectionError, 0),
        (Fault.DROP_AFTER, aiohttp.ClientConnectionError, 1),
        (Fault.HANG_BEFORE, TimeoutError, 0),
        (Fault.HANG_AFTER, TimeoutError, 1),
    ],
)
async def test_some_requests_get_no_answer(github, api, repo, fault, error, issues):
    github.fail("POST", r"/issues$", fault)
    with pytest.raises(error):
        await api(*OPEN_ISSUE, timeout=aiohttp.ClientTimeout(total=0.5))
    assert (github.requests[-1].status, len(repo.issues)) == (None, issues)


@pytest.mark.parametrize(
    ("fault", "status", "remaining", "retry_after"),
    [
        (Fault.PRIMARY_LIMIT, 403, "0", None),
        (Fault.PRIMARY_LIMIT_429, 429, "0", None),
        (Fault.SECONDARY_LIMIT, 403, "5000", "7"),
        (Fault.SECONDARY_LIMIT_429, 429, "5000", "7"),
    ],
)
async def test_a_limit_says_how_long_to_wait(github, api, repo, fault, status, remaining, retry_after):
    github.limit_seconds = 7
    github.fail("*", "", fault)
    answer = await api(*OPEN_ISSUE)
    assert (answer.status, repo.issues) == (status, {})
    assert (answer.headers["x-ratelimit-remaining"], answer.headers.get("retry-after")) == (remaining, retry_after)
    assert int(answer.headers["x-ratelimit-reset"]) - github.clock.epoch() == (3600 if retry_after else 7)


async def test_graphql_reports_its_primary_limit_with_status_200(github, api):
    github.fail("POST", "/graphql", Fault.PRIMARY_LIMIT)
    answer = await api("POST", github.graphql_url, {})
    assert (answer.status, answer.json["errors"][0]["type"]) == (200, "RATE_LIMITED")


async def test_the_quota_runs_out_but_not_through_304s(github, api, installation):
    github.quota = 2
    etag = (await api("GET", SHOP)).headers["ETag"]
    assert (await api("GET", SHOP, headers={"If-None-Match": etag})).status == 304
    assert [(await api("GET", SHOP)).status for _ in range(2)] == [200, 403]
    github.clock.advance(3600)
    assert (await api.using(installation.issue_token().value)("GET", SHOP)).status == 200


async def test_too_many_requests_at_once_meet_a_secondary_limit(github, api):
    async def crowd():
        assert "retry-after" in (await api("GET", SHOP)).headers

    github.concurrency_limit = 1
    github.before("GET", "", crowd)
    assert (await api("GET", SHOP)).status == 200
    assert github.most_concurrent_requests == 2


async def test_a_lasting_fault_hits_one_installation_until_healed(github, api, installation):
    github.create_repo("globex/site")
    other = api.using(github.install("globex").issue_token().value)
    github.fail("GET", "", Fault.ERROR_BEFORE, times=None, installation=installation)
    assert [(await api("GET", SHOP)).status for _ in range(2)] == [502, 502]
    assert (await other("GET", "/repos/globex/site")).status == 200
    github.heal()
    assert (await api("GET", SHOP)).status == 200


async def test_random_faults_repeat_with_their_seed(github, api):
    async def statuses():
        github.fail_randomly(0.5, seed=3, faults=[Fault.ERROR_BEFORE])
        return [(await api("GET", SHOP)).status for _ in range(12)]

    first = await statuses()
    assert set(first) == {200, 502}
    assert await statuses() == first


async def test_hooks_run_once_around_the_effect(github, api, repo):
    seen = []
    github.before("POST", "/issues", lambda: seen.append(len(repo.issues)))
    github.after("POST", "/issues", lambda: seen.append(len(repo.issues)))
    await api(*OPEN_ISSUE)
    await api(*OPEN_ISSUE)
    assert seen == [0, 1]


async def test_what_a_hook_raises_is_not_lost(anyone):
    async def visit():
        async with Sandbox() as github:
            github.before("GET", "", lambda: 1 / 0)
            await anyone("GET", github.api_url + "/app")

    with pytest.raises(ZeroDivisionError):
        await visit()


async def test_reads_trail_writes(github, api, repo):
    async def seen():
        return (
            len((await api("GET", f"{SHOP}/issues/1/comments")).json),
            (await api("GET", f"{SHOP}/actions/runs")).json["total_count"],
            (await api("GET", f"{SHOP}/git/ref/heads/main")).json["object"]["sha"],
        )

    github.read_lag = 10
    old, new = repo.head(), repo.push({"a": "1"})
    repo.open_issue("Hi").comment("Hi")
    repo.run_workflow("deploy.yml")
    assert await seen() == (0, 0, old)
    github.clock.advance(10)
    assert await seen() == (1, 1, new)


async def test_requests_are_delayed_and_logged(github, api):
    github.delay = 0.02
    await api(*OPEN_ISSUE)
    assert asyncio.get_running_loop().time() - github.requests[0].at >= 0.019
    await api("GET", "/nowhere?x=1")
    assert [(each.path, each.status, each.body, each.is_write, each.creates_content) for each in github.requests] == [
        (f"{SHOP}/issues", 201, {"title": "Hi"}, True, True),
        ("/nowhere", 404, None, False, False),
    ]
    assert github.unknown_routes == ["GET /nowhere"]
