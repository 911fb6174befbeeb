import os
import uuid

import asyncpg
import pytest
from outside import Outside
from world import World
from yarl import URL


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("NAX_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def postgresql():
    """The address of a new, empty database on the server that TEST_DATABASE_URL names."""
    server = os.environ.get("TEST_DATABASE_URL")
    if not server:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("TEST_DATABASE_URL names no PostgreSQL server")
    name = f"nax_test_{uuid.uuid4().hex}"
    admin = await asyncpg.connect(server)
    await admin.execute(f"CREATE DATABASE {name}")
    yield str(URL(server).with_path(name))
    await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await admin.close()


@pytest.fixture
def database_url():
    """SQLite, except where a folder's tests ask for both databases."""


@pytest.fixture
async def world(tmp_path, database_url):
    async with World(tmp_path, database_url=database_url) as world:
        yield world


@pytest.fixture
async def outside(monkeypatch):
    async with Outside() as outside:
        for name, value in outside.env.items():
            monkeypatch.setenv(name, value)
        yield outside
