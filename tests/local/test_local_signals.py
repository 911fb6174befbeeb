"""The real command as a process, interrupted in the second of two steps."""

import os
import select
import signal
import subprocess
import sys

import pytest
from local_project import BUILD, PLAN

PATIENCE_SECONDS = 30
# Its first turn holds the pipe `alive` open until it dies. Its second turn succeeds.
SLOW = "echo slow >> turns; test -e began && exit 0; touch began; exec > alive; echo up; sleep 60"


def next_from(pipe):
    assert select.select([pipe], [], [], PATIENCE_SECONDS)[0]
    return os.read(pipe, 100)


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)], ids=["kill", "term", "int"]
)
def test_a_signal_ends_the_agent_and_loses_no_finished_step(project, number, code):
    project.agents(parrot=SLOW)
    project.flow(PLAN, BUILD)
    os.mkfifo("alive")
    alive = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    command = [sys.executable, "-m", "nax_app", "run", "docs"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert next_from(alive) == b"up\n"
            assert project.state["inUse"]
            assert "Another nax-app process" in project.nax("resume", code=1)
            process.send_signal(number)
            said = process.communicate(timeout=PATIENCE_SECONDS)[0]
            assert next_from(alive) == b""
        finally:
            process.kill()
            os.close(alive)

    assert process.returncode == code
    assert ("nax-app resume" in said) == (number != signal.SIGKILL)
    assert "not waiting for a person" in project.reply("approve", code=1)
    project.nax("resume")
    assert (project.turns, project.state["status"]) == (["planner", "slow", "slow"], "completed")
