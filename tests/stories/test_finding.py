"""Finding runs and steps: filters, search, order, and what "Waiting on me" leaves out."""

import html
import re
from datetime import timedelta
from urllib.parse import quote

import pytest
from rest import Caller
from test_signin import Browser
from world import ROLES, Thread, gated

from nax_app.store import search

pytestmark = pytest.mark.both_databases

RELEASE = "{title: Big Release, steps: [{id: ship, type: workflow, workflow: deploy.yml, environment: Production}]}"


async def listed(caller, query=""):
    return [run["id"] for run in (await caller("GET", f"/runs?{query}")).data]


async def id_of(thread):
    return (await thread.run()).id


@pytest.mark.parametrize("few_runs", [500, 1])  # with 1, every term counts as common, which takes the other queries
async def test_runs_and_steps_are_found_by_the_same_filters(world, monkeypatch, few_runs):
    monkeypatch.setattr(search, "_FEW_RUNS", few_runs)
    docs, secret = world.new_repo("acme/docs"), world.github.create_repo("acme/secret", private=True)
    secret.push(docs.files("main"))
    secret.grant("ada", "admin")
    world.installation.add(docs)
    world.installation.add(secret)
    world.add_flow(RELEASE, "release", "environments: {production: {approval: {approvers: [max]}}}")
    await world.settle()

    async def start(repo, title, command, by):
        thread = Thread(world, repo, repo.open_issue(title, by=by))
        await thread.say(f"/nax run {command}", by=by)
        return thread, await id_of(thread)

    first_day = world.github.clock.now().date()
    stopped, old = await start(world.repo, "Café menu, cafeteria 日本語", "deploy", "mia")
    await stopped.say("/nax stop", by="omar")
    await world.wait(2 * 86400)
    _, release = await start(world.repo, "Migrate billing", "release", "noor")
    _, manual = await start(docs, "Billing manual", "deploy for 100% of users", "mia")
    await start(secret, "Billing secrets", "deploy", "ada")
    mia = Caller(world, "mia")

    for query, expected in {
        "": [manual, release, old],
        "q=+&flow=+": [manual, release, old],
        "sort=oldest": [old, release, manual],
        "repository=ACME/Docs": [manual],
        "repository=shop": [release, old],
        "repository=acme/secret": [],
        "flow=deploy": [manual, old],
        "flow=big+release": [release],
        "environment=+PRODUCTION": [release],
        "person=@Omar": [old],
        "person=max": [release],
        "person=mia&flow=deploy&repository=shop": [old],
        f"until={first_day}": [old],
        f"since={first_day + timedelta(days=1)}&until=9999-12-31": [manual, release],
        "q=BILL": [manual, release],
        "q=billing+migr": [release],
        "q=cafe": [old],
        f"q={quote('本語')}": [old],
        "q=acme/shop%232": [release],
        "q=%231": [manual, old],
        "q=100%25+users": [manual],
        f"q={release}": [release],
        f"q={world.repo.head('main')[:7]}": [release, old],
        "q=secrets": [],
        "q=%25": [],
        "flow=a%00b": [],
    }.items():
        assert await listed(mia, query) == expected, query
        steps = await mia.steps(f"status=ALL&{query}")
        assert [step["runId"] for step in steps] == expected, query
    assert await listed(mia, "status=STOPPED") == [old]
    assert await listed(mia, "status=AWAITING_HUMAN") == [manual, release]
    assert await mia.ids("status=ALL&runStatus=STOPPED") == [f"{old}.1"]

    first, last = [(await mia("GET", f"/runs?limit=2&offset={offset}")).json for offset in (0, 2)]
    assert (first["meta"]["hasMore"], last["meta"]["hasMore"], len(first["data"])) == (True, False, 2)
    assert (first["data"][1]["environments"], last["data"][0]["currentStep"]) == (["production"], None)
    for wrong, field in (("since=soon", "since"), ("since=2026-02-02&until=2026-02-01", "until"), ("repo=x", "repo")):
        assert (await mia("GET", f"/runs?{wrong}")).error == (400, "INVALID_VALUE", field)
    assert (await Caller(world)("GET", "/runs")).status == 401


async def test_a_malformed_filter_in_a_page_address_is_explained(world):
    browser = Browser(world)
    await browser.sign_in()
    for path, expected in [
        ("/runs?since=soon&until=2026-01-01", "must be dates such as 2026-01-31"),
        ("/runs?status=done", "must be running, awaiting_human, failed"),
        ("/runs?sort=due", "must be newest or oldest"),
        ("/runs?page=0", "must be a whole number from 1"),
        (f"/runs?q={'x' * 201}", "must be at most 200 characters"),
        ("/approvals?tab=ours", "must be mine, all or answered"),
        ("/approvals?overdue=maybe", "must be true or false"),
    ]:
        response = await browser("GET", path)
        assert response.status == 400
        assert expected in await response.text()


async def test_the_pages_keep_their_filters_in_every_link(world, monkeypatch):
    monkeypatch.setattr("nax_app.web.inbox.listing.PAGE_SIZE", 1)
    older, newer = [await id_of(await world.waiting()) for _ in range(2)]
    browser = Browser(world)
    await browser.sign_in()

    async def read(path):
        response = await browser("GET", path)
        return await read(response.headers["Location"]) if response.status == 303 else await response.text()

    for path in ("/runs", "/approvals"):
        # The tag is searched for as a word, so it is not a letter that a commit or a run's id could start with.
        page = await read(f"{path}?q=Release+%22%3E%3Cu%3E&flow=")
        assert ("Nothing here matches" in page, '"><u>' in page) == (True, False)
        page = await read(f"{path}?q=Release&status=awaiting_human&since=&person=")
        assert (newer in page, older in page, "flow deploy" in page) == (True, False, True)
        following = html.unescape(re.search('rel="next" href="(.*?)"', page)[1])
        assert following == f"{path}?q=Release&status=AWAITING_HUMAN&page=2"
        assert older in await read(following)
        assert newer in await read(f"{path}?since=2999-01-01&until=2000-01-01")


async def test_the_pages_list_nothing_of_a_repository_once_access_to_it_is_lost(world):
    secret = world.new_repo("acme/secret", private=True)
    world.installation.add(secret)
    await world.settle()
    run_id = await id_of(await world.waiting(on=world.issue(secret)))
    browser = Browser(world)
    await browser.sign_in()
    queries = ("sort=oldest", "q=release", "q=secr", "q=%231", "repository=secret", "person=mia", "flow=deploy")
    paths = [f"{start}{query}" for start in ("/runs?", "/approvals?tab=all&") for query in queries]
    paths += [f"/runs?done={run_id}.1", f"/approvals?keep={run_id}.1", f"/runs/{run_id}"]

    async def showing():
        return [path for path in paths if "acme/secret" in await (await browser("GET", path)).text()]

    assert await showing() == paths
    for login in ROLES:
        secret.grant(login, "none")
    await world.wait(61)
    assert await showing() == []


async def test_answered_steps_are_in_the_order_of_my_answers(world):
    threads = [await world.waiting(gated("{count: 2}")) for _ in range(3)]
    for index, login in ((1, "noor"), (2, "noor"), (0, "noor"), (1, "omar")):
        await threads[index].say("/nax approve", by=login)
    noor, expected = Caller(world, "noor"), [f"{await id_of(threads[index])}.1" for index in (0, 2, 1)]

    assert await noor.ids("status=ALL&answeredByMe=true") == expected
    assert await noor.ids("status=ALL&answeredByMe=true&sort=oldest") == expected[::-1]


async def waiting_on(world, step_id):
    found = set()
    for login in ("mia", "noor", "omar", "max", "ada"):
        caller = Caller(world, login)
        is_listed = await caller.ids("actionable=true") == [step_id]
        assert (await caller.step(step_id))["actionable"] == is_listed
        found |= {login} if is_listed else set()
    return found


async def test_a_step_stops_waiting_on_those_whose_seat_is_filled(world):
    world.github.team("acme/ops", ["noor", "omar", "ada"])
    world.github.team("acme/security", ["noor", "max"])
    flow = gated("{approvers: [acme/ops, acme/security], count: all}")
    thread = await world.waiting(flow)
    step_id = f"{await id_of(thread)}.1"
    await thread.say("/nax delegate @mia", by="ada")
    assert await waiting_on(world, step_id) == {"mia", "noor", "omar", "max"}

    await thread.say("/nax approve", by="omar")
    assert await waiting_on(world, step_id) == {"noor", "max"}

    await thread.say("/nax stop")
    thread = await world.waiting()
    await thread.say("/nax approve", by="noor")  # this vote can stand for either team
    assert await waiting_on(world, f"{await id_of(thread)}.1") == {"omar", "max", "ada"}


async def test_a_step_waits_on_nobody_while_its_repository_is_archived(world):
    run_id = await id_of(await world.waiting())
    world.repo.archive()
    await world.settle()
    assert await waiting_on(world, f"{run_id}.1") == set()
    assert await listed(Caller(world, "mia")) == [run_id]
    assert "archived" in (await Caller(world, "mia").step(f"{run_id}.1"))["warnings"][0]

    world.repo.unarchive()
    await world.settle()
    assert len(await waiting_on(world, f"{run_id}.1")) == 5


async def test_a_restored_run_is_found(world):
    run_id = await id_of(await world.waiting())
    await world.lose_database()
    await world.restart()

    assert await listed(Caller(world, "mia"), "q=release&status=AWAITING_HUMAN") == [run_id]
