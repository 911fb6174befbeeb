"""An environment's lock across real server processes on PostgreSQL, which are killed at the worst moments."""

import asyncio
import signal

import pytest

from bench import harness
from bench.chaos import faults, scenarios
from bench.chaos.audit import audit
from bench.chaos.crowds import Crowd
from nax_app.cli.demo.setup import register_app
from nax_app.sandbox import Sandbox

pytestmark = pytest.mark.chaos

PATIENCE_SECONDS = 120


async def test_twenty_runs_approved_at_once_deploy_one_at_a_time_through_kills(postgresql, tmp_path):
    async with Sandbox() as github:
        app = register_app(github)
        repo = github.create_repo("acme/shop", scenarios.repository_files())
        for login in scenarios.WRITERS:
            repo.grant(login, "write")
        settings = faults.SETTINGS | {"NAX_ALLOWED_OWNERS": "acme"}
        cluster = harness.Cluster(github, app, tmp_path, replicas=2, database_url=postgresql, settings=settings)
        async with cluster:
            github.install("acme")
            crowd = Crowd(repo, cluster.url, PATIENCE_SECONDS, size=20)
            killed = asyncio.Queue()

            def kill_both():
                for server in cluster.servers:
                    server.send(signal.SIGKILL)
                killed.put_nowait(True)

            def on_dispatch(job):
                if len(crowd.jobs) == 2:  # the job has started, and no server will hear of it
                    kill_both()
                elif len(crowd.jobs) == 3:  # the end of the job is on the branch, and the queue has yet to move
                    github.after("POST", "^/graphql$", kill_both)

            async def restart_twice():
                for _ in range(2):
                    await asyncio.wait_for(killed.get(), PATIENCE_SECONDS)
                    for server in cluster.servers:
                        await server.kill()
                    await asyncio.gather(*(server.start() for server in cluster.servers))

            github.on_dispatch = on_dispatch
            await asyncio.gather(crowd.play(), restart_twice())

        assert [case for cases in audit([], [crowd], []).values() for case in cases] == []
        assert len(crowd.jobs) > 3
