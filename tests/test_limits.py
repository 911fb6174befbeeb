"""Input past a limit is refused by name, by a real process that has too little memory and time to choke on it."""

import asyncio
import os
import re
import subprocess
import sys
from asyncio.subprocess import PIPE

import pytest
from jobs import ECHO, add_agent_flow, call, host_env, result

MB = 1024 * 1024
PATIENCE_SECONDS = 60
CAPPED_NAX_APP = [
    sys.executable,
    "-c",
    "import resource, runpy\n"
    f"resource.setrlimit(resource.RLIMIT_DATA, ({400 * MB},) * 2)\n"
    "resource.setrlimit(resource.RLIMIT_CPU, (20, 20))\n"
    "runpy.run_module('nax_app', run_name='__main__')",
]

FLOW, PROMPT, SETTINGS = ".github/nax-flows/big/flow.yml", ".github/nax-flows/big/task.md", ".github/nax.yml"
SOUND_FILES = {FLOW: "steps: [{id: plan, prompt: task.md, agents: [a]}]", PROMPT: "Plan.", SETTINGS: "agents: {a: cat}"}
TEN_MB_OF_COMMENTS = "\n" + ("#" * 1023 + "\n") * 10 * 1024
# A billion values in ten lines.
ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 10))


def gates(count):
    return "steps:\n" + "".join(f"  - {{id: gate-{n}, type: human}}\n" for n in range(count))


# The file at fault, its content, and how the limit is named.
TOO_MUCH = {
    "a 10 MB flow": (FLOW, SOUND_FILES[FLOW] + TEN_MB_OF_COMMENTS, "256 KB"),
    "10 MB of settings": (SETTINGS, SOUND_FILES[SETTINGS] + TEN_MB_OF_COMMENTS, "256 KB"),
    "a 10 MB prompt": (PROMPT, TEN_MB_OF_COMMENTS, "256 KB"),
    "201 steps": (FLOW, gates(201), "200"),
    "an alias bomb in a flow": (FLOW, ALIAS_BOMB, "50,000 values"),
    "an alias bomb in the settings": (SETTINGS, ALIAS_BOMB, "50,000 values"),
}


@pytest.fixture
async def capped(world):
    """The world, with its server in a capped process, which must still be well when the test ends."""
    env = os.environ | host_env(world) | {"NAX_PORT": str(world.port), "NAX_OIDC_ISSUER": world.github.oidc_issuer}
    await world.crash()
    process = await asyncio.create_subprocess_exec(*CAPPED_NAX_APP, "serve", env=env, stderr=PIPE)
    try:
        first_line = await asyncio.wait_for(process.stderr.readline(), PATIENCE_SECONDS)
        assert b"listening" in first_line
        yield world
        assert (await world.http.get("/readyz")).status == 200
    finally:
        if process.returncode is None:
            process.kill()
        _, log = await process.communicate()
    assert b'"level": "error"' not in log, log.decode()


async def eventually(look):
    """Another process does the work, so there is nothing to wait on but its effect."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not (found := look()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found


async def reply_to(issue, text):
    comment = issue.type(text)
    return await eventually(lambda: issue.reply_to(comment))


@pytest.mark.parametrize("chunked", [True, False], ids=["chunked", "with its length"])
async def test_a_webhook_over_25_mb(capped, chunked):
    async def megabytes():
        for _ in range(26):
            yield b" " * MB

    headers = {"X-GitHub-Event": "issues", "X-GitHub-Delivery": "1", "X-Hub-Signature-256": "sha256=" + "0" * 64}
    length = {} if chunked else {"Content-Length": str(26 * MB)}
    async with capped.http.post("/webhook", data=megabytes(), headers=headers | length) as answer:
        assert answer.status == 413
        assert re.search(f"25 MB|{25 * MB}", await answer.text())


async def test_files_in_the_repository(capped):
    for case, (path, content, limit) in TOO_MUCH.items():
        capped.repo.push(SOUND_FILES | {path: content})
        reply = await reply_to(capped.issue(), "/nax run big")
        assert path in reply, case
        assert limit in reply, case
    assert capped.dispatches == []

    capped.repo.push(SOUND_FILES | {FLOW: gates(200)})
    issue = capped.issue()
    issue.type("/nax run big")
    assert await eventually(lambda: issue.cards)


@pytest.mark.parametrize("case", TOO_MUCH)
def test_files_in_a_working_directory(tmp_path, case):
    path, content, limit = TOO_MUCH[case]
    for name, text in (SOUND_FILES | {path: content}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    env = os.environ | {"COLUMNS": "200"}
    command = [*CAPPED_NAX_APP, "run", "big"]
    ended = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)

    assert ended.returncode == 1
    assert path in ended.stderr
    assert limit in ended.stderr
    assert not (tmp_path / ".nax").exists()


async def test_a_note_over_20_000_characters(capped):
    issue = capped.issue()
    issue.type("/nax run deploy")
    await eventually(lambda: issue.cards)

    assert "20,000 characters" in await reply_to(issue, "/nax approve " + "é" * 20_001)
    assert "Approved" in await reply_to(issue, "/nax approve " + "é" * 20_000)


@pytest.mark.filterwarnings("ignore:Sending a large body:ResourceWarning")  # advice to the test's own client
async def test_a_result_over_5_mb(capped):
    add_agent_flow(capped, "steps: [{id: plan, prompt: task.md, agents: [a]}]", {"a": ECHO})
    issue = capped.issue()
    issue.type("/nax run deploy")
    [job] = await eventually(lambda: capped.dispatches)
    await call(capped, job, "claim")

    await call(capped, job, "report", result("a", "x" * (5 * MB + 1)))

    [notice] = await eventually(lambda: issue.notices)
    assert "5 MB" in notice
    assert not any(path.endswith("a.md") for path in issue.record())
