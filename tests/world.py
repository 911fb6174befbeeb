"""The stage for stories: the real server and database, the sandbox, and a repository with people in it."""

import asyncio
import atexit
import functools
import itertools
import json
import socket
import textwrap
from contextlib import suppress

import aiohttp
import jobs
import structlog
from databases import migrated_sqlite

from nax_app.cli.demo.setup import app_settings, register_app
from nax_app.core.state.run import Run
from nax_app.sandbox import Sandbox
from nax_app.store import runs
from nax_app.store.opening import open_database
from nax_app.store.tables import metadata, thread_key
from nax_app.web.server import Server
from nax_app.web.settings import Settings

STATE_BRANCH = "nax/workflows"
HANG_SECONDS = 120  # only a hang takes this long, even on a machine that load has made ten times slower
ROLES = {"mia": "write", "noor": "write", "omar": "write", "max": "maintain", "ada": "admin", "rita": "read"}

DEPLOY_WORKFLOW = """\
on:
  workflow_dispatch:
    inputs: {sha: {}, note: {}, choice: {}, by: {}, ticket: {}}
jobs: {deploy: {runs-on: ubuntu-latest, steps: [{run: "true"}]}}
"""

DEPLOY = """
title: Deploy
steps:
  - id: gate
    title: Ship it?
    type: human
    notify: {onWait: {github: {assign: [noor], labels: [needs-review], mention: ["@omar"]}}}
  - id: ship
    type: workflow
    workflow: deploy.yml
    inputs: {sha: "${run.sha}", note: "${steps.gate.comment}"}
"""


def gated(approval="{}", inputs='{sha: "${run.sha}"}'):
    """A flow of one gate and one workflow."""
    return f"""
steps:
  - {{id: gate, type: human, approval: {approval}}}
  - {{id: ship, type: workflow, workflow: deploy.yml, inputs: {inputs}}}
"""


@functools.cache
def _claim_ports():
    """A hundred ports that no other test process on this machine uses.

    A port that the system hands out could go to any connection while a server is down. So each process holds the first
    port of a block as its lock, until it exits, and gives the others to its servers.
    """
    for first in range(14000, 32000, 100):
        with suppress(OSError):
            atexit.register(socket.create_server(("127.0.0.1", first)).close)
            return itertools.cycle(range(first + 1, first + 100))
    raise OSError("Other processes hold every block of test ports")


def free_port():
    for port in itertools.islice(_claim_ports(), 99):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError("No port is free in the block that this process holds")


class World:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.overrides = settings
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.server = None
        self.expects_errors = False

    async def __aenter__(self):
        self._log = structlog.testing.LogCapture()
        structlog.configure(processors=[structlog.processors.format_exc_info, self._log])
        self.github = await Sandbox(frozen=True).__aenter__()
        if (left_today := -self.github.clock.epoch() % 86400) < 120:  # a story that names today's date needs it to last
            self.github.clock.advance(left_today)
        self.http = aiohttp.ClientSession(self.url)
        self.app = register_app(self.github)
        self.app.webhook_url = f"{self.url}/webhook"
        self.repo = self.new_repo("acme/shop")
        self._copy_migrated_database()
        await self.start()
        await self.settle()  # or the server's search for installations races the webhook of this one
        self.installation = self.github.install(owner="acme", repos=[self.repo])
        await self.settle()
        return self

    async def __aexit__(self, *error):
        await self.http.close()
        await self.crash()
        await self.github.__aexit__(*error)
        structlog.reset_defaults()
        assert not self.github.unknown_routes
        errors = [entry.get("exception", entry) for entry in self.log if entry["log_level"] == "error"]
        assert self.expects_errors or not errors, errors[0]

    def _copy_migrated_database(self):
        path = self.folder / "data" / "nax.db"
        if not self.overrides.get("database_url") and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.touch(mode=0o600)
            path.write_bytes(migrated_sqlite())

    @property
    def log(self):
        return self._log.entries

    @property
    def db(self):
        return self.server.services.db

    def settings(self, **changes):
        return Settings(
            **{
                **app_settings(self.github, self.app),
                "port": self.port,
                "data_dir": self.folder / "data",
                **self.overrides,
                **changes,
            }
        )

    def new_repo(self, name, **options):
        files = {".github/workflows/deploy.yml": DEPLOY_WORKFLOW, ".github/nax-flows/deploy/flow.yml": DEPLOY}
        repo = self.github.create_repo(name, files=files, **options)
        for login, role in ROLES.items():
            repo.grant(login, role)
        return repo

    async def start(self, **changes):
        self.server = Server(self.settings(**changes), self.github.clock.now)
        await self.server.start()

    async def crash(self):
        """Stops the server where it stands, giving its work no time to finish."""
        if server := self.server:
            self.server = None
            if server.services.configured:
                await server.services.worker.stop(0)
            await self.github.webhooks.idle()  # asyncio leaks a socket that is accepted while its server closes
            await server.stop(0)

    async def lose_database(self):
        await self.crash()
        await self.put_back({})

    async def backup(self):
        return await self.db.read(
            lambda conn: {table: conn.execute(table.select()).mappings().all() for table in metadata.sorted_tables}
        )

    async def put_back(self, backup):
        def replace_rows(conn):
            for table in metadata.sorted_tables:
                conn.execute(table.delete())
                if backup.get(table):
                    conn.execute(table.insert(), backup[table])

        db = open_database(self.settings().database)
        await db.write(replace_rows)
        await db.close()

    async def restart(self, **changes):
        await self.crash()
        await self.start(**changes)
        await self.settle()

    async def settle(self):
        """Waits until neither GitHub nor the App has anything left to do at this moment."""
        async with asyncio.timeout(HANG_SECONDS):
            while True:
                await self.github.webhooks.idle()
                sent = len(self.github.webhooks.deliveries)
                if self.server:
                    await self.server.services.worker.idle()
                if self.github.webhooks.is_idle and sent == len(self.github.webhooks.deliveries):
                    return

    async def wait(self, seconds, steps=1):
        for _ in range(steps):
            self.github.clock.advance(seconds / steps)
            await self.settle()

    def add_flow(self, flow, name="deploy", settings=None, files=None):
        files = {f".github/nax-flows/{name}/flow.yml": textwrap.dedent(flow), **(files or {})}
        self.repo.push(files | ({".github/nax.yml": textwrap.dedent(settings)} if settings else {}))

    def issue(self, repo=None):
        return Thread(
            self, repo or self.repo, (repo or self.repo).open_issue("Release 2.0", body="Time to ship.", by="mia")
        )

    def pull(self, by="mia", **options):
        return Thread(self, self.repo, self.repo.open_pull("Add search", by=by, files={"search.py": "1\n"}, **options))

    async def waiting(self, flow=None, settings=None, on=None, by="mia"):
        """An issue on which the flow `deploy` has been started."""
        if flow or settings:
            self.add_flow(flow or DEPLOY, settings=settings)
        thread = on or self.issue()
        await thread.say("/nax run deploy", by=by)
        return thread

    @property
    def dispatches(self):
        return [run for run in self.repo.workflow_runs if run.actor.login == self.app.bot.login]

    async def finish(self, conclusion="success"):
        self.dispatches[-1].finish(conclusion)
        await self.wait(1)

    async def fail(self, log, job="test"):
        """The latest dispatch fails in a job that printed `log`."""
        failing = self.dispatches[-1].add_job(job)
        failing.log = f"{log}\n##[error]Process completed with exit code 1.\nPost job cleanup."
        failing.finish("failure")
        await self.wait(1)

    async def report(self, attach=None, **outputs):
        """The newest dispatch, which needs the input `ticket`, reports outputs and files. `finish` then ends it."""
        await jobs.report(self, attach, **outputs)

    async def agents_return(self, text="Done.", **outputs):
        """Plays the newest dispatch as an agent step, and returns the work that it was given, with the prompts."""
        return await jobs.agents_return(self, text, **outputs)

    def writes_since(self, count):
        return [
            (made.method, made.path)
            for made in self.github.requests[count:]
            if made.is_write and "access_tokens" not in made.path
        ]


class Thread:
    """An issue or pull request, as a person on it sees it."""

    def __init__(self, world, repo, issue):
        self.world, self.repo, self.issue = world, repo, issue

    def __getattr__(self, name):
        return getattr(self.issue, name)

    def type(self, body, by="mia"):
        """Comments a second later, and does not wait for the App."""
        self.world.github.clock.advance(1)
        return self.issue.comment(body, by=by)

    async def say(self, body, by="mia"):
        """Comments, waits for the App, and returns its reply, if any."""
        comment = self.type(body, by)
        await self.world.settle()
        return self.reply_to(comment)

    async def review(self, state="approved", body="", by="noor", **options):
        """Reviews the pull request a second later, waits for the App, and returns its reply, if any."""
        self.world.github.clock.advance(1)
        review = self.issue.review(state, body, by, **options)
        await self.world.settle()
        return self.reply_to(review, "review")

    async def label(self, name, by="mia"):
        self.world.github.clock.advance(1)
        self.issue.add_label(name, by=by)
        await self.world.settle()

    def reply_to(self, comment, kind="comment"):
        """The App's reply, or the card that was edited in its place."""
        replies = self._from_the_app(f"reply:{kind}:{comment.id} ")
        replies += [card for card in self.cards if card.body.endswith(f"<!-- nax:reply {kind}:{comment.id} -->")]
        assert len(replies) <= 1
        return _visible(replies[0]) if replies else None

    def _from_the_app(self, name):
        mine = (comment for comment in self.issue.comments if comment.user.login == self.world.app.bot.login)
        return [comment for comment in mine if comment.body.startswith(f"<!-- nax {name}")]

    @property
    def cards(self):
        return self._from_the_app("card:")

    @property
    def card(self):
        return _visible(self.cards[-1])

    @property
    def headline(self):
        return self.card.partition("\n")[0].removeprefix("### ")

    @property
    def replies(self):
        return [_visible(comment) for comment in self._from_the_app("reply:")]

    @property
    def answers(self):
        """The replies, and the cards that stand in for one."""
        return self.replies + [_visible(card) for card in self.cards if "<!-- nax:reply " in card.body]

    @property
    def notices(self):
        """Their texts, without the link to the run's page that follows each."""
        return [_visible(comment).partition("\n\n<sub>[Run page](")[0] for comment in self._from_the_app("notice:")]

    async def run(self) -> Run | None:
        saved = await self.world.db.read(runs.latest_in, thread_key(self.repo.id, self.issue.number))
        return saved and saved.run

    async def status(self):
        return (await self.run()).status

    def record(self, ref=STATE_BRANCH):
        """The files on the state branch of this issue's runs, by path in the run's folder."""
        files = self.repo.files(ref) if ref != STATE_BRANCH or self.repo.head(ref) else {}
        folders = [
            path.removesuffix("run.json")
            for path, content in files.items()
            if path.endswith("/run.json") and json.loads(content)["origin"]["issue"] == self.issue.number
        ]
        return {
            path.removeprefix(folder): files[path]
            for folder in folders
            for path in sorted(files)
            if path.startswith(folder)
        }

    def artifacts(self, ref=STATE_BRANCH):
        return [json.loads(content) for path, content in self.record(ref).items() if path.endswith("/human.json")]


def _visible(comment):
    return comment.body.partition("\n")[2]
