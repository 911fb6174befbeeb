"""Runs a step's agents side by side: the prompt on standard input, the result on standard output."""

from __future__ import annotations

import asyncio
import os
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from nax_app.runner import ask_file, output_file, working_trees
from nax_app.runner.masking import masked
from nax_app.runner.plain_text import one_line, shortened
from nax_app.runner.protocol import RESULT_BYTES, Turn, TurnOutcome, Work
from nax_app.runner.workspace import GitError

Log = Callable[[str], None]

# With these an agent could speak as the job, push as the job, or set the job's outputs and environment.
_WITHHELD = (
    *("ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "NAX_GITHUB_TOKEN"),
    *("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"),
)
_LOOK_EVERY_SECONDS = 0.5
_HEARTBEAT_SECONDS = 60
_LONGEST_LOG_LINE = 2000


class _Failed(Exception):
    pass


async def run_agents(work: Work, folder: Path, log: Log, left_out: Sequence[str] = ()) -> list[TurnOutcome]:
    """Changes to the paths in `left_out` are not the agents' work, and stay out of their patches."""
    try:
        with working_trees.for_agents(work, folder, left_out) as trees:
            if trees is None:
                return await _run_turns(work, [folder] * len(work["turns"]), log)
            outcomes = await _run_turns(work, [tree.folder for tree in trees], log)
            return [
                outcome if work["publishTo"] and outcome["status"] == "succeeded" else trees[at].with_changes(outcome)
                for at, outcome in enumerate(outcomes)
            ]
    except (GitError, OSError) as error:
        return [TurnOutcome(agent=turn["agent"], status="failed", error=str(error)) for turn in work["turns"]]


async def _run_turns(work: Work, folders: list[Path], log: Log) -> list[TurnOutcome]:
    turns = [asyncio.create_task(_run_turn(work, turn, folders[at], log)) for at, turn in enumerate(work["turns"])]
    # With `return_exceptions`, a cancellation waits until every agent has been killed.
    await asyncio.gather(*turns, return_exceptions=True)
    return [masked(turn.result()) for turn in turns]


async def _run_turn(work: Work, turn: Turn, folder: Path, log: Log) -> TurnOutcome:
    # Files, not pipes: a child that the agent leaves behind cannot then keep the step from ending.
    with tempfile.TemporaryDirectory(prefix="nax-") as scratch:
        process = _AgentProcess(work, turn, Path(scratch), log)
        process.say("started")
        try:
            await process.run(folder)
            outcome = process.outcome()
        except (_Failed, ask_file.InvalidAskFile, output_file.InvalidOutputFile, OSError) as failure:
            outcome = TurnOutcome(agent=turn["agent"], status="failed", error=str(failure), result=process.printed())
        cause = outcome.get("error", "").partition("\n")[0]
        process.say(f"{outcome['status']} after {process.seconds:.0f} s. {cause}".strip())
    return outcome


class _AgentProcess:
    def __init__(self, work: Work, turn: Turn, scratch: Path, log: Log) -> None:
        self._work, self._turn, self._log = work, turn, log
        self._prompt, self._result = scratch / "prompt.md", scratch / "result.md"
        self._errors, self._ask = scratch / "errors.log", scratch / "ask.json"
        self._outputs = scratch / "outputs.json"
        self._started = self._last_said = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def say(self, line: str) -> None:
        """Actions takes a line that starts with `::`, or holds `##[`, as a command. This one can be neither."""
        self._last_said = time.monotonic()
        self._log(f"[{self._turn['agent']}] {one_line(line).replace('##[', '## [')}")

    async def run(self, folder: Path) -> None:
        files = f"NAX_OUTPUT_FILE is {self._outputs}\nNAX_ASK_FILE is {self._ask}"
        self._prompt.write_text(f"{self._turn['prompt']}\n{files}\n", "utf-8")
        with self._prompt.open("rb") as prompt, self._result.open("wb") as result, self._errors.open("wb") as errors:
            process = await asyncio.create_subprocess_shell(
                self._turn["command"],
                stdin=prompt,
                stdout=result,
                stderr=errors,
                cwd=folder,
                env=self._environment(),
                start_new_session=True,
            )
        try:
            with self._errors.open(encoding="utf-8", errors="replace") as progress:
                await self._watch(process, progress)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if code := process.returncode:
            how = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise _Failed(f"It {how}." + (" Its command was not found: install it first." if code == 127 else ""))

    def printed(self) -> str:
        """Return the standard output of an agent that failed, which often says why."""
        try:
            with self._result.open("rb") as result:
                start = result.read(RESULT_BYTES + 1)
        except OSError:
            return ""
        if len(start) > RESULT_BYTES:  # whole lines only, since half of a secret would not be masked
            start = start[: RESULT_BYTES // 50].rpartition(b"\n")[0] + b"\n[The rest is left out.]"
        return start.decode("utf-8-sig", errors="replace")

    def outcome(self) -> TurnOutcome:
        agent = self._turn["agent"]
        if not os.path.lexists(self._ask):
            result = self._result.read_bytes().decode("utf-8-sig", errors="replace")
            return TurnOutcome(agent=agent, status="succeeded", result=result, outputs=output_file.read(self._outputs))
        return TurnOutcome(agent=agent, status="needs_human", ask=ask_file.read(self._ask))

    async def _watch(self, process: asyncio.subprocess.Process, progress: TextIO) -> None:
        time_limit = self._work["timeLimitSeconds"]
        while process.returncode is None:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(process.wait(), _LOOK_EVERY_SECONDS)
            self._relay(progress)
            if self._result.stat().st_size > RESULT_BYTES:
                raise _Failed(f"Its result is over the limit of {RESULT_BYTES >> 20} MB.")
            if process.returncode is None and self.seconds > time_limit:
                raise _Failed(f"It ran past the step's `timeout` of {time_limit:g} seconds.")
            if time.monotonic() - self._last_said > _HEARTBEAT_SECONDS:
                self.say(f"still working after {self.seconds / 60:.0f} min")

    def _relay(self, progress: TextIO) -> None:
        for line in progress.readlines(RESULT_BYTES):
            self.say(shortened(line.rstrip(), _LONGEST_LOG_LINE))

    def _environment(self) -> dict[str, str]:
        work, turn = self._work, self._turn
        return {name: value for name, value in os.environ.items() if name not in _WITHHELD} | {
            "NAX_RUN_ID": work["runId"],
            "NAX_STEP_ID": work["stepId"],
            "NAX_ISSUE": str(work["issue"] or ""),
            "NAX_SHA": work["sha"],
            "NAX_ASK_FILE": str(self._ask),
            "NAX_OUTPUT_FILE": str(self._outputs),
            "NAX_AGENT": turn["agent"],
            "NAX_MODEL": turn["model"] or "",
            "NAX_EFFORT": turn["effort"] or "",
            "NAX_SESSION": turn["session"] or "",
        }
