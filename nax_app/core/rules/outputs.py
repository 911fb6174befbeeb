"""How a step gets its outputs and attachments: from its agents, or from a workflow that reports them."""

import json
from collections.abc import Mapping
from typing import Any

from nax_app.core import limits
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.state.run import Run
from nax_app.core.state.values import Text
from nax_app.core.state.visits import Job


class UnfitOutputs(Exception):
    pass


def add_reported(run: Run, job: Job, outputs: Mapping[str, str], attachments: Mapping[str, Text]) -> bool:
    """Add what a workflow reports to what it has reported before, and return whether anything changed."""
    all_outputs, all_attachments = {**job.outputs, **outputs}, {**job.attachments, **attachments}
    if (all_outputs, all_attachments) == (job.outputs, job.attachments):
        return False
    for name, text in job.attachments.items():
        if all_attachments[name] != text:  # the earlier one would be lost, and the record may already name it
            raise _refusal("attachments", f"This step has already attached another {name}. Rename this one.")
    if len(all_attachments) > limits.ATTACHMENTS:
        raise _refusal("attachments", f"A step can attach at most {limits.ATTACHMENTS} files. Join some of them.")
    if sum((entry.what, entry.visit) == ("reported", job.number) for entry in run.log) >= limits.REPORTS:
        raise _refusal("outputs", f"A step can report at most {limits.REPORTS} times. Send several outputs at once.")
    if why := _why_too_large(all_outputs):
        raise _refusal("outputs", f"{why} Attach long text as a file.")
    job.outputs, job.attachments = all_outputs, all_attachments
    return True


def of_finished_agents(run: Run, job: Job) -> dict[str, str]:
    """Return the outputs of the agents that finished in an earlier job of this round, and so do not run again."""
    same_round = (other for other in run.jobs if (other.step_id, other.round) == (job.step_id, job.round))
    earlier = [other for other in same_round if other.results.keys() - job.agents]
    return dict(earlier[-1].outputs) if earlier else {}


def with_those_of_an_agent(so_far: Mapping[str, str], written: Mapping[str, str]) -> dict[str, str]:
    """A step's agents share its outputs. Lists are joined, and any other value must agree, as it may decide a gate."""
    joined = dict(so_far)
    for key, value in written.items():
        if joined.setdefault(key, value) == value:
            continue
        first, second = _as_list(joined[key]), _as_list(value)
        if first is None or second is None:
            advice = "Have each agent write a list, or a key of its own."
            raise UnfitOutputs(f"Its output `{key}` differs from that of another agent in this step. {advice}")
        items = json.dumps([*first, *(item for item in second if item not in first)], ensure_ascii=False)
        joined[key] = items.encode(errors="replace").decode()  # JSON can hold half of a character
    if why := _why_too_large(joined):
        raise UnfitOutputs(f"{why} Put long text in the result.")
    return joined


def _as_list(value: str) -> list[Any] | None:
    try:
        parsed = json.loads(value)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, list) else None


def _why_too_large(outputs: Mapping[str, str]) -> str | None:
    if len(outputs) > limits.OUTPUTS:
        return f"A step can have at most {limits.OUTPUTS} outputs."
    if sum(len(value.encode()) for value in outputs.values()) > limits.OUTPUT_BYTES:
        return f"A step's outputs can be at most {limits.OUTPUT_BYTES // 1024} KB together."
    return None


def _refusal(field: str, why: str) -> Refusal:
    return Refusal(Reason.INVALID_VALUE, problems={field: why})
