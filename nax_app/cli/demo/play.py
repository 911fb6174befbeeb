"""Plays the demo, from a script or from typed comments, and prints what changes in the sandbox."""

import asyncio
import re
import sys
from contextlib import suppress

from rich.console import Console
from rich.text import Text

from nax_app.cli.console import show_markdown
from nax_app.cli.demo import backlog, shop
from nax_app.cli.demo.setup import DemoEnvironment, demo_environment
from nax_app.cli.errors import CliError
from nax_app.core import commands
from nax_app.sandbox import Issue, Pull
from nax_app.web import logs


class ChangePrinter:
    def __init__(self, demo: DemoEnvironment, state_branch: str = "nax/workflows") -> None:
        self._demo, self._branch = demo, state_branch
        self._console = Console(highlight=False)
        self._printed: set[object] = set()
        self._labels_and_assignees: tuple[list[str], list[str]] = ([], [])

    def line(self, label: str, text: str, color: str = "cyan") -> None:
        self._console.print(Text.assemble((f"{label:<9}", f"bold {color}"), text), soft_wrap=True)

    def print_changes(self) -> None:
        self._commits()
        repo = self._demo.repo
        for run in repo.workflow_runs:
            if run.event == "workflow_dispatch" and self._is_new(("dispatch", run.id)):
                self.line("dispatch", f"{run.workflow} on {run.ref} with {run.inputs}", "magenta")
        for pull in self._demo.pulls:
            self._pull(pull)
        self._issue()

    def _commits(self) -> None:
        repo = self._demo.repo
        for commit in repo.commits(self._branch) if repo.head(self._branch) else ():
            if self._is_new(commit.sha):
                self.line("commit", f"{commit.sha[:7]} on {self._branch}: {commit.message.splitlines()[0]}")
                for path in (path for path in commit.changed if path.endswith("/human.json")):
                    self.line("artifact", path)
                    self._console.print_json((repo.read(path, commit.sha) or b"").decode(), highlight=True)

    def _pull(self, pull: Pull) -> None:
        if self._is_new(pull.number):
            self.line("pull", f"#{pull.number} {pull.title}", "green")
        if self._is_new(("head", pull.head)):
            self.line("push", f"#{pull.number} is at {pull.head[:7]}", "green")
        for check in self._demo.repo.check_runs:
            state = check.conclusion or check.status.replace("_", " ")
            if check.head_sha == pull.head and self._is_new(("check", check.id, state)):
                self.line("check", f"{check.name} on {pull.head[:7]}: {state}", "green")
        self._comments(pull)

    def _comments(self, issue: Issue) -> None:
        place = "" if issue is self._demo.issue else f" on #{issue.number}"
        for comment in issue.comments:
            if comment.user.login.endswith("[bot]") and self._is_new((comment.id, comment.body)):
                is_card = comment.body.startswith("<!-- nax card:")
                edited = "" if self._is_new(("comment", comment.id)) else ", edited"
                title = f"{comment.user.login}: {'card' if is_card else 'comment'}{place}{edited}"
                show_markdown(comment.body, title, "yellow" if is_card else "blue")

    def _issue(self) -> None:
        issue = self._demo.issue
        self._comments(issue)
        marks = (sorted(issue.labels), sorted(issue.assignees))
        if marks != self._labels_and_assignees:
            self._labels_and_assignees = marks
            self.line("issue", f"labels: {', '.join(marks[0]) or 'none'}; assigned: {', '.join(marks[1]) or 'nobody'}")

    def _is_new(self, what: object) -> bool:
        is_new = what not in self._printed
        self._printed.add(what)
        return is_new


_WELCOME = """\
This is the real server, talking to a stand-in for GitHub on this machine. The agents are small scripts, not AI.

You are on issue 1 of `acme/shop`, which has two flows. `deploy` is a gate in front of a workflow. In \
`issue-to-deploy`, an agent plans, a person chooses, and an agent revises its pull request until a review approves \
it. mia and noor have write access; rita has not.
"""
_HOW_TO_PLAY = """
Type a comment as mia, or as someone else with `rita: /nax approve`. Enter alone sends the suggestion; Ctrl-D leaves.
"""
HOW_TO_REVIEW = """\
`approve-changes` and `request-changes FILE:LINE text; FILE:LINE text` stand for GitHub's "Review changes" button.
"""
_REVIEW_STATES = {"approve-changes": "approved", "request-changes": "changes_requested"}


async def play(once: bool) -> None:
    logs.configure("error")
    async with demo_environment(0 if once else backlog.SPAN_SECONDS) as demo:
        demo.ticket_inputs = {"deploy.yml": "ticket"}
        printer = ChangePrinter(demo)
        show_markdown(_WELCOME + ("" if once else _HOW_TO_PLAY + HOW_TO_REVIEW), "nax-app demo", "green")
        if once:
            await _play_script(demo, printer)
        else:
            await backlog.fill(demo)
            printer.line("inbox", f"{demo.address}/approvals", "green")
            printer.line("", "Open it and sign in as mia, noor or rita. Steps of acme/payments are waiting there.")
            await _take_comments(demo, printer)


async def _play_script(demo: DemoEnvironment, printer: ChangePrinter) -> None:
    for login, text in shop.SCRIPT:
        await comment_or_review(demo, printer, login, text)
    if not any("** is complete." in comment.body for comment in demo.issue.comments):
        raise CliError("The story did not reach its end.")
    printer.line("inbox", "Run the demo at a terminal to answer in the browser too.", "green")


async def _take_comments(demo: DemoEnvironment, printer: ChangePrinter) -> None:
    story = list(shop.SCRIPT)
    while True:
        suggestion = ": ".join(story[0]) if story else ""
        typed = await prompt(demo, printer, suggestion)
        if not typed:
            return
        speaker, _, rest = (typed.strip() or suggestion).partition(": ")
        login, text = (speaker, rest) if speaker in shop.PEOPLE else ("mia", typed.strip())
        if story and _verb(text) == _verb(story[0][1]):
            del story[0]
        if text:
            await comment_or_review(demo, printer, login, text)


def _verb(text: str) -> list[str]:
    return text.removeprefix("/nax").split()[:1]


async def comment_or_review(demo: DemoEnvironment, printer: ChangePrinter, login: str, text: str) -> None:
    verb, _, rest = text.partition(" ")
    if verb not in _REVIEW_STATES:
        await comment(demo, printer, login, text)
        if not commands.is_in(text):
            printer.line("demo", "The App does not answer an ordinary comment. Type /nax help for its commands.")
        return
    if not demo.pulls:
        printer.line("demo", "There is no pull request to review yet. An agent has to open one first.", "red")
        return
    parts = {part: re.fullmatch(r"(\S+):(\d{1,9}) +(.+)", part) for part in map(str.strip, rest.split(";"))}
    on_lines = [(found[1], int(found[2]), found[3]) for found in parts.values() if found]
    body = "; ".join(part for part, found in parts.items() if part and not found)
    pull = demo.pulls[-1]
    demo.github.clock.advance(1)
    print()
    printer.line(login, f"reviews #{pull.number} at {pull.head[:7]}: {text}", "green")
    try:
        pull.review(_REVIEW_STATES[verb], body, by=login, comments=on_lines)
    except ValueError as refused:
        printer.line("demo", f"GitHub refuses this, because {refused}.", "red")
    await run_until_idle(demo, printer)


async def prompt(demo: DemoEnvironment, printer: ChangePrinter, suggestion: str) -> str:
    """Read a line. Jobs keep running meanwhile, because an answer can also come from the browser."""
    print(f"\n[{suggestion}]" if suggestion else "", "> ", sep="\n", end="", flush=True)
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        while not ready.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(ready.wait(), 1)
            loop.remove_reader(sys.stdin)
            await run_until_idle(demo, printer)
            loop.add_reader(sys.stdin, ready.set)
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline()


async def comment(demo: DemoEnvironment, printer: ChangePrinter, login: str, text: str) -> None:
    demo.github.clock.advance(1)  # an answer counts only in a later second than its card
    print()
    printer.line(login, text, "green")
    demo.issue.comment(text, by=login)
    await run_until_idle(demo, printer)


async def run_until_idle(demo: DemoEnvironment, printer: ChangePrinter) -> None:
    while True:
        await demo.settle()
        printer.print_changes()
        job = demo.next_job()
        if job is None:
            return
        for line in (await demo.run_job(job)).splitlines():
            printer.line("job", line, "magenta")
        printer.line("job", f"{job.workflow}: {job.conclusion}", "magenta")
