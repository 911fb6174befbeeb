"""One round: starts the servers, plays every scenario under faults, waits for the App to finish and audits."""

import asyncio
import random
import signal
import sys
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from bench import harness
from bench.chaos import crowds, failures, faults, gates, orderings, scenarios
from bench.chaos.audit import Breach, audit
from bench.chaos.orderings import Ordering
from bench.chaos.people import UNCLEAR_DISPATCH, Conversation
from bench.chaos.runners import Runners
from nax_app.cli.demo.setup import register_app
from nax_app.sandbox import Sandbox
from nax_app.sandbox.model.repos import Repo

_OWNERS, _REPOS_EACH = ("acme", "globex", "initech", "umbrella"), 3
_ISSUES_AT_ONCE, _ORDERINGS_AT_ONCE = 120, 24


@dataclass(frozen=True)
class Plan:
    decisions: int
    seed: int
    patience: float
    time_limit: float
    broken: str | None


@dataclass(frozen=True)
class Result:
    breaches: dict[Breach, list[str]]
    figures: dict[str, int]


async def play(plan: Plan, folder: Path, postgresql_url: str | None) -> Result:
    """On three replicas if given a PostgreSQL server, else on one with SQLite."""
    async with AsyncExitStack() as stage:
        github = await stage.enter_async_context(Sandbox())
        github.quota = 10_000_000
        database_url = postgresql_url and await stage.enter_async_context(harness.scratch_database(postgresql_url))
        cluster = harness.Cluster(
            github,
            register_app(github),
            folder,
            replicas=3 if postgresql_url else 1,
            database_url=database_url,
            settings=faults.SETTINGS | {"NAX_ALLOWED_OWNERS": ",".join(_OWNERS)},
            command=(sys.executable, "-m", "bench.chaos.sabotage", plan.broken) if plan.broken else harness.SERVE,
        )
        await stage.enter_async_context(cluster)
        runners = Runners(cluster.url, random.Random(plan.seed))
        stage.push_async_callback(runners.close)
        github.on_dispatch, github.on_rerun = runners.start, runners.restart
        repos = _install(github)

        started = time.monotonic()
        injector = faults.FaultInjector(github, cluster.servers, plan.seed)
        scripts = list(orderings.draw(plan.decisions, repos, random.Random(plan.seed), cluster.url, plan.patience))
        gated = list(gates.draw(plan.decisions, repos, random.Random(plan.seed), cluster.url, plan.patience, runners))
        failing = list(failures.draw(plan.decisions, repos, random.Random(plan.seed), cluster.url, plan.patience))
        crowded = crowds.draw(plan.decisions, repos, random.Random(plan.seed), cluster.url, plan.patience)
        async with injector.raging():
            conversations, *_ = await asyncio.gather(
                _converse(plan, repos), *(_play_orderings(plan, each) for each in (scripts, gated, failing, crowded))
            )
        spoiled = [request.fault is not None for request in github.requests if request.is_api]
        await _let_settle(plan, conversations, [*scripts, *gated, *failing, *crowded], runners)
        for server in cluster.servers:
            server.require_alive()

        holds = [notice for conversation in conversations for notice in conversation.retried]
        figures = {
            "decisions": sum(len(conversation.scenario.gates) for conversation in conversations),
            "runs": len(conversations),
            "orderings": len(scripts),
            "workflows with gates": len(gated),
            "attempts that passed a gate": sum(workflow.passed.total() for workflow in gated),
            "flows with a wait, attempts and a rollback": len(failing),
            "deploys from an environment's queue": sum(len(crowd.jobs) for crowd in crowded),
            "runs held for /nax retry": sum(bool(conversation.retried) for conversation in conversations),
            "holds other than a doubtful dispatch": sum(UNCLEAR_DISPATCH not in notice.body for notice in holds),
            "steps run": len(runners.worked),
            "duplicate jobs refused their ticket": len(runners.refused),
            "kills": injector.signals[signal.SIGKILL],
            "stalls": injector.signals[signal.SIGSTOP],
            "API requests": len(spoiled),
            "API faults": sum(spoiled),
            **_webhook_figures(github),
            "seconds": round(time.monotonic() - started),
        }
        return Result(audit(conversations, [*scripts, *gated, *failing, *crowded], runners.worked), figures)


def _install(github: Sandbox) -> list[Repo]:
    files = scenarios.repository_files()
    repos = [github.create_repo(f"{owner}/repo-{n}", files) for n in range(_REPOS_EACH) for owner in _OWNERS]
    for repo in repos:
        for login in scenarios.WRITERS:
            repo.grant(login, "write")
    for owner in _OWNERS:
        github.install(owner)
    return repos


async def _converse(plan: Plan, repos: list[Repo]) -> list[Conversation]:
    dice = random.Random(plan.seed)
    to_play = deque((dice.choice(repos), scenario) for scenario in scenarios.draw(plan.decisions, dice))
    conversations: list[Conversation] = []

    async def one_after_another() -> None:
        while to_play:
            conversations.append(Conversation(*to_play.popleft(), plan.patience))
            await conversations[-1].play()

    with suppress(TimeoutError):
        async with asyncio.timeout(plan.time_limit):
            await asyncio.gather(*(one_after_another() for _ in range(_ISSUES_AT_ONCE)))
    # Those whose turn never came are audited too, so a round that runs out of time fails.
    return conversations + [Conversation(repo, scenario, plan.patience) for repo, scenario in to_play]


async def _play_orderings(plan: Plan, scripts: Sequence[Ordering]) -> None:
    to_play = deque(scripts)

    async def one_after_another() -> None:
        while to_play:
            await to_play.popleft().play()

    with suppress(TimeoutError):
        async with asyncio.timeout(plan.time_limit):
            await asyncio.gather(*(one_after_another() for _ in range(_ORDERINGS_AT_ONCE)))


async def _let_settle(plan: Plan, conversations: list[Conversation], scripts: list[Ordering], runners: Runners) -> None:
    """Waits for what more time could still mend, and then for latecomers that could spoil it."""
    mendable = {Breach.LOST, Breach.HANGING, Breach.LABELS, Breach.STALE, Breach.UNANSWERED, Breach.MISRECORDED}
    give_up_at = time.monotonic() + plan.patience
    while time.monotonic() < give_up_at:
        found = audit(conversations, scripts, runners.worked)
        if runners.is_idle and not any(found[breach] for breach in mendable):
            break
        await asyncio.sleep(1 + len(conversations) / 200)  # an audit holds up the sandbox
    await asyncio.sleep(faults.AFTERMATH_SECONDS)


def _webhook_figures(github: Sandbox) -> dict[str, int]:
    attempts = [delivery for delivery in github.webhooks.deliveries if not delivery.redelivery]
    arrivals = Counter(delivery.guid for delivery in attempts if 200 <= (delivery.status_code or 0) < 300)
    sent = len({delivery.guid for delivery in attempts})
    return {
        "webhooks": sent,
        "webhooks that never arrived": sent - len(arrivals),
        "webhooks that arrived twice": sum(times > 1 for times in arrivals.values()),
    }
