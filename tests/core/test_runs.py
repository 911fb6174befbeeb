"""What a run needs in order to start, and what its steps are told, by the rules alone."""

import json
from datetime import UTC, datetime

import pytest

from nax_app.core.flows.loading import load_flow, load_settings
from nax_app.core.flows.starters import ReusableWorkflow
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import lifecycle, steps
from nax_app.core.state import results
from nax_app.core.state.values import FlowSnapshot, Origin, Person
from nax_app.core.state.visits import Question
from nax_app.text import refusals

NOW = datetime(2027, 1, 5, tzinfo=UTC)
GATE = {"id": "gate", "type": "human"}
SHIP = {"id": "ship", "type": "workflow", "workflow": "deploy.yml"}


def started(flow, via="job", **origin):
    settings = load_settings(b"")
    loaded = load_flow("ship/flow.json", json.dumps(flow).encode(), settings)
    source = FlowSnapshot(folder="ship", default_branch="main", flow=loaded, settings=settings)
    came_from = Origin(starter=Person(id=1, login="mia"), at=NOW, via=via, **origin)
    return lifecycle.start("ship-1", came_from, source, "sha-0", None, NOW)


@pytest.mark.parametrize(("history", "approved"), [
    ([], False),
    (["approved"], True),
    (["rejected"], False),
    (["changes-requested"], False),
    (["timed-out"], False),
    (["approved", "rejected"], False),
    (["rejected", "approved"], True),
    (["approved", "job"], True),
    (["approved", "question"], True),
    (["question"], False),
    (["rejected", "question"], False),
    (["approved", "new commit"], False),
    (["approved", "new commit", "question"], False),
    (["approved", "new commit", "approved"], True),
])  # fmt: skip
def test_a_job_is_approved_only_by_the_last_gate_and_for_its_own_commit(history, approved):
    run = started({"steps": [{"id": "code", "agents": ["claude"], "prompt": "Do the work."}, SHIP, GATE]})
    for happened in history:
        if happened == "new commit":
            run.sha = "sha-1"
        elif happened == "job":
            steps.enter(run, "ship", NOW)
        elif happened == "question":
            steps.open_question(run, run.visits[0], Question(agent="coder", text="Go on?"), NOW)
            steps.close_ask(run, run.open_ask, "approved", NOW)
        else:
            steps.enter(run, "gate", NOW)
            steps.close_ask(run, run.open_ask, happened, NOW)
    steps.enter(run, "ship", NOW)

    assert results.is_approved(run, run.open_job) is approved
    assert not results.is_approved(run, run.jobs[0])


VERSION = "${run.inputs.version}"


def refusal_of(flow, **origin):
    with pytest.raises(Refusal) as caught:
        started(flow, **origin)
    return caught.value


@pytest.mark.parametrize("flow", [
    {"steps": [GATE, SHIP | {"inputs": {"v": VERSION}}]},
    {"steps": [GATE, GATE | {"id": "again", "instructions": VERSION}]},
])  # fmt: skip
def test_a_start_needs_each_input_that_the_flow_reads(flow):
    assert refusal_of(flow).reason == Reason.MISSING_INPUT
    assert started(flow, inputs={"version": "", "extra": "1"}).open_ask


@pytest.mark.parametrize(("reads", "origin", "says"), [
    (VERSION, {"inputs": {"verison": "2"}}, "`verison` was given: did you mean `version`?"),
    (VERSION, {"inputs": {"VERSION": "2"}}, "`VERSION` was given: did you mean `version`?"),
    (VERSION + "${run.inputs.versions}", {"inputs": {"versions": "2"}}, "nothing was started. Add `key=value`"),
    (VERSION, {"via": "local"}, "Add `--input key=value`"),
    (VERSION, {"via": "comment"}, "Only a job can give that"),
    ("${run.sourceRunId}", {"via": "label"}, "reads `${run.sourceRunId}`"),
])  # fmt: skip
def test_a_start_that_lacks_an_input_is_told_how_to_give_it(reads, origin, says):
    assert says in refusals.explain(refusal_of({"steps": [GATE, SHIP | {"inputs": {"v": reads}}]}, **origin))


def test_a_description_holds_no_references_and_a_local_run_needs_no_source_run():
    flow = {"description": VERSION, "steps": [GATE, SHIP | {"inputs": {"v": "${run.sourceRunId}"}}]}
    assert started(flow, via="local").open_ask


MAIN, MINE = "refs/heads/main", "refs/heads/mine"
SHARED = "acme/ci/.github/workflows/plan.yml"


def called(repository, ref):
    return ReusableWorkflow(repository=repository, file="plan.yml", ref=ref, is_own=repository == "acme/shop")


@pytest.mark.parametrize(("entry", "ref", "reusable", "allowed"), [
    ("ci.yml", MINE, None, True),
    ("./.github/workflows/ci.yml@main", MAIN, None, True),
    ("ci.yml@main", "refs/tags/main", None, False),
    ("ci.yml@main", "refs/heads/main-2", None, False),
    ("ci.yml@v1.0", "refs/heads/v1x0", None, False),
    ("ci.yml@v*", "refs/tags/v1.2", None, True),
    ("ci.yml@v*", "refs/heads/v2", None, True),
    ("ci.yml@v*", "refs/heads/vera/fix", None, False),
    ("ci.yml@release/**", "refs/heads/release/2/fix", None, True),
    ("ci.yml@**", "refs/pull/1/merge", None, False),
    ("ci.yml@refs/tags/v*", "refs/tags/v1.2", None, True),
    ("ci.yml@refs/tags/v*", "refs/heads/v1.2", None, False),
    ("ci.yml@refs/tags/v1", "refs/heads/refs/tags/v1", None, False),
    ("ci.yml@refs/heads/main", MAIN, None, True),
    ("ci.yml@main", MAIN, called("acme/ci", "refs/tags/v1"), True),
    ("plan.yml@main", MAIN, called("acme/shop", MAIN), True),
    ("plan.yml@main", MINE, called("acme/shop", MAIN), False),
    ("plan.yml@main", MAIN, called("acme/shop", MINE), False),
    ("plan.yml", MAIN, called("acme/ci", MAIN), False),
    (f"{SHARED}@v1", MINE, called("Acme/CI", "refs/tags/v1"), True),
    (f"{SHARED}@{'a' * 40}", MAIN, called("acme/ci", "a" * 40), True),
    (f"{SHARED}@v1", MAIN, called("acme/ci", "refs/tags/v2"), False),
    (SHARED, MAIN, called("other/ci", MAIN), False),
    (SHARED, MAIN, called("acme/shop", MAIN), False),
    ("acme/ci/.github/workflows/ci.yml", MAIN, None, False),
])  # fmt: skip
def test_started_by(entry, ref, reusable, allowed):
    flow = {"startedBy": entry, "steps": [GATE]}
    job = {"source_workflow": "ci.yml", "source_ref": ref, "source_reusable": reusable}
    if allowed:
        assert started(flow, **job).open_ask
    else:
        assert f"This job is in `ci.yml@{ref}`" in refusals.explain(refusal_of(flow, **job))


def test_a_visit_keeps_the_title_that_it_opened_with():
    run = started({"steps": [GATE | {"title": "${run.sha} after ${steps.gate.comment}"}]})
    steps.close_ask(run, run.open_ask, "rejected", NOW, comment="No\n${run.id} " + "x" * 300)
    run.sha = "sha-1"
    steps.enter(run, "gate", NOW)

    first, second = (results.visit_title(run, ask) for ask in run.asks)

    assert first == "sha-0 after …"
    assert second == "sha-1 after No ${run.id} ".ljust(199, "x") + "…"


@pytest.mark.parametrize("title", ["Costs in ${", "${steps.gate}", "${{ github.sha }}"])
def test_a_title_that_holds_no_reference_is_shown_as_it_was_written(title):
    run = started({"title": title, "steps": [GATE | {"title": title}]})
    assert results.flow_title(run) == results.visit_title(run, run.open_ask) == title


@pytest.mark.parametrize("reference", [VERSION, "${run.sourceRunId}", "${steps.gate.comment}"])
def test_a_title_never_refuses_a_start(reference):
    run = started({"title": f"Ship {reference}", "steps": [GATE | {"title": f"Ship {reference}"}]}, via="comment")
    assert results.flow_title(run) == results.visit_title(run, run.open_ask) == "Ship …"


@pytest.mark.parametrize(("reason", "advice"), [
    ("inputs are too large.", "`note` has 70,000"),
    ("Provided value 'too large' for input 'v' not in the list of allowed values", "accept that value"),
    ("Required input 'v' not provided", "a `default`"),
    ("No ref found for: main", "Create the branch"),
    ("Cannot trigger a 'workflow_dispatch' on a disabled workflow", "Enable the workflow"),
    ('Unexpected inputs provided: ["v"]', "It needs `workflow_dispatch`"),
    ("Something new", "Something new"),
])  # fmt: skip
def test_a_refused_dispatch_gets_advice_about_its_own_cause(reason, advice):
    job = started({"steps": [SHIP | {"inputs": {"v": "1", "note": "x" * 70_000}}]}).open_job
    last_line = refusals.dispatch_refused(job, reason).splitlines()[-1]
    assert (advice in last_line, "It needs" in last_line) == (True, "It needs" in advice)
