"""The repository that the demo plays in."""

import json
import shlex
import sys
from pathlib import Path

PEOPLE = {"mia": "write", "noor": "write", "rita": "read"}

_AGENT = json.dumps(shlex.join([sys.executable, str(Path(__file__).with_name("scripted_agent.py"))]))
_TEMPLATE = Path(__file__).parents[2] / "templates" / "flows" / "issue-to-deploy"

FILES = {
    "README.md": "# Shop\n",
    ".github/nax.yml": f"agents:\n  planner: {_AGENT}\n  coder: {_AGENT}\n",
    ".github/workflows/nax.yml": "on: {workflow_dispatch: {inputs: {ticket: {required: true}}}}\njobs: {}\n",
    ".github/workflows/deploy.yml": "on: {workflow_dispatch: {inputs: {sha: {}, scope: {}, ticket: {}}}}\njobs: {}\n",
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
    **{f".github/nax-flows/{_TEMPLATE.name}/{file.name}": file.read_text("utf-8") for file in _TEMPLATE.iterdir()},
}

SCRIPT = [
    ("mia", "/nax run deploy"),
    ("rita", "/nax approve"),
    ("mia", "/nax approve Only the README"),
    ("mia", "/nax run issue-to-deploy"),
    ("noor", "/nax choose implement-p0-only Keep it under ten lines"),
    ("noor", "request-changes README.md:3 Call it Installation; README.md:5 Say that it needs Python"),
    ("noor", "approve-changes Both are mended."),
]
