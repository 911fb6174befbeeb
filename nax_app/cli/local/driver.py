"""The loop of a local run: decide, save, then do what the new state asks for."""

from datetime import UTC, datetime

from nax_app.cli import git
from nax_app.cli.local import notifying, screen, supervising
from nax_app.cli.local.records import Records
from nax_app.core.flows.flow import WorkflowStep
from nax_app.core.rules import events, machine
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.notify import desktop
from nax_app.text import local, prompts
from nax_app.text.markdown import printable


def now() -> datetime:
    return datetime.now(UTC)


class Driver:
    """Expects the run's lock to be held."""

    def __init__(self, records: Records, run: Run, texts: dict[str, str]) -> None:
        self.records, self.run, self.texts = records, run, texts

    def sender(self) -> events.Sender:
        return events.Sender(git.user(self.records.root), "local", now())

    def apply(self, event: events.Event) -> None:
        """Raises the core's refusal."""
        decision = machine.decide(self.run, event, events.Facts(), now())
        if decision.changed:
            self.keep(decision)
        if decision.refusal:
            raise decision.refusal

    def keep(self, decision: Decision) -> None:
        run = decision.run
        self.records.save(run, self.texts)
        self.run = machine.decide(run, events.Recorded(len(run.log)), events.Facts(), now()).run
        for entry in decision.entries:
            screen.say(local.progress(run, entry))
        notifying.announce(decision)

    def advance(self) -> None:
        """Runs steps until the run waits, fails or ends."""
        while job := self.run.open_job:
            step, ticket = self.run.step_of(job), self.run.id_of(job)
            if isinstance(step, WorkflowStep):
                self.apply(events.JobFailed(ticket, local.cannot_dispatch(step, job)))
                continue
            screen.say(f"\n{step.name}", "bold")
            work = prompts.work_for(self.run, job, self.texts)
            report, texts = supervising.run_step(work, self.records.root, screen.log).as_event(ticket, None)
            self.texts |= texts
            self.apply(report)

    def call_attention(self) -> None:
        run = self.run
        if run.open_ask and not run.is_waiting_without_card:
            desktop.notify("nax-app", printable(f"{run.flow.name} is {local.standing(run)}"))
