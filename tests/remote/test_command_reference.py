"""The command as a whole: its page in the manual, and what it loads."""

import re
import subprocess
import sys
from pathlib import Path

import typer

from nax_app.cli import errors
from nax_app.cli.main import app

PAGE = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
SERVERS_STACK = {"aiohttp", "sqlalchemy", "gidgethub", "alembic", "dulwich", "cryptography", "jinja2"}


def loaded_by(*modules):
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())


def test_the_page_lists_every_command():
    listed = re.findall(r"`([^`]+)`", "".join(re.findall(r"^\| (`[^|]+)\|", PAGE, re.MULTILINE)))
    commands = typer.main.get_command(app).commands
    names = (f"{name} {inner}".strip() for name in commands for inner in getattr(commands[name], "commands", [""]))
    assert sorted(listed) == sorted(names)


def test_the_page_names_every_option_for_starting_and_answering_runs():
    commands = typer.main.get_command(app).commands
    names = ("login", "logout", "inbox", "show", "respond", "start", "run", "resume", "status")
    parameters = [each for name in names for each in commands[name].params]
    options = {option for each in parameters for option in each.opts if option.startswith("--")}
    assert options == set(re.findall(r"--[a-z][a-z-]*", PAGE)) - {"--help", "--version"}


def test_the_page_lists_every_exit_status():
    used = {value for name, value in vars(errors).items() if name.isupper() and isinstance(value, int)}
    assert set(map(int, re.findall(r"^\| (\d) \|", PAGE, re.MULTILINE))) == {0, *used}


def test_help_loads_little_and_the_remote_commands_none_of_the_servers_stack():
    assert not loaded_by("nax_app.cli.main") & {*SERVERS_STACK, "httpx", "pydantic"}
    commands = (f"nax_app.cli.remote.{name}" for name in ("login", "commands"))
    assert not loaded_by(*commands) & SERVERS_STACK
