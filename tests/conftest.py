import functools
import gc
import os

import pytest
import pytest_asyncio
from databases import new_postgresql, share_compiled_statements, skip_waiting_for_the_disk
from outside import Outside
from pydantic_core import from_json
from world import World

from nax_app.core.state.run import load
from nax_app.store import migrations, runs
from nax_app.store.opening import open_database


def pytest_addoption(parser):
    parser.addoption("--all-on-postgresql", action="store_true", help="run every story on PostgreSQL as well")


def pytest_configure():
    share_compiled_statements()
    skip_waiting_for_the_disk()
    # At the default of 700, the collector takes about 7% of a story.
    gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # what is loaded by now stays for good, so the collector need not walk it again


@pytest.hookimpl(tryfirst=True)  # `-m` and xdist read the markers in this same hook
def pytest_collection_modifyitems(items):
    for item in items:
        if "postgresql_server" in item.fixturenames:
            item.add_marker("postgresql")
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if group := _group_of(item):
            item.add_marker(pytest.mark.xdist_group(group))
    # Workers take one test or group at a time. The long ones go first, so that no worker ends the run alone.
    items.sort(key=lambda item: (not item.get_closest_marker("chaos"), not item.get_closest_marker("xdist_group")))


def _group_of(item):
    """Tests that share something slow to set up run on one worker."""
    if item.get_closest_marker("act"):
        return "act"  # one install of nax-app
    if item.get_closest_marker("browser"):
        return "browser"  # one Chromium
    if item.path.parent.name == "sandbox":
        return "sandbox"  # one import of githubkit's models
    return None


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("NAX_")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _cached_runs_are_as_stored(monkeypatch):
    """The store hands out the run that it saved without parsing it again, which could hide a field that is lost."""
    differing, parsed = [], runs._parsed
    read_back = functools.lru_cache(64)(lambda state: load(from_json(state)))

    def compared(run_id, state):
        run = parsed(run_id, state)
        if run != read_back(state):
            differing.append(run_id)
        return run

    monkeypatch.setattr(runs, "_parsed", compared)
    yield
    assert not differing, "a run was changed after it was saved, or is not read back as it was saved"


@pytest.fixture(scope="session")
def postgresql_server():
    server = os.environ.get("TEST_DATABASE_URL")
    if not server:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("TEST_DATABASE_URL names no PostgreSQL server")
    return server


@pytest.fixture
async def postgresql(postgresql_server):
    """The address of a new, empty database."""
    async with new_postgresql(postgresql_server) as address:
        yield address


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def postgresql_template(postgresql_server):
    async with new_postgresql(postgresql_server) as address:
        db = open_database(address)
        await db.write(migrations.upgrade)
        await db.close()
        yield address


@pytest.fixture
async def migrated_postgresql(postgresql_server, postgresql_template):
    """The address of a new database that has every table and no rows."""
    async with new_postgresql(postgresql_server, copy_of=postgresql_template) as address:
        yield address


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
