"""Checks all of a repository's flows and gates, and the files that they name, for what would fail in mid-run."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from nax_app.core.flows import (
    agent_actions,
    checks,
    environments,
    loading,
    nax,
    references,
    route_checks,
    routes,
    starters,
)
from nax_app.core.flows.dispatch_inputs import Passed, misfits, passed_by, risks
from nax_app.core.flows.documents import Document, InvalidFile, Location, Problem, read_document, read_workflow_document
from nax_app.core.flows.environment_checks import Definitions
from nax_app.core.flows.flow import SETTINGS_PATH, AgentStep, Flow, RepoSettings, WorkflowStep
from nax_app.core.flows.gate_check import GateCheck
from nax_app.core.flows.gate_steps import gates_in
from nax_app.core.flows.loading import Files, FlowLoader
from nax_app.core.flows.notify import Target
from nax_app.core.flows.workflows import WORKFLOWS_FOLDER, Workflow, read_workflow, work_after_a_start
from nax_app.core.spelling import closest

_MENTIONS_A_GATE = re.compile(rb"nax-app gate |^ +gate: +[^\s#]", re.MULTILINE)


@dataclass
class RepoCheck:
    settings: RepoSettings | None = None  # None if they are broken, and then no flow can be read
    names: list[str] = field(default_factory=list)
    flows: list[Flow] = field(default_factory=list)  # those that load
    gates: list[str] = field(default_factory=list)  # the names of those in workflows
    environments: dict[str, Definitions] = field(default_factory=dict)  # by name, the file whose rules apply
    unseen_environments: Collection[str] = ()  # the policy repository is said to define them
    names_unknown_environments: bool = False
    errors: set[Problem] = field(default_factory=set)
    warnings: set[Problem] = field(default_factory=set)

    @property
    def targets(self) -> list[Target]:
        blocks = (part.notify for flow in self.flows if not flow.disabled for part in (flow, *flow.steps))
        return list(dict.fromkeys(target for notify in blocks for target in notify.all_targets))

    @property
    def environment_names(self) -> list[str]:
        return [*self.environments, *self.unseen_environments]

    def require_environment(self, name: str, document: Document, at: Location) -> None:
        if name.lower() not in self.environment_names:
            self.errors.add(document.problem(at, environments.unknown(name, self.environment_names)))
            self.names_unknown_environments = True

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except InvalidFile as invalid:
            self.errors.update(invalid.problems)


def check_repo(
    files: Files, app_login: str | None = None, policy: Definitions | None = None, unseen: Collection[str] = ()
) -> RepoCheck:
    found = RepoCheck(unseen_environments=[name.lower() for name in unseen])
    with found.collecting():
        found.settings = FlowLoader.open(files).settings
    if not (settings := found.settings):
        return found
    own, shared = loading.definitions_in(files, settings), policy.environments if policy else {}
    found.errors.update(own.redefinitions([*shared, *found.unseen_environments], "the policy repository"))
    found.environments = {name: file for file in (own, policy) if file for name in file.environments}
    loader = FlowLoader(files, settings)
    folders = loader.folders()
    found.names = sorted(folders)
    _check_workflows(files, settings, folders, found)
    if not (folders or found.gates or found.environment_names):
        home = settings.flows_dirs[0]
        message = f"There is no flow, and no workflow has a gate. Add `{home}/<name>/flow.yml`, or run `nax-app init`."
        found.errors.add(Problem(home, 1, message))
    for folder in folders.values():
        with found.collecting():
            path = loader.flow_path(folder)
            content = files.read(path) or b""
            flow = loading.load_flow(path, content, settings)
            found.flows.append(flow)
            if not flow.disabled:
                _Needs(files, settings, folder, read_document(path, content), found, app_login).check(flow)
    return found


def _check_workflows(files: Files, settings: RepoSettings, folders: dict[str, str], found: RepoCheck) -> None:
    does_not_wait = (
        "`start` does not wait for the approval, so what follows it here runs at once. "
        "If it needs approval, use `gate` in place of `start`, or move it to a workflow that the flow dispatches."
    )
    workflows = [(document, gates_in(document)) for document in _read_workflows(files, found)]
    gated_paths = {document.path for document, gates in workflows if gates}
    for document, gates in workflows:
        found.gates += [gate.name for gate in gates]
        found.warnings.update(document.problem(at, does_not_wait) for at in work_after_a_start(document))
        for gate in gates:
            if name := gate.written("environment"):
                found.require_environment(name, document, gate.input_at("environment"))
        check = GateCheck(document, gates, settings, folders, gated_paths, found.environment_names)
        for at, message, for_sure in check.mistakes():
            (found.errors if for_sure else found.warnings).add(document.problem(at, message))


def _read_workflows(files: Files, found: RepoCheck) -> Iterator[Document]:
    for name, is_folder in files.entries(WORKFLOWS_FOLDER).items():
        path = f"{WORKFLOWS_FOLDER}/{name}"
        if not is_folder and name.endswith((".yml", ".yaml")):
            content = files.read(path) or b""
            # A broken workflow is reported only if it appears to have a gate, or if a flow needs it.
            with found.collecting() if _MENTIONS_A_GATE.search(content) else suppress(InvalidFile):
                yield read_workflow_document(path, content)


@dataclass(frozen=True)
class _Needs:
    """What one flow needs outside its own file."""

    files: Files
    settings: RepoSettings
    folder: str
    document: Document
    found: RepoCheck
    app_login: str | None

    def check(self, flow: Flow) -> None:
        for at, mistake in route_checks.mistakes(flow):
            self._report(at, mistake)
        for at, warning in (
            *checks.check_titles(flow),
            *route_checks.warnings(flow),
            *nax.idle_keys(self.document.data),
        ):
            self._report(at, warning, for_sure=False)
        for index, starter in enumerate(flow.started_by or ()):
            entry = starters.parse(starter)
            if entry.repository:  # its files cannot be read from here
                continue
            name, branch = entry.file, entry.ref
            if entry.allows_branches_and_tags:
                warning = (
                    f"`{branch}` matches both branches and tags, and a writer can create one that is not protected. "
                    f"Write `{name}@refs/tags/{branch}` or `{name}@refs/heads/{branch}`."
                )
                self._report(("startedBy", index), warning, for_sure=False)
            if message := self._absence_of(name):
                self._report(("startedBy", index), message, for_sure=not branch)
                continue
            text = (self.files.read(f"{WORKFLOWS_FOLDER}/{name}") or b"").decode(errors="replace")
            required = [one.key for one in flow.inputs or () if one.must_be_given]
            for key in required if flow.inputs else references.run_inputs(flow):
                if not re.search(rf"\b{key}\s*=", text):
                    message = f"The flow reads `${{run.inputs.{key}}}`, which `{name}` does not appear to pass."
                    self._report(("startedBy", index), message, for_sure=False)
        gated = routes.after_a_gate(flow)
        for index, step in enumerate(flow.steps):
            with self.found.collecting():
                if isinstance(step, AgentStep) and not step.patch:
                    self._check_agent_step(("steps", index), step)
                elif isinstance(step, WorkflowStep):
                    self._check_workflow_step(("steps", index), flow, step, step.id in gated)
        first = next((index for index, step in enumerate(flow.steps) if isinstance(step, AgentStep)), None)
        if first is not None:
            self._check_agents_workflow(("steps", first))

    def _check_agent_step(self, at: Location, step: AgentStep) -> None:
        for name in {agent.name for agent in step.roster} - self.settings.agents.keys():
            meant = closest(name, self.settings.agents)
            advice = f"Did you mean `{meant}`?" if meant else f"Add its command line to `agents` in `{SETTINGS_PATH}`."
            # An agent that the step does not name itself is reported once, where it is named.
            named_at = next(
                (place for place in ((*at, "agents"), ("defaults", "agents")) if place in self.document.lines), at
            )
            self._report(named_at, f"The agent `{name}` is unknown. {advice}")
        path = f"{self.folder}/{step.prompt}"
        if (content := self.files.read(path)) is None:
            self._report((*at, "prompt"), f"The prompt `{path}` is missing. Add it.")
        else:
            loading.load_prompt(path, content)

    def _check_agents_workflow(self, at: Location) -> None:
        name = self.settings.workflow
        if self._absence_of(name):
            advice = f"Add it with `nax-app init`, or set `workflow` in `{SETTINGS_PATH}`."
            self._report(at, f"Agent steps run in `{WORKFLOWS_FOLDER}/{name}`, which is missing. {advice}")
            return
        for _, message in misfits(self._workflow(name), {"ticket": [Passed(any_of="text")]}):
            self._report(at, f"Agent steps are dispatched with `ticket` alone. {message}")
        self._check_agent_actions(name, for_sure=True)

    def _check_agent_actions(self, name: str, *, for_sure: bool) -> None:
        path = f"{WORKFLOWS_FOLDER}/{name}"
        workflow = read_workflow_document(path, self.files.read(path) or b"")
        for at, message in (
            *agent_actions.refusing_the_app(workflow, self.app_login),
            *agent_actions.claims_without_a_report(workflow),
        ):
            (self.found.errors if for_sure else self.found.warnings).add(workflow.problem(at, message))

    def _check_workflow_step(self, at: Location, flow: Flow, step: WorkflowStep, is_gated: bool) -> None:
        if step.environment:
            self.found.require_environment(step.environment, self.document, (*at, "environment"))
        if (is_gated or step.environment) and not (step.uses("run.sha") or step.uses("ticket")):
            message = (
                f"`{step.id}` follows a gate and gets neither `${{run.sha}}` nor `${{ticket}}`, "
                "so it may act on a commit that nobody approved. Pass one under `inputs`."
            )
            self._report((*at, "workflow"), message, for_sure=False)
        if absence := self._absence_of(step.workflow):
            self._report((*at, "workflow"), absence)
            return
        workflow = self._workflow(step.workflow)
        self._check_agent_actions(step.workflow, for_sure=False)  # the action may be there for another trigger
        passed = passed_by(routes.RouteMap(flow), step, {})
        for inner, message in risks(workflow, passed):
            self._report((*at, *inner), message, for_sure=False)
        for inner, message in misfits(workflow, passed):
            # GitHub reads the inputs from the workflow file on `ref`, which this check has not read.
            caveat = f" The copy on `{step.ref}` may differ." if step.ref else ""
            self._report((*at, *inner), message + caveat, for_sure=not step.ref)
        if step.uses("ticket") and workflow.seems_to_verify and not workflow.can_get_a_token:
            message = f"`{step.workflow}` cannot verify its ticket without the permission `id-token: write`. Add it."
            self._report((*at, "workflow"), message, for_sure=False)
        if step.uses("ticket") and not workflow.seems_to_verify:
            message = (
                f"`{step.workflow}` gets `${{ticket}}` and does not appear to verify it. The App may then start it "
                "more than once, and fails the step. Run `nax-app verify` there first, or pass `${run.sha}` instead."
            )
            self._report((*at, "inputs"), message, for_sure=False)

    def _absence_of(self, workflow: str) -> str | None:
        if workflow in (present := self.files.entries(WORKFLOWS_FOLDER)):
            return None
        meant = closest(workflow.rpartition(".")[0], (name.rpartition(".")[0] for name in present))
        similar = next((name for name in present if name.rpartition(".")[0] == meant), None)
        return f"There is no `{WORKFLOWS_FOLDER}/{workflow}`. " + (
            f"Did you mean `{similar}`?" if similar else "Add it."
        )

    def _workflow(self, name: str) -> Workflow:
        return read_workflow(name, self.files.read(f"{WORKFLOWS_FOLDER}/{name}") or b"")

    def _report(self, at: Location, message: str, *, for_sure: bool = True) -> None:
        (self.found.errors if for_sure else self.found.warnings).add(self.document.problem(at, message))
