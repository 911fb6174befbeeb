"""`nax-app show`. Texts are not rendered as Markdown, which could hide part of what is being judged."""

from rich.console import Console

from nax_app.cli.local.screen import framed, rows, say
from nax_app.cli.remote import replies, wording
from nax_app.cli.remote.client import Client
from nax_app.cli.remote.errors import print_json
from nax_app.core.flows.approval import FormField
from nax_app.core.rules.answers import are_numbered
from nax_app.core.state.results import as_text
from nax_app.core.state.run import run_id_in
from nax_app.text import api_models as api
from nax_app.text import usage
from nax_app.text.markdown import listed, moment


def show(server: str | None, target: str, as_json: bool) -> None:
    client = Client.signed_in(server)
    found = client.step(target) if run_id_in(target) else client.run(target)
    if as_json:
        print_json(found)
    elif isinstance(found, api.OneStep):
        _show_step(found.data)
    else:
        _show_run(found.data)


def show_standing(run: api.RunDetail) -> None:
    say(f"{wording.one_line(run.title)}: {wording.RUN_STANDINGS[run.status]}", "bold")
    framed("Why it failed", run.failure)


def _show_run(run: api.RunDetail) -> None:
    show_standing(run)
    say(f"Run {run.id} on {wording.place(run)}")
    say(f"Started by {run.started_by} at {moment(run.started_at)}, on commit {run.sha[:7]}\n")
    for visit in run.timeline:
        _show_visit(visit)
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
        _show_commands(run.id, [(action, meanings[action]) for action in run.actions])


def _show_visit(visit: api.Visit) -> None:
    start = f"{visit.number:02}  {wording.one_line(visit.title)}"
    if step := visit.human_step:
        say(f"{start} · {wording.standing(step)}", "bold")
        say(f"    {moment(visit.started_at)}  {step.id}")
        for given in step.responses:
            say(f"    {wording.one_line(wording.response(given))}")
    elif job := visit.job:
        say(f"{start} · {'asked a question' if job.status == 'needs_human' else job.status}", "bold")
        say(f"    {moment(visit.started_at)}  {job.actions_run_url or job.workflow}")
        for result in job.results:
            say(f"    {wording.one_line(result.title)}: {result.url}")


def _show_step(step: api.HumanStep) -> None:
    say(wording.one_line(step.title), "bold yellow")
    say(wording.sentence(wording.standing(step)), "red" if step.overdue else "")
    say(f"Step {step.id} on {wording.place(step.run)}")
    say(f"Asked {moment(step.requested_at)}, about commit {step.subject.sha[:7]}")
    say(step.url)
    say(step.description and f"\n{step.description.strip()}")
    framed("Context", step.run_context)
    framed("Inputs", "\n".join(f"{key}: {value}" for key, value in step.run_inputs.items()))
    for shown in step.context or ():
        framed(shown.title, shown.text if shown.text.strip() else "(empty)")
        say(f"Cut to fit. All of it is at {shown.url}" if shown.truncated else None, "yellow")
    framed("Question" if step.kind == "QUESTION" else "Instructions", step.instructions)
    _show_choices(step)
    framed("Answers", "\n".join(f"{moment(given.resolved_at)}  {wording.response(given)}" for given in step.responses))
    for warning in step.warnings:
        say(warning, "yellow")
    if step.actionable:
        _show_commands(step.id, replies.suggested(step))
    elif step.status == "PENDING":
        who = listed(step.approvers, "or") if step.approvers else f"someone with {step.permission} access"
        say(f"\nThis is not waiting on you. Who may answer: {who}.")


def _show_choices(step: api.HumanStep) -> None:
    if options := step.options:
        numbered = are_numbered([option.value for option in options])
        say("\nOptions:")
        rows(
            (str(number) if numbered else "-", each.value, "" if each.label == each.value else each.label)
            for number, each in enumerate(options, start=1)
        )
    if step.items:
        say("\nChecklist:")
        rows((str(item.number), "[x]" if item.checked else "[ ]", item.text) for item in step.items)
    if step.fields:
        say("\nForm:")
        rows((field.key, _described(field)) for field in step.fields)


def _described(field: FormField) -> str:
    default = f", by default {as_text(field.default)}" if field.default else ""
    return usage.describe_field(field) + default


def _show_commands(target: str, offered: list[tuple[str, str]]) -> None:
    """Each is alone on its line, to be copied whole. A trailing `#` is no comment at a zsh prompt."""
    say("\nAnswer with:")
    for reply, meaning in offered:
        say(f"  nax-app respond {target} {reply}", "cyan")
        say(meaning and f"      {meaning}", "dim")
