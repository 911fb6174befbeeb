"""A working directory with one flow and scripted agents, used through the real commands."""

import json

import yaml
from typer.testing import CliRunner

from nax_app.cli.main import app

AGENTS = {
    "planner": "echo planner >> turns; echo The plan",
    "parrot": "echo parrot >> turns; cat",
}
PLAN = {"id": "plan", "prompt": "prompt.md", "agents": ["planner"]}
BUILD = {"id": "build", "prompt": "prompt.md", "agents": ["parrot"]}


class LocalProject:
    def __init__(self, root):
        self.root = root
        self.flow_folder = root / ".github/nax-flows/docs"
        self.flow_folder.mkdir(parents=True)
        (self.flow_folder / "prompt.md").write_text("Do the work.")
        self.agents()

    def agents(self, **more):
        (self.root / ".github/nax.yml").write_text(yaml.safe_dump({"agents": AGENTS | more}))

    def flow(self, *steps):
        (self.flow_folder / "flow.yml").write_text(yaml.safe_dump({"steps": list(steps)}))

    def gated(self, **approval):
        gate = {"id": "gate", "type": "human", "instructions": "Read it.", "input": [{"step": "plan"}]}
        self.flow(PLAN, gate | {"approval": approval}, BUILD | {"input": [{"step": "gate", "results": "human"}]})

    def nax(self, *arguments, keys=None, code=0):
        result = CliRunner().invoke(app, arguments, input=keys, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def reply(self, *replies, code=0):
        return self.nax("resume", *(f"--reply={reply}" for reply in replies), code=code)

    @property
    def state(self):
        [run] = json.loads(self.nax("status", "--json"))
        return run

    def file(self, pattern):
        [path] = self.root.glob(f".nax/workflows/*/{pattern}")
        return path

    @property
    def artifact(self):
        return json.loads(self.file("steps/02-*/human.json").read_text())

    @property
    def turns(self):
        return (self.root / "turns").read_text().split()
