"""`nax-app demo --repo` plays the flows and gates of the user's own folder, on a copy of it."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from nax_app.cli.console import show_markdown
from nax_app.cli.demo import play
from nax_app.cli.demo.own_jobs import STAND_IN, StartingJob, gated_jobs, starting_job
from nax_app.cli.demo.play import ChangePrinter
from nax_app.cli.demo.setup import DemoEnvironment, demo_environment
from nax_app.cli.errors import CliError
from nax_app.cli.local.sources import loader_at
from nax_app.core.flows import references
from nax_app.core.flows.approval import Approval, FormField
from nax_app.core.flows.flow import AgentStep, Flow, HumanStep, WorkflowStep
from nax_app.core.state.run import Run, Status
from nax_app.core.state.visits import Ask
from nax_app.sandbox import Repo
from nax_app.sandbox.model.git import Entry
from nax_app.store import runs
from nax_app.store.tables import thread_key
from nax_app.text.inputs import example_value
from nax_app.web import logs

_WELCOME = """\
This is the real server, talking to a stand-in for GitHub that holds a copy of your files. Your agents run for real, \
on this machine. Of your other workflows only gates, `start`, `verify` and `report` run: \
nothing is planned or deployed.
"""
_HOW_TO_PLAY = """
Type the name of a flow or a gated job to start it, a comment as mia, or `noor: /nax approve`. \
Enter alone sends the suggestion; Ctrl-D leaves.
"""
_MOST_QUESTIONS = 5  # a real agent is paid for each turn


async def play_folder(root: Path, once: bool) -> None:
    loader = loader_at(root)
    found = {name: loader.snapshot(folder).flow for name, folder in sorted(loader.folders().items())}
    flows = {name: flow for name, flow in found.items() if not flow.disabled}
    gates = gated_jobs(root)
    if not flows and not gates:
        raise CliError(
            f"{root} has no flow to play in {', '.join(loader.settings.flows_dirs)}, and no workflow with a gate. "
            "`nax-app init` writes one."
        )
    if not shutil.which("git"):
        raise CliError("The demo needs git on the PATH.")
    steps = [step for flow in flows.values() for step in flow.steps]
    approvals = [step.approval for step in steps if isinstance(step, HumanStep)]
    approvals += [step.approval.in_full() for step in steps if isinstance(step, AgentStep) and step.approval]
    approvals += [job.approval.over(loader.settings.approval) for job in gates.values()]
    approvals += [environment.approval for environment in loader.settings.environments.values()]
    # The App sees only the teams of the repository's owner.
    owner = next((team.partition("/")[0] for approval in approvals for team in approval.named_teams), "acme")
    logs.configure("error")
    async with demo_environment(name=f"{owner}/demo", files={}) as demo:
        copy_into(demo.repo, root)
        for approval in approvals:
            give_access(demo.repo, approval)
        demo.agents_workflow, demo.has_real_workflows = loader.settings.workflow, True
        demo.ticket_inputs = {
            step.workflow: name
            for step in steps
            if isinstance(step, WorkflowStep)
            for name, value in step.inputs.items()
            if value == "${ticket}"
        }
        for flow in flows.values():
            for workflow, key in _outputs_of_workflows(flow):
                demo.outputs.setdefault(workflow, set()).add(key)
        opens_pulls = any(isinstance(step, AgentStep) and step.publish == "pull-request" for step in steps)
        how_to_play = _HOW_TO_PLAY + (play.HOW_TO_REVIEW if opens_pulls else "")
        show_markdown(_WELCOME + ("" if once else how_to_play), "nax-app demo", "green")
        player = _Player(demo, root, loader.settings.state_branch, flows, gates)
        await (player.play_each() if once else player.take_comments())


def _outputs_of_workflows(flow: Flow) -> Iterator[tuple[str, str]]:
    for name in references.needed_by(flow):
        match name.split("."):
            case ["steps", step_id, "outputs", key] if isinstance(step := flow.step(step_id), WorkflowStep):
                yield step.workflow, key


class _Player:
    def __init__(
        self,
        demo: DemoEnvironment,
        root: Path,
        state_branch: str,
        flows: dict[str, Flow],
        gates: dict[str, StartingJob],
    ) -> None:
        self._demo, self._flows, self._gates = demo, flows, gates
        self._printer = ChangePrinter(demo, state_branch)
        of_gates = {job.text("flow") for job in gates.values()}  # these are played through their gates
        self._jobs = {name: starting_job(root, name, flow) for name, flow in flows.items() if name not in of_gates}
        for name, job in self._jobs.items():
            self._printer.line("flow", f"{name}, started by {job.workflow if job else 'a comment'}", "green")
        for name, gate in gates.items():
            self._printer.line("gate", f"{gate.text('gate')}, in the job {name}", "green")
        self._jobs |= gates

    async def play_each(self) -> None:
        endings = {name: await self._play_to_its_end(name) for name in self._jobs}
        print()
        for name, ending in endings.items():
            self._printer.line("result", f"{name}: {ending}", "green")
        if not set(endings.values()) <= {"completed", "stopped"}:
            raise CliError("Not every flow reached its end. The lines above say why.")

    async def _play_to_its_end(self, name: str) -> str:
        await self._start(name)
        tried = set()
        while (run := await self._run_after_waits()) and (ask := run.open_ask) and run.status == Status.AWAITING_HUMAN:
            if run.is_waiting_without_card:
                return "waiting; with `hitl.enabled: false`, no comment answers it"
            if sum(each.question is not None for each in run.asks) > _MOST_QUESTIONS:
                return f"waiting; its agents asked more than {_MOST_QUESTIONS} questions"
            move = first_answer(ask)
            if (ask.number, move) in tried:
                return "waiting; its first answer was refused"
            tried.add((ask.number, move))
            await play.comment(self._demo, self._printer, *move)
        return str(run.status) if run else "not started"

    async def take_comments(self) -> None:
        self._printer.line("inbox", f"{self._demo.address}/approvals", "green")
        unplayed = list(self._jobs)
        while True:
            run = await self._run_after_waits()
            ask = run.open_ask if run else None
            suggestion = ": ".join(first_answer(ask)) if ask else next(iter(unplayed), "")
            typed = await play.prompt(self._demo, self._printer, suggestion)
            if not typed:
                return
            text = typed.strip() or suggestion
            if text in self._jobs:
                unplayed = [name for name in unplayed if name != text]
                await self._start(text)
            elif said := re.fullmatch(r"(?:([\w-]+): )?(.+)", text, re.DOTALL):
                await play.comment_or_review(self._demo, self._printer, said[1] or "mia", said[2])

    async def _run(self) -> Run | None:
        key = thread_key(self._demo.repo.id, self._demo.issue.number)
        saved = await self._demo.server.services.db.read(runs.latest_in, key)
        return saved.run if saved else None

    async def _run_after_waits(self) -> Run | None:
        clock = self._demo.github.clock
        while (run := await self._run()) and run.status == Status.RUNNING and (wait := _timed_wait(run)):
            until, what = wait
            if (left := (until - clock.now()).total_seconds()) > 0:
                self._printer.line("clock", f"The demo skips {what}.", "green")
            # A wait ends a little late, once the App has looked for a `/nax stop` whose webhook was lost.
            clock.advance(max(left, 60))
            await play.run_until_idle(self._demo, self._printer)
        return run

    async def _start(self, name: str) -> None:
        demo, job = self._demo, self._jobs[name]
        demo.issue = demo.repo.open_issue(f"Try {name}", body="A trial run. Keep any change small.", by="mia")
        flow = self._flows.get(self._gates[name].text("flow") if name in self._gates else name)
        declared = flow.inputs if flow else None
        examples = {one.key: example_value(one) for one in declared or () if one.must_be_given}
        if job is None:
            pairs = (f"{key}={value}" for key, value in examples.items())
            await play.comment(demo, self._printer, "mia", " ".join(["/nax run", name, *pairs]))
            return
        if job.branch.startswith("refs/"):
            demo.repo.git.set_ref(job.branch, demo.repo.head("main"))
        else:
            demo.repo.set_branch(job.branch, demo.repo.head("main"))
        run = demo.repo.run_workflow(job.workflow, by="mia", event="push", ref=job.branch)
        # The steps that would make these values and files are not run.
        inputs = job.inputs
        if flow:
            inputs = dict.fromkeys(references.run_inputs(flow), STAND_IN) | inputs
            if flow.inputs:  # a stand-in would not fit a type or a pattern
                inputs = examples
        arguments = [
            f"--issue={demo.issue.number}",
            f"--key={job.text('key')}",
            *(f"--input={key}={value}" for key, value in inputs.items()),
            *(f"--attach={file}" for file in job.files),
        ]
        print()
        if name in self._gates:
            self._printer.line("job", f"{name}: only the gate runs, with stand-in inputs and files", "magenta")
            arguments += (f"--{key}={text}" for key, text in job.gate_options.items())
            if not job.fails_while_waiting:
                arguments.append("--no-fail")
            run.add_job(job.name)
            demo.gates[run.id] = (["gate", *arguments, "--", job.text("gate")], job.files)
        else:
            self._printer.line("job", f"{job.workflow}: only `start` runs, with stand-in inputs and files", "magenta")
            status, log = await demo.run_nax_app(run, "start", *arguments, "--", name, files=job.files)
            run.finish("failure" if status else "success")
            for line in log.splitlines():
                self._printer.line("job", line, "magenta")
        await play.run_until_idle(demo, self._printer)


def _timed_wait(run: Run) -> tuple[datetime, str] | None:
    """Return when the run goes on by itself, and what it waits for."""
    if wait := run.open_wait:
        return wait.until, f"the wait of {wait.length}"
    if (job := run.open_job) and job.hold and job.hold.until:
        return job.hold.until, f"the wait until {job.environment} opens"
    return None


_SAMPLES = {"text": "demo", "number": "1", "boolean": "yes"}


def voters(approval: Approval) -> list[str]:
    """Return enough people to pass the gate. mia starts the runs, so she is included only if the flow names her."""
    if approval.approvers:
        members = (member for team in approval.named_teams for member in _members(team, approval))
        return [*sorted(approval.named_users, key=lambda login: login == "mia"), *members]
    others = [f"{approval.permission}-{number}" for number in range(1, approval.votes_needed + 1)]
    return ["noor", *others[1:]] if approval.permission == "write" else others


def give_access(repo: Repo, approval: Approval) -> None:
    for team in approval.named_teams:
        repo.github.team(team, _members(team, approval))
    for login in voters(approval):
        repo.grant(login, approval.permission)


def _members(team: str, approval: Approval) -> list[str]:
    size = 1 if approval.count == "all" else approval.votes_needed
    return [f"{team.partition('/')[2]}-{number}" for number in range(1, size + 1)]


def first_answer(ask: Ask) -> tuple[str, str]:
    """Return who comments next, and the comment."""
    if ask.question:
        login = next(iter(voters(ask.approval)), "mia") if ask.approval != Approval() else "mia"
        return login, f"/nax answer {next(iter(ask.question.options), 'Use your judgment.')}"
    approval, voted = ask.approval, {vote.by.lower() for vote in ask.votes}
    login = next((login for login in voters(approval) if login.lower() not in voted), "noor")
    if options := approval.options:
        # On a return to the step it takes the next option, or a first one that leads back would never end.
        return login, f"/nax choose {options[(ask.round - 1) % len(options)].value}"
    if len(ask.checked) < len(approval.required or ()):
        return login, "/nax check all"
    if approval.mode in ("input", "review"):
        return login, "\n".join(["/nax submit", *(f"{each.key}: {_sample(each)}" for each in approval.fields or ())])
    return login, "/nax approve"


def _sample(field: FormField) -> str:
    if field.default:
        return field.default if isinstance(field.default, str) else ", ".join(field.default)
    return field.options[0] if field.options else _SAMPLES[field.type]


_MOST_BYTES = 200 * 1024 * 1024


def copy_into(repo: Repo, root: Path) -> None:
    """Commits the files as they are on disk, with their modes, since an agent may be a script among them."""
    entries, size = {}, 0
    for name in _not_ignored(root):
        path = root / name
        if path.is_symlink():
            entries[name] = Entry(name, stat.S_IFLNK, repo.git.write_blob(os.readlink(path)))
        elif path.is_file():
            facts = path.stat()
            if (size := size + facts.st_size) > _MOST_BYTES:
                raise CliError(
                    f"The folder holds over {_MOST_BYTES >> 20} MB. Copy .github to an empty folder, and play that."
                )
            mode = 0o100755 if facts.st_mode & stat.S_IXUSR else 0o100644
            entries[name] = Entry(name, mode, repo.git.write_blob(path.read_bytes()))
    tree, github = repo.git.write_tree(None, entries), repo.github
    repo.set_branch("main", repo.git.write_commit(tree, [], "Your files", github.user("mia"), github.clock.stamp()))


def _not_ignored(root: Path) -> list[str]:
    listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--exclude=.venv", "--exclude=.nax")
    with TemporaryDirectory() as empty:
        options: tuple[str, ...] = ()
        if not (root / ".git").exists():  # an empty repository elsewhere lets git read the .gitignore files
            subprocess.run(["git", "init", "--quiet", "--bare", empty], check=True)
            options = (f"--git-dir={empty}", "--work-tree=.")
        listed = subprocess.run(["git", *options, *listing], cwd=root, capture_output=True, check=False)
    if listed.returncode:
        raise CliError(f"git cannot list the files: {listed.stderr.decode(errors='replace').strip()}")
    return [name for name in listed.stdout.decode(errors="replace").split("\0") if name]
