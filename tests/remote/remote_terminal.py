"""A person's terminal, in which the real `nax-app` talks to the real server."""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import dataclass


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Terminal:
    def __init__(self, world, home):
        self.world, self.home = world, home
        self.env = {"HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config"), "COLUMNS": "100"}

    @property
    def saved(self):
        (path,) = (path for path in self.home.rglob("*") if path.is_file())
        return path

    async def run(self, *arguments, by=None, **env):
        """`by` stands in for a sign-in, as in a script."""
        if by:
            env = {"NAX_SERVER": self.world.url, "NAX_TOKEN": self.world.github.user_token(by)} | env
        return await self._ended(await self._start(arguments, env))

    async def login(self, decide, *arguments):
        """Calls `decide` with the code, once the command has shown it."""
        process = await self._start(("login", *arguments), {})
        shown = ""
        while line := (await process.stdout.readline()).decode():
            shown += line
            if code := re.fullmatch(r"\s+(\w{4}-\w{4})\s", line):
                decide(code[1])
                break
        return await self._ended(process, shown)

    async def sign_in(self, login):
        approve = self.world.github.approve_device
        return await self.login(lambda code: approve(login, code), "--server", f"{self.world.url}/")

    async def _start(self, arguments, env):
        return await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "nax_app", *arguments),
            env=os.environ | self.env | env,
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
        )

    async def _ended(self, process, shown=""):
        try:
            out, err = await asyncio.wait_for(process.communicate(), 60)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        await self.world.settle()
        ran = Ran(process.returncode, shown + out.decode(), err.decode())
        print(ran.out, ran.err, sep="")  # a failing story then shows the whole sitting
        assert "Traceback" not in ran.err
        return ran


async def ids(issue):
    """Those of the issue's run, and of the step that waits."""
    run = await issue.run()
    return run.id, run.id_of(run.open_ask)
