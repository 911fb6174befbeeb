"""Checks the gates in a workflow for what the App would refuse, and for work that would not wait for them."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, islice, product
from typing import Any, NamedTuple

from nax_app.core.flows import checks
from nax_app.core.flows.approval import Approval
from nax_app.core.flows.documents import Document, InvalidFile, Location
from nax_app.core.flows.expressions import EXPRESSION, is_only_text, names_in, text_of
from nax_app.core.flows.flow import SETTINGS_PATH, RepoSettings
from nax_app.core.flows.gate_steps import GateStep, unguarded
from nax_app.core.flows.loading import folder_named
from nax_app.core.flows.validation import validate
from nax_app.core.flows.workflows import grants_a_token, jobs_of, mapping, triggers_of
from nax_app.core.refusals import Refusal
from nax_app.core.spelling import suggest

_MOST_LEGS = 256  # GitHub's limit for a matrix
_ADD_THE_PERMISSION = "Add it to the job's `permissions`, which replace those of the workflow."
_PREPARES = ("actions/checkout@", "actions/setup-", "actions/cache", "actions/download-artifact@")


class Mistake(NamedTuple):
    at: Location
    message: str
    for_sure: bool = True


@dataclass(frozen=True)
class GateCheck:
    workflow: Document
    gates: list[GateStep]
    settings: RepoSettings
    folders: Mapping[str, str]  # of the flows, by name
    gated_paths: set[str]  # of all the repository's workflows that have a gate
    environments: Collection[str]

    def mistakes(self) -> Iterator[Mistake]:
        yield from self._check_callers()
        yield from self._check_pairs()
        for gate in self.gates:
            if self._lacks_a_token(gate.job):
                message = f"The gate `{gate.name}` needs the permission `id-token: write`. {_ADD_THE_PERMISSION}"
                yield Mistake(("jobs", gate.job_id, "permissions"), message)
            if gate.inputs.get("environment") or gate.name.strip().lower() in self.environments:
                yield from _check_own_rules(gate)
            else:
                yield from self._check_flow(gate) if gate.inputs.get("flow") else self._check_approval(gate)
            yield from _check_matrix(gate)
            yield from _check_continuing(gate)
            yield from self._check_what_follows(gate)

    def _lacks_a_token(self, job: dict[str, Any]) -> bool:
        top = mapping(self.workflow.data)
        if "permissions" in job or "permissions" in top:
            return not grants_a_token(job if "permissions" in job else top)
        return "workflow_call" not in triggers_of(top)  # a called workflow gets its caller's permissions

    def _check_callers(self) -> Iterator[Mistake]:
        for job_id, job in jobs_of(self.workflow).items():
            called = str(job.get("uses")).removeprefix("./")
            if called in self.gated_paths and self._lacks_a_token(job):
                message = f"The gate in `{called}` needs the permission `id-token: write`. {_ADD_THE_PERMISSION}"
                yield Mistake(("jobs", job_id, "permissions"), message)

    def _check_pairs(self) -> Iterator[Mistake]:
        for first, second in combinations(self.gates, 2):
            if _are_alternatives(first.step, second.step) or _are_alternatives(first.job, second.job):
                continue
            if first.job_id == second.job_id and first.index != second.index:
                message = f"A job can have only one gate. Move `{second.name}` to a job that `needs` `{first.job_id}`."
                yield Mistake(second.at, message)
            elif first.job_id != second.job_id and first.name == second.name and first.written("gate"):
                message = f"The job `{first.job_id}` also has a gate named `{first.name}`. Give each its own name."
                yield Mistake(second.input_at("gate"), message)

    def _check_flow(self, gate: GateStep) -> Iterator[Mistake]:
        if name := gate.written("flow"):
            for key in filter(gate.written, ("approvers", "count")):
                yield Mistake(gate.input_at(key), f"With `flow`, the flow says who approves. Move `{key}` there.")
            try:
                folder_named(name, self.folders)
            except Refusal:
                advice = suggest(name, self.folders) or f"Add `{self.settings.flows_dirs[0]}/{name}/flow.yml`."
                yield Mistake(gate.input_at("flow"), f"There is no flow `{name}`. {advice}")

    def _check_approval(self, gate: GateStep) -> Iterator[Mistake]:
        approvers, count = gate.written("approvers"), gate.written("count")
        given = {"approvers": (approvers or "").replace(",", " ").split(), "count": count}
        data = {key: value for key, value in given.items() if value}
        for key, value in data.items():
            try:
                validate(Approval, Document(self.workflow.path, {key: value}))
            except InvalidFile as invalid:
                yield from (Mistake(gate.input_at(key), problem.message) for problem in invalid.problems)
                return
        if approvers is None or count is None:
            return
        written = Approval.model_validate(data)
        yield from (Mistake(gate.input_at("approvers"), message) for _, message in checks.check_who(written))
        for _, message in checks.check_count(written.over(self.settings.approval)):
            taken = next((key for key in given if key in self.settings.approval.model_fields_set - data.keys()), None)
            source = f" This gate takes `{taken}` from `{SETTINGS_PATH}`." if taken else ""
            yield Mistake(gate.input_at("count" if count else "approvers"), message + source)

    def _check_what_follows(self, gate: GateStep) -> Iterator[Mistake]:
        test = f"steps.{gate.step.get('id') or 'ID'}.outputs.approved"
        for at, part in unguarded(self.workflow, gate).items():
            action, is_step = str(part.get("uses")), "steps" in at[2:]
            if action.startswith("actions/upload-artifact@") or any(at == other.at for other in self.gates):
                continue
            if is_only_text(part.get("if")):
                advice = "Text or a line break outside `${{ }}` makes its `if` always true. Remove the `${{ }}`."
            elif not is_step and gate.fails:
                advice = f"If it should not, add `needs.{gate.job_id}.result == 'success'` to its `if`."
            elif not is_step:
                advice = f"Make `approved` an output of the job `{gate.job_id}`, and test it in this job's `if`."
            else:
                advice = f"If it should not, add `{test}` to its `if`." if gate.fails else f"Add `if: {test}`."
                advice += "" if gate.step.get("id") else " The gate's step needs an `id` for that."
            message = f"This {'step' if is_step else 'job'} runs while the gate `{gate.name}` waits. {advice}"
            # `always()` may be meant, as for cleaning up, and so may a condition that excludes the gate's own.
            may_be_meant = gate.fails or action.startswith(_PREPARES) or _are_alternatives(gate.step, part)
            yield Mistake((*at, "if"), message, for_sure=not may_be_meant)


def _are_alternatives(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """With a different condition on each, only one of them may ever run."""
    return bool(one.get("if") and other.get("if") and one["if"] != other["if"])


def _check_continuing(gate: GateStep) -> Iterator[Mistake]:
    for at, part, what in ((gate.at, gate.step, "the later steps"), (gate.at[:2], gate.job, "the jobs that need it")):
        if (value := text_of(part.get("continue-on-error"), {})) not in ("", "false"):
            message = (
                f"`continue-on-error` lets {what} run without the approval of `{gate.name}`. "
                "Remove it. To keep the job green, give the gate `fail: false` and test its output `approved`."
            )
            yield Mistake((*at, "continue-on-error"), message, for_sure=value is not None)


def _check_own_rules(gate: GateStep) -> Iterator[Mistake]:
    for key in filter(gate.inputs.get, ("approvers", "count", "flow")):
        name = gate.inputs.get("environment") or gate.name
        yield Mistake(gate.input_at(key), f"The environment `{name}` says who approves this gate. Remove `{key}`.")


def _check_matrix(gate: GateStep) -> Iterator[Mistake]:
    strategy = mapping(gate.job.get("strategy"))
    if not (matrix := strategy.get("matrix")):
        return
    legs = _legs(matrix)
    if legs is not None and len(legs) < 2:
        return
    if gate.fails and text_of(strategy.get("fail-fast"), {}) in ("", "true"):
        message = "A gate that waits fails its job, which cancels the rest of the matrix. Add `fail-fast: false`."
        yield Mistake(("jobs", gate.job_id, "strategy", "fail-fast"), message)
    if "matrix." not in str(gate.step.get("if")) and _shares_a_name(gate.name, legs):
        message = (
            f"Several jobs of the matrix share the gate name `{gate.name}`. "
            "Put each value that tells them apart in the name, as in `deploy-${{ matrix.stack }}`."
        )
        yield Mistake(gate.input_at("gate"), message)


def _legs(matrix: Any) -> list[dict[str, Any]] | None:
    """Return the jobs of a matrix, or None if it is computed or has both axes and `include`."""
    if not isinstance(matrix, dict) or not all(isinstance(values, list) for values in matrix.values()):
        return None
    axes = {key.lower(): values for key, values in matrix.items() if key not in ("include", "exclude")}
    included, excluded = (
        [{key.lower(): value for key, value in mapping(leg).items()} for leg in matrix.get(part, [])]
        for part in ("include", "exclude")
    )
    if included:
        return None if axes else included
    legs = (dict(zip(axes, values, strict=True)) for values in islice(product(*axes.values()), _MOST_LEGS))
    return [leg for leg in legs if not any(unwanted.items() <= leg.items() for unwanted in excluded)]


def _shares_a_name(name: str, legs: list[dict[str, Any]] | None) -> bool:
    read = [name.split(".") for expression in EXPRESSION.findall(name) for name in names_in(expression)]
    may_differ = any(path[0] in ("env", "steps", "strategy", "job", "runner") or path == ["matrix"] for path in read)
    if may_differ or "$" in EXPRESSION.sub("", name):
        return False
    keys = [path[1] for path in read if path[0] == "matrix"]
    if legs is None:
        return not keys
    return "*" not in keys and len({str([leg.get(key) for key in keys]) for leg in legs}) < len(legs)
