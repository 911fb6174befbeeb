"""The `Engine` object that every part of the engine shares, and the exceptions that postpone work."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from cachetools import LRUCache
from prometheus_client import Histogram
from sqlalchemy import Connection

from nax_app.core.rules.events import Event
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask, Job
from nax_app.engine.saving import RunSaver
from nax_app.github.app import AppClient
from nax_app.github.installation import InstallationClient
from nax_app.github.payloads import Account, IssueWithMarks
from nax_app.github.repo import RepoClient
from nax_app.github.slots import Slots
from nax_app.notify.factory import ChannelFactory
from nax_app.store import leases
from nax_app.store.database import Database
from nax_app.store.leases import Lease
from nax_app.store.repos import Repo

_FLOOD_SIZE = 8
LULL_SECONDS = 0.05
# How far GitHub's clock may be behind ours without one of its timestamps looking too old.
CLOCK_SKEW = timedelta(seconds=10)


class IntakeLoad:
    """Counts the deliveries that are waiting to be stored. Each one enters it as a context manager."""

    def __init__(self) -> None:
        self._waiting = 0
        self._gone_at = 0.0

    def __enter__(self) -> None:
        self._waiting += 1

    def __exit__(self, *error: object) -> None:
        if self._waiting >= _FLOOD_SIZE:
            self._gone_at = time.monotonic() + LULL_SECONDS
        self._waiting -= 1

    @property
    def is_high(self) -> bool:
        return self._waiting >= _FLOOD_SIZE or time.monotonic() < self._gone_at


class RetryInOrder(Exception):
    """The work must be tried again, and later work in its queue must wait for it."""

    def __init__(self, until: datetime) -> None:
        self.until = until


class RetryOutOfOrder(Exception):
    """The delivery must be tried again, but later deliveries in its queue may go first."""

    def __init__(self, until: datetime) -> None:
        self.until = until


@dataclass(frozen=True)
class Options:
    github_url: str
    public_url: str
    record_keys: tuple[bytes, ...] = field(repr=False)  # the current one, then earlier ones
    allowed_owners: frozenset[str]  # lower-case logins or ids; when empty, the account that owns the App
    settle: timedelta
    sweep_every: timedelta
    keep_runs: timedelta | None  # None keeps finished runs for ever
    retired_keys: frozenset[str]  # the fingerprints of record keys that were given up on purpose
    policy_repos: tuple[str, ...] = ()  # as `owner/name`, at most one for each owner

    @property
    def record_key(self) -> bytes:
        return self.record_keys[0]

    @property
    def read_lag(self) -> timedelta:
        """How long something that was written may be missing from GitHub's lists."""
        return min(self.settle, timedelta(seconds=30))


def listed_as(owner: Account) -> str:
    """A number in NAX_ALLOWED_OWNERS is never a login, because anyone could register another account's id as theirs."""
    return f"id:{owner.id}" if owner.login.isdigit() else owner.login


class Engine:
    def __init__(
        self, db: Database, app: AppClient, channels: ChannelFactory, options: Options, now: Callable[[], datetime]
    ) -> None:
        self.db, self.app, self.channels, self.options, self.now = db, app, channels, options, now
        self.saver = RunSaver(options.github_url, options.public_url, options.read_lag)
        self.new_work = asyncio.Event()
        self.intake_load = IntakeLoad()
        self.gap_since: dict[int, datetime] = {}  # by installation: since when missed deliveries have been left out
        self.github_names_runs = True  # until it refuses a dispatch that asks for the new run's id
        self.missed_slots = Slots(6)  # for fetching missed deliveries, each of which may be 25 MB
        # By thread key: the issue as the comment that starts a run delivered it, with the time of that comment.
        self.delivered_issues: LRUCache[str, tuple[IssueWithMarks, datetime]] = LRUCache(100)
        self.installations: dict[int, InstallationClient] = {}
        # By repository and user id: whether they had access when last asked. It rations lookups and grants nothing.
        self.had_access: LRUCache[tuple[int, int], bool] = LRUCache(10_000)
        self.locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.timed_caches: list[MutableMapping[Any, Any]] = []  # those whose entries expire by `now`
        self.answer_to_dispatch = Histogram(
            "nax_comment_to_dispatch_seconds",
            "From a deciding answer, by its own timestamp, to the dispatch of the next step.",
            buckets=(0.5, 1, 2, 3, 5, 10, 30, 60, 300, 1800),
            registry=None,
        )

    def observe_dispatch(self, run: Run, job: Job) -> None:
        """Measure the time from an answer to the first start of the job that follows it."""
        ask = run.visits[job.number - 2] if job.number > 1 else None
        if isinstance(ask, Ask) and ask.artifact and ask.artifact.approved_at and job.possible_starts == 0:
            self.answer_to_dispatch.observe(max((self.now() - ask.artifact.approved_at).total_seconds(), 0))

    def forget_times(self) -> None:
        """Drop what this process counted from a time that has turned out to be wrong."""
        self.gap_since = {key: min(since, self.now()) for key, since in self.gap_since.items()}
        self.app.end_pause()
        for installation in self.installations.values():
            installation.end_pauses()
        for cache in self.timed_caches:
            cache.clear()

    def installation(self, installation_id: int) -> InstallationClient:
        if installation_id not in self.installations:
            self.installations[installation_id] = InstallationClient(self.app, installation_id)
        return self.installations[installation_id]

    def api(self, repo: Repo) -> RepoClient:
        return RepoClient(self.installation(repo.installation_id), repo.id)

    def serves(self, owner: Account) -> bool | None:
        """Return whether the App serves this account, or None until GitHub has said who owns the App."""
        if allowed := self.options.allowed_owners:
            return not allowed.isdisjoint(("*", listed_as(owner).lower(), str(owner.id), f"id:{owner.id}"))
        identity = self.app.known_identity
        return owner.id == identity.owner.id if identity else None

    async def serves_for_sure(self, owner: Account) -> bool:
        if self.serves(owner) is None:
            await self.app.identity()
        return bool(self.serves(owner))

    async def apply(
        self, run_id: str, *events: Event, lease: Lease | None = None, texts: Mapping[str, str] | None = None
    ) -> Decision:
        """Decides and saves events that need no facts, in one transaction. Returns the last decision."""

        def change(conn: Connection) -> Decision:
            if lease:
                leases.require(conn, lease)
            return [self.saver.apply(conn, run_id, event, self.now(), texts) for event in events][-1]

        decision = await self.db.write(change)
        self.new_work.set()
        return decision
