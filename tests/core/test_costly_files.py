"""A file that is costly to read is refused early, and a large legal one is checked without repeating work."""

import json

import pytest
import yaml

from nax_app.core import limits
from nax_app.core.flows import routes, start_check
from nax_app.core.flows.documents import InvalidFile, read_document, read_workflow_document
from nax_app.core.flows.flow import RepoSettings
from nax_app.core.flows.loading import load_flow
from nax_app.core.state.values import FlowSnapshot


def calls_of(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


@pytest.mark.parametrize(("read", "text", "advice", "most_events"), [
    (read_document, "[" * 200_000, "20 levels", 30),
    (read_workflow_document, "a: [" + ("[" * 200 + "]" * 200 + ",") * 1000 + "]", "20 levels", 30),
    (read_document, "[" + "a," * 120_000 + "]", "50,000 values", limits.FLOW_VALUES + 10),
    (read_document, f"%TAG ! {'x' * 100_000}\n---\n[{'!a b,' * 20_000}]", "1 MB", 30),
    (read_document, "".join(f"%TAG !t{n}! x\n" for n in range(9000)) + "---\na: b", "`%TAG`", 0),
    (read_document, "a: {b:}\nc: [" + "a," * 40_000 + "]", "unexpected ':'", 10_010),
], ids=["deep", "deep many times", "wide", "long tag", "many tags", "only for the slow parser"])  # fmt: skip
def test_the_parser_stops_where_a_limit_is_broken(monkeypatch, read, text, advice, most_events):
    events, parse = [], yaml.parse
    monkeypatch.setattr(yaml, "parse", lambda *given: (events.append(None) or event for event in parse(*given)))
    with pytest.raises(InvalidFile, match=advice):
        read("flow.yml", text.encode())
    assert len(events) <= most_events


@pytest.mark.parametrize("text", [
    "a: &a {b: &b [1, &c x], c: *c}\nd: [*a, *b, *a]\n*c : y",
    "a: &a {x: 1, y: 1}\nb: &b {<<: *a, y: 2, z: 2}\nc: {<<: [*b, *a], z: 3}",
    "a: &a {b:}\nc: |\n  \td\ne: *a",
])  # fmt: skip
def test_aliases_mean_what_they_mean_to_pyyaml(text):
    assert read_document("flow.yml", text.encode()).data == json.loads(json.dumps(yaml.safe_load(text)), parse_int=str)


def test_an_escaped_emoji_is_one_only_in_double_quotes():
    text = rb"""["\ud83d\ude80", '\ud83d\ude80']"""
    assert read_document("flow.yml", text).data == ["🚀", r"\ud83d\ude80"]


@pytest.mark.parametrize(("text", "told"), [
    ("a: b\nc: *d", ":2: There is no anchor `&d`"),
    ("a: &a b\nc: &a d", ":2: The anchor `&a` is set twice"),
    ("a: ééééééééé\nb: \x07\n\n\n\n\n", ":2: This line holds a control character"),
    ("a: b\nc: [d", ":2: This is not valid YAML"),
])  # fmt: skip
def test_a_mistake_names_its_line(text, told):
    with pytest.raises(InvalidFile, match=told):
        read_document("flow.yml", text.encode())


def snapshot_of(steps):
    flow = load_flow("ship/flow.json", json.dumps({"steps": steps}).encode(), RepoSettings())
    return FlowSnapshot(folder="ship", default_branch="main", flow=flow, settings=RepoSettings())


def test_a_start_works_out_the_routes_of_each_step_once(monkeypatch):
    gates = [{"id": f"g{n}", "type": "human"} for n in range(20)]
    jobs = [{"type": "workflow", "workflow": "a.yml", "inputs": {"by": "${steps.g0.approvedBy}"}}] * 20
    workflows = {("a.yml", None): b"on: {workflow_dispatch: {inputs: {by: {}}}}"}
    calls = calls_of(monkeypatch, routes, "routes_from")
    start_check.StartCheck(snapshot_of(gates + jobs), workflows).require_fit("ship/flow.json", b"", {})
    assert len(calls) == 40


def test_a_start_reads_equal_workflows_once_and_a_bounded_amount_of_others(monkeypatch):
    source, large = snapshot_of([{"type": "human"}]), b"#" * limits.WORKFLOW_BYTES
    calls = calls_of(monkeypatch, start_check, "read_workflow")
    start_check.StartCheck(source, {("a.yml", f"v{n}"): large for n in range(50)})
    assert len(calls) == 1
    start_check.StartCheck(source, {(f"{n}.yml", None): large for n in range(50)})
    assert len(calls) == 1 + 4
