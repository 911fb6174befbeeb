"""Fills the demo's inbox from a second repository, where steps of every kind are already waiting."""

from nax_app.cli.demo import shop
from nax_app.cli.demo.setup import DemoEnvironment

SPAN_SECONDS = 5 * 3600

_FLOWS = {
    "release": """\
title: Release
steps:
  - id: checks
    title: Release checks
    type: human
    approval:
      mode: checklist
      required: [The changelog is up to date, The migration ran on staging, Support has been told]
      timeout: 2h
""",
    "rollout": """\
title: Rollout
steps:
  - id: plan
    title: Plan the rollout
    type: human
    approval:
      mode: input
      fields:
        - {key: version, label: Version, required: true}
        - {key: percent, label: Percent of traffic, type: number, default: "10"}
        - {key: regions, label: Regions, type: multiselect, options: [eu, us, asia], required: true}
        - {key: window, label: Window, type: select, options: [now, tonight, weekend]}
        - {key: announce, label: Announce it, type: boolean}
""",
    "production": """\
title: Production
steps:
  - id: approve
    title: Deploy to production?
    type: human
    instructions: Both old and new keys work for a day, so this can be rolled back.
    approval: {count: 2, timeout: 8h}
  - {id: ship, title: Deploy, type: workflow, workflow: deploy.yml}
""",
    "fix": """\
title: Fix a bug
steps:
  - {id: diagnose, title: Diagnosis, agents: [planner], prompt: task.md}
  - id: choose
    title: Apply the agent's fix?
    type: human
    input: [{step: diagnose, results: all}]
    approval:
      mode: choose
      options:
        - {value: apply, label: Apply the fix}
        - {value: stop, label: Leave it to a person}
  - {id: ship, title: Deploy, type: workflow, workflow: deploy.yml}
""",
}

# How many seconds of the span pass first, the issue's title, and its comments.
_ISSUES = [
    (0, "Release 4.2", [("noor", "/nax run release"), ("noor", "/nax check 1")]),
    (3 * 3600, "Turn on the new checkout", [("noor", "/nax run rollout")]),
    (5700, "Rotate the signing keys", [("mia", "/nax run production"), ("noor", "/nax approve Staging looks fine.")]),
    (1500, "Refunds are a cent short", [("noor", "/nax run fix")]),
]


async def fill(demo: DemoEnvironment) -> None:
    """Moves the clock on by `SPAN_SECONDS`."""
    files = {path: content for path, content in shop.FILES.items() if "/nax-flows/" not in path}
    files |= {f".github/nax-flows/{name}/flow.yml": flow for name, flow in _FLOWS.items()}
    repo = demo.add_repo("acme/payments", files | {".github/nax-flows/fix/task.md": "Find the cause.\n"})
    for seconds, title, comments in _ISSUES:
        demo.github.clock.advance(seconds)
        issue = repo.open_issue(title, by="noor")
        for login, text in comments:
            demo.github.clock.advance(1)
            issue.comment(text, by=login)
            await demo.settle()
    while job := demo.next_job():
        await demo.run_job(job)
        await demo.settle()
