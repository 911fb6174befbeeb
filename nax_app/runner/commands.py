"""The command line of a job. `nax-app` hands its arguments to `main` for each command in `COMMANDS`."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from nax_app.runner import actions
from nax_app.runner.errors import JobError, Waiting


class _Parser(argparse.ArgumentParser):
    """Takes the word after an option as its value even if it starts with a dash, as the rest of `nax-app` does."""

    def __init__(self, name: str, description: str) -> None:
        super().__init__(prog=f"nax-app {name}", description=description, allow_abbrev=False)
        self._with_value: set[str] = set()

    def option(self, name: str, about: str, **settings: Any) -> None:
        self._with_value.add(name)
        self.add_argument(name, help=about, action=_Store, **{"default": "", **settings})

    def read(self, arguments: list[str]) -> dict[str, Any]:
        joined, words = [], iter(arguments)
        for word in words:
            if word == "--":
                rest = list(words)
                joined += [word, *rest] if rest else []
            elif word in self._with_value and (value := next(words, None)) is not None:
                joined.append(f"{word}={value}")
            else:
                joined.append(word)
        return vars(self.parse_args(joined))


class _Store(argparse.Action):
    """Keeps the last value, or every value if the option's default is a list."""

    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        value = "--" if values == [] else values  # before Python 3.13, argparse drops a value that is `--`
        so_far = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*so_far, value] if isinstance(so_far, list) else value)


def _ticket_options(parser: _Parser) -> None:
    parser.option("--ticket", "The ticket that the App dispatched this job with.", required=True)


def _start_options(parser: _Parser) -> None:
    parser.add_argument("flow", help="The flow's folder name.")
    parser.option("--issue", "The issue or pull request to wait on. By default, a new issue.")
    _shown_options(parser)
    parser.option("--key", "Cancel the older runs that have the same flow and key.")


def _gate_options(parser: _Parser) -> None:
    parser.add_argument("name", help="The gate's name, such as production.")
    parser.option("--environment", "Use this environment's rules. By default, the one with that name.", default=None)
    parser.option(
        "--approvers",
        ("Logins and org/team names, with commas between. By default, anyone with write access."),
        default=[],
    )
    parser.option("--count", "How many must approve: a number, or all. By default, 1.")
    parser.option("--flow", "Take the steps from this flow on the default branch.")
    parser.option("--instructions", "Text for the approvers, shown on the card.")
    parser.option("--check", "Keep a check of this name on the pull request, which passes after the approved job.")
    parser.option("--issue", "The issue or pull request to wait on. By default, the job's pull request or a new issue.")
    _shown_options(parser)
    parser.option("--key", "Replace the older gates that have the same name and key.")
    about = "Succeed while waiting. Every later step must then test the output `approved`."
    parser.add_argument("--no-fail", dest="fail", action="store_false", help=about)


def _shown_options(parser: _Parser) -> None:
    parser.option("--input", "Shown on the card. May be repeated.", dest="inputs", metavar="KEY=VALUE", default=[])
    parser.option("--attach", "A text file to show and commit. May be repeated.", metavar="FILE", default=[])


def _verify_options(parser: _Parser) -> None:
    _ticket_options(parser)
    about = "Also fail unless the last gate approved this job's commit."
    parser.add_argument("--require-approval", action="store_true", help=about)
    parser.option("--environment", "Also fail unless the step passed this environment's gate.", default=None)


def _report_options(parser: _Parser) -> None:
    _ticket_options(parser)
    parser.option("--status", "After `claim`, anything but success fails the step.", default="success")
    parser.option("--output", "For later steps. May be repeated.", dest="outputs", metavar="KEY=VALUE", default=[])
    parser.option("--attach", "A text file to show and commit. May be repeated.", metavar="FILE", default=[])


class Command(NamedTuple):
    summary: str
    add_options: Callable[[_Parser], None]


# The module with a command's name has a function `run`, which takes a `ServerClient` and then the options by name.
COMMANDS = {
    "gate": Command("Stop this job until it is approved. The App then re-runs it.", _gate_options),
    "work": Command("Run the agents of the step that the ticket is for, and report what they did.", _ticket_options),
    "start": Command("Start a flow from this job, and end the job without waiting.", _start_options),
    "verify": Command("Fail unless the App dispatched this job, and output what was approved.", _verify_options),
    "claim": Command("Prepare an agent step, so that the job's next steps can do the agent's work.", _ticket_options),
    "report": Command(
        "Send outputs and attachments after `verify`, or the agent's work after `claim`.", _report_options
    ),
}


def main(arguments: list[str]) -> int:
    """Return the exit status. Wrong usage exits with status 2."""
    # These are imported late so that `nax-app --help` loads no network code, and `start` nothing that Windows lacks.
    from importlib import import_module

    from nax_app.runner.client import ServerClient

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # Actions reads UTF-8, whatever the locale is
    name = _command_name(arguments[:1])
    parser = _Parser(name, COMMANDS[name].summary)
    server = os.environ.get("NAX_SERVER", "")
    parser.option("--server", "The App's NAX_PUBLIC_URL. By default, NAX_SERVER.", default=server, required=not server)
    COMMANDS[name].add_options(parser)
    options = parser.read(arguments[1:])
    try:
        import_module(f"nax_app.runner.{name}").run(ServerClient(options.pop("server")), **options)
    except Waiting:
        return 1
    except JobError as error:
        actions.annotate("error", str(error))
        return 1
    except OSError as error:
        print(f"nax-app: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _command_name(first: list[str]) -> str:
    parser = argparse.ArgumentParser(prog="nax-app", description="The commands that run in an Actions job.")
    names = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        names.add_parser(name, help=command.summary)
    return str(parser.parse_args(first).command)
