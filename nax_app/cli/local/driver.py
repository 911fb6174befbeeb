"""Drives a local run: applies each event, saves the run, runs its agents and notifies its channels."""

import asyncio
import os
import shlex
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

from nax_app.cli import console, git
from nax_app.cli.errors import CliError
from nax_app.cli.local.records import Records
from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.flows.notify import DiscordChannel, WebhookChannel
from nax_app.core.job_protocol import JobReport, Work
from nax_app.core.rules import announcements, events, machine
from nax_app.core.rules.machine import Decision
from nax_app.core.state import results
from nax_app.core.state.run import Run
from nax_app.notify import desktop
from nax_app.runner import protocol
from nax_app.runner.agents import Log, run_agents
from nax_app.text import local, prompts
from nax_app.text.markdown import printable
from nax_app.text.notifications import Notification, notification_for


def now() -> datetime:
    return datetime.now(UTC)


class Driver:
    """The caller must hold the run's lock."""

    def __init__(self, records: Records, run: Run, texts: dict[str, str]) -> None:
        self.records, self.run, self.texts = records, run, texts

    def sender(self) -> events.Sender:
        return events.Sender(git.user(self.records.root), "local", now())

    def apply(self, event: events.Event) -> None:
        """Apply the event and save the run. Raise the `Refusal` if the rules refuse the event."""
        decision = machine.decide(self.run, event, events.Facts(), now())
        if decision.changed:
            self.save(decision)
        if decision.refusal:
            raise decision.refusal

    def save(self, decision: Decision) -> None:
        run = decision.run
        self.texts |= run.causes
        self.records.save(run, self.texts)
        self.run = machine.decide(run, events.Recorded(len(run.log)), events.Facts(), now()).run
        for entry in decision.entries:
            console.say(local.progress(run, entry))
        announce(decision)

    def advance(self) -> None:
        """Runs steps until the run waits, fails or ends."""
        while job := self.run.open_job:
            step, ticket = self.run.step_of(job), self.run.id_of(job)
            if isinstance(step, WorkflowStep):
                self.apply(events.JobFailed(ticket, local.cannot_dispatch(step, job)))
                continue
            console.say(f"\n{results.visit_title(self.run, job)}", "bold")
            work = prompts.work_for(self.run, job, self.texts)
            report, texts = run_step(work, self.records.root, console.log).as_event(ticket, None)
            self.texts |= texts
            self.apply(report)

    def notify_desktop(self) -> None:
        run = self.run
        if run.open_ask and not run.is_waiting_without_card:
            desktop.notify("nax-app", printable(f"{results.flow_title(run)} is {local.status_text(run)}"))


def run_step(work: Work, folder: Path, log: Log) -> JobReport:
    with _killed_with_this_process(work) as watched:
        return asyncio.run(_until_signalled(watched, folder, log))


async def _until_signalled(work: Work, folder: Path, log: Log) -> JobReport:
    agents = asyncio.create_task(run_agents(cast(protocol.Work, work.model_dump()), folder, log))
    received: list[int] = []

    def interrupt(number: int) -> None:
        if not received:  # a second cancellation would cut short the killing of the agents
            agents.cancel()
        received.append(number)

    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
        asyncio.get_running_loop().add_signal_handler(number, interrupt, number)
    try:
        return JobReport.model_validate({"turns": await agents})
    except asyncio.CancelledError:
        said = f"Interrupted. Finished steps are saved. To run `{work.step_id}` again:  nax-app resume {work.run_id}"
        raise CliError(said, 128 + received[0]) from None


@contextmanager
def _killed_with_this_process(work: Work) -> Iterator[Work]:
    """Make the agents end when this process does, even after `kill -9`, which no handler sees.

    A watcher in each agent's process group reads a pipe that only this process writes to. It kills the group when
    the pipe closes.
    """
    with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
        path = f"{scratch}/tether"
        os.mkfifo(path)
        pipe = shlex.quote(path)
        # Being a writer for a moment keeps the watcher from blocking in `open` if this process is already gone.
        watcher = f"(exec 4<>{pipe} 3<{pipe} 4>&-; {{ read -r _ <&3; kill -s KILL 0; }} &) >/dev/null 2>&1"
        turns = [turn.model_copy(update={"command": f"{watcher}; {turn.command}"}) for turn in work.turns]
        with open(path, "r+b", buffering=0):
            yield work.model_copy(update={"turns": turns})


_Message = tuple[str, WebhookChannel | DiscordChannel, Notification]


def announce(decision: Decision) -> None:
    """Notify the webhook and Discord channels. Each is tried once, since there is no server to retry."""
    run = decision.run
    messages = [
        (channel, target, notification_for(run, position, None, None))
        for position, entry in decision.numbered_entries
        for channel, target, _ in announcements.listeners(run, entry)
        if isinstance(target, WebhookChannel | DiscordChannel)
    ]
    if messages:
        asyncio.run(_send(messages))


async def _send(messages: list[_Message]) -> None:
    from nax_app.network.settings import NetworkSettingError
    from nax_app.notify.channel import ChannelError, Earlier
    from nax_app.notify.factory import ChannelFactory, new_session

    try:
        session = new_session()
    except NetworkSettingError as error:  # the run goes on, as it does when a channel fails
        console.say(f"No notification was sent. {error}", "yellow")
        return
    async with session:
        for channel, target, notification in messages:
            try:
                await ChannelFactory(session, os.environ).open(target).send(notification, Earlier())
            except ChannelError as error:
                console.say(f"The {channel} notification was not sent. {error}", "yellow")
