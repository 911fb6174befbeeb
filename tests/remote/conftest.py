import pytest
from remote_terminal import Terminal


@pytest.fixture
def terminal(world, tmp_path):
    world.github.device_interval = 0
    return Terminal(world, tmp_path / "home")
