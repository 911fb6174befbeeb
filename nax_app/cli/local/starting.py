"""`nax-app run`."""

import re
import uuid
from pathlib import Path

import typer

from nax_app.cli import git
from nax_app.cli.local import screen, sources
from nax_app.cli.local.driver import Driver, now
from nax_app.cli.local.errors import FAILED, USAGE, LocalError
from nax_app.cli.local.records import Records
from nax_app.core.flows.names import ID_PATTERN
from nax_app.core.rules import lifecycle
from nax_app.core.rules.machine import Decision
from nax_app.core.state.values import Origin
from nax_app.text import local


def start(flow: str, context: str, pairs: list[str]) -> None:
    root, at = Path.cwd(), now()
    origin = Origin(starter=git.user(root), at=at, via="local", context=screen.typed(context), inputs=_inputs(pairs))
    source = sources.load(root, screen.typed(flow))
    run_id = lifecycle.run_id(source.flow.id, origin.repo_id, uuid.uuid4().hex)
    run = lifecycle.start(run_id, origin, source, git.head(root), None, at)
    records = Records(root)
    with records.locked(run.id):
        driver = Driver(records, run, {})
        driver.keep(Decision(None, run))
        screen.say(local.recorded_as(origin.starter.login), "dim")
        driver.advance()
    screen.show_standing(driver.run)
    driver.call_attention()
    if driver.run.failure:
        raise typer.Exit(FAILED)


def _inputs(pairs: list[str]) -> dict[str, str]:
    inputs: dict[str, str] = {}
    for pair in map(screen.typed, pairs):
        key, equals, value = pair.partition("=")
        if not equals or not re.fullmatch(ID_PATTERN, key):
            raise LocalError(f"`--input {pair}` is not KEY=VALUE with a key of letters, digits, `-` and `_`.", USAGE)
        if key in inputs:
            raise LocalError(f"The input `{key}` is given twice. Keep one.", USAGE)
        inputs[key] = value
    return inputs
