import os

import pytest
from world import World


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("NAX_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def world(tmp_path):
    async with World(tmp_path) as world:
        yield world
