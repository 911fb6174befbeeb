"""The schemas take what the loader takes, as an editor's parser reads it."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from nax_app.cli.main import app
from nax_app.core.flows import loading
from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.flow import RepoSettings
from nax_app.core.flows.schemas import HINTS, flow_schema, settings_schema

ROOT = Path(__file__).parents[2]
FLOW, SETTINGS = Draft7Validator(flow_schema()), Draft7Validator(settings_schema())
SHIPPED = [path for top in ("fixtures", "nax_app/templates") for path in sorted((ROOT / top).rglob("flow.y*ml"))]


def gate(approval):
    return f"steps: [{{type: human, approval: {approval}}}]"


def verdicts(text, validator=FLOW):
    """Whether the schema takes it, and whether the loader does."""
    in_an_editor = validator.is_valid(yaml.safe_load(text))
    try:
        if validator is FLOW:
            loading.load_flow("x/flow.yml", text.encode(), RepoSettings())
        else:
            loading.load_settings(text.encode())
    except InvalidFile:
        return in_an_editor, False
    return in_an_editor, True


@pytest.mark.parametrize("kind", ["flow", "settings"])
def test_the_committed_copy_is_current(kind):
    printed = CliRunner().invoke(app, ["schema", kind]).stdout
    Draft7Validator.check_schema(json.loads(printed))
    path = f"schemas/{kind}.schema.json"
    assert (ROOT / path).read_text() == printed, f"Run: nax-app schema {kind} > {path}"


def test_every_hint_is_shown():
    shown = json.dumps([flow_schema(), settings_schema()])
    assert [key for key, hint in HINTS.items() if hint not in shown] == []


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: str(path.relative_to(ROOT)))
def test_shipped_flows_fit(path):
    assert [error.message for error in FLOW.iter_errors(yaml.safe_load(path.read_bytes()))] == []


@pytest.mark.parametrize(
    "text",
    [
        gate("{mode: choose, options: [yes, no, 1.10, {value: 2, next: end}]}"),
        gate("{mode: input, fields: [{key: n, type: number, default: 3}, {key: b, type: boolean, default: true}]}"),
        gate("{approvers: [mia, acme/ops], count: all, timeout: 2 hours, escalate: {after: 1h, to: ada}}"),
        "startedBy: plan.yml\nsteps: [{type: workflow, workflow: a.yml, inputs: {replicas: 3, dry: false}}]",
        "defaults: {agents: [a, {agent: b, models: [x, y]}]}\nsteps: [{prompt: p.md}, {prompt: p.md, agents: 'a, b'}]",
        """
        options: {}
        defaults: {transport: auto, notify: false, agents: a}
        steps:
          - {type: issue, prompt: p.md, autoArchive: true}
          - {action: human-review, submit: human-review, agents: [], review: {instructions: Look.}}
        """,
    ],
)
def test_flows_fit_as_people_write_them(text):
    assert verdicts(text) == (True, True)


@pytest.mark.parametrize(
    "text",
    [
        "title: No steps",
        "steps: [{type: humna}]",
        "steps: [{type: workflow}]",
        "steps: [{id: gate, approval: {}}]",
        "steps: [{type: human, approvers: [mia]}]",
        "steps: [{type: human, notify: {onWait: {webhook: {urlEnv: 'https://example.com'}}}}]",
        *map(gate, ["{aprovers: [mia]}", "{approvers: }", "{mode: pick}", "{count: 0}", "{timeout: 30}"]),
        gate("{mode: choose, options: [only]}"),
    ],
)
def test_mistakes_in_a_flow_do_not_fit(text):
    assert verdicts(text) == (False, False)


@pytest.mark.parametrize(
    ("text", "fits"),
    [
        ("# nothing yet", True),
        ("{agents: {a: cat}, approval: {count: 2, timeout: 1d}, hitl: {enabled: false}}", True),
        ("hitl: false", False),
        ("flowsDir: [flows]", False),
        ("approval: {onReject: end}", False),
    ],
)
def test_settings(text, fits):
    assert verdicts(text, SETTINGS) == (fits, fits)
