"""Other steps of the job are the agent, between the real `claim` and `report`. Secrets are masked either way."""

import base64
import re
import tempfile
from pathlib import Path

from jobs import add_agent_flow, call, nax_app, python, result, work

PUBLISH = """
steps:
  - {id: implement, prompt: task.md, agents: [coder], publish: pull-request}
  - {id: review, type: human, input: [{step: implement}]}
"""
KEEP = "steps: [{id: edit, prompt: task.md, agents: [coder]}, {id: review, type: human, input: [{step: edit}]}]"
SECRET = "sk-test/0123456789+abcdef"


class Job:
    """The steps of one job, which share a workspace and a temporary folder."""

    def __init__(self, world):
        self.world, self.run = world, world.dispatches[-1]
        self.temp = Path(tempfile.mkdtemp(dir=world.folder))
        self.workspace = self.temp / "workspace"
        self.workspace.mkdir()
        (self.workspace / "left-by-setup.txt").write_text("x")

    async def step(self, command, *options, **env):
        outputs = self.temp / "outputs"
        outputs.write_text("")
        env |= self.run.job_env() | {"NAX_SERVER": self.world.url, "PYTHONPATH": str(Path(__file__).parents[2])}
        env |= {"RUNNER_TEMP": str(self.temp), "TMPDIR": str(self.temp), "GITHUB_OUTPUT": str(outputs)}
        arguments = (command, "--ticket", self.run.inputs["ticket"], *options)
        status, self.log = await nax_app(
            self.world, *arguments, env=env, folder=self.workspace, program=("-S", "-m", "nax_app.runner")
        )
        if command == "claim":
            self.outputs = dict(re.findall(r"^(\S+)<<\S+\n(.*)\n", outputs.read_text(), re.MULTILINE))
        await self.world.settle()
        return status

    def file(self, name):
        return Path(self.outputs[f"{name}-file"])


def published(world):
    [pull] = [issue for issue in world.repo.issues.values() if hasattr(issue, "head")]
    return world.repo.files(pull.head).keys(), lambda path: world.repo.read(path, pull.head).decode()


def everything_shown(issue):
    return "".join([*(content.decode() for content in issue.record().values()), issue.card, *issue.notices])


async def test_other_steps_ask_a_question_and_then_publish(world):
    add_agent_flow(world, PUBLISH, {"coder": "false"})
    issue = await world.waiting()
    first = Job(world)
    assert await first.step("claim") == 0
    assert (first.outputs["agent"], first.outputs["sha"]) == ("coder", world.repo.head("main"))
    assert first.outputs["ask-file"] in first.file("prompt").read_text()
    first.file("ask").write_text(f'{{"question": "Is {SECRET} the key?"}}')
    assert await first.step("report", API_KEY=SECRET) == 0
    assert "Is *** the key?" in issue.card.replace("\\", "")
    await issue.say("/nax answer Use sqlite")

    second = Job(world)
    await second.step("claim")
    assert "Use sqlite" in second.file("prompt").read_text()
    (second.workspace / "db.txt").write_text(f"sqlite {SECRET}")
    second.file("result").write_text("Chose sqlite.")
    assert await second.step("claim") == 0  # a second claim loses nothing
    assert await second.step("report", "--output=a=b") == 1
    assert "output-file" in second.log
    assert [await second.step("report", API_KEY=SECRET) for _ in range(2)] == [0, 0]

    paths, read = published(world)
    assert paths - world.repo.files("main").keys() == {"db.txt"}
    assert read("db.txt") == "sqlite ***"
    assert "Chose sqlite." in issue.card
    assert SECRET not in everything_shown(issue)


async def test_a_failed_step_fails_the_agent_and_a_retry_keeps_its_patch(world):
    add_agent_flow(world, KEEP, {"coder": "false"})
    issue = await world.waiting()
    job = Job(world)
    assert await job.step("report") == 1
    assert "`claim`" in job.log
    await job.step("claim")
    job.file("result").write_text("Out of credit.")
    assert await job.step("report", "--status=failure") == 1
    assert "`failure`" in issue.notices[-1]

    await issue.say("/nax retry")
    job = Job(world)
    await job.step("claim")
    (job.workspace / "new.txt").write_text(f"key = {SECRET}\n")
    assert await job.step("report", API_KEY=SECRET) == 0
    assert [text for name, text in issue.record().items() if name.endswith(".patch") and b"+key = ***\n" in text]


async def test_claim_publishes_the_approved_patch_and_starts_no_agent(world):
    add_agent_flow(world, KEEP[:-1] + ", {id: push, patch: edit, publish: pull-request}]", {"coder": "false"})
    issue = await world.waiting()
    job = Job(world)
    await job.step("claim")
    (job.workspace / "new.txt").write_text("approved\n")
    await job.step("report")
    await issue.say("/nax approve")

    job = Job(world)
    assert (await job.step("claim"), job.outputs) == (0, {})
    (job.workspace / "new.txt").write_text("written by a later step\n")
    assert (await job.step("claim"), await job.step("report")) == (0, 0)

    paths, read = published(world)
    assert (paths - world.repo.files("main").keys(), read("new.txt")) == ({"new.txt"}, "approved\n")
    assert await issue.status() == "completed"


async def test_a_used_ticket_gives_no_work_and_several_agents_are_refused(world):
    add_agent_flow(world, KEEP.replace("[coder]", "[coder, tester]"), {"coder": "false", "tester": "false"})
    issue = await world.waiting()
    job = Job(world)
    assert await job.step("claim") == 1
    assert "one agent" in issue.notices[-1]

    await issue.say("/nax retry")
    job = Job(world)
    await call(world, job.run, "claim")
    await call(world, job.run, "report", result("coder"))
    assert (await job.step("claim"), job.outputs, await job.step("report")) == (0, {}, 0)


async def test_secrets_are_masked_in_all_that_an_agent_writes(world):
    agent = python(
        "import base64; key = os.environ['API_KEY']; output(key=key)\n"
        "open('settings.txt', 'a').write(f'{key} db-password plain-setting')\n"
        "print(key, base64.b64encode(key.encode()).decode(), os.environ['DATABASE_URL'], os.environ['ODD'])\n"
        "sys.exit(int(os.environ['FAIL']))"
    )
    add_agent_flow(world, PUBLISH, {"coder": agent})
    world.repo.push({"settings.txt": "db-password\n"})
    env = {"API_KEY": SECRET, "DATABASE_URL": "postgres://app:in-a-url-1@db/app", "ODD": "listed-by-name"}
    env |= {"NAX_MASK": "other, odd", "DB_PASSWORD": "db-password", "MONKEY": "plain-setting"}
    issue = await world.waiting()
    await work(world, env=env | {"FAIL": "1"})
    await issue.say("/nax retry")
    ended = await work(world, env=env | {"FAIL": "0"})

    # A value that the repository holds already is no secret, and masking it would break the code.
    assert published(world)[1]("settings.txt") == "db-password\n*** db-password plain-setting"
    assert "Masked a secret in settings.txt" in ended.log
    shown = everything_shown(issue)
    assert "postgres://app:***@db/app ***" in shown
    for secret in (SECRET, base64.b64encode(SECRET.encode()).decode()[:20], "in-a-url-1", "listed-by-name"):
        assert secret not in shown
