"""An Actions run with gates in its jobs, played as a runner would play it."""

from typing import NamedTuple

from world import Thread


class Answer(NamedTuple):
    status: int
    body: dict


class Pipeline:
    """`jobs` maps each job to those that it needs, and `gates` maps a job to what its gate sends.

    A job's work is to set the output `version` and upload an artifact under its own name. Both say which attempt made
    them. Under `fail: false`, the later steps and the dependent jobs test `approved`, as the manual tells them to.
    """

    def __init__(self, world, jobs, gates=None, event=None, pull=None, actor="mia", workflow="ci.yml", ref="main"):
        self.world, self.gates = world, gates or {}
        pull = pull.issue if isinstance(pull, Thread) else pull
        event = event or ("pull_request" if pull else "push")
        self.run = world.repo.run_workflow(workflow, by=actor, event=event, ref=ref, pull=pull)
        for name, needs in jobs.items():
            self.run.add_job(name, needs)
        self.did = []  # the jobs that did their work, in order
        self.got = {}  # by job, the output and the artifact that it last read from each job that it needs
        self.answers = {}  # by job, what its gate was last told
        self.failing = set()  # the jobs that fail after their gate, and so are not in `did`
        self.claims = {}  # overrides for the jobs' tokens
        self._urls = {}

    async def play(self, only=None):
        """Runs the queued jobs, and goes on for as long as the App re-runs any."""
        await self.world.settle()
        while job := next((job for job in self.run.jobs if job.is_ready and (only is None or job.name in only)), None):
            self.world.github.clock.advance(1)
            conclusion = await self._play(job)
            self.world.github.clock.advance(1)
            job.finish(conclusion)
            await self.world.settle()
        return self

    async def _play(self, job):
        needed = [self.run.job(name) for name in job.needs]
        if not all(each.outputs for each in needed):
            return "skipped"
        job.start()
        if job.name in self.gates:
            status, body = await self.ask(job.name)
            while status < 300 and body.get("askAgainIn") and not body.get("passed"):
                await self.world.wait(body["askAgainIn"])
                if (self.world.github.clock.now() - job.started_at).total_seconds() > 60:
                    break
                status, body = await self.ask(job.name)
            if status >= 300:
                return "failure"
            if not body.get("passed"):
                return "failure" if self.gates[job.name].get("fail", True) else "success"
        if job.name in self.failing:
            return "failure"
        self.got[job.name] = {
            each.name: (each.outputs["version"], self.run.artifacts.get(each.name)) for each in needed
        }
        job.outputs["version"] = version = f"{job.name}-{job.attempt}"
        self.run.artifacts[job.name] = version.encode()
        self.did.append(job.name)
        return "success"

    async def ask(self, name):
        """Starts the job and makes its gate's call, once. The job stays in progress until the caller finishes it."""
        job = self.run.job(name)
        job.start()
        headers = {"Authorization": f"Bearer {job.oidc_token(self.world.url, **self.claims)}"}
        sent = {"runner_name": job.runner_name, **self.gates[name]}
        async with self.world.http.post("/api/v1/gates", json=sent, headers=headers) as response:
            answer = self.answers[name] = Answer(response.status, await response.json())
        if answer.status < 300:
            self._urls[name] = answer.body["url"]
        return answer

    def rerun(self, name=None, by="mia"):
        """A person re-runs one job, or with no name the whole run."""
        self.world.github.clock.advance(1)
        self.run.rerun(by, job=name and self.run.job(name))

    def thread(self, name):
        """The issue or pull request to which the job's gate last pointed."""
        number = int(self._urls[name].partition("#")[0].rpartition("/")[2])
        return Thread(self.world, self.world.repo, self.world.repo.issues[number])
