"""Checks a flow against its workflows as a run starts, and notes what each dispatch will need to know of them."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from nax_app.core import limits
from nax_app.core.flows import refs
from nax_app.core.flows.checks import Mistakes
from nax_app.core.flows.dispatch_inputs import left_out_when_empty, misfits, passed_by, wrong_values
from nax_app.core.flows.documents import MOST_PROBLEMS, InvalidFile, read_document
from nax_app.core.flows.flow import Flow, HumanStep, WorkflowStep
from nax_app.core.flows.references import names_in
from nax_app.core.flows.routes import RouteMap
from nax_app.core.flows.workflows import WORKFLOWS_FOLDER, Workflow, read_workflow
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.values import FlowSnapshot

# A workflow's name and the `ref` that a step runs it on.
Copy = tuple[str, str | None]


def copies_needed(flow: Flow) -> list[Copy]:
    return list(dict.fromkeys(_copy_for(step) for step in flow.steps if isinstance(step, WorkflowStep)))


def _copy_for(step: WorkflowStep) -> Copy:
    """The default branch's copy stands in for one on a `ref` that is not known yet."""
    return step.workflow, None if names_in(step.ref or "") else step.ref


class StartCheck:
    def __init__(self, source: FlowSnapshot, contents: Mapping[Copy, bytes | None]) -> None:
        self._source, self._contents = source, contents
        self._workflows: dict[Copy, Workflow] = {}
        read: dict[tuple[str, bytes], Workflow | None] = {}  # a workflow is often the same on several refs
        room = limits.WORKFLOW_BYTES_A_START
        for (name, ref), content in contents.items():
            if content is None:
                continue
            if (name, content) not in read and len(content) <= min(room, limits.WORKFLOW_BYTES):
                room -= len(content)
                read[name, content] = None
                # GitHub's parser may take a file that this one does not, and that must not stop a release.
                with suppress(InvalidFile):
                    read[name, content] = read_workflow(name, content)
            if workflow := read.get((name, content)):
                self._workflows[name, ref] = workflow

    def snapshot(self) -> FlowSnapshot:
        """Return the snapshot with what it has to know of the workflows, so that a dispatch needs no request."""
        by_step = {
            step.id: keys
            for step in self._source.flow.steps
            if isinstance(step, WorkflowStep)
            and (workflow := self._workflows.get(_copy_for(step)))
            and (keys := left_out_when_empty(workflow, step))
        }
        return self._source.model_copy(update={"left_out_when_empty": by_step})

    def require_fit(self, flow_path: str, flow_content: bytes, run_inputs: Mapping[str, str]) -> None:
        """Raise a refusal if GitHub could refuse one of the run's dispatches."""
        if mistakes := list(islice(self._mistakes(run_inputs), MOST_PROBLEMS)):
            document = read_document(flow_path, flow_content)
            problems = [document.problem(at, message) for at, message in mistakes]
            raise Refusal(Reason.INVALID_FLOW, problems=problems, only_with_inputs=not any(self._mistakes({})))

    def _mistakes(self, run_inputs: Mapping[str, str]) -> Mistakes:
        flow = self._source.flow
        routes = RouteMap(flow)
        for index, step in enumerate(flow.steps):
            if not isinstance(step, WorkflowStep):
                continue
            if step.ref and (names := names_in(step.ref)):
                known = {f"run.inputs.{key}": value for key, value in run_inputs.items()}
                try:
                    if known.keys() >= set(names) and not routes.can_do_without(step):
                        refs.filled(step.ref, known.__getitem__)
                except refs.InvalidRef as error:
                    yield ("steps", index, "ref"), str(error)
                continue
            # An earlier job may be what creates or moves the `ref`, so its copy of today proves nothing.
            if step.ref and not all(isinstance(earlier, HumanStep) for earlier in flow.steps[:index]):
                continue
            copy, path = (step.workflow, step.ref), f"{WORKFLOWS_FOLDER}/{step.workflow}"
            content = self._contents[copy]
            # A rollback whose workflow is missing or has changed must not hold up a run that may never need it.
            is_optional = routes.can_do_without(step)
            if workflow := self._workflows.get(copy):
                check = wrong_values if is_optional else misfits
                for inner, message in check(workflow, passed_by(routes, step, run_inputs)):
                    yield ("steps", index, *inner), message
            elif is_optional:
                continue
            elif content is None and not step.ref:  # a `ref` may also be pushed while the run waits
                yield ("steps", index, "workflow"), f"There is no `{path}`. Add it."
            elif content and len(content) > limits.WORKFLOW_BYTES:
                limit = f"{limits.WORKFLOW_BYTES // 1024} KB"
                yield ("steps", index, "workflow"), f"GitHub runs no workflow over {limit}. Shorten `{path}`."
