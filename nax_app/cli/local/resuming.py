"""`nax-app resume`."""

import signal
import sys
from pathlib import Path

import typer

from nax_app.cli.local import listing, prompting, screen
from nax_app.cli.local.driver import Driver
from nax_app.cli.local.errors import FAILED, NEEDS_AN_ANSWER, NOT_FOUND, USAGE, LocalError
from nax_app.cli.local.records import Records
from nax_app.cli.local.sources import Project
from nax_app.core import commands
from nax_app.core.commands import Command
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules.events import ACTION_OF_VERB, Respond, Retry, Stop, Tick
from nax_app.text import local


def resume(run_id: str | None, replies: list[str]) -> None:
    parsed = [_parsed(reply) for reply in replies]  # all of them, before the first has any effect
    records = Records(Path.cwd())
    run_id = run_id or _only_unfinished(records)
    records.require(run_id)
    with records.locked(run_id):
        driver = Driver(records, *records.load(run_id))
        records.mark(driver.run)
        if not driver.run.finished:
            screen.say(local.recorded_as(driver.sender().person.login), "dim")
        if parsed:
            _reply(driver, parsed)
        elif at_a_terminal():
            _converse(driver)
        else:
            _go_on_unattended(driver)
    screen.show_standing(driver.run)
    if driver.run.failure:
        raise typer.Exit(FAILED)


def at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _parsed(reply: str) -> Command:
    command = commands.parse_reply(screen.typed(reply))
    if isinstance(command, Refusal):
        raise LocalError(local.explain(command), USAGE)
    return command


def _only_unfinished(records: Records) -> str:
    ids = records.unfinished()
    if not ids:
        raise LocalError("There is no unfinished run here. Start one with `nax-app run <flow>`.", NOT_FOUND)
    if len(ids) > 1:
        listing.show_list(records, ids)
        raise LocalError("Several runs are unfinished. Name one: `nax-app resume <run>`.", USAGE)
    return ids[0]


def _reply(driver: Driver, replies: list[Command]) -> None:
    visits = len(driver.run.visits)
    for command in replies:
        # Named before the timers run, so that a late reply cannot pass to the ask that a timeout opens.
        ask_id = driver.run.id_of(driver.run.open_ask) if driver.run.open_ask else None
        if command.verb in ("help", "status"):
            _show_what_is_asked(driver)
            continue
        try:
            driver.apply(Tick())
            _obey(driver, command, ask_id)
        except Refusal:
            if ask := driver.run.open_ask:
                screen.show_choices(ask)
                screen.show_replies(driver.run, ask)
            else:
                screen.show_standing(driver.run)
            raise
        driver.advance()
    if len(driver.run.visits) > visits:
        driver.call_attention()


def _obey(driver: Driver, command: Command, ask_id: str | None = None) -> None:
    if command.verb == "retry":
        source = driver.run.source
        current = Project.at(driver.records.root).source_with(source.folder, source.flow)
        driver.apply(Retry(driver.sender(), current))
    elif command.verb == "stop":
        driver.apply(Stop(driver.sender(), command.text))
    elif command.verb in ACTION_OF_VERB:
        driver.apply(Respond(driver.sender(), command, ask_id))
    else:
        raise Refusal(Reason.INVALID_ACTION)


def _go_on_unattended(driver: Driver) -> None:
    waiting_at = driver.run.open_ask
    driver.apply(Tick())
    driver.advance()
    ask = driver.run.open_ask
    if ask and waiting_at and ask.number == waiting_at.number:
        _show_what_is_asked(driver)
        raise LocalError("The run needs an answer, and there is no terminal to ask at. Add --reply.", NEEDS_AN_ANSWER)
    driver.call_attention()


def _show_what_is_asked(driver: Driver) -> None:
    if ask := driver.run.open_ask:
        screen.show_subject(driver.run, ask, driver.texts)
        screen.show_replies(driver.run, ask)


def _converse(driver: Driver) -> None:
    shown = None
    try:
        while True:
            driver.apply(Tick())
            if driver.run.open_job:
                driver.advance()
                driver.call_attention()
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
        screen.show_standing(driver.run)
        raise typer.Exit(128 + signal.SIGINT) from None


def _prompt_once(driver: Driver) -> bool:
    """False if the person leaves it for later."""
    run = driver.run
    try:
        if run.failure:
            screen.say(f"\n{run.flow.name}: {local.standing(run)}", "bold red")
            screen.say(run.failure.cause)
            picked = prompting.pick([*(["retry"] if local.retry_may_help(run) else []), "stop", prompting.LATER])
            if picked == prompting.LATER:
                return False
            _obey(driver, _parsed(picked))
        elif run.open_ask and (answer := prompting.answer_for(run.open_ask)):
            driver.apply(Respond(driver.sender(), answer, run.id_of(run.open_ask)))
        else:
            return False
    except Refusal as refusal:
        screen.say(local.explain(refusal), "red")
    return True
