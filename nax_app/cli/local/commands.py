"""`nax-app run`, `resume` and `status`."""

import json
import signal
import sys
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

import typer

from nax_app.cli import console, git
from nax_app.cli.errors import FAILED, NEEDS_AN_ANSWER, NOT_FOUND, USAGE, CliError
from nax_app.cli.local import prompting, screen, sources
from nax_app.cli.local.driver import Driver, now
from nax_app.cli.local.records import Records
from nax_app.core import commands
from nax_app.core.commands import Command
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import lifecycle
from nax_app.core.rules.events import Delegate, Respond, Retry, Tick, event_for
from nax_app.core.rules.machine import Decision
from nax_app.core.state import patches, record, results
from nax_app.core.state.run import Run
from nax_app.core.state.values import Origin
from nax_app.core.state.visits import Ask, Job, Wait
from nax_app.text import local
from nax_app.text.markdown import moment


def start(flow: str, context: str, pairs: list[str]) -> None:
    root, at = Path.cwd(), now()
    origin = Origin(
        starter=git.user(root), at=at, via="local", context=console.typed(context), inputs=console.inputs_in(pairs)
    )
    source = sources.load(root, console.typed(flow))
    run_id = lifecycle.run_id(source.flow.id, origin.repo_id, uuid.uuid4().hex)
    run = lifecycle.start(run_id, origin, source, git.head(root), None, at)
    records = Records(root)
    with records.locked(run.id):
        driver = Driver(records, run, {})
        driver.save(Decision(None, run))
        console.say(local.recorded_as(origin.starter.login), "dim")
        driver.advance()
    screen.show_status(driver.run)
    driver.notify_desktop()
    if driver.run.failure:
        raise typer.Exit(FAILED)


def resume(run_id: str | None, replies: list[str]) -> None:
    parsed = [_parsed(reply) for reply in replies]  # A mistake in any reply is found before the first is applied.
    records = Records(Path.cwd())
    run_id = run_id or _only_unfinished(records)
    records.require(run_id)
    with records.locked(run_id):
        driver = Driver(records, *records.load(run_id))
        records.mark(driver.run)
        if not driver.run.finished:
            console.say(local.recorded_as(driver.sender().person.login), "dim")
        if parsed:
            _reply(driver, parsed)
        elif at_a_terminal():
            _resume_with_prompts(driver)
        else:
            _resume_without_terminal(driver)
    screen.show_status(driver.run)
    if driver.run.failure:
        raise typer.Exit(FAILED)


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _parsed(reply: str) -> Command:
    command = commands.parse_reply(console.typed(reply))
    if isinstance(command, Refusal):
        raise CliError(local.explain(command), USAGE)
    return command


def _only_unfinished(records: Records) -> str:
    ids = records.unfinished()
    if not ids:
        raise CliError("There is no unfinished run here. Start one with `nax-app run <flow>`.", NOT_FOUND)
    if len(ids) > 1:
        show_list(records, ids)
        raise CliError("Several runs are unfinished. Name one: `nax-app resume <run>`.", USAGE)
    return ids[0]


def _reply(driver: Driver, replies: list[Command]) -> None:
    visits = len(driver.run.visits)
    for command in replies:
        # Read the ask's id before the timers run, so that a late reply cannot answer an ask that a timeout opens.
        ask_id = driver.run.id_of(driver.run.open_ask) if driver.run.open_ask else None
        if command.verb in ("help", "status"):
            _show_what_is_asked(driver)
            continue
        try:
            driver.apply(Tick())
            _apply_command(driver, command, ask_id)
        except Refusal:
            if ask := driver.run.open_ask:
                screen.show_choices(ask)
                screen.show_replies(driver.run, ask)
            else:
                screen.show_status(driver.run)
            raise
        driver.advance()
    if len(driver.run.visits) > visits:
        driver.notify_desktop()


def _apply_command(driver: Driver, command: Command, ask_id: str | None = None) -> None:
    # A stop ends the run even if a timeout has just closed the ask.
    event = event_for(command, driver.sender(), None if command.verb == "stop" else ask_id)
    if event is None or isinstance(event, Delegate):
        raise Refusal(Reason.INVALID_ACTION)
    if isinstance(event, Retry):
        source = driver.run.source
        event = replace(event, current=sources.loader_at(driver.records.root).snapshot(source.folder, source.flow))
    driver.apply(event)


def _resume_without_terminal(driver: Driver) -> None:
    waiting_at = driver.run.open_ask
    driver.apply(Tick())
    driver.advance()
    ask = driver.run.open_ask
    if ask and waiting_at and ask.number == waiting_at.number:
        _show_what_is_asked(driver)
        raise CliError("The run needs an answer, and there is no terminal to ask at. Add --reply.", NEEDS_AN_ANSWER)
    driver.notify_desktop()


def _show_what_is_asked(driver: Driver) -> None:
    if ask := driver.run.open_ask:
        screen.show_subject(driver.run, ask, driver.texts)
        screen.show_replies(driver.run, ask)


def _resume_with_prompts(driver: Driver) -> None:
    shown = None
    try:
        while True:
            driver.apply(Tick())
            if driver.run.open_job:
                driver.advance()
                driver.notify_desktop()
            if ask := driver.run.open_ask:
                if ask.number == shown:
                    screen.show_choices(ask)
                else:
                    screen.show_subject(driver.run, ask, driver.texts)
                shown = ask.number
            if driver.run.finished or not _prompt_once(driver):
                return
    except (KeyboardInterrupt, EOFError):
        print()
        screen.show_status(driver.run)
        raise typer.Exit(128 + signal.SIGINT) from None


def _prompt_once(driver: Driver) -> bool:
    """Return False if the person chooses to answer later."""
    run = driver.run
    try:
        if run.failure:
            console.say(f"\n{results.flow_title(run)}: {local.status_text(run)}", "bold red")
            console.say(run.failure.cause)
            picked = prompting.pick([*(["retry"] if local.retry_may_help(run) else []), "stop", prompting.LATER])
            if picked == prompting.LATER:
                return False
            _apply_command(driver, _parsed(picked))
        elif run.open_ask and (answer := prompting.answer_for(run.open_ask)):
            driver.apply(Respond(driver.sender(), answer, run.id_of(run.open_ask)))
        else:
            return False
    except Refusal as refusal:
        console.say(local.explain(refusal), "red")
    return True


def status(run_id: str | None, as_json: bool) -> None:
    records = Records(Path.cwd())
    if run_id:
        records.require(run_id)
        _show_one(records, records.load(run_id)[0], as_json)
    elif as_json:
        runs, damaged = _load_all(records, records.ids())
        unreadable = [{"id": id_, "status": "unreadable", "error": error} for id_, error in damaged.items()]
        typer.echo(json.dumps([*(_summary(records, run) for run in runs), *unreadable], indent=2))
    elif ids := records.ids():
        show_list(records, ids)
    else:
        console.say("There are no runs here. Start one with `nax-app run <flow>`.")


def show_list(records: Records, ids: list[str]) -> None:
    runs, damaged = _load_all(records, ids)
    console.rows(
        (run.id, moment(run.origin.at), local.status_text(run, in_use=records.is_in_use(run.id))) for run in runs
    )
    for error in damaged.values():
        console.say(error, "red")


def _show_one(records: Records, run: Run, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(_summary(records, run), indent=2))
        return
    console.say(f"Run {run.id}, started by {run.origin.starter.login} at {moment(run.origin.at)}")
    rows = [(visit.number, (f"{visit.number:02}", visit.step_id, local.outcome_of(visit))) for visit in run.visits]
    rows += [(skip.after, ("--", skip.step_id, "skipped")) for skip in run.skips]
    console.rows(row for _, row in sorted(rows, key=lambda placed: placed[0]))
    screen.show_status(run, in_use=records.is_in_use(run.id))
    console.say(local.deadline(run.open_ask) if run.open_ask else None)


def _load_all(records: Records, ids: list[str]) -> tuple[list[Run], dict[str, str]]:
    """Return the readable runs, oldest first, and an error for each other run."""
    runs, damaged = [], {}
    for run_id in ids:
        try:
            runs.append(records.load(run_id)[0])
        except CliError as error:
            damaged[run_id] = str(error)
    return sorted(runs, key=lambda run: run.origin.at), damaged


def _summary(records: Records, run: Run) -> dict[str, Any]:
    current, ask = run.failure or run.open_ask or run.open_job or run.open_wait, run.open_ask
    return {
        "id": run.id,
        "flow": run.flow.id,
        "status": run.status.value,
        "inUse": records.is_in_use(run.id),
        "step": current.step_id if current else None,
        "cause": run.failure.cause if run.failure else None,
        "question": ask.question.text if ask and ask.question else None,
        "replies": [reply for reply, _ in local.replies_for(ask)] if ask else [],
        "path": record.folder_of(run.id),
        "startedBy": run.origin.starter.login,
        "startedAt": run.origin.at.isoformat(),
        "visits": [_visit(run, visit) for visit in run.visits],
        "skipped": [{"step": skip.step_id, "after": skip.after, "condition": skip.condition} for skip in run.skips],
    }


def _visit(run: Run, visit: Ask | Job | Wait) -> dict[str, Any]:
    if isinstance(visit, Wait):
        return {"step": visit.step_id, "outcome": visit.outcome, "files": [], "until": visit.until.isoformat()}
    if isinstance(visit, Job):
        files = [results.result_path(visit, agent) for agent in visit.results]
        files += [patch.path for patch in patches.kept_by(run, visit).values()]
        return {"step": visit.step_id, "outcome": visit.outcome, "files": files} | (
            {"outputs": visit.outputs} if visit.outputs else {}
        )
    outcome = visit.artifact.status if visit.artifact else None
    return {"step": visit.step_id, "outcome": outcome, "files": [record.artifact_path(visit)] if outcome else []}
