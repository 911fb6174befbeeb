"""Plays a dispatched workflow from its file: its `run` steps in bash, and nax-app's steps through action.yml.

Checkout and the artifact actions are imitated. `tests/actions` runs workflows under act, where that is installed.
"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[1]


async def play_workflow(world, workflow):
    """Runs the newest dispatch, which must be of `workflow`, to its end. Returns its job."""
    run = world.dispatches[-1]
    assert (run.workflow, run.status) == (workflow, "queued")
    [(name, definition)] = _read(run.definition.source)["jobs"].items()
    job = run.add_job(name)
    runner = _Runner(world, job)
    passed = await runner.play(definition["steps"])
    job.finish("success" if passed else "failure")
    await world.wait(1)
    return job


def _read(source):
    return yaml.load(source, yaml.BaseLoader)


def _filled(mapping, context):
    return {key: re.sub(r"\$\{\{ (.*?) \}\}", lambda name: context[name[1]], text) for key, text in mapping.items()}


class _Runner:
    def __init__(self, world, job):
        self.repo, self.job, self.env = world.repo, job, job.job_env()
        self.workspace = Path(tempfile.mkdtemp(dir=world.folder))
        self.context = {f"inputs.{key}": value for key, value in job.run.inputs.items()} | {
            "vars.NAX_SERVER": world.url,
            "job.status": "success",  # no step is played after one has failed
            "github.run_id": str(job.run.id),
            "github.token": self.env["GITHUB_TOKEN"],
        }

    async def play(self, steps):
        for step in steps:
            given = _filled(step.get("with", {}), self.context)
            match step.get("uses", "").partition("@")[0]:
                case "actions/checkout":
                    self._write(self.repo.files(given["ref"]))
                case "actions/upload-artifact":
                    self.job.run.artifacts[given["path"]] = (self.workspace / given["path"]).read_bytes()
                case "actions/download-artifact":
                    self._write(next(r for r in self.repo.workflow_runs if str(r.id) == given["run-id"]).artifacts)
                case "OWNER/nax-app":
                    if not await self._action(step, given):
                        return False
                case _:
                    if not await self._bash(step, step["run"], _filled(step.get("env", {}), self.context)):
                        return False
        return True

    def _write(self, files):
        for name, content in files.items():
            (self.workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (self.workspace / name).write_bytes(content)

    async def _action(self, step, given):
        action = _read((ROOT / "action.yml").read_bytes())
        assert given.keys() <= action["inputs"].keys()
        defaults = _filled({key: rules.get("default", "") for key, rules in action["inputs"].items()}, self.context)
        last = action["runs"]["steps"][-1]
        env = _filled(last["env"], {f"inputs.{key}": value for key, value in (defaults | given).items()})
        return await self._bash(step, last["run"], env | {"GITHUB_ACTION_PATH": str(ROOT)})

    async def _bash(self, step, script, env):
        outputs = self.workspace.with_suffix(".outputs")
        outputs.write_text("")
        process = await asyncio.create_subprocess_exec(
            *("bash", "-e", "-c", script),
            cwd=self.workspace,
            env=os.environ | self.env | env | {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": ""},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        self.job.log += (await process.communicate())[0].decode()
        for key, line, _, block in re.findall(r"^([\w-]+)(?:=(.*)|<<(.+)\n((?s:.*?))\n\3)$", outputs.read_text(), re.M):
            self.context[f"steps.{step.get('id')}.outputs.{key}"] = line or block
        return process.returncode == 0
