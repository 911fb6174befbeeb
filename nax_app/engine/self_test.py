"""The stages of `nax-app self-test`. A person and the running server do the work, and these only read what came of it.

They follow one run of the template `deploy-gate`, and then one of the template `gate`.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

from nax_app.core import health
from nax_app.core.state.record import BadRecord
from nax_app.core.state.run import Run
from nax_app.engine.context import Engine
from nax_app.engine.records.read import StateBranchReader
from nax_app.github import actions, registration
from nax_app.store import deliveries, runs
from nax_app.store.repos import Repo

_NO_RUNNER = "If it is still queued, no runner has taken it: check the repository's Actions settings and billing."
_SERVERS_LOG = "The server's log says what GitHub answered."


class NotYet(Exception):
    """The stage may still pass. The message names the likely cause in case it never does."""


class NeedsAnotherTry(NotYet):
    """The stage can pass only if the operator acts again, so the message is shown at once."""


class Failed(Exception):
    """Waiting would not help. The message says why."""


@dataclass(frozen=True)
class Stage:
    name: str
    check: Callable[[], Awaitable[str]]  # returns what it has proved, or raises `NotYet` or `Failed`
    instruction: Callable[[], str] | None = None  # what the operator has to do first


@dataclass
class SelfTest:
    engine: Engine
    repo: Repo
    app_page: str
    # What was there before the test began proves nothing about the server as it is now.
    earlier_runs: set[str]
    earlier_deliveries: set[str]
    card_url: str = ""

    @classmethod
    async def begin(cls, engine: Engine, repo: Repo) -> Self:
        page = (await registration.read(engine.app)).settings_page(engine.options.github_url)
        earlier_runs = {run.id for run in await engine.db.read(runs.readable_in, repo.id, None)}
        sent = {attempt.guid for attempt in await registration.newest_attempts(engine.app)}
        return cls(engine, repo, page, earlier_runs, sent)

    @property
    def stages(self) -> list[Stage]:
        home = self.engine.saver.links(self.repo).repo

        def approve() -> str:
            return f"Comment `/nax approve` below {self.card_url}"

        return [
            Stage(
                "Webhook", self._webhook, lambda: f"Open an issue at {home}/issues/new and comment `/nax run deploy`"
            ),
            Stage("Card", self._card),
            Stage("Approval", lambda: self._approval(of_gate=False), approve),
            Stage("Dispatch", self._dispatch),
            Stage("Ticket", self._ticket),
            Stage("Workflow", self._workflow),
            Stage("Gate", self._gate, lambda: f"Press Run workflow at {home}/actions/workflows/gate.yml"),
            Stage("Approval", lambda: self._approval(of_gate=True), approve),
            Stage("Re-run", self._rerun),
        ]

    async def _webhook(self) -> str:
        """The server also fetches what it has missed, so only GitHub's log can show that a webhook arrived."""
        attempts = [
            attempt
            for attempt in await registration.newest_attempts(self.engine.app)
            if attempt.event == "issue_comment" and attempt.guid not in self.earlier_deliveries
        ]
        arrived = [attempt.guid for attempt in attempts if attempt.arrived]
        if await self.engine.db.read(deliveries.has_any, self.repo.id, arrived):
            return "GitHub delivered your comment, and this server stored it."
        if attempts and not arrived:
            found = health.of_deliveries([(each.guid, each.status_code or 0) for each in attempts], self.app_page)
            raise Failed(f"GitHub could not deliver a comment. {found.what} {found.fix}")
        if arrived:
            raise NotYet(
                f"GitHub delivered a comment, but this database has no command from {self.repo.full_name}. "
                "Check the comment, and that this command has the server's NAX_DATA_DIR and NAX_DATABASE_URL."
            )
        raise NotYet(
            "GitHub lists no webhook for a new comment. The command must be a comment, and not the issue's "
            f"description. If it was, check that the webhook is active at {self.app_page}."
        )

    async def _card(self) -> str:
        # This is read first, because a command is marked as done only once its run is saved.
        is_handled = not await self.engine.db.read(deliveries.has_any_waiting, self.repo.id)
        try:
            run = await self._run(of_gate=False)
        except NotYet:
            if is_handled:
                advice = "The App's reply says why. Comment `/nax run deploy` again, if need be on a new issue."
                raise NeedsAnotherTry(f"Your comment started no run of `deploy`. {advice}") from None
            raise
        self._note_card(run)
        return f"The App posted it on issue #{run.origin.issue}."

    async def _approval(self, *, of_gate: bool) -> str:
        run = await self._run(of_gate=of_gate)
        ask, branch = run.asks[-1], run.source.settings.state_branch
        if not ask.artifact or ask.artifact.status != "approved":
            raise _held_up(run, "Nobody has approved. If you did, the App's reply says why that did not count.")
        if not run.commit_with("decided", ask):
            raise _held_up(run, f"The approval is not committed. Check that no ruleset covers `{branch}`.")
        reader = await StateBranchReader.open(self.engine.api(self.repo), branch, self.engine.options.record_keys)
        recorded = (await reader.check([run.id])).get(run.id) if reader else None
        if isinstance(recorded, BadRecord):
            raise Failed(f"The record does not hold: {recorded}. Give this command the server's NAX_RECORD_KEY.")
        if not recorded or not any(each.artifact == ask.artifact for each in recorded.asks):
            raise NotYet(f"The App committed the approval, but GitHub does not show it on `{branch}`.")
        return f"{ask.artifact.approved_by} approved, and the signed record is on `{branch}`."

    async def _dispatch(self) -> str:
        run = await self._run(of_gate=False)
        if not run.jobs or not (started := run.jobs[-1].actions_run):
            raise _held_up(run, f"GitHub has not started deploy.yml. Check that Actions is enabled. {_SERVERS_LOG}")
        return f"The App started {started.url}"

    async def _ticket(self) -> str:
        run = await self._run(of_gate=False)
        if not run.jobs[-1].claimed:
            raise _held_up(run, f"The job has not verified its ticket. {_NO_RUNNER}", self._to_reach_the_server)
        return "The job reached this server, and its OIDC token was accepted."

    async def _workflow(self) -> str:
        run = await self._run(of_gate=False)
        if run.jobs[-1].outcome != "succeeded":
            raise _held_up(run, "The App has not seen the workflow end. Look whether it is still running.")
        return "It succeeded, and the App saw it end."

    async def _gate(self) -> str:
        run = await self._run(of_gate=True)
        self._note_card(run)
        return f"The job stopped at its gate, and the App posted a card on issue #{run.origin.issue}."

    async def _rerun(self) -> str:
        run = await self._run(of_gate=True)
        job, url = run.jobs[-1] if run.jobs else None, run.origin.source_url
        if not job or not job.rerun or job.outcome != "succeeded":
            raise _held_up(run, f"The job has not passed its gate and ended. See {url}. {_NO_RUNNER}")
        if not job.possible_starts:
            raise Failed(f"A person re-ran {url} before the App could. Leave the re-run to the App.")
        found = await actions.find(self.engine.api(self.repo), run.origin.source_run_id or 0)
        if found is None:
            raise Failed(f"GitHub no longer has {url}, so its attempts cannot be counted.")
        if found.run_attempt < (job.rerun.passed_in or 0):
            raise NotYet(f"GitHub does not show the attempt that passed the gate at {url}.")
        if job.possible_starts > 1 or found.run_attempt != job.rerun.passed_in:
            raise Failed(f"The job was re-run more than once. The attempts at {url} show by whom, and how each ended.")
        return "The App re-ran the job once, and it passed the gate and succeeded."

    @property
    def _to_reach_the_server(self) -> str:
        return (
            f"Check that the Actions variable NAX_SERVER is {self.engine.options.public_url}, that runners can reach "
            "that address, and that this repository may use the action. On Enterprise, also check NAX_OIDC_ISSUER."
        )

    async def _run(self, *, of_gate: bool) -> Run:
        """Return the first run of that kind that has started since the test began."""
        for run in await self.engine.db.read(runs.readable_in, self.repo.id, None):
            is_wanted = run.origin.gate is not None if of_gate else run.source.folder.endswith("/deploy")
            if is_wanted and run.id not in self.earlier_runs:
                return run
        if of_gate:
            raise NotYet(f"No job has reached its gate. The log of gate.yml says why. {_NO_RUNNER}")
        raise NotYet(f"No run of `deploy` has started. The App's reply says why. If there is none: {_SERVERS_LOG}")

    def _note_card(self, run: Run) -> None:
        if not run.asks or not run.asks[-1].card:
            raise _held_up(run, f"The run has no card. Check that `hitl.enabled` is not false. {_SERVERS_LOG}")
        self.card_url = self.engine.saver.links(self.repo).card(run, run.asks[-1])


def _held_up(run: Run, why_it_waits: str, advice: str = "") -> NotYet | Failed:
    if failure := run.record_failure or run.failure:
        return Failed(f"{failure.cause} {advice}".strip())
    if run.ending in ("stopped", "cancelled"):
        return Failed(f"The run on issue #{run.origin.issue} was {run.ending} before it got this far.")
    return NotYet(f"{why_it_waits} {advice}".strip())
