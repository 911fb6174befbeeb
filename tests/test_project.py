"""What an operator meets: the schema, the server as a process, its settings, its logs and the manual."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import aiohttp
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine
from world import free_port

from nax_app.core.flows.schemas import flow_schema, settings_schema
from nax_app.engine.tasks import TASKS
from nax_app.store import migrations
from nax_app.store.tables import metadata
from nax_app.text.usage import COMMANDS
from nax_app.web import inbox, monitoring, signin, slack, webhook
from nax_app.web.api.routes import routes as api_routes
from nax_app.web.settings import CREDENTIALS_FILE, Settings, SettingsError, load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
SERVE = [sys.executable, "-m", "nax_app", "serve"]
PATIENCE_SECONDS = 60
SECRET = "hunter2-hunter2"
BROKEN_KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----"
WITHOUT_A_KEY = {"NAX_APP_ID": "1", "NAX_WEBHOOK_SECRET": SECRET}


@pytest.fixture(autouse=True)
def _own_data_folder(_no_settings_from_the_shell, monkeypatch, tmp_path):
    monkeypatch.setenv("NAX_DATA_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def run(command, **variables):
    environment = os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def test_the_migrations_build_the_schema_in_tables():
    engine = create_engine("sqlite://")
    with engine.begin() as conn:
        migrations.upgrade(conn)
        context = MigrationContext.configure(conn, opts={"compare_server_default": True})
        differences = compare_metadata(context, metadata)
    engine.dispose()
    assert differences == []


@pytest.fixture
async def server(monkeypatch):
    monkeypatch.setenv("NAX_PORT", str(free_port()))
    process = await asyncio.create_subprocess_exec(*SERVE, stdout=PIPE, stderr=PIPE)
    yield process
    if process.returncode is None:
        process.kill()
    await process.communicate()


async def setup_link_of(server):
    async for line in server.stdout:
        if b"/setup?token=" in line:
            return line.decode().strip()
    pytest.fail(f"No link was printed:\n{(await server.stderr.read()).decode()}")


async def test_a_new_server_offers_setup_logs_json_and_stops_cleanly(server):
    async with asyncio.timeout(PATIENCE_SECONDS):
        link = await setup_link_of(server)
        address, token = link.split("/setup?token=")
        async with aiohttp.ClientSession() as browser:
            async with browser.get(link) as page:
                assert page.status == 200
                assert f"{address}/webhook" in await page.text()
            for path, status in {"/setup": 403, "/static/nax.css": 200, "/healthz": 200, "/readyz": 503}.items():
                async with browser.get(address + path) as answer:
                    assert answer.status == status, path
        server.send_signal(signal.SIGTERM)
        log = (await server.communicate())[1].decode()

    assert server.returncode == 0
    lines = [json.loads(line) for line in log.splitlines()]
    assert [(line["level"], line["event"]) for line in lines] == [("info", "listening"), ("info", "stopped")]
    assert token not in log


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"NAX_WEBHOOK_SECRET": SECRET}, "Set NAX_APP_ID and NAX_PRIVATE_KEY or NAX_PRIVATE_KEY_PATH too"),
        (WITHOUT_A_KEY | {"NAX_PRIVATE_KEY": BROKEN_KEY}, "The private key cannot be read"),
        (WITHOUT_A_KEY | {"NAX_PRIVATE_KEY_PATH": BROKEN_KEY}, "NAX_PRIVATE_KEY_PATH: "),
        ({"NAX_PORT": SECRET}, "NAX_PORT: Input should be a valid integer"),
        ({"NAX_PORT": "70000", "NAX_RECORD_KEY": SECRET}, "NAX_PORT: Input should be less than or equal to 65535"),
    ],
    ids=["half the credentials", "a broken key", "no such key file", "a port that is text", "a port out of range"],
)
def test_a_bad_setting_is_one_line_that_quotes_no_secret(variables, advice):
    ended = run(SERVE, **variables)
    assert (ended.returncode, ended.stdout) == (1, "")
    [message] = ended.stderr.splitlines()
    assert advice in message
    assert SECRET not in message


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = run(SERVE, NAX_PORT=str(taken.getsockname()[1]))
    assert ended.returncode == 1
    [message] = ended.stderr.splitlines()
    assert "NAX_PORT" in message


def test_damaged_saved_credentials_are_named_and_not_quoted(tmp_path):
    (tmp_path / CREDENTIALS_FILE).write_text(f'{{"webhook_secret": "{SECRET}')
    with pytest.raises(SettingsError, match=CREDENTIALS_FILE) as raised:
        load_settings()
    assert SECRET not in str(raised.value)


# Logging is set up once for a whole process, so this gets one of its own.
LOG_EACH_WAY = """
import logging, sys, structlog
from nax_app.web import logs

logs.configure("info")
for text in sys.argv[1:]:
    structlog.get_logger().info(text, cause=text)
    logging.getLogger("a.library").warning("%s", text)
    try:
        raise ValueError(text)
    except ValueError:
        structlog.get_logger().exception("failed")
"""


def test_logs_blank_credentials_in_messages_fields_and_tracebacks():
    credentials = [f"ghs_{SECRET}", f"ghu_{SECRET}", f"eyJhbGciOiJSUzI1NiJ9.{SECRET}.c2ln", BROKEN_KEY]
    texts = [f"before {credential} after" for credential in credentials]
    ended = run([sys.executable, "-c", LOG_EACH_WAY, *texts, f"sqlite://nax:{SECRET}@/nax.db"])

    assert ended.returncode == 0, ended.stderr
    assert SECRET not in ended.stderr
    lines = [json.loads(line) for line in ended.stderr.splitlines()]
    assert [line["cause"] for line in lines[::3]] == [*["before [secret] after"] * 4, "sqlite://[secret]@/nax.db"]
    assert [line["event"] for line in lines[1::3]] == [line["cause"] for line in lines[::3]]
    assert all("[secret]" in line["exception"] for line in lines[2::3])


def rows_of(page, start):
    """The table rows whose first cell is code that begins with `start`: that code, and the second cell."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    return dict(re.findall(rf"^\| `({start}[^`]*)` \|([^|]*)\|", text, re.MULTILINE))


def test_the_manual_lists_the_commands_as_help_does():
    assert rows_of("commands.md", "/nax ").keys() == {usage for usage, _ in COMMANDS.values()}


def test_the_manual_lists_every_setting_with_its_default():
    documented = rows_of("settings.md", "NAX_")
    fields = {f"NAX_{name.upper()}": field for name, field in Settings.model_fields.items()}
    assert documented.keys() == fields.keys()
    defaults = {
        name: f"`{field.default}`" for name, field in fields.items() if field.default and not field.default_factory
    }
    assert {name: documented[name].strip() for name in defaults} == defaults


def test_the_manual_lists_every_metric():
    code = "".join(path.read_text("utf-8") for path in (ROOT / "nax_app").rglob("*.py"))
    assert rows_of("operations.md", "nax_").keys() == set(re.findall(r'(?:gauge|Histogram)\(\s*"(nax_\w+)"', code))


def code_in(*pages):
    text = "".join(prose_of(ROOT / "docs" / page) for page in pages)
    return set(re.findall(r"`([^`\n]+)`", text))


def prose_of(path):
    return re.sub(r"^ *```.*?^ *```", "", path.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def test_the_manual_lists_every_route():
    paths = {route.path for module in (webhook, monitoring, slack, signin, inbox) for route in module.routes}
    assert paths - {code.rpartition(" ")[2] for code in code_in("settings.md")} == set()
    calls = {f"{route.method} {route.path}".replace("/api/v1", "") for route in api_routes}
    assert calls - {code.replace("/api/v1", "") for code in code_in("api.md")} == set()


def test_the_manual_names_every_key_of_flows_and_settings():
    models = [model for schema in (flow_schema(), settings_schema()) for model in (schema, *schema["$defs"].values())]
    keys = {key for model in models for key in model.get("properties", ())}
    assert (
        keys - set(re.findall(r"\w+", " ".join(code_in("flows.md", "notifications.md", "guides/production-rules.md"))))
        == set()
    )


def test_the_manual_lists_every_task():
    assert {task.name for task in TASKS} <= rows_of("architecture.md", "").keys()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[[^]]+\]\(([^)]+\.md)\) \|", prose_of(ROOT / "README.md"), re.MULTILINE)
    assert {ROOT / name for name in listed} >= set(PAGES[1:])


def test_the_modules_that_contributing_names_exist():
    named = re.findall(r"`((?:cli|core|engine|store|text)/[\w/.]+)`", prose_of(ROOT / "CONTRIBUTING.md"))
    assert named
    assert [name for name in named if not (ROOT / "nax_app" / name).exists()] == []


def anchors_of(path):
    headings = re.findall(r"^#+ (.+)", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_resolve(page):
    broken = []
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []
