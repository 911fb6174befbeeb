"""`nax-app inbox`, `show`, `respond`, and `start` for a person."""

import secrets

from pydantic import ValidationError
from rich.console import Console

from nax_app.cli.console import (
    framed,
    inputs_in,
    print_json,
    rows,
    say,
    show_checklist,
    show_options,
    show_origin,
    show_result,
    typed,
)
from nax_app.cli.errors import CONFLICT, INVALID, UNREACHABLE, USAGE, CliError
from nax_app.cli.remote import wording
from nax_app.cli.remote.client import Client
from nax_app.core import commands
from nax_app.core.flows.approval import FormField
from nax_app.core.refusals import Refusal
from nax_app.core.state.results import as_text
from nax_app.core.state.run import is_failure_id, run_id_in
from nax_app.text import api_models as api
from nax_app.text import refusals, usage
from nax_app.text.markdown import listed, moment, plain_text


def wanted(everything: bool, answered: bool, overdue: bool, limit: int, offset: int) -> api.StepFilter:
    return api.StepFilter(
        status="ALL" if everything or answered else "PENDING",
        actionable=not (everything or answered),
        answered_by_me=answered,
        overdue=overdue,
        sort="due" if overdue else "newest",
        limit=limit,
        offset=offset,
    )


def inbox(server: str | None, asked: api.StepFilter, as_json: bool) -> None:
    found = Client.signed_in(server).steps(asked)
    if as_json:
        print_json(found)
        return
    total, skipped = found.meta.total if found.meta else len(found.data), asked.offset or 0
    if not found.data:
        say(f"--offset {skipped} is past the end: there are {total}." if total else _nothing(asked))
        return
    # A table would wrap the ids, which people need to copy.
    for step in found.data:
        say(f"{step.id}  {wording.one_line(step.title)}", "bold")
        say(f"  {wording.place(step.run)}")
        say(f"  {step.kind.capitalize()}, asked {moment(step.requested_at)}")
        say(f"  {wording.sentence(wording.status_text(step))}\n", "red" if step.overdue else "")
    if (reached := skipped + len(found.data)) < total:
        say(f"{skipped + 1} to {reached} of {total}. For more, add `--offset {reached}`.")
    say(f"To see one:  `nax-app show {found.data[0].id}`")


def _nothing(asked: api.StepFilter) -> str:
    if asked.overdue:
        return "Nothing is overdue." if not asked.actionable else "Nothing that waits on you is overdue."
    if asked.answered_by_me:
        return "You have answered nothing yet."
    if asked.actionable:
        return "Nothing is waiting on you. `nax-app inbox --all` lists every step."
    return "There are no steps in the repositories that you can read."


def show(server: str | None, target: str, as_json: bool) -> None:
    client = Client.signed_in(server)
    target = run_id_in(target) if is_failure_id(target) else target
    found = client.step(target) if run_id_in(target) else client.run(target)
    if as_json:
        print_json(found)
    elif isinstance(found, api.OneStep):
        _show_step(found.data)
    else:
        _show_run(found.data)


def start(
    server: str | None,
    repo: str,
    issue: int,
    flow: str,
    context: str,
    pairs: list[str],
    request_id: str | None,
    as_json: bool,
) -> None:
    try:
        body = api.PersonsStart(
            repository=typed(repo),
            issue=issue,
            flow=typed(flow),
            context=typed(context),
            inputs=inputs_in(pairs),
            request_id=typed(request_id or secrets.token_hex(8)),
        )
    except ValidationError as invalid:
        error = invalid.errors()[0]
        why = "Write it as owner/name" if error["loc"] == ("repository",) else error["msg"]
        raise CliError(f"`{'.'.join(map(str, error['loc']))}`: {why}.", USAGE, "USAGE") from None
    try:
        started = Client.signed_in(server).start(body)
    except CliError as error:
        if error.exit_status != UNREACHABLE:
            raise
        raise error.reworded(f"{error} To repeat this start safely, add `--request-id {body.request_id}`.") from None
    if as_json:
        print_json(started)
    else:
        _show_run(started.data)


def show_status(run: api.RunDetail) -> None:
    say(f"{wording.one_line(run.title)}: {wording.RUN_STATUSES[run.status]}", "bold")
    framed("Why it failed", run.failure)


def _show_run(run: api.RunDetail) -> None:
    show_status(run)
    say(f"Run {run.id} on {wording.place(run)}")
    say(f"Started by {run.started_by} at {moment(run.started_at)}, on commit {run.sha[:7]}\n")
    if not any(visit.human_step and visit.human_step.status == "PENDING" for visit in run.timeline):
        show_origin(run.context, run.inputs)  # a waiting step shows these itself
    _show_skipped(run, after=0)
    for visit in run.timeline:
        _show_visit(visit)
        _show_skipped(run, after=visit.number)
    for upcoming in run.upcoming:
        say(f"--  {wording.one_line(upcoming.title)} · not reached", "dim")
    say(run.pull_request_url and f"\nPull request: {run.pull_request_url}")
    say(f"\nRecord: {run.record_url}")
    steps = (visit.human_step for visit in run.timeline)
    if waiting := next((step for step in steps if step and step.status == "PENDING"), None):
        Console().line()
        _show_step(waiting)
    elif run.actions:
        meanings = {"retry": "try the failed step again", "stop": "end the run"}
        _show_commands(run.failure_id or run.id, [(action, meanings[action]) for action in run.actions])


def _show_skipped(run: api.RunDetail, after: int) -> None:
    for skip in run.skipped:
        if skip.after == after:
            say(f"--  {wording.one_line(skip.title)} · skipped", "dim")
            say(f"    `{wording.one_line(skip.condition)}` was false", "dim")


def _show_visit(visit: api.Visit) -> None:
    start = f"{visit.number:02}  {wording.one_line(visit.title)}"
    if step := visit.human_step:
        say(f"{start} · {wording.status_text(step)}", "bold")
        say(f"    {moment(visit.started_at)}  {step.id}")
        for given in step.responses:
            say(f"    {wording.one_line(wording.response(given))}")
    elif wait := visit.wait:
        say(f"{start} · {wait.status}", "bold")
        say(f"    {moment(visit.started_at)}  until {moment(wait.until)}")
    elif job := visit.job:
        say(f"{start} · {'asked a question' if job.status == 'needs_human' else job.status}", "bold")
        if job.hold:
            say(f"    {wording.one_line(job.hold.message)}")
        say(f"    {moment(visit.started_at)}  {job.actions_run_url or job.workflow}")
        for key, value in job.outputs.items():
            say(f"    {wording.one_line(f'{key} = {value}')}")
        for result in (*job.failure, *job.results, *job.patches, *job.attachments):
            say(f"    {wording.one_line(result.title)}: {result.url}")


def _show_step(step: api.HumanStep) -> None:
    say(wording.one_line(step.title), "bold yellow")
    say(wording.sentence(wording.status_text(step)), "red" if step.overdue else "")
    say(f"Step {step.id} on {wording.place(step.run)}")
    say(f"Asked {moment(step.requested_at)}, about commit {step.subject.sha[:7]}")
    say(step.url)
    if step.run.gate and step.status == "PENDING":
        say(wording.gated_job(step.run.gate))
    say(step.description and f"\n{step.description.strip()}")
    show_origin(step.run_context, step.run_inputs)
    for shown in step.context or ():
        show_result(
            shown.title, shown.text if shown.text.strip() else "", f"at {shown.url}" if shown.truncated else None
        )
    framed("Question" if step.kind == "QUESTION" else "Instructions", step.instructions)
    _show_choices(step)
    framed("Answers", "\n".join(f"{moment(given.resolved_at)}  {wording.response(given)}" for given in step.responses))
    for warning in step.warnings:
        say(warning, "yellow")
    if step.actionable:
        _show_commands(step.id, wording.suggested(step))
    elif step.status == "PENDING":
        who = listed(step.approvers, "or") if step.approvers else f"someone with {step.permission} access"
        say(f"\nThis is not waiting on you. Who may answer: {who}.")
        say(None if step.why_not_actionable in step.warnings else step.why_not_actionable)


def _show_choices(step: api.HumanStep) -> None:
    if options := step.options:
        say("\nOptions:")
        show_options([(each.value, "" if each.label == each.value else each.label) for each in options])
    if step.items:
        say("\nChecklist:")
        show_checklist((item.number, item.checked, item.text) for item in step.items)
    if step.fields:
        say("\nForm:")
        rows((field.key, _described(field)) for field in step.fields)


def _described(field: FormField) -> str:
    default = f", by default {as_text(field.default)}" if field.default else ""
    return usage.describe_field(field) + default


def _show_commands(target: str, offered: list[tuple[str, str]]) -> None:
    """Print each command alone on its line so that it can be copied. zsh would not ignore a trailing `#` comment."""
    say("\nAnswer with:")
    for reply, meaning in offered:
        say(f"  nax-app respond {target} {reply}", "cyan")
        say(meaning and f"      {meaning}", "dim")


def respond(server: str | None, target: str, reply: str, as_json: bool) -> None:
    target, reply = typed(target), typed(reply)
    hint = f"`nax-app show {target}` lists the replies."
    if not reply.strip():  # an empty variable in a script must not pass for success
        raise CliError(f"Give a reply, such as `approve`. {hint}", USAGE, "USAGE")
    command = commands.parse_reply(reply)
    if isinstance(command, Refusal):
        said = wording.reword_for_terminal(plain_text(refusals.explain(command)), target)
        raise CliError(said, INVALID, "INVALID_ACTION")
    if command.verb in ("status", "help"):
        show(server, target, as_json)
        return
    try:
        done = _send(Client.signed_in(server), target, command, reply)
    except CliError as error:
        said = wording.reword_for_terminal(str(error), target)
        raise error.reworded(f"{said} {hint}" if error.code == "INVALID_ACTION" else said) from None
    if as_json:
        print_json(done)
    elif isinstance(done, api.OneRun):
        show_status(done.data)
    else:
        say(wording.reword_for_terminal(done.data.message, done.data.id) or "Done.")


def _send(client: Client, target: str, command: commands.Command, reply: str) -> api.OneAccepted | api.OneRun:
    """Pick the API route by the verb. The server parses the rest of the reply."""
    if command.verb == "override":
        return client.override(run_id_in(target) or target, command.text)
    if command.verb == "retry":
        return client.retry(run_id_in(target) or target, target if is_failure_id(target) else None)
    target = run_id_in(target) if is_failure_id(target) else target
    if run_id_in(target):
        return client.respond(target, reply)
    if command.verb == "stop":
        return client.stop(target, command.text)
    return client.respond(_only_step(client.run(target).data), reply)


def _only_step(run: api.RunDetail) -> str:
    """Return the id of the run's only human step. If it has ended, the server's refusal says who decided it."""
    steps = [visit.human_step.id for visit in run.timeline if visit.human_step]
    if len(steps) == 1:
        return steps[0]
    if steps:  # the newest may have replaced, or followed, the one that they read
        advice = f"Read `nax-app show {steps[-1]}`, and answer with that id."
        raise CliError(f"The run has asked more than once. {advice}", CONFLICT, "AMBIGUOUS_STEP")
    status_text = wording.RUN_STATUSES[run.status]
    raise CliError(
        (f"The run has not asked anyone for an answer. Its status is: {status_text}."), CONFLICT, "NOT_WAITING"
    )
