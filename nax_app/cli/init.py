"""`nax-app init`: a first gate, or a first flow with its settings and workflows, from a template."""

import json
import posixpath
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nax_app.cli.errors import USAGE, CliError

if TYPE_CHECKING:
    from nax_app.core.flows.flow import RepoSettings


PLACEHOLDER = "OWNER/nax-app@main"
_SHIPPED = Path(__file__).parents[1] / "templates"
_FLOW_SCHEMA, _SETTINGS_SCHEMA = ".github/nax-schemas/flow.json", ".github/nax-schemas/settings.json"


@dataclass(frozen=True)
class Template:
    summary: str
    flow: str | None
    workflows: tuple[str, ...]
    agents: tuple[str, ...] = ()
    started_by_a_push: bool = False
    example_inputs: str = ""


TEMPLATES = {
    "gate": Template("One step makes a job wait for a person, with no flow file", None, ("gate.yml",)),
    "deploy-gate": Template("A person approves, then a workflow deploys", "deploy", ("deploy.yml",)),
    "plan-apply": Template(
        "A job saves a plan, a person approves it, a job applies that very file",
        "plan-apply",
        ("plan.yml", "apply.yml"),
        started_by_a_push=True,
    ),
    "plan-implement": Template(
        "An agent plans, a person chooses, an agent opens a pull request",
        "plan-implement",
        ("nax.yml",),
        ("planner", "coder"),
    ),
    "review": Template("An agent revises a pull request until a person approves", "review", ("nax.yml",), ("coder",)),
    "release": Template(
        "A canary, a wait, an approval and production, with a rollback",
        "release",
        ("canary.yml", "production.yml", "rollback.yml"),
        example_inputs=" version=1.2.0",
    ),
    "apply-or-ask": Template(
        "A plan is applied, and a person is asked only if it destroys something",
        "apply-or-ask",
        ("infra-plan.yml", "infra-apply.yml"),
    ),
    "test-and-fix": Template(
        "An agent gets three rounds to make the tests pass", "test-and-fix", ("nax.yml", "run-tests.yml"), ("coder",)
    ),
    "pick-findings": Template(
        "Agents review, a person picks findings, an agent fixes those",
        "pick-findings",
        ("nax.yml",),
        ("reviewer", "auditor", "coder"),
    ),
    "issue-to-deploy": Template(
        "An agent's pull request is reviewed on GitHub, revised and deployed",
        "issue-to-deploy",
        ("nax.yml", "deploy.yml"),
        ("planner", "coder"),
    ),
}

_TAKES_A_TICKET = "a `workflow_dispatch` input `ticket`, the permission `id-token: write`, and the action with"
_WORKFLOW_NEEDS = {
    "gate.yml": "the permission `id-token: write`, and the action with `gate` as the first step of the job to hold",
    "nax.yml": f"{_TAKES_A_TICKET} `ticket`",
    "deploy.yml": f"{_TAKES_A_TICKET} `verify` and `require-approval: true` as its first step",
    "apply.yml": f"{_TAKES_A_TICKET} `verify` and `require-approval: true` as its first step; "
    "then the inputs `plan-run` and `digest`, to download the plan and check it",
    "plan.yml": "the permission `id-token: write`, an upload of the plan, and the action with `start: plan-apply` "
    "and the input `digest`",
    "canary.yml": f"{_TAKES_A_TICKET} `verify` as its first step; then the input `version`",
    "production.yml": f"{_TAKES_A_TICKET} `verify` and `require-approval: true`; then the input `version`",
    "rollback.yml": f"{_TAKES_A_TICKET} `verify` as its first step; then the input `version`",
    "infra-plan.yml": f"{_TAKES_A_TICKET} `verify`; then `report` with the outputs `destroys`, `digest` and `run`",
    "infra-apply.yml": f"{_TAKES_A_TICKET} `verify` as its first step; then the inputs `plan-run` and `digest`",
    "run-tests.yml": f"{_TAKES_A_TICKET} `verify`, whose output `sha` is the commit to test",
}


@dataclass(frozen=True)
class _File:
    path: str
    text: str
    advice: str  # This is printed if a different file already has the path.


def init(
    template: Annotated[str | None, typer.Argument(help=f"One of {', '.join(TEMPLATES)}.")] = None,
    action: Annotated[
        str, typer.Option(metavar="OWNER/REPO@REF", help="Your copy of nax-app, for the workflows' `uses`.")
    ] = PLACEHOLDER,
) -> None:
    """Write a workflow with a gate, or a flow with its settings and workflows. Nothing is overwritten."""
    from nax_app.cli import git
    from nax_app.core.spelling import suggest

    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)+@[\w./+-]+", action, re.ASCII):
        raise CliError("--action takes owner/repo@ref, such as my-org/nax-app@ and a commit's full SHA.", USAGE)
    name = template or _ask_which()
    if name not in TEMPLATES:
        raise CliError(f"There is no template {name!r}. {suggest(name, TEMPLATES)}", USAGE)
    chosen, root = TEMPLATES[name], Path.cwd()
    if git.ask(root, "rev-parse", "--show-prefix"):
        typer.echo("This is not the top of its repository, and GitHub reads `.github` only there.", err=True)
    branch = _default_branch(root)
    try:
        for file in _files(chosen, _settings(root), action, branch):
            _write(root, file)
    except BrokenPipeError:  # as under `| head`, which Typer ends quietly
        raise
    except OSError as error:
        raise CliError(f"{error.filename} cannot be written: {error.strerror}.") from None
    typer.echo(_next_steps(chosen, action, branch))


def _ask_which() -> str:
    for number, (name, template) in enumerate(TEMPLATES.items(), 1):
        typer.echo(f"{number}. {name:<17}{template.summary}")
    if not sys.stdin.isatty():
        typer.echo("\nRun `nax-app init <template>` at the top of your repository.")
        raise typer.Exit
    typed: str = typer.prompt("\nWhich one?", default="1", prompt_suffix=" ").strip()
    return {str(number): name for number, name in enumerate(TEMPLATES, 1)}.get(typed, typed)


def _default_branch(root: Path) -> str:
    from nax_app.cli import git

    remote = git.ask(root, "symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    if found := re.fullmatch(r"refs/remotes/origin/(.+)", remote):
        return found[1]
    local = git.ask(root, "branch", "--format=%(refname:short)").split() or [git.ask(root, "branch", "--show-current")]
    return "master" if "master" in local and "main" not in local else "main"


def _settings(root: Path) -> "RepoSettings":
    """Load the existing settings, which say where the flows and the agents' workflow go."""
    from nax_app.cli.local.sources import loader_at
    from nax_app.core.flows.documents import InvalidFile

    try:
        return loader_at(root).settings
    except InvalidFile as invalid:
        raise CliError(f"Fix the settings first, because they say where flows go.\n{invalid}") from None


def _files(template: Template, settings: "RepoSettings", action: str, branch: str) -> list[_File]:
    import yaml

    from nax_app.core.flows.flow import SETTINGS_PATH
    from nax_app.core.flows.schemas import flow_schema, settings_schema

    # git allows `+` and `!` in a name, and they have a meaning in a workflow's `branches` filter.
    pattern = re.sub(r"[+!]", r"\\\g<0>", branch)
    branches = yaml.safe_dump([pattern], default_flow_style=True, allow_unicode=True).strip()

    def shipped(source: Path, path: str, advice: str, schema: str | None = None) -> _File:
        text = source.read_text("utf-8").replace("[main]", branches).replace(".yml@main", f".yml@{branch}")
        if schema:
            text = f"# yaml-language-server: $schema={posixpath.relpath(schema, posixpath.dirname(path))}\n{text}"
        return _File(path, text.replace(PLACEHOLDER, action), advice and f"{advice}\nThe template is {source}")

    workflows = []
    for name in template.workflows:
        path = f".github/workflows/{settings.workflow if name == 'nax.yml' else name}"
        workflows.append(shipped(_SHIPPED / "workflows" / name, path, f"It needs {_WORKFLOW_NEEDS[name]}."))
    if template.flow is None:
        return workflows
    missing = " and ".join(f"`{agent}`" for agent in template.agents if agent not in settings.agents)
    advice = missing and f"Under `agents`, add a command line for {missing}."
    files = [shipped(_SHIPPED / "settings.yml", SETTINGS_PATH, advice, _SETTINGS_SCHEMA)]
    for source in sorted((_SHIPPED / "flows" / template.flow).iterdir()):
        path, is_flow = f"{settings.flows_dirs[0]}/{template.flow}/{source.name}", source.name == "flow.yml"
        advice = "To have both, rename its folder and run this again." if is_flow else ""
        files.append(shipped(source, path, advice, _FLOW_SCHEMA if is_flow else None))
    files += workflows
    for path, schema in ((_FLOW_SCHEMA, flow_schema()), (_SETTINGS_SCHEMA, settings_schema())):
        files.append(
            _File(path, json.dumps(schema, indent=2) + "\n", "To bring it up to date, delete it and run this again.")
        )
    return files


def flow_and_workflows(name: str) -> dict[str, str]:
    """Return by path the flow and the workflows that a template writes in a repository with no settings."""
    from nax_app.core.flows.flow import SETTINGS_PATH, RepoSettings

    files = _files(TEMPLATES[name], RepoSettings(), PLACEHOLDER, "main")
    return {file.path: file.text for file in files if file.path.endswith(".yml") and file.path != SETTINGS_PATH}


def _write(root: Path, file: _File) -> None:
    from nax_app.core.flows.flow import FLOW_FILE_NAMES

    target = root / file.path
    # A flow.yml beside a flow.toml would break the flow that is there.
    candidates = map(target.with_name, FLOW_FILE_NAMES) if target.name == "flow.yml" else [target]
    there = next((path for path in candidates if path.exists() or path.is_symlink()), None)
    if there is None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("x", encoding="utf-8", newline="\n") as new:
            new.write(file.text)
        typer.echo(f"wrote       {file.path}")
        return
    typer.echo(f"left alone  {there.relative_to(root).as_posix()}")
    text = there.read_text("utf-8", "replace") if there.is_file() else ""
    advice = file.advice.splitlines() if any_action(text) != any_action(file.text) else []
    if PLACEHOLDER in text and PLACEHOLDER not in file.text:
        advice.append(f"It still uses {PLACEHOLDER}. Replace that yourself, because --action changes no existing file.")
    for line in advice:
        typer.echo(f"            {line}")


def any_action(text: str) -> str:
    """A workflow that differs only in what it pins needs no advice."""
    return re.sub(r"uses: .*", "", text)


def _next_steps(template: Template, action: str, branch: str) -> str:
    steps = ["Check the files, and try them with no account: `nax-app validate`, then `nax-app demo --repo .`"]
    if template.flow is None:
        steps.append(
            "Put your own commands in gate.yml, or copy its gate step and `id-token: write` into a job that you have."
        )
    elif with_placeholders := [name for name in template.workflows if name != "nax.yml"]:
        steps.append(f"Put your own commands in place of the placeholders in {' and '.join(with_placeholders)}.")
    if template.agents:
        steps.append("The template's agents are placeholders. Real command lines are in nax-app's docs/agents.md.")
    if action == PLACEHOLDER:
        steps.append(f"In .github/workflows, replace {PLACEHOLDER} with your copy of nax-app, pinned to a commit.")
    steps.append("Install your App on the repository, and set the Actions variable NAX_SERVER to its address.")
    if template.flow is None:
        steps.append(f"Push to {branch}, and run the workflow from the Actions tab. It opens an issue that asks you.")
    elif template.started_by_a_push:
        steps.append(f"Push to {branch}. The plan job opens an issue that asks for approval.")
    else:
        command = f"/nax run {template.flow}{template.example_inputs}"
        steps.append(f"Push to the default branch, and comment `{command}` on an issue.")
    return "\nNext:\n" + "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
