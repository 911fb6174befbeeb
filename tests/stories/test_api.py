"""The REST API: what waits on whom, and answering it. Every exchange is checked against the OpenAPI document."""

import asyncio

import pytest
from jobs import ECHO, add_agent_flow, result
from rest import Caller
from world import ROLES, STATE_BRANCH, gated

FORM = "{mode: input, fields: [{key: version, required: true}, {key: replicas, type: number, default: 2}]}"
CHECKLIST = "{mode: checklist, required: [Scope, Tests]}"
CHOICE = "{mode: choose, options: [{value: eu, label: Europe}, us]}"


async def asked(world, approval="{}", **options):
    """An issue that waits at a gate, and the id of that step."""
    issue = await world.waiting(approval and gated(approval), **options)
    run = await issue.run()
    return issue, run.id_of(run.asks[-1])


async def waiting_on(world, step_id):
    """Whose list holds the step. Each person's own view of it has to agree."""
    found = set()
    for login in ROLES:
        caller = Caller(world, login)
        is_listed = step_id in await caller.ids("actionable=true")
        assert (await caller.step(step_id))["actionable"] == is_listed, login
        found |= {login} if is_listed else set()
    return found


async def play_job(world, report):
    run = world.dispatches[-1]
    job, ticket = Caller(world, token=run.oidc_token(world.url)), f"/tickets/{run.inputs['ticket']}"
    claimed, reported = await job("POST", f"{ticket}/claim"), await job("POST", f"{ticket}/report", report)
    assert (claimed.status, reported.status) == (200, 200)
    return claimed.json


@pytest.mark.parametrize(
    ("approval", "kind", "action", "value", "outcome", "recorded"),
    [
        ("{}", "APPROVAL", "approve", None, "approved", {"comment": "Because I looked"}),
        ("{mode: approve-or-edit}", "APPROVAL", "reject", None, "rejected", {"comment": "Because I looked"}),
        ("{onRequestChanges: ship}", "APPROVAL", "request_changes", None, None, {"comment": "Because I looked"}),
        (CHOICE, "DECISION", "select", "eu", None, {"selectedOption": "eu"}),
        (FORM, "INPUT", "submit", {"version": "1.10"}, None, {"values": {"version": "1.10", "replicas": 2}}),
        ("{mode: review}", "REVIEW", "submit", "Line 42", None, {"comment": "Line 42\n\nBecause I looked"}),
        (CHECKLIST, "CHECKLIST", "stop", None, None, {"comment": "Because I looked"}),
    ],
)
async def test_each_kind_is_listed_and_answered(world, approval, kind, action, value, outcome, recorded):
    issue, step_id = await asked(world, approval)
    noor = Caller(world, "noor")

    [step] = await noor.steps()
    assert (step["kind"], step["status"], step["myResponse"], action in step["actions"]) == (
        kind,
        "PENDING",
        None,
        True,
    )
    assert (step["run"]["workRequest"]["externalTicketId"], await noor.step(step_id)) == ("acme/shop#1", step)
    accepted = await noor.respond(step_id, action, value=value, comment="Because I looked")

    assert (accepted.data["id"], accepted.data["status"]) == (step_id, "RESOLVED")
    [step], [artifact] = await noor.steps("status=ALL"), issue.artifacts()
    assert artifact.items() >= recorded.items()
    assert (step["myResponse"], step["outcome"], step["actions"]) == (action, outcome or artifact["status"], [])
    assert [(given["byName"], given["via"]) for given in step["responses"]] == [("noor", "api")]
    assert kind != "REVIEW" or step["responses"][0]["value"] == recorded["comment"]
    assert ("@noor" in issue.headline, "Because I looked" in issue.card, await noor.steps()) == (True, True, [])


async def test_a_checklist_is_ticked_then_approved(world):
    issue, step_id = await asked(world, CHECKLIST)
    mia = Caller(world, "mia")

    assert (await mia.respond(step_id, "check", value=[2])).data["status"] == "PENDING"
    assert [item["checked"] for item in (await mia.step(step_id))["items"]] == [False, True]
    assert ("2. ✅ Tests" in issue.card, await mia.ids("answeredByMe=true")) == (True, [])
    assert (await mia.respond(step_id)).error == (400, "CHECKLIST_INCOMPLETE")
    await mia.respond(step_id, "check", value="all")

    assert ((await mia.respond(step_id)).data["status"], len(world.dispatches)) == ("RESOLVED", 1)


@pytest.mark.parametrize("hitl", [True, False])
async def test_an_agents_question_is_answered_even_with_hitl_off(world, hitl):
    add_agent_flow(world, "steps: [{id: task, prompt: task.md, agents: [a]}]", {"a": ECHO}, hitl=hitl)
    issue, mia = await world.waiting(), Caller(world, "mia")
    ask = {"question": "Which database?", "options": ["sqlite", "postgres"]}
    await play_job(world, {"turns": [{"agent": "a", "status": "needs_human", "ask": ask}]})

    [step] = await mia.steps("actionable=true")
    assert (step["kind"], step["instructions"], len(step["options"])) == ("QUESTION", "Which database?", 2)
    assert (await mia.respond(step["id"], "answer")).error == (400, "INVALID_VALUE", "value")
    await mia.respond(step["id"], "answer", value="postgres")

    assert "postgres" in (await play_job(world, result("a")))["work"]["turns"][0]["prompt"]
    assert (await issue.status(), len(issue.cards)) == ("completed", int(hitl))


async def test_a_list_cuts_a_long_result_and_the_step_and_the_run_hold_it(world):
    flow = "steps: [{id: plan, prompt: task.md, agents: [a]}, {id: gate, type: human, input: [{step: plan}]}]"
    add_agent_flow(world, flow, {"a": ECHO})
    await world.waiting()
    await play_job(world, result("a", "é" * 5000))
    rita = Caller(world, "rita")

    [step] = await rita.steps()
    [cut], [whole] = step["context"], (await rita.step(step["id"]))["context"]
    head, gap, tail = cut["text"].split("\n\n")
    assert (head, gap) == (tail, f"[… {10_000 - 4 * len(head):,} bytes left out …]")
    assert 1800 < len(cut["text"]) <= 2000
    assert (cut["truncated"], whole["text"], whole["truncated"]) == (True, "é" * 5000, False)
    job, gate = (await rita("GET", f"/runs/{step['runId']}")).data["timeline"]
    assert (job["job"]["results"][0]["text"], gate["humanStep"]["id"]) == (whole["text"], step["id"])


@pytest.mark.both_databases
async def test_filters_paging_and_sorting(world):
    first, second, third, fourth = [(await asked(world, each))[1] for each in ("{}", "{}", "{timeout: 1h}", "{}")]
    mia, noor = Caller(world, "mia"), Caller(world, "noor")
    await mia.respond(first)
    await world.wait(3601)

    for query, ids, meta in [
        ("", [fourth, third, second], None),
        ("status=ALL&sort=oldest", [first, second, third, fourth], None),
        ("status=ALL&actionable=true&sort=due", [third, second, fourth], None),
        ("overdue=true", [third], None),
        ("limit=1&offset=1", [third], {"limit": 1, "offset": 1, "total": 3}),
        ("offset=9", [], {"limit": 100, "offset": 9, "total": 3}),
        ("answeredByMe=true", [], {"limit": 100, "offset": 0, "total": 0}),
        ("answeredByMe=true&status=ALL", [first], {"limit": 200, "offset": 0, "total": 1}),
    ]:
        page = await mia("GET", f"/human-steps?{query}")
        assert ([step["id"] for step in page.data], page.json.get("meta", "absent")) == (ids, meta or "absent"), query
    assert await noor.ids("answeredByMe=true&status=ALL") == []
    assert (await noor.step(third)).items() >= {"status": "PENDING", "overdue": True}.items()


@pytest.mark.parametrize(
    ("approval", "people"),
    [
        ("{}", {"mia", "noor", "omar", "max", "ada"}),
        ("{permission: maintain}", {"max", "ada"}),
        ("{approvers: [RITA, Acme/Release]}", {"rita", "omar"}),
        ("{preventSelfApproval: true}", {"noor", "omar", "max", "ada"}),
    ],
)
async def test_a_step_waits_on_those_whom_it_admits_and_refuses_the_rest(world, approval, people):
    world.github.team("acme/release", members=["omar"], pending=["noor"])
    _, step_id = await asked(world, approval)

    assert await waiting_on(world, step_id) == people
    assert {(await Caller(world, login).respond(step_id)).status for login in ROLES.keys() - people} == {403}
    assert (await Caller(world, min(people)).respond(step_id)).data["status"] == "RESOLVED"


async def test_a_quorum_with_a_repeat_a_delegate_and_a_latecomer(world):
    issue, step_id = await asked(world, "{approvers: [rita, ada], count: all}")
    ada = Caller(world, "ada")

    assert [(await ada.respond(step_id)).data["status"] for _ in range(2)] == ["PENDING"] * 2
    [step] = await ada.steps("answeredByMe=true")
    assert (step["approvals"], step["approvalsRequired"], len(step["responses"])) == (1, 2, 1)
    assert ("**Approvals: 1 of 2** (@ada)" in issue.card, await waiting_on(world, step_id)) == (True, {"rita"})
    await issue.say("/nax delegate @noor", by="rita")
    assert await waiting_on(world, step_id) == {"noor"}
    assert (await Caller(world, "rita").respond(step_id)).error == (403, "SEAT_GIVEN_AWAY")
    assert (await Caller(world, "omar").respond(step_id)).error == (403, "NOT_AN_APPROVER")
    await issue.say("/nax approve", by="noor")

    late = await ada.respond(step_id, "reject", comment="Second thoughts")
    assert (late.error, "noor" in late.message) == ((409, "ALREADY_RESOLVED"), True)


async def test_one_of_several_answers_at_once_wins(world):
    _, step_id = await asked(world)

    answers = await asyncio.gather(*(Caller(world, login).respond(step_id) for login in ("mia", "noor", "omar")))

    assert (sorted(answer.status for answer in answers), len(world.dispatches)) == ([200, 409, 409], 1)


async def test_any_closed_step_is_already_resolved(world):
    _, timed_out = await asked(world, "{timeout: 1h, onTimeout: stop}")
    issue, cancelled = await asked(world)
    issue.close()
    await world.wait(3700)
    mia = Caller(world, "mia")

    assert [step["status"] for step in await mia.steps("status=ALL")] == ["CANCELLED", "TIMED_OUT"]
    for step_id in (timed_out, cancelled):
        for action in ("approve", "stop"):
            assert (await mia.respond(step_id, action)).error == (409, "ALREADY_RESOLVED")


async def test_a_failed_run_waits_on_nobody_until_it_is_retried(world):
    issue, step_id = await asked(world, "{count: 2}")
    mia, run = Caller(world, "mia"), f"/runs/{(await issue.run()).id}"
    world.repo.protected_branches.add(STATE_BRANCH)
    await mia.respond(step_id)

    failed = (await mia("GET", run)).data
    assert (failed["status"], failed["actions"], STATE_BRANCH in failed["failure"]) == (
        "FAILED",
        ["retry", "stop"],
        True,
    )
    assert await waiting_on(world, step_id) == set()
    assert (await Caller(world, "noor").respond(step_id)).error == (409, "RUN_NOT_RUNNING")
    world.repo.protected_branches.clear()
    await mia("POST", f"{run}/retry")
    assert await waiting_on(world, step_id) == {"noor", "omar", "max", "ada"}


async def test_a_run_is_read_retried_and_stopped(world):
    issue, step_id = await asked(world)
    mia, rita, run = Caller(world, "mia"), Caller(world, "rita"), f"/runs/{(await issue.run()).id}"

    seen = (await rita("GET", run)).data
    assert (seen["status"], seen["actions"], seen["upcoming"][0]["nodeId"]) == ("AWAITING_HUMAN", [], "ship")
    assert (await mia("POST", f"{run}/retry")).error == (409, "NOT_FAILED")
    await mia.respond(step_id)
    await world.finish("failure")
    assert [(await rita("POST", f"{run}/{verb}")).status for verb in ("retry", "stop")] == [403, 403]
    assert ((await mia("POST", f"{run}/retry")).data["status"], len(world.dispatches)) == ("RUNNING", 2)
    assert (await mia("POST", f"{run}/stop", {"comment": "Not\0 today"})).data["status"] == "STOPPED"
    assert (await mia("POST", f"{run}/stop")).error == (409, "RUN_NOT_RUNNING")


async def test_bad_input_gets_a_code_and_the_field_and_changes_nothing(world):
    issue, step_id = await asked(world, FORM)
    mia, before = Caller(world, "mia"), await issue.run()
    replicas = b'{"action": "submit", "value": {"version": "1", "replicas": %s}}'

    for body, *error in [
        *((body, "INVALID_JSON") for body in (b"{", b"[]", b"\xff", b"\0", b"[" * 9999, b'{"action": "\\ud800"}')),
        *((body, "INVALID_ACTION", "action") for body in ({}, {"action": "dance"}, {"action": "approve"})),
        ({"action": "submit", "colour": "red"}, "INVALID_VALUE", "colour"),
        ({"action": "submit", "comment": 5}, "INVALID_VALUE", "comment"),
        ({"action": "submit", "value": "1"}, "INVALID_VALUE", "value"),
        ({"action": "submit", "value": {"version": [{}]}}, "INVALID_VALUE", "version"),
        ({"action": "submit", "value": {"version": "1", "a\0": 1}}, "INVALID_VALUE", "a\0"),
        *((replicas % number, "INVALID_VALUE", "replicas") for number in (b"9" * 400, b"-1e300")),
        (replicas % (b"9" * 5000), "INVALID_JSON"),
        ({"action": "reject", "comment": " no "}, "REASON_REQUIRED", "comment"),
        ({"action": "reject", "comment": "x" * 100_000}, "NOTE_TOO_LONG", "comment"),
        *(
            (replicas % number, "INVALID_VALUE", "replicas")
            for number in (b"NaN", b"-Infinity", b"1e999", b'"nan"', b"true", b'"1\\u0000"')
        ),
    ]:
        assert (await mia("POST", f"/human-steps/{step_id}/respond", body)).error == (400, *error), body
    for query in ("limit=0", "limit=201", "limit=NaN", f"offset={'9' * 5000}", "status=%00", "actionable=%ff", "x=1"):
        assert (await mia("GET", f"/human-steps?{query}")).error == (400, "INVALID_VALUE", query.partition("=")[0])
    assert await issue.run() == before


async def test_odd_values_are_refused_for_choices_and_checklists(world):
    mia = Caller(world, "mia")
    for approval, action in ((CHOICE, "select"), (CHECKLIST, "check")):
        _, step_id = await asked(world, approval)
        for value in (None, 7, "eu\0", {"eu": 1}, [["eu"]], [{}], [10**30], [float("nan")], ["eu", "us"]):
            assert (await mia.respond(step_id, action, value=value)).error == (400, "INVALID_VALUE", "value"), value


async def test_a_nul_in_an_answer_stops_nothing(world):
    issue, step_id = await asked(world, FORM)

    await Caller(world, "mia").respond(step_id, "submit", value={"version": "1\0"}, comment="a\0b")

    assert (issue.headline, len(world.dispatches)) == ("Submitted by @mia: gate", 1)


async def everywhere(caller, step_id, run_id):
    reads = [await caller("GET", path) for path in (f"/human-steps/{step_id}", f"/runs/{run_id}")]
    writes = [await caller("POST", f"/runs/{run_id}/{verb}") for verb in ("stop", "retry")]
    return [*reads, *writes, await caller.respond(step_id)]


@pytest.mark.both_databases
async def test_a_run_that_you_may_not_read_looks_like_none(world):
    issue, step_id = await asked(world, "{approvers: [sam, mia]}")
    other = world.new_repo("acme/blog")
    other.grant("sam", "admin")
    world.installation.add(other)
    _, own_id = await asked(world, None, on=world.issue(other))
    sam, run_id = Caller(world, "sam"), (await issue.run()).id

    hidden = await everywhere(sam, step_id, run_id)
    assert {answer.error for answer in hidden} == {(404, "NOT_FOUND")}
    for unknown in ("none", "%00", "%ff", "a" * 3000, f"{step_id}0"):
        assert await everywhere(Caller(world, "mia"), unknown, unknown) == hidden
    for query in ("status=ALL", "actionable=true"):
        page = await sam("GET", f"/human-steps?limit=9&{query}")
        assert ([step["id"] for step in page.data], page.json["meta"]["total"]) == ([own_id], 1)


@pytest.mark.both_databases
async def test_a_public_run_is_read_by_its_link_and_is_not_in_a_strangers_list(world):
    world.repo.private = False
    _, step_id = await asked(world)
    sam = Caller(world, "sam")

    assert ((await sam.step(step_id))["actionable"], await sam.ids()) == (False, [])
    assert (await sam.respond(step_id)).error == (403, "NO_ACCESS")


async def test_losing_access_stops_an_answer_at_once_and_reading_within_a_minute(world):
    issue, step_id = await asked(world)
    mia, noor, omar = callers = [Caller(world, login) for login in ("mia", "noor", "omar")]
    assert [((await each.step(step_id))["actionable"], await each.ids()) for each in callers] == [(True, [step_id])] * 3

    for login, role in {"mia": "read", "noor": "none", "omar": "none"}.items():
        world.repo.grant(login, role)

    assert ((await mia.respond(step_id)).status, (await noor.respond(step_id)).status) == (403, 404)
    assert await noor.ids() == []
    await world.wait(60)
    assert ((await omar("GET", f"/human-steps/{step_id}")).status, await omar.ids()) == (404, [])
    assert (await mia.ids("actionable=true"), await issue.status()) == ([], "awaiting_human")


@pytest.mark.parametrize(("private", "statuses"), [(True, [404] * 5), (False, [200, 200, 409, 409, 409])])
@pytest.mark.both_databases
async def test_a_repository_that_left_the_app_takes_no_answers(world, private, statuses):
    world.repo.private = private
    issue, step_id = await asked(world)
    world.installation.remove(world.repo)
    await world.settle()
    mia = Caller(world, "mia")

    assert [answer.status for answer in await everywhere(mia, step_id, (await issue.run()).id)] == statuses
    assert await mia.ids("status=ALL") == []


async def test_only_this_apps_user_tokens_are_taken(world):
    github = world.github
    expired = github.user_token("mia")
    await world.wait(8 * 3600)
    others = [github.user_token("mia", github.register_app(name="other")), github.personal_token("mia")]

    for token in (None, "junk", "nax_unknown", expired, world.installation.issue_token().value, *others):
        assert (await Caller(world, token=token)("GET", "/human-steps")).error == (401, "UNAUTHENTICATED")
    assert (await Caller(world, "mia")("POST", "/tickets/any/claim")).error == (401, "UNAUTHENTICATED")


async def test_listing_costs_github_the_same_for_one_step_and_for_many(world):
    async def calls_to_list(count):
        await world.wait(60)
        before = len(world.github.requests)
        assert len(await omar.steps("actionable=true")) == len(await omar.steps("status=ALL")) == count
        return len(world.github.requests) - before

    world.github.team("acme/release", members=["omar"])
    omar = Caller(world, "omar")
    await asked(world, "{approvers: [acme/release]}")
    for_one = await calls_to_list(1)
    for _ in range(4):
        await world.waiting()

    assert await calls_to_list(5) == for_one <= 4


@pytest.mark.parametrize("failing", ["/applications/", "/repos/acme/shop", "/permission"])
async def test_an_answer_during_an_outage_is_503_and_can_be_sent_again(world, failing):
    _, step_id = await asked(world)
    noor = Caller(world, "noor")
    world.github.fail("POST" if "applications" in failing else "GET", failing, times=None)

    assert (await noor.respond(step_id)).error == (503, "GITHUB_UNAVAILABLE")
    world.github.heal()
    await world.wait(60)
    assert (await noor.respond(step_id)).data["status"] == "RESOLVED"


async def test_a_restored_run_is_listed_with_its_votes(world):
    _, step_id = await asked(world, "{count: 2}")
    mia = Caller(world, "mia")
    await mia.respond(step_id)

    await world.lose_database()
    await world.restart()

    assert (await mia.ids("answeredByMe=true"), await mia.ids("actionable=true")) == ([step_id], [])
    assert (await Caller(world, "noor").respond(step_id)).data["status"] == "RESOLVED"


@pytest.mark.both_databases
async def test_a_long_coloured_plan_shows_its_total_everywhere_and_is_recorded_as_sent(world):
    flow = (
        "steps: [{id: plan, prompt: task.md, agents: [a], action: comment},"
        " {id: gate, type: human, input: [{step: plan}]}]"
    )
    add_agent_flow(world, flow, {"a": ECHO})
    issue = await world.waiting()
    plan = (
        "Run `npm i @acme/cli`\n"
        + "\x1b[31m-\x1b[0m résumé of a resource that is to be destroyed\n" * 11_000
        + "\x1b[1mPlan:\x1b[0m 3 to destroy"
    )
    await play_job(world, result("a", plan))
    rita = Caller(world, "rita")

    [step] = await rita.steps()
    from_the_api = [one["context"][0]["text"] for one in (step, await rita.step(step["id"]))]
    for shown in (issue.card, issue.notices[0], *from_the_api):
        head, _, tail = shown.partition(" KB left out …]")
        assert "Run `npm i @acme/cli`" in head
        assert "Plan: 3 to destroy" in tail
        assert not {"\x1b", "\ufffd", "\u200b"} & set(shown)
    assert issue.record()["steps/01-plan/a.md"].decode() == plan
