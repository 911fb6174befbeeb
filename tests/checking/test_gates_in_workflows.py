"""`validate` on a repository that has gates and no flow. A comment marks each line that is at fault."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from nax_app.cli.main import app

WORKFLOWS = {
    "permissions": """
on: push
permissions: write-all
jobs:
  inherits: {steps: [GATE(a)]}
  replaces:
    permissions: {contents: read} # error: `id-token: write`
    steps: [GATE(b)]
""",
    "no permissions": """
on: push
jobs:
  deploy: # error: `id-token: write`
    steps: [{run: nax-app gate production}]
  mentions: {steps: [{run: 'echo "run nax-app gate x" # nax-app gate y'}, {uses: a/sonar@v1, with: {gate: strict}}]}
""",
    "called": """
on: [workflow_call]
jobs:
  deploy: {steps: [GATE(a)]}
  calls:
    uses: ./.github/workflows/w.yml
    permissions: read-all # error: The gate in
""",
    "names": """TOP
  one:
    steps:
      - GATE(a)
      - GATE(b) # error: only one gate
  two:
    steps:
      - GATE(a) # error: `one` also has
  main: {if: github.ref == 'main', steps: [GATE(c)]}
  tags: {if: github.ref != 'main', steps: [GATE(c)]}
""",
    "matrices": """TOP
  right:
    strategy: {fail-fast: '${{ false }}', matrix: {stack: [a, b], os: [linux]}}
    steps: [GATE('a-${{ matrix.stack }}')]
  computed:
    strategy: {fail-fast: false, matrix: '${{ fromJSON(needs.plan.outputs.all) }}'}
    steps: [{run: 'nax-app gate "b-$STACK"'}]
  single: {strategy: {matrix: {os: [a, b], exclude: [{os: b}]}}, steps: [GATE(c)]}
  wrong:
    strategy: # error: `fail-fast: false`
      matrix: {include: [{stack: a}, {stack: b}]}
    steps:
      - GATE('d-${{ github.sha }}') # error: share the gate name
  half:
    strategy: {fail-fast: false, matrix: {stack: [a, b], region: [us, eu]}}
    steps:
      - run: nax-app gate e-${{ matrix.stack }} # error: share the gate name
""",
    "continue-on-error": """TOP
  deploy:
    continue-on-error: ${{ matrix.experimental }} # warning: the jobs that need it
    steps:
      - uses: acme/nax-app@v1
        continue-on-error: True # error: the later steps
        with: {gate: a}
  fine: {continue-on-error: false, steps: [GATE(b), {run: ./smoke, continue-on-error: true}]}
""",
    "inputs": """TOP
  a: {steps: [GATE(a, approvers: 'mia, noor', count: 3)]} # error: cannot be reached by 2
  b: {steps: [GATE(b, approvers: acme/ops, count: 3)]}
  c: {steps: [GATE(c, approvers: '${{ vars.WHO }}', count: all)]}
  d: {steps: [GATE(d, count: two)]} # error: is not a count
  e: {steps: [{run: nax-app gate --count all e}]} # error: needs `approvers`
  f: {steps: [GATE(f, flow: release)]} # error: There is no flow `release`
  both:
    steps:
      - uses: acme/nax-app@v1
        with:
          gate: both
          flow: release # error: There is no flow
          count: 2 # error: Move `count` there
  g: {steps: [GATE(g, flow: '${{ inputs.flow }}')]}
""",
    "failing": """TOP
  deploy:
    steps:
      - {if: always(), run: ./before}
      - GATE(a)
      - run: ./deploy
      - {if: always(), run: ./migrate} # warning: add `steps.gate.outputs.approved`
      - {if: '${{ !cancelled() && github.run_attempt > 10 }}', run: ./migrate} # warning: This step runs
      - {if: failure(), run: ./roll-back} # warning: This step runs
      - {if: failure() && steps.gate.outcome == 'success', run: ./roll-back}
      - {if: always() && steps.gate.outputs.approved, run: ./clean}
      - {if: always() && job.status == 'success' && fromJSON(vars.A).b >= 1.5, run: ./clean}
      - {if: always(), uses: actions/upload-artifact@v4}
  smoke: {needs: deploy, steps: [{run: ./smoke}]}
  late: {needs: smoke, if: always(), steps: [{run: ./tag}]} # warning: This job runs
  careful: {needs: deploy, if: '!failure() && !cancelled()', steps: [{run: ./tag}]}
  all-green: {needs: deploy, if: always(), steps: [{run: './check ${{ toJSON(needs) }}'}]}
""",
    "fail: false": """TOP
  ask:
    outputs:
      ok: ${{ steps.gate.outputs.approved }}
      text: ${{ steps.gate.outputs.approved == 'true' }}
    steps:
      - GATE(a, fail: false)
      - uses: actions/checkout@v5 # warning: This step runs
      - run: ./deploy ${{ steps.gate.outputs.sha }} # error: Add `if: steps.gate.outputs.approved`
      - {if: steps.gate.outputs.approved != 'false', run: ./deploy} # error: This step runs
      - {if: '${{ steps.gate.outputs.approved }} && true', run: ./deploy} # error: always true
      - {id: deploy, if: "${{ steps['gate'].outputs.approved == 'true' && inputs.go }}", run: ./deploy}
      - {if: steps.deploy.outcome == 'success', run: ./smoke}
      - {if: '!steps.gate.outputs.approved', run: ./tell}
      - run: ./tell ${{ steps.gate.outputs.url }}
  tested: {needs: ask, if: needs.ask.outputs.ok, steps: [{run: ./deploy}]}
  behind: {needs: [ask, tested], uses: acme/ci/.github/workflows/tag.yml@v1}
  by-step: {needs: ask, steps: [{if: needs.ask.outputs.ok == 'true', run: ./deploy}]}
  through: {needs: by-step, steps: [{run: ./deploy}]} # error: This job runs
  truthy: {needs: ask, if: needs.ask.outputs.text, steps: [{run: ./deploy}]} # error: This job runs
  parsed: {needs: ask, if: fromJSON(needs.ask.outputs.text), steps: [{run: ./deploy}]}
  exits:
    steps:
      - {id: own, run: nax-app gate b --no-fail}
      - {if: steps.own.outputs.approved != 'true', run: exit 1}
      - run: ./deploy
""",
    "malformed": """TOP
  a: {needs: [b, {}], strategy: [], steps: [7, GATE(a), {if: '((', run: [x]}, {run: "nax-app gate 'x"}]}
  b: {needs: a, steps: }
""",
}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_each_mistake_is_found_on_its_line_and_nothing_else(name, tmp_path, monkeypatch):
    text = WORKFLOWS[name].replace("TOP", "on: push\npermissions: {id-token: write}\njobs:")
    text = re.sub(r"GATE\((.*?)\)", r"{id: gate, uses: acme/gates@v1, with: {server: x, gate: \1}}", text)
    monkeypatch.chdir(tmp_path)
    Path(".github/workflows").mkdir(parents=True)
    Path(".github/workflows/w.yml").write_text(text)
    marks = (re.search(r"# (error|warning): (.*)", line) for line in text.split("\n"))
    expected = [(number, *mark.groups()) for number, mark in enumerate(marks, 1) if mark]

    result = CliRunner().invoke(app, ["validate"], catch_exceptions=False)

    found = re.findall(r"^\.github/workflows/w\.yml:(\d+): (warning)?(.*)", result.stdout, re.MULTILINE)
    assert [(int(line), level or "error") for line, level, _ in found] == [row[:2] for row in expected], result.stdout
    assert all(words in message for (*_, words), (*_, message) in zip(expected, found, strict=True)), result.stdout
    assert result.exit_code == int("# error" in text)
    assert re.match(r"Checked \d+ gates?: ", result.stderr)
