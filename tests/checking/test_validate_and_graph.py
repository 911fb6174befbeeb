"""`validate` and `graph`, in a folder."""

import re
import shlex
import textwrap
from pathlib import Path

import pytest
import yaml
from jobs import NAX_WORKFLOW
from typer.testing import CliRunner
from world import DEPLOY, DEPLOY_WORKFLOW, gated

from nax_app.cli.main import app

FLOW, WORKFLOW = ".github/nax-flows/deploy/flow.yml", ".github/workflows/deploy.yml"
SETTINGS, AGENTS_WORKFLOW = ".github/nax.yml", ".github/workflows/nax.yml"
PROMPT = ".github/nax-flows/deploy/p.md"
WITH_AN_AGENT = {
    FLOW: "defaults: {agents: [claude]}\nsteps:\n  - prompt: p.md\n  - prompt: p.md",
    PROMPT: "Go.",
    SETTINGS: "agents: {claude: cat}",
    AGENTS_WORKFLOW: NAX_WORKFLOW,
}
WITH_A_TICKET = gated(inputs='{ticket: "${ticket}"}')
WITH_TABS = """\
name:\tDeploy\t# to production
on:
\t# by the App
  workflow_dispatch:\t
    inputs: {sha: {},\tnote: {}}
jobs:
  deploy:
    if: github.actor != 'a\tb' &&
      \ttrue
    steps:
      - run: |\t
          \tmake: all
          \techo done
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(files, *arguments, root="."):
    for name, content in ({FLOW: DEPLOY, WORKFLOW: DEPLOY_WORKFLOW} | files).items():
        if content is not None:
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(textwrap.dedent(content))
    return CliRunner().invoke(app, arguments or ["validate"], catch_exceptions=False)


def padding(kilobytes):
    return f"{'#' * 1023}\n" * kilobytes


def taking(inputs):
    return f"on: {{workflow_dispatch: {{inputs: {inputs}}}}}"


def verifying(step, permissions="{id-token: write}"):
    job = f"{{permissions: {permissions}, steps: [{step}]}}"
    return {FLOW: WITH_A_TICKET, WORKFLOW: f"{taking('{ticket: }')}\njobs: {{a: {job}}}"}


def started_by(step):
    flow = "startedBy: plan.yml" + gated(inputs='{sha: "${run.sha}", note: "${run.inputs.digest}"}')
    return {FLOW: flow, ".github/workflows/plan.yml": f"on: push\njobs: {{a: {{steps: [{step}]}}}}"}


@pytest.mark.parametrize(
    "files",
    [
        {},
        WITH_AN_AGENT,
        {WORKFLOW: taking("{sha: , note: , env: {required: true, default: prod}}")},
        {FLOW: "steps: [{type: workflow, workflow: deploy.yml}, {type: human}]", WORKFLOW: "on: workflow_dispatch"},
        {FLOW: "steps: [{type: workflow, workflow: deploy.yml}]", WORKFLOW: "'on': [push, workflow_dispatch]"},
        {FLOW: f"startedBy: plan.yml{DEPLOY}", ".github/workflows/plan.yml": "on: push"},
        {FLOW: f"startedBy: [deploy.yml@refs/tags/v*, acme/ci/.github/workflows/plan.yml@v*]{DEPLOY}"},
        {FLOW: f"disabled: true{DEPLOY}", WORKFLOW: None},
        {WORKFLOW: WITH_TABS},
        {WORKFLOW: DEPLOY_WORKFLOW + padding(499)},
        started_by("{run: nax-app start deploy --input digest=abc}"),
        verifying("{run: nax-app verify --ticket $T}"),
        verifying("{uses: acme/gates@v1, with: {ticket: x}}"),
    ],
)
def test_sound_files_pass(files):
    result = run(files)
    assert (result.exit_code, result.output) == (0, "Checked 1 flow: no errors, no warnings.\n")


@pytest.mark.parametrize(
    ("files", "start", "says"),
    [
        ({FLOW: None}, ".github/nax-flows:1", "There is no flow"),
        ({FLOW: None, PROMPT: "Go."}, ".github/nax-flows/deploy:1", "exactly one of"),
        ({SETTINGS: "\nstateBrunch: x"}, f"{SETTINGS}:2", "`stateBranch`"),
        ({FLOW: 'id: "a\\nb"\nsteps: [{type: human}]'}, f"{FLOW}:1", "`a b` may hold only"),
        ({WORKFLOW: None}, f"{FLOW}:10", "There is no `.github/workflows/deploy.yml`. Add it."),
        ({WORKFLOW: None, ".github/workflows/deploy.yaml": ""}, f"{FLOW}:10", "Did you mean `deploy.yaml`?"),
        ({WORKFLOW: "on: push"}, f"{FLOW}:10", "Add `workflow_dispatch`"),
        ({WORKFLOW: "- not a workflow"}, f"{FLOW}:10", "Add `workflow_dispatch`"),
        ({WORKFLOW: "on:\n\tpush:"}, f"{WORKFLOW}:2", "not valid YAML"),
        ({WORKFLOW: DEPLOY_WORKFLOW + padding(500)}, f"{WORKFLOW}:1", "over 500 KB"),
        ({WORKFLOW: taking("{sha: , notes: }")}, f"{FLOW}:11", "no input `note`. Did you mean `notes`?"),
        ({WORKFLOW: taking("{sha: , note: , env: {required: true}}")}, f"{FLOW}:11", "requires the input `env`"),
        (
            {
                FLOW: gated(inputs='{sha: "${run.sha}", env: prd}'),
                WORKFLOW: taking("{sha: , env: {type: choice, options: [prod]}}"),
            },
            f"{FLOW}:4",
            "Did you mean `prod`?",
        ),
        ({WORKFLOW: taking("{sha: , note: {required: true}}")}, f"{FLOW}:11", "is empty without a note"),
        ({FLOW: f"startedBy: plan.yml{DEPLOY}"}, f"{FLOW}:1", "There is no `.github/workflows/plan.yml`"),
        (WITH_AN_AGENT | {SETTINGS: None}, f"{FLOW}:1", "The agent `claude` is unknown"),
        (WITH_AN_AGENT | {FLOW: "steps:\n- {agents: claude, prompt: q.md}"}, f"{FLOW}:2", "q.md` is missing"),
        (WITH_AN_AGENT | {AGENTS_WORKFLOW: None}, f"{FLOW}:3", "nax.yml`, which is missing"),
        (WITH_AN_AGENT | {AGENTS_WORKFLOW: "on: workflow_dispatch"}, f"{FLOW}:3", "no input `ticket`"),
    ],
)
def test_an_error_is_one_line(files, start, says):
    result = run(files)
    [line] = result.stdout.splitlines()
    assert (result.exit_code, line.partition(": ")[0]) == (1, start)
    assert says in line


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({FLOW: gated(inputs="{}")}, "`ship` follows a gate"),
        ({FLOW: WITH_A_TICKET}, "does not appear to verify"),
        (verifying("{run: echo $TICKET}"), "does not appear to verify"),
        (verifying("{run: nax-app verify --ticket $T}", "{contents: read}"), "cannot verify its ticket"),
        (started_by("{run: nax-app start deploy}"), "does not appear to pass"),
        ({FLOW: gated(inputs='{new: "${run.sha}"}, ref: next')}, "The copy on `next` may differ"),
        ({FLOW: f"startedBy: deploy.yml@v*{DEPLOY}"}, "matches both branches and tags"),
        ({FLOW: f"startedBy: plan.yml@next{DEPLOY}"}, "plan.yml"),
        ({WORKFLOW: taking("{sha: , note: {type: number}}")}, "could get any text"),
        ({FLOW: "steps:\n- type: human\n  title: Ship ${run.shaa}"}, "Did you mean `run.sha`?"),
        ({FLOW: "steps:\n- type: human\n  title: Ship ${ticket}"}, "refers to nothing"),
        ({FLOW: "title: Ship ${run.shaa}\nsteps: [type: human]"}, "Did you mean `run.sha`?"),
        ({FLOW: "title: Costs in ${\nsteps: [type: human]"}, "never closed"),
        ({FLOW: "title: By ${steps.step-1.approvedBy}\nsteps: [type: human]"}, "Use it in a step."),
    ],
)
def test_a_warning_does_not_fail(files, says):
    result = run(files)
    [line] = result.stdout.splitlines()
    assert result.exit_code == 0
    assert re.match(rf"{FLOW}:\d+: warning: .*{says}", line)


START = "{id: nax, uses: acme/gates@v1, with: {server: x, start: deploy}}"


@pytest.mark.parametrize(
    ("steps", "later_job", "line"),
    [
        ([START, "run: ./deploy.sh", "run: ./smoke.sh"], "", 6),
        (["run: nax-app start deploy", "run: echo waiting", "uses: acme/deploy@v1"], "", 7),
        ([START, "run: echo sent | tee log", "run: cat app.yml | kubectl apply -f -"], "", 7),
        (["run: nax-app start deploy && ./deploy.sh"], "", 5),
        ([START], "ship: {needs: plan, steps: [run: ./deploy.sh]}", 6),
        ([START], "ship: {needs: [plan], uses: ./.github/workflows/ship.yml}", 6),
        (["run: ./build.sh", START], "lint: {steps: [run: ./lint.sh]}", None),
        (['run: "nax-app start deploy \\\\\\n  --key prod"', START], "", None),
        ([START, "run: ./tell.sh ${{ steps.nax.outputs.url }}", "uses: actions/upload-artifact@v4"], "", None),
        ([START, "{if: failure(), run: ./page.sh}"], "", None),
        (["{if: env.PROD, run: nax-app start deploy}", "{if: env.TEST, run: ./deploy.sh}"], "", None),
    ],
)
def test_work_that_follows_a_start_is_pointed_out(steps, later_job, line):
    path = ".github/workflows/plan.yml"
    listed = "".join(f"    - {step}\n" for step in steps)
    result = run({path: f"on: push\njobs:\n  plan:\n    steps:\n{listed}  {later_job}"})
    expected = [f"{path}:{line}: warning: `start` does not wait for the approval"] if line else []
    assert (result.exit_code, [each.partition(",")[0] for each in result.stdout.splitlines()]) == (0, expected)


def test_what_follows_a_gate_is_found_by_the_routes():
    flow = """
    steps:
      - {id: once, type: workflow, workflow: deploy.yml}
      - {id: again, type: workflow, workflow: deploy.yml}
      - {id: gate, type: human, approval: {onRequestChanges: again, onApprove: end}}
      - {id: skipped, type: workflow, workflow: deploy.yml}
    """
    assert re.findall(r"`(\w+)` follows a gate", run({FLOW: flow}).stdout) == ["again"]


def test_a_broken_flow_hides_no_other_and_paths_can_be_opened():
    result = run({".github/nax-flows/a/flow.yml": "steps: [", WORKFLOW: None}, "validate", "shop", root="shop")
    paths = [line.partition(":")[0] for line in result.stdout.splitlines()]
    assert paths == ["shop/.github/nax-flows/a/flow.yml", f"shop/{FLOW}"]
    assert result.stderr == "Checked 2 flows: 2 errors, no warnings.\n"


def test_the_hook_runs_a_command_that_exists():
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_bytes())
    assert "There is no flow" in run({FLOW: None}, *shlex.split(hook["entry"])[1:]).stdout


def test_the_graph_has_every_route():
    flow = """
    steps:
      - {id: class, title: 'Say "hi" <b>', prompt: p.md, agents: [a, b]}
      - id: pick
        type: human
        approval:
          mode: choose
          options: [go, {value: skip, label: a|b, next: end}, stop]
          onRequestChanges: class
          timeout: 1d
          onTimeout: form
      - {id: ship, type: workflow, workflow: deploy.yml, next: end}
      - {id: form, type: human, approval: {mode: review, onSubmit: ship, timeout: 1h, onTimeout: continue}}
    """
    assert [line.strip() for line in run({FLOW: flow}, "graph", "deploy").stdout.splitlines()] == [
        "flowchart TD",
        'started(["start"])',
        's1["Say #34;hi#34; #60;b#62;<br>a, b"]',
        's2{{"pick"}}',
        's3[["ship<br>deploy.yml"]]',
        's4{{"form"}}',
        'done(["end"])',
        'stopped(["stop"])',
        "started --> s1",
        "s1 --> s2",
        's2 -->|"go"| s3',
        's2 -->|"a#124;b"| done',
        's2 -->|"stop"| stopped',
        's2 -.->|"changes"| s1',
        's2 -.->|"reject"| stopped',
        's2 -.->|"timeout 1d"| s4',
        "s3 --> done",
        's4 -->|"submit"| s3',
        's4 -.->|"reject"| stopped',
        's4 -.->|"timeout 1h"| s3',
    ]


def test_the_graph_of_an_unknown_flow_names_the_likely_one():
    result = run({}, "graph", "deplyo")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "deploy" in result.stderr


def test_each_nax_key_that_does_nothing_here_gets_a_warning_on_its_line():
    flow = """\
        options: {}
        defaults:
          transport: auto
          notify: true
        steps:
          - prompt: p.md
            agents: [{agent: claude, label: Fast}]
            autoArchive: true
          - action: human-review
            review: {instructions: Look, timeout: 7d}
    """

    ended = run(WITH_AN_AGENT | {FLOW: flow})

    assert ended.exit_code == 0
    found = re.findall(r"flow.yml:(\d+): .*?`(\w+)` is for the nax CLI", ended.output)
    expected = {"1": "options", "3": "transport", "4": "notify", "7": "label", "8": "autoArchive", "10": "timeout"}
    assert dict(found) == expected
