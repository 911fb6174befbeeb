"""The repository that the demo plays in."""

import json
import shlex
import sys
from pathlib import Path

PEOPLE = {"mia": "write", "noor": "write", "rita": "read"}

_AGENT = json.dumps(shlex.join([sys.executable, str(Path(__file__).with_name("scripted_agent.py"))]))

FILES = {
    "README.md": "# Shop\n",
    ".github/nax.yml": f"agents:\n  scripted-planner: {_AGENT}\n  scripted-coder: {_AGENT}\n",
    ".github/workflows/nax.yml": "on: {workflow_dispatch: {inputs: {ticket: {required: true}}}}\njobs: {}\n",
    ".github/workflows/deploy.yml": "on: {workflow_dispatch: {inputs: {sha: {}, scope: {}}}}\njobs: {}\n",
    ".github/nax-flows/deploy/flow.yml": """\
title: Deploy
steps:
  - id: approve
    title: Deploy to production?
    type: human
    notify: {onWait: {github: {assign: [mia], mention: ["@noor"]}}}
  - id: ship
    type: workflow
    workflow: deploy.yml
    inputs: {sha: "${run.sha}", scope: "${steps.approve.comment}"}
""",
    ".github/nax-flows/docs/flow.yml": """\
title: Documentation
steps:
  - id: plan
    agents: [scripted-planner]
    prompt: plan.md
  - id: review-plan
    title: Review the plan
    type: human
    input: [{step: plan, results: all}]
    instructions: Add any constraints.
    notify: {onWait: {github: {assign: [mia], mention: ["@noor"]}}}
    approval:
      mode: choose
      options: [implement-all, implement-p0-only, stop]
  - id: implement
    agents: [scripted-coder]
    prompt: implement.md
    input: [{step: plan, results: all}, {step: review-plan, results: human}]
    publish: pull-request
  - id: preview
    type: workflow
    workflow: deploy.yml
    inputs: {sha: "${run.sha}", scope: "${steps.review-plan.selectedOption}"}
""",
    ".github/nax-flows/docs/plan.md": "Plan what the documentation needs.\n",
    ".github/nax-flows/docs/implement.md": "Carry out the plan, within the person's decision.\n",
}

SCRIPT = [
    ("mia", "/nax run deploy"),
    ("rita", "/nax approve"),
    ("mia", "/nax approve Only the README"),
    ("mia", "/nax run docs"),
    ("noor", "/nax choose implement-p0-only Keep it under ten lines"),
]
