"""Runs a sandbox repository's workflow under act, on this machine, with no Docker."""

import asyncio
import base64
import json
import os
import re
import shlex
import shutil
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
WORKFLOWS = ROOT / "nax_app" / "templates" / "workflows"
PLACEHOLDER = "OWNER/nax-app@main"

_OFFLINE = (
    *("--platform", "ubuntu-latest=-self-hosted", "--action-offline-mode", "--no-cache-server"),
    *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1", "--container-daemon-socket", "-"),
)
_PATIENCE_SECONDS = 300
# The real ones cannot be fetched. These keep one file for each Actions run and name, under $ARTIFACTS.
_STAND_INS = {
    "upload-artifact": 'mkdir -p "$ARTIFACTS/$GITHUB_RUN_ID/$NAME" && cp "$FILE" "$ARTIFACTS/$GITHUB_RUN_ID/$NAME"',
    "download-artifact": 'cp "$ARTIFACTS/${RUN:-$GITHUB_RUN_ID}/$NAME"/* .',
    # act's own does only for a checkout with no `ref`.
    "checkout": 'cp -R "$CLONE/." . && git checkout --quiet "${REF:-$GITHUB_SHA}"',
    "setup-terraform": "command -v terraform",
}
_STAND_IN_INPUTS = {"NAME": "name", "FILE": "path", "RUN": "run-id", "REF": "ref"}


def tool(name):
    """The path of a program that .ci/tools installs. Without it the test is skipped, except in CI."""
    if path := shutil.which(name, path=ROOT / ".tools" / "bin") or shutil.which(name):
        return path
    stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    return stop(f"{name} is not installed. Run .ci/tools.")


@dataclass
class Job:
    status: int
    log: str
    summary: str


class Act:
    """Its jobs have Python 3.9 as `python3` and no package index, and share one RUNNER_TEMP."""

    def __init__(self, folder):
        self._program = tool("act")
        self._action, self.runner_temp = folder / "action", folder / "runner-temp"
        self.runner_temp.mkdir()
        self._bin = folder / "bin"
        self._bin.mkdir()
        (self._bin / "python3").symlink_to(tool("python3.9"))
        self.path = f"{self._bin}{os.pathsep}{os.environ['PATH']}"
        # act overrides a RUNNER_TEMP given with --env, so each step's bash sets it as it starts.
        self._bash_env = folder / "bash-env"
        self._bash_env.write_text(f"export RUNNER_TEMP={shlex.quote(str(self.runner_temp))}\n")
        # act copies the whole folder for each job, and this checkout holds a venv.
        shutil.copytree(ROOT / "nax_app", self._action / "nax_app", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "action.yml", self._action)
        self.artifacts = folder / "artifacts"
        self._local = {PLACEHOLDER: self._action}
        shipped = "".join(path.read_text() for path in (*WORKFLOWS.glob("*.yml"), *ROOT.glob("docs/guides/*.md")))
        for uses, name in set(re.findall(r"uses: ((?:actions|hashicorp)/([\w-]+)@\w+)", shipped)):
            self._local[uses] = _stand_in(folder / name, _STAND_INS[name])

    def provide(self, name):
        """Puts one more program from .ci/tools on the jobs' path."""
        (self._bin / name).symlink_to(tool(name))

    async def run(self, world, run=None, *, job=None, variables=None, secrets=None, env=None):
        """Carries out the Actions run `run`, by default the newest dispatch, or one `job` of it, and ends that."""
        run = run or world.dispatches[-1]
        folder = Path(tempfile.mkdtemp(dir=world.folder))
        places = {"BASH_ENV": self._bash_env, "ARTIFACTS": self.artifacts, "CLONE": folder / "checkout"}
        env = (job or run).job_env() | places | {"PATH": self.path, "PIP_NO_INDEX": "1"} | (env or {})
        token = env.pop("GITHUB_TOKEN")  # on GitHub it is a secret, and in no step's environment
        await _clone(run, token, folder / "checkout")
        # act has no concurrency groups, and refuses this key, which is newer than its schema.
        workflow = folder / "checkout" / run.definition.path
        workflow.write_text(workflow.read_text().replace("  queue: max\n", ""))
        if job:
            workflow.write_text(_with_only(job, workflow.read_text(), folder / "outputs.json"))
        event = {"inputs": run.inputs_with_defaults} | ({"number": run.pull.number} if run.pull else {})
        (folder / "event.json").write_text(json.dumps(event))
        status, output = await _execute(
            *(self._program, run.event, "--json", *_OFFLINE, "--workflows", run.definition.path),
            *("--actor", run.actor.login, "--eventpath", folder / "event.json"),
            *("--action-cache-path", folder / "act"),
            *_pairs("--local-repository", self._local),
            *_pairs("--env", env),
            *_pairs("--var", {"NAX_SERVER": world.url} | (variables or {})),
            *_pairs("--secret", {"GITHUB_TOKEN": token} | (secrets or {})),
            cwd=folder / "checkout",
        )
        if job:
            job.outputs = {} if status else json.loads((folder / "outputs.json").read_text()) or {}
            job.finish("failure" if status else "success")
        elif run.status != "completed":
            run.finish("failure" if status else "success")
        await world.settle()
        entries = [json.loads(line) if line.startswith("{") else {"msg": line} for line in output.splitlines()]
        return Job(
            status,
            log="\n".join(entry["msg"].rstrip() for entry in entries),
            summary="".join(entry["content"] for entry in entries if entry.get("command") == "summary"),
        )


def _with_only(job, source, outputs):
    """act cannot re-run one job. So the jobs that it needs only repeat their outputs, and a last one saves its own."""
    workflow = yaml.safe_load(source)
    workflow["on"] = workflow.pop(True)  # YAML 1.1 reads the key `on` as true
    nothing = {"runs-on": "ubuntu-latest", "steps": [{"run": "true"}]}
    save = {"run": f'echo "$ALL" > "{outputs}"', "env": {"ALL": f"${{{{ toJSON(needs.{job.name}.outputs) }}}}"}}
    workflow["jobs"] = {
        **{name: nothing | {"outputs": job.run.job(name).outputs} for name in job.needs},
        job.name: workflow["jobs"][job.name],
        "save-outputs": nothing | {"needs": job.name, "steps": [save]},
    }
    return yaml.safe_dump(workflow)


def _stand_in(folder, script):
    env = {variable: f"${{{{ inputs.{name} }}}}" for variable, name in _STAND_IN_INPUTS.items()}
    action = {
        "name": folder.name,
        "inputs": {name: {"description": name} for name in _STAND_IN_INPUTS.values()},
        "runs": {"using": "composite", "steps": [{"shell": "bash", "env": env, "run": script}]},
    }
    folder.mkdir(exist_ok=True)
    (folder / "action.yml").write_text(json.dumps(action))
    return folder


def _pairs(option, values):
    return [f"{option}={name}={value}" for name, value in values.items()]


async def _clone(run, token, folder):
    """act stands in for actions/checkout by copying the folder that it is started in."""
    header = "Authorization: Basic " + base64.b64encode(f"x-access-token:{token}".encode()).decode()
    for command in (
        ("-c", f"http.extraHeader={header}", "clone", f"{run.repo.html_url}.git", folder),
        ("-C", folder, "reset", "--hard", run.head_sha),
    ):
        status, output = await _execute("git", *command)
        assert status == 0, output


async def _execute(*command, cwd=None):
    # These tests may be running in an Actions job themselves, and act hands its environment on.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("GITHUB_", "ACTIONS_", "RUNNER_"))}
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=cwd,
        env=env | {"ACT_DISABLE_VERSION_CHECK": "1"},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), _PATIENCE_SECONDS)
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    return process.returncode, output.decode()
