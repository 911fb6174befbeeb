"""What a step can pass to a workflow, against what the workflow declares."""

import pytest

from nax_app.core.flows.dispatch_inputs import left_out_when_empty, misfits, passed_by, risks
from nax_app.core.flows.flow import RepoSettings
from nax_app.core.flows.loading import load_flow
from nax_app.core.flows.routes import RouteMap
from nax_app.core.flows.workflows import read_workflow

BOOLEAN, NUMBER, REQUIRED = "{type: boolean}", "{type: number}", "{required: true}"
CHOICE = "{type: choice, options: [test, prod]}"
NOTE, OPTION, FIELD = "${steps.gate.comment}", "${steps.gate.selectedOption}", "${steps.gate.values.a}"


def form(field):
    return f"mode: input, fields: [{{key: a, {field}}}]"


def flow_passing(value, approval=""):
    text = f"""
    steps:
      - {{id: gate, type: human, approval: {{{approval}}}}}
      - {{id: ship, type: workflow, workflow: w.yml, inputs: {{x: "{value}"}}}}
    """
    return load_flow("deploy/flow.yml", text.encode(), RepoSettings())


def workflow_taking(declared):
    return read_workflow("w.yml", f"on: {{workflow_dispatch: {{inputs: {{x: {declared}}}}}}}".encode())


def mistakes(value, declared, approval="", check=misfits, **run_inputs):
    flow = flow_passing(value, approval)
    return [
        message for _, message in check(workflow_taking(declared), passed_by(RouteMap(flow), flow.steps[1], run_inputs))
    ]


@pytest.mark.parametrize(
    ("value", "declared", "approval", "says"),
    [
        ("yes", BOOLEAN, "", "does not offer `yes`"),
        ("True", BOOLEAN, "", "Did you mean `true`?"),
        ("three", NUMBER, "", "takes a number"),
        ("", REQUIRED, "", "would get an empty text"),
        ("${run.sha}", NUMBER, "", "could get any text"),
        ("${run.issue}", BOOLEAN, "", "could get any number"),
        (NOTE, REQUIRED, "", "is empty without a note"),
        (NOTE, REQUIRED, "mode: approve", "passes on no note"),
        (OPTION, BOOLEAN, "mode: choose, options: [yes, no]", "does not offer `yes`"),
        (OPTION, CHOICE, "mode: choose, options: [test, production]", "does not offer `production`"),
        (FIELD, NUMBER, form("type: boolean"), "would get `true`"),
        (FIELD, CHOICE, form("type: select, options: [test, qa]"), "does not offer `qa`"),
        ("1", "{}, " + ", ".join(f"i{n}: {{}}" for n in range(25)), "", "declares 26 inputs"),
    ],
)
def test_a_value_that_github_could_refuse(value, declared, approval, says):
    [message] = mistakes(value, declared, approval)
    assert says in message


@pytest.mark.parametrize(
    ("value", "declared", "approval", "says"),
    [
        (NOTE, CHOICE, "", "`type: select`"),
        (NOTE, REQUIRED, "mode: review, timeout: 1h, onTimeout: continue", "if `gate` times out"),
        ("${steps.gate.approvedBy}", REQUIRED, "onReject: ship", "if `gate` is turned down"),
        (OPTION, CHOICE, "mode: choose, multiple: true, options: [test, prod]", "does not offer `test,prod`"),
        (FIELD, NUMBER, form("type: text"), "`type: number`"),
        (FIELD, CHOICE, form("type: multiselect, options: [test, prod]"), "does not offer `test,prod`"),
        (FIELD, REQUIRED, form("type: text"), "Make the field `required`"),
        (FIELD, CHOICE, form("type: number"), "could get any number"),
        ("", BOOLEAN, "", "does not offer an empty text"),
    ],
)
def test_a_value_that_fits_after_the_right_answer_is_only_a_risk(value, declared, approval, says):
    [message] = mistakes(value, declared, approval, risks)
    assert says in message
    assert mistakes(value, declared, approval) == []


@pytest.mark.parametrize(
    ("value", "declared", "approval"),
    [
        ("false", BOOLEAN, ""),
        ("-0.5", NUMBER, ""),
        ("${run.issue}", NUMBER, ""),
        ("${run.inputs.env}", CHOICE, ""),
        (f"Note: {NOTE}", REQUIRED, ""),
        (NOTE, "{required: true, default: none}", ""),
        (NOTE, REQUIRED, "mode: review"),
        (NOTE, REQUIRED, "onApprove: end, onReject: ship"),
        ("${steps.gate.approvedBy}", REQUIRED, "timeout: 1h, onTimeout: stop, onRequestChanges: gate"),
        (OPTION, CHOICE, "mode: choose, options: [test, prod, stop, {value: skip, next: end}]"),
        (OPTION, NUMBER, "mode: choose, options: [1, 2, {value: again, next: gate}]"),
        (FIELD, BOOLEAN, form("type: boolean")),
        (FIELD, NUMBER, form("type: number")),
        (FIELD, CHOICE, form("type: select, options: [prod]")),
        (FIELD, REQUIRED, form("required: true")),
        (FIELD, REQUIRED, form("default: none")),
        ("1", "{}, " + ", ".join(f"i{n}: {{}}" for n in range(24)), ""),
    ],
)
def test_a_value_that_fits(value, declared, approval):
    assert mistakes(value, declared, approval, risks) == []
    assert mistakes(value, declared, approval) == []


@pytest.mark.parametrize(
    ("given", "declared", "fits"),
    [
        ("prod", CHOICE, True),
        ("prd", CHOICE, False),
        ("", CHOICE, True),
        ("", REQUIRED, False),
        ("${run.inputs.env}", NUMBER, False),
        pytest.param("x" * 65_536, "{}", False, id="too large"),
    ],
)
def test_the_inputs_of_a_run_are_checked_by_their_values(given, declared, fits):
    assert (mistakes("${run.inputs.env}", declared, env=given) == []) == fits


@pytest.mark.parametrize(
    ("value", "declared", "is_left_out"),
    [
        (NOTE, "{default: none}", True),
        (NOTE, "{}", False),
        (NOTE, "{required: true, default: none}", False),
        ("", "{default: none}", False),
        (NOTE, BOOLEAN, True),
        (NOTE, NUMBER, True),
        (NOTE, "{type: choice, options: [a], required: true, default: a}", True),
        (NOTE, "{type: choice, options: ['', a]}", False),
    ],
)
def test_which_empty_inputs_are_left_out(value, declared, is_left_out):
    assert left_out_when_empty(workflow_taking(declared), flow_passing(value).steps[1]) == ["x"] * is_left_out
