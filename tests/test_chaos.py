"""Short rounds of `make chaos`: the promises hold on each database, and a missing safeguard is noticed."""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

pytestmark = pytest.mark.chaos

ROOT = Path(__file__).parents[1]


async def chaos(*options, **variables):
    """The exit status and the report. The round bounds its own time."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bench.chaos", "--json", "--time-limit", "400", *options),
        cwd=ROOT,
        env=os.environ | variables,
        stdout=PIPE,
        stderr=PIPE,
    )
    try:
        output, errors = await process.communicate()
    finally:
        if process.returncode is None:
            process.terminate()  # not a kill, so that it takes its servers with it
            await process.wait()
    assert output, errors.decode()
    return process.returncode, json.loads(output)


async def clean_round(database, **variables):
    status, report = await chaos("--database", database, "--decisions", "14", **variables)
    assert (status, report["cases"]) == (0, [])
    figures = report["figures"]
    assert (figures["decisions"], figures["steps run"], figures["orderings"]) == (14, 12, 2)
    assert (figures["workflows with gates"], figures["attempts that passed a gate"]) == (2, 2)
    assert figures["flows with a wait, attempts and a rollback"] == 2
    assert figures["deploys from an environment's queue"]
    for trouble in ("API faults", "webhooks that never arrived", "webhooks that arrived twice"):
        assert figures[trouble], trouble
    return figures


async def test_the_promises_hold_on_sqlite():
    assert (await clean_round("sqlite"))["kills"]


async def test_the_promises_hold_on_three_postgresql_replicas(postgresql):
    figures = await clean_round("postgresql", TEST_DATABASE_URL=postgresql)
    assert figures["kills"]
    assert figures["stalls"]


async def test_a_round_fails_without_a_safeguard():
    # A fault can hold any one early dispatch back until after its commit, so there are many.
    status, report = await chaos("--database", "sqlite", "--decisions", "14", "--break", "dispatch-first")

    assert status == 1
    assert report["breaches"]["dispatches before their record"]
    # A break that only makes the server raise errors would also fail the round, after everyone's patience has run out.
    assert report["figures"]["steps run"] == 12
