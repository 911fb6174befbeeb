"""The Dockerfile's own steps and command, run without Docker.

Its base image and its user are not tried. To stay quick, the libraries are the tests' own, which have the same pins.
"""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
import yaml
from world import free_port

ROOT = Path(__file__).parents[1]


def stages(root):
    """Each stage's instructions, with the image's folders moved under `root`."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", " ").replace("/opt/nax", f"{root}/opt/nax")
    return [[line.partition(" ")[::2] for line in stage.splitlines()] for stage in text.split("FROM ")[1:]]


def variables(stage):
    return dict(word.split("=", 1) for word in shlex.split(dict(stage)["ENV"]))


def test_compose_keeps_the_data_folder_and_asks_for_no_credentials():
    compose = yaml.safe_load((ROOT / "compose.yml").read_text())
    app = compose["services"]["app"]
    volumes = {path: name for name, path in (volume.split(":") for volume in app["volumes"])}
    assert volumes[variables(stages("")[-1])["NAX_DATA_DIR"]] in compose["volumes"]
    assert set(app["environment"]) == {"NAX_DATABASE_URL"}


def build(steps, source):
    sent = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    # pip keeps its own settings, which say where packages come from. Compiling would only take time.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    environment |= {
        "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        "PIP_COMPILE": "false",
        "PIP_DISABLE_PIP_VERSION_CHECK": "true",
    }
    source.mkdir()
    for instruction, rest in steps:
        if instruction == "COPY":
            *names, target = rest.split()
            assert set(names) <= sent
            for name in names:
                (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
        elif instruction == "RUN":
            command = rest.replace("pip install", "pip install --no-deps")
            subprocess.run(["sh", "-c", command], cwd=source, env=environment, check=True, timeout=240)
    shutil.rmtree(source)  # the last stage has only what was installed


@pytest.mark.skipif(not os.environ.get("CI"), reason="It fetches the build backend. Set CI=true to run it")
async def test_what_the_dockerfile_installs_serves_setup(tmp_path):
    first, last = stages(tmp_path)
    await asyncio.to_thread(build, first, tmp_path / "src")
    [installed] = tmp_path.glob("opt/nax/lib/*/site-packages/nax_app")
    (installed.parent / "libraries.pth").write_text(str(Path(aiohttp.__file__).parents[1]))
    image, environment = dict(last), variables(last)
    environment |= {
        "PATH": environment["PATH"].replace("$PATH", os.defpath),
        "NAX_DATA_DIR": f"{tmp_path}{environment['NAX_DATA_DIR']}",
        "NAX_HOST": "127.0.0.1",
        "NAX_PORT": str(free_port()),
    }
    command = json.loads(image["ENTRYPOINT"]) + json.loads(image["CMD"])
    server = await asyncio.create_subprocess_exec(*command, env=environment, cwd=tmp_path, stdout=subprocess.PIPE)
    try:
        async with asyncio.timeout(60), aiohttp.ClientSession(raise_for_status=True) as browser:
            link = await anext(line.decode().strip() async for line in server.stdout if b"/setup?" in line)
            assert "workflow_run" in await (await browser.get(f"{link}&organization=acme")).text()
            await (await browser.get(link.partition("/setup")[0] + "/static/nax.css")).read()
            check = json.loads(image["HEALTHCHECK"].partition("CMD ")[2])
            assert await (await asyncio.create_subprocess_exec(*check, env=environment, cwd=tmp_path)).wait() == 0
    finally:
        if server.returncode is None:
            server.terminate()
        await server.communicate()
    assert server.returncode == 0
