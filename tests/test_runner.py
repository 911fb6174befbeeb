"""The job's side: what it may import, how it reads its arguments, and the networks and machines that it meets."""

import ast
import asyncio
import json
import os
import ssl
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest
from aiohttp import web
from jobs import add_agent_flow, run_in_job, work
from pydantic import ValidationError

from nax_app import __version__, runner
from nax_app.core import job_protocol, limits
from nax_app.core.flows.names import ID_PATTERN
from nax_app.runner import ask_file, commands, protocol, start
from nax_app.runner.network import Network


def test_it_imports_only_the_standard_library_and_agrees_with_the_server():
    for path in Path(runner.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                is_own = name.startswith("nax_app.runner") or ast.unparse(node) == "from nax_app import __version__"
                assert is_own or name.split(".")[0] in sys.stdlib_module_names, path

    for name in (
        "Turn",
        "Work",
        "Claimed",
        "AskFile",
        "TurnOutcome",
        "JobReport",
        "Receipt",
        "Reported",
        "Started",
        "GateAnswer",
    ):
        keys = {field.alias for field in getattr(job_protocol, name).model_fields.values()}
        assert getattr(protocol, name).__annotations__.keys() <= keys
    assert protocol.OUTPUT_KEY == ID_PATTERN
    assert (protocol.RESULT_BYTES, protocol.QUESTION_CHARACTERS) == (limits.RESULT_BYTES, limits.NOTE_CHARACTERS)


def test_it_takes_the_same_ask_files_as_the_server(tmp_path):
    texts = [None, 1, "", " ", " a ", "a\0", *("é" * (size + more) for size in (200, 1000, 20_000) for more in (0, 1))]
    changes = [{key: text} for key in ("question", "options", "session", "other") for text in texts]
    changes += [{"options": options} for options in ([], {}, ["a"] * 20, ["a"] * 21, *([text] for text in texts))]
    for asked in [[], {}, *({"question": "Why?"} | change for change in changes)]:
        (path := tmp_path / "ask.json").write_text(json.dumps(asked))
        try:
            expected = job_protocol.AskFile.model_validate(asked).model_dump()
        except ValidationError:
            with pytest.raises(ask_file.InvalidAskFile):
                ask_file.read(path)
        else:
            assert ask_file.read(path) == expected


def test_a_value_is_never_read_as_an_option_and_wrong_usage_exits_with_2(monkeypatch):
    given = {}
    monkeypatch.setattr(start, "run", lambda server, **options: given.update(options))
    monkeypatch.setenv("NAX_SERVER", "http://127.0.0.1")

    assert commands.main(["start", "--key=--", "--attach", "-a", "--attach=-b c", "--issue=", "--", "--help"]) == 0
    assert given == {"flow": "--help", "issue": "", "inputs": [], "attach": ["-a", "-b c"], "key": "--"}
    for wrong in ([], ["begin"], ["start"], ["start", "a", "--key"], ["verify", "--tick=a"]):
        with pytest.raises(SystemExit, match="2"):
            commands.main(wrong)


async def test_a_bad_setting_gets_one_line_that_names_it(world, tmp_path, monkeypatch, capsys):
    pull = {"head": {"repo": {"full_name": "eve/shop"}}, "base": {"repo": {"full_name": "acme/shop"}}}
    (event := tmp_path / "event.json").write_text(json.dumps({"pull_request": pull}))
    no_token = {"ACTIONS_ID_TOKEN_REQUEST_URL": "", "GITHUB_EVENT_PATH": str(event)}
    addresses = ["127.0.0.1", "http://", "http://127.0.0.1:port", "http://[::1", f"{world.url}/a b", f"{world.url}?a"]
    cases = [
        *(({"NAX_SERVER": address}, "`server`") for address in addresses),
        ({"NAX_SERVER": world.url.replace("//", "//me:secret@")}, "`server`"),
        ({"NAX_SERVER": world.url.replace("http:", "https:")}, "`server`"),
        ({"SSL_CERT_FILE": str(tmp_path / "gone")}, "SSL_CERT_FILE"),
        ({"SSL_CERT_FILE": str(event)}, "no PEM certificate"),
        ({"http_proxy": "socks5://me:secret@127.0.0.1", "no_proxy": ""}, "HTTP_PROXY"),
        ({"http_proxy": "", "all_proxy": "https://me:secret@127.0.0.1", "no_proxy": ""}, "ALL_PROXY"),
        ({"NAX_PATIENCE_SECONDS": "long"}, "NAX_PATIENCE_SECONDS"),
        (no_token | {"GITHUB_EVENT_NAME": "pull_request"}, "from a fork"),
        (no_token | {"GITHUB_EVENT_NAME": "pull_request_target"}, "`id-token: write`"),
    ]
    usual = world.repo.run_workflow("deploy.yml", by="mia").job_env() | {"NAX_PATIENCE_SECONDS": "0"}
    for env, says in cases:
        with monkeypatch.context() as patch:
            for name, value in (usual | {"NAX_SERVER": world.url} | env).items():
                patch.setenv(name, value)
            assert await asyncio.to_thread(commands.main, ["start", "deploy"]) == 1
        [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("::error")]
        assert (says in line, "secret" in line) == (True, False), line


async def test_a_gate_passes_only_when_told_to_and_no_fail_spares_only_a_wait(
    world, aiohttp_raw_server, monkeypatch, capsys
):
    waits = {
        "runId": "r",
        "url": "http://card",
        "message": "1 of 2.\n::stop",
        "summary": "",
        "passed": None,
        "askAgainIn": None,
    }
    passes = waits | {"passed": {"runId": "r", "sha": "a", "sourceRunId": 1, "inputs": {}, "answer": None}}
    invalid = {"error": {"code": "INVALID_VALUE", "message": "", "fields": {"name": "Too long"}}}
    cases = [
        ([], [waits], 1, "", "::error title=Waiting for approval::1 of 2. ::stop http://card"),
        (["--no-fail"], [waits], 0, "", "::notice title=Waiting for approval::"),
        ([], [waits | {"askAgainIn": 0}, passes], 0, "true", "has let this job through"),
        ([], [waits | {"askAgainIn": 3600}], 1, "", "Waiting for approval"),
        (["--no-fail"], [invalid], 1, "", "::error title=nax-app::`gate`: Too long"),
        (["--no-fail"], [{"passed": True}], 1, "", "does not answer as nax-app"),
        (["--no-fail", "--approvers", " , "], [], 1, "", "`approvers` is empty"),
    ]
    sent = []

    async def answer(request):
        sent.append(job_protocol.GateRequest.model_validate(await request.json()))
        return web.json_response(said := answers.pop(0), status=422 if "error" in said else 200)

    outputs = world.folder / "outputs"
    env = {"NAX_SERVER": f"http://127.0.0.1:{(await aiohttp_raw_server(answer)).port}", "GITHUB_OUTPUT": str(outputs)}
    for name, value in (world.repo.run_workflow("deploy.yml", by="mia").job_env() | env).items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    for options, answers, status, approved, says in cases:
        outputs.write_text("")
        usual = [
            "gate",
            "production",
            "--count= 2",
            *([] if "--approvers" in options else ["--approvers=@mia,\n a/b,"]),
        ]
        assert await asyncio.to_thread(commands.main, [*usual, *options]) == status
        assert (says in capsys.readouterr().out.splitlines()[-1], answers) == (True, []), says
        assert ("true" in outputs.read_text().splitlines()) == bool(approved)
    assert (sent[1].approvers, sent[1].count, sent[0].fail, sent[1].fail) == (["mia", "a/b"], 2, True, False)


async def test_a_gate_that_the_server_refuses_fails_in_one_line_even_with_no_fail(world):
    job = world.repo.run_workflow("ci.yml", by="mia", event="push").add_job("deploy")
    cases = [(["--approvers=noor", "--count=2"], "`count`"), (["--count=two"], "`count`"), (["--flow=gone"], "gone")]
    for options, says in cases:
        ended = await run_in_job(world, job, "gate", "production", "--no-fail", *options)
        [line] = ended.log.splitlines()
        assert (ended.status, line.startswith("::error"), says in line, ended.outputs) == (1, True, True, ""), line
    assert not world.repo.issues


async def test_all_proxy_is_the_fallback_and_a_redirect_is_not_followed(aiohttp_raw_server, monkeypatch):
    seen = []

    async def answer(request):
        seen.append((request.raw_path, request.headers["User-Agent"]))
        return web.Response(status=307, headers={"Location": f"{address}/elsewhere"})

    address = f"http://127.0.0.1:{(await aiohttp_raw_server(answer)).port}"
    usual = {"all_proxy": address, "http_proxy": "", "https_proxy": "socks5://127.0.0.1", "no_proxy": ""}
    exempt = {"all_proxy": address.replace("http:", "https:"), "no_proxy": "127.0.0.1"}
    for env, url in [(usual, "http://пример.test/a"), (exempt, f"{address}/b")]:
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        assert await asyncio.to_thread(Network().send, "GET", url, "token") == (307, b"")
    assert seen == [(path, f"nax-app/{__version__}") for path in ("http://xn--e1afmkfd.test/a", "/b")]


@pytest.fixture
def certificate(tmp_path):
    path, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=nax"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", path, "-keyout", key]
    subprocess.run(["openssl", *request.split(), *names], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)
    return str(path), context


async def test_it_reaches_a_server_with_a_private_ca_through_a_proxy(world, aiohttp_raw_server, certificate):
    path, context = certificate
    tunnels = []

    async def answer(request):
        return web.json_response({"runId": "r", "issue": 1, "url": "u", "summary": "Hi ✓", "stepFailed": False})

    async def copy(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)

    async def tunnel(reader, writer):
        tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    server = await aiohttp_raw_server(answer, ssl=context)
    job = world.repo.run_workflow("deploy.yml", by="mia")
    async with await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
        env = {"NAX_SERVER": f"https://127.0.0.1:{server.port}", "no_proxy": ""}
        env["https_proxy"] = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        direct = await run_in_job(world, job, "start", "a", env=env | {"no_proxy": "127.0.0.1"})
        trusted = await run_in_job(
            world, job, "start", "--", "a", env=env | {"SSL_CERT_FILE": path}, program=("-m", "nax_app")
        )

    assert (direct.status, direct.log.count("\n"), "set SSL_CERT_FILE" in direct.log) == (1, 1, True), direct.log
    assert (trusted.status, trusted.summary) == (0, "Hi ✓\n"), trusted.log
    assert tunnels == [[b"CONNECT", f"127.0.0.1:{server.port}".encode()]]


async def test_git_works_in_another_users_folder_and_a_refused_workflow_file_gets_the_right_advice(world):
    flow = "steps: [{id: edit, prompt: task.md, agents: [coder], publish: pull-request}]"
    add_agent_flow(world, flow, {"coder": "git status && echo >> .github/workflows/nax.yml"})
    issue = await world.waiting()
    refusal = "refusing to allow a GitHub App to create or update workflow `nax.yml` without `workflows` permission"
    hook = Path(world.repo.git.path) / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\necho '{refusal}'\nexit 1\n")
    hook.chmod(0o755)

    await work(world, env={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_GLOBAL": os.devnull})

    cause = (await issue.run()).failure.cause
    assert ("may write workflows" in cause, "contents: write" in cause) == (True, False), cause
