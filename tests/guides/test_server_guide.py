"""Follows docs/guides/server.md with its own settings file and commands, against the sandbox."""

import asyncio
import html
import os
import re
import signal
import sys
from asyncio.subprocess import PIPE, STDOUT
from contextlib import asynccontextmanager, chdir
from pathlib import Path

import aiohttp
from guides.pages import ROOT, files_of
from typer.testing import CliRunner
from world import HANG_SECONDS, free_port

from nax_app.cli.main import app
from nax_app.sandbox import Sandbox
from nax_app.web.setup import read_manifest

GUIDE = (ROOT / "docs/guides/server.md").read_text("utf-8")
SETTINGS = files_of("server.md")[".env"]
[LOAD_SETTINGS] = re.findall(r"^(set -a;.*)\nnax-app serve$", GUIDE, re.MULTILINE)


@asynccontextmanager
async def shell(folder, command):
    """Runs a command of the guide as its reader does: in the folder with `.env`, after loading that file."""
    assert f"\n{command}\n" in GUIDE
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTHONPATH": str(ROOT)}
    process = await asyncio.create_subprocess_exec(
        "sh", "-c", f"{LOAD_SETTINGS}\nexec {command}", cwd=folder, env=environment, stdout=PIPE, stderr=STDOUT
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


def save_settings(folder, github):
    """The reader's own address goes in, and the sandbox is added as an Enterprise site would be."""
    port = free_port()
    added = {
        "NAX_PORT": port,
        "NAX_DATA_DIR": folder / "data",
        "NAX_GITHUB_URL": github.url,
        "NAX_GITHUB_API_URL": github.api_url,
        "NAX_OIDC_ISSUER": github.oidc_issuer,
    }
    own = SETTINGS.replace("https://nax.example.com", f"http://localhost:{port}")
    (folder / ".env").write_text(own + "".join(f"{name}='{value}'\n" for name, value in added.items()))
    return f"http://localhost:{port}"


async def create_app(link):
    async with aiohttp.ClientSession(raise_for_status=True) as browser:
        page = await (await browser.get(f"{link}&organization=my-org")).text()
        assert "Create the App" in page
        form = re.search(r'post" action="(.*?)".*?value="(.*?)"', page, re.DOTALL)
        action, manifest = map(html.unescape, form.groups())
        await (await browser.post(action, data={"manifest": manifest})).read()


def scratch_files(clone):
    clone.mkdir()
    with chdir(clone):
        for command in re.findall(r"^nax-app (init .*)", GUIDE.replace("OWNER/", "my-org/"), re.MULTILINE):
            assert CliRunner().invoke(app, command.split()).exit_code == 0
    return {path.relative_to(clone).as_posix(): path.read_text() for path in clone.rglob("*") if path.is_file()}


async def until(condition):
    while not condition():  # noqa: ASYNC110 - the server is another process, so there is no event to wait for
        await asyncio.sleep(0.05)


async def test_the_guide_leads_from_its_settings_file_to_an_approved_deploy(tmp_path):
    async with asyncio.timeout(HANG_SECONDS), Sandbox() as github:
        address = save_settings(tmp_path, github)
        async with shell(tmp_path, "nax-app serve") as server:
            link = await anext(line.decode().strip() async for line in server.stdout if b"/setup?" in line)
            assert link.startswith(f"{address}/setup?")
            await create_app(link)
            repo = github.create_repo("my-org/scratch", files=scratch_files(tmp_path / "scratch"))
            repo.grant("mia", "write")
            github.install("my-org", [repo])

            async with shell(tmp_path, "nax-app doctor my-org/scratch") as doctor:
                findings = (await doctor.communicate())[0].decode()
            assert doctor.returncode == 0, findings

            issue = repo.open_issue("Release 2.0", by="mia")
            issue.comment("/nax run deploy", by="mia")
            await until(lambda: "nax:waiting-human" in issue.labels)
            github.clock.advance(2)  # an answer in the same second as the question might be older than it
            issue.comment("/nax approve", by="mia")
            await until(lambda: repo.workflow_runs)
            assert [run.workflow for run in repo.workflow_runs] == ["deploy.yml"]

            server.send_signal(signal.SIGTERM)
            assert await server.wait() == 0
        assert not github.unknown_routes


def test_the_settings_file_has_what_compose_demands():
    demanded = re.findall(r"\$\{(\w+):\?", (ROOT / "compose.yml").read_text())
    assert set(re.findall(r"^(\w+)=", SETTINGS, re.MULTILINE)) == set(demanded)


def test_the_guide_lists_the_permissions_of_the_manifest():
    rows = re.findall(r"^\| ([\w ]+) \| (read|write) \|", GUIDE, re.MULTILINE)
    assert {name.lower().replace(" ", "_"): level for name, level in rows} == read_manifest()["default_permissions"]
