"""What `validate` and `graph` make of conditions and routes."""

import json

import pytest
from test_validate_and_graph import FLOW, WITH_AN_AGENT, _in_an_empty_folder, run  # noqa: F401

from nax_app.core.flows.conditions import parse

JOB = "type: workflow, workflow: deploy.yml, inputs: {sha: '${run.sha}'}"


def validate(*steps):
    return run(WITH_AN_AGENT | {FLOW: "steps:\n" + "".join(f"- {{{step}}}\n" for step in steps)}).output


@pytest.mark.parametrize(
    ("written", "holds", "does_not"),
    [
        ("${a}", ["yes", "no", "10"], ["", " ", "0\n", "false", "False"]),
        (" ${a}==two words ", ["two words"], ["Two words", "two"]),
        ('${a} != ""', ["0"], [""]),
        ("${a} == “x && y”", ["x && y"], ["x"]),
    ],
)
def test_what_holds(written, holds, does_not):
    assert [value for value in holds + does_not if parse(written).holds_for(value)] == holds


@pytest.mark.parametrize(
    ("written", "says"),
    [
        ("true", "is not a condition"),
        ("${run.issue} > 1", "is not a condition"),
        ("${run.issue} === 1", "no expression"),
        ("${run.issue} == 1 or 2", "no expression"),
        ("${run.issue} ==", "needs a text"),
        ("${run.issue} == ${run.id}", "one reference"),
        ("${{ always() }}", "only in Actions"),
        ("${run.isue}", "Did you mean `run.issue`?"),
        ("${steps.gate.comment}", "cannot have run yet"),
    ],
)
def test_a_bad_condition_is_an_error(written, says):
    said = validate(f"id: gate, type: human, if: {json.dumps(written)}")
    assert says in said
    assert "1 error" in said


def test_only_a_route_makes_a_later_step_readable():
    first = "id: first, type: human, instructions: '${steps.second.comment}'"
    assert "cannot have run yet" in validate(first, "id: second, type: human")
    assert "no errors" in validate(first, "id: second, type: human, approval: {onReject: first}")


def test_a_failure_route_counts_as_a_route():
    mend = "id: mend, prompt: p.md, agents: [claude], input: [{step: ask}], next: test"
    steps = [f"id: test, {JOB}, next: end", "id: ask, type: human, instructions: '${steps.why.comment}'", mend]
    why = "id: why, type: human, next: ask"
    assert "cannot have run yet" in validate(f"{steps[0]}, onFailure: ask", *steps[1:], why)
    assert "no errors, no warnings" in validate(f"{steps[0]}, onFailure: why", *steps[1:], why)


def test_an_agent_that_decides_on_a_gate_is_a_warning():
    gate = "id: gate, type: human, if: '${steps.plan.outputs.risky}'"
    said = validate("id: plan, prompt: p.md, agents: [claude]", gate)
    assert f"{FLOW}:3: warning: An agent writes" in said
    assert "no errors, 1 warning" in said
    assert "An agent" not in validate(
        "id: plan, type: workflow, workflow: deploy.yml, inputs: {ticket: '${ticket}'}", gate
    )


def test_a_loop_with_no_way_out_is_reported_once():
    said = validate("id: gate, type: human", f"id: a, {JOB}", f"id: b, {JOB}, next: a")
    assert f"{FLOW}:3: No route leads out of the loop through `a`, `b`." in said
    assert "1 error" in said


def test_the_graph_shows_where_a_skipped_gate_leads():
    flow = f"steps: [{{type: human, if: '${{run.issue}}', approval: {{onApprove: end}}}}, {{{JOB}}}]"
    said = run({FLOW: flow}, "graph", "deploy").output
    assert 's1 -.->|"skipped"| s2' in said
    assert "<br>if " in said
