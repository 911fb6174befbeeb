"""Environments as they are written: their mistakes, and what `validate` and `doctor` show of them."""

from pathlib import Path

import pytest
import yaml
from guides.pages import files_of
from jobs import host_env
from jsonschema import Draft7Validator
from test_doctor import problem, run_doctor
from test_validate_and_graph import FLOW, SETTINGS, run

from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.loading import load_settings
from nax_app.core.flows.schemas import settings_schema

EXAMPLE = files_of("production-rules.md")[SETTINGS]
TO_PRODUCTION = """\
steps:
  - type: workflow
    workflow: deploy.yml
    inputs: {sha: "${run.sha}"}
    environment: Production
"""


def production(line):
    return f"environments:\n  Production:\n    {line}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("window: {timeZone: Europe/Berlim}", "Did you mean `Europe/Berlin`?"),
        ("window: {timeZone: New York}", "Did you mean `America/New_York`?"),
        ("window: {timeZone: localtime}", "is not a time zone"),
        ("window: {timezone: UTC}", "Did you mean `timeZone`?"),
        ("window: {days: [mon-fri]}", "`days` cannot be `mon-fri`"),
        ("window: {from: 9am}", "24-hour clock"),
        ("window: {from: '9:00', to: '09:00'}", "closes as it opens"),
        ("freezes: [{from: 2026-02-30, to: 2026-03-01}]", "is not a date"),
        ("freezes: [{from: 2026-12-20T10:00Z, to: 2026-12-21}]", "any zone in `timeZone`"),
        ("freezes: [{from: 2026-12-20, to: 2026-01-04}]", "must end after it begins"),
        ("freezes: [{from: 2026-12-20}]", "`to` is missing"),
        ("refs: ['v[0-9]']", "The only wildcards"),
        ("approvers: [mia]", "belongs under `approval`"),
        ("approval: {approvers: [mia], count: 2}", "cannot be reached"),
        ("approval: {timeout: 1h, onTimeout: continue}", "Nothing but an approval"),
        ("approval: {onReject: end}", "does not apply to an environment"),
        ("approval: {mode: review}", "cannot use mode"),
        ("refs: main\n  production: {}", "defined twice"),
        ("refs: main\n  my prod: {}", "`my prod` may hold only"),
    ],
)
def test_a_mistake_names_its_line(line, message):
    with pytest.raises(InvalidFile) as invalid:
        load_settings(production(line).encode())
    [found] = invalid.value.problems
    assert (found.file, found.line) == (SETTINGS, 3 + line.count("\n"))
    assert message in found.message


def test_rules_mean_the_same_however_they_are_typed():
    typed = """window: {days: [Monday, TUES], from: 9:00, timeZone: europe/berlin}
    freezes: [{from: 2026-12-24 12:00, to: 2026-12-24}]
    override: "@ada"
    """
    clean = """window: {days: [mon, tue], from: "09:00", to: "24:00", timeZone: Europe/Berlin}
    freezes: [{from: "2026-12-24T12:00", to: "2026-12-24"}]
    override: [ada]
    """
    first, second = (load_settings(production(text).encode()).model_dump() for text in (typed, clean))
    assert first == second
    assert Draft7Validator(settings_schema()).is_valid(yaml.load(EXAMPLE.replace("count: 2", "count: all"), AsAnEditor))


class AsAnEditor(yaml.SafeLoader):
    """YAML 1.2 has no dates."""


AsAnEditor.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_scalar)


def test_validate_shows_the_rules_and_their_source(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    monkeypatch.chdir(tmp_path / "shop")
    unknown = run({FLOW: TO_PRODUCTION, SETTINGS: "environments: {staging: {}}"})
    assert f"{FLOW}:5: There is no environment `production`." in unknown.stdout
    assert "--policy" in unknown.stderr
    assert run({FLOW: TO_PRODUCTION}, "validate", "--environment", "Production").exit_code == 0

    assert run({FLOW: None, SETTINGS: EXAMPLE}, "validate", "../policy", root="../policy").exit_code == 0
    shown = run({FLOW: TO_PRODUCTION}, "validate", "--policy", "../policy")
    assert shown.stderr.splitlines() == [
        "Environment `staging`, from .github/nax.yml:1: It takes 1 approval from anyone with write access.",
        "Environment `production`, from ../policy/.github/nax.yml:2: It takes 2 approvals from acme/ops, "
        "no self-approval, no delegation, valid for 4h. Only main or v* may be deployed. "
        "Open mon, tue, wed, thu from 09:00 to 16:00 (Europe/Berlin). "
        "Frozen from 2026-12-20 to 2027-01-04 (Europe/Berlin): Holidays. A wait can be skipped by acme/sre.",
        "Checked 1 flow and 2 environments: no errors, no warnings.",
    ]

    again = run({SETTINGS: production("refs: main")}, "validate", "--policy", "../policy")
    assert f"{SETTINGS}:2: `production` is defined in the policy repository" in again.stdout
    Path("../policy", SETTINGS).write_text(production("window: {timeZone: Mars}"))
    broken = run({}, "validate", "--policy", "../policy")
    assert (broken.exit_code, broken.stdout.partition(" ")[0]) == (1, "../policy/.github/nax.yml:3:")


async def test_doctor_shows_the_rules_and_what_is_wrong_with_the_policy(world):
    env = host_env(world) | {"NAX_POLICY_REPO": "acme/Policy"}
    assert "not installed on acme/Policy" in problem(await run_doctor(env))
    policy = world.github.create_repo("acme/policy", files={"README.md": "Rules"})
    world.installation.add(policy)
    assert "acme/policy/.github/nax.yml:1: The policy repository has no such file" in problem(await run_doctor(env))

    policy.push({SETTINGS: EXAMPLE})
    world.add_flow(TO_PRODUCTION)
    world.github.team("acme/ops", ["noor", "omar"])
    assert "acme/policy/.github/nax.yml:7: The team `acme/sre` does not exist" in problem(await run_doctor(env))
    world.github.team("acme/sre", ["ada"])
    for name in ("acme/shop", "acme/policy"):
        output = await run_doctor(env, name)
        assert "PROBLEM" not in output
        assert f"`production`, from {'acme/policy/' * (name == 'acme/shop')}.github/nax.yml:2: It takes 2" in output

    world.repo.push({SETTINGS: production("approval: {approvers: [mia]}")})
    assert f"{SETTINGS}:2: `production` is defined in the policy" in problem(await run_doctor(env, "acme/shop"))
    for wrong in ("policy", "https://github.com/acme/policy", "acme/a,Acme/b"):
        assert "NAX_POLICY_REPO: it takes" in problem(await run_doctor(env | {"NAX_POLICY_REPO": wrong}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("live --environment Production", None),
        ("live --environment $TARGET", None),
        ("live --environment prodution", "There is no environment `prodution`. Did you mean `production`?"),
        ("live --environment production --count 1", "says who approves this gate. Remove `count`."),
        ("Production --approvers mia", "says who approves this gate. Remove `approvers`."),
    ],
)
def test_validate_checks_the_environment_of_a_gate(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    workflow = f"permissions: {{id-token: write}}\njobs:\n  ship: {{steps: [{{run: nax-app gate {arguments}}}]}}"
    found = run({SETTINGS: EXAMPLE, ".github/workflows/ship.yml": workflow}).stdout
    assert found.startswith(".github/workflows/ship.yml:3: ") and message in found if message else not found
