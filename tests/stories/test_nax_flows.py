"""A flow in nax's own format, which has no `publish`, keeps what its agents edit."""

from jobs import add_agent_flow, work

TIDY = """
id: deploy
title: Tidy the docs
defaults: {transport: auto, notify: false, agents: [claude, codex]}
steps:
  - {id: survey, prompt: task.md, action: issue, submit: new-run, waitFor: agent-results}
  - {id: read, action: human-review, input: [{step: survey, results: all}]}
  - id: edit
    prompt: task.md
    action: comment
    submit: follow-up
    input: [{step: survey, results: all}]
    waitFor: agent-results
"""
AGENT = 'if [ $NAX_STEP_ID = edit ]; then echo "Written by $NAX_AGENT" >> GUIDE.md; fi; echo "$NAX_AGENT is done."'


async def test_a_nax_flow_whose_agents_edit_files_ends_with_their_patches_in_the_record(world):
    world.repo.push({"GUIDE.md": "# Guide\n"})
    add_agent_flow(world, TIDY, {"claude": AGENT, "codex": AGENT})
    issue = await world.waiting()
    await work(world)
    await issue.say("/nax approve")
    await work(world)

    patches = {path: content.decode() for path, content in issue.record().items() if path.endswith(".patch")}
    assert {path: patch.partition("--- a/GUIDE.md\n")[2] for path, patch in patches.items()} == {
        f"steps/03-edit/{agent}.changes.patch": f"+++ b/GUIDE.md\n@@ -1 +1,2 @@\n # Guide\n+Written by {agent}\n"
        for agent in ("claude", "codex")
    }
    assert (await issue.status(), world.repo.open_pulls) == ("completed", [])
    assert all(f"/{path})" in issue.notices[-1] for path in patches)


async def test_a_patch_that_was_published_is_not_said_to_be_left(world):
    flow = "steps: [{id: edit, prompt: task.md, agents: [codex]}, {id: push, patch: edit, publish: pull-request}]"
    add_agent_flow(world, flow, {"codex": AGENT})
    issue = await world.waiting()
    await work(world)
    await work(world)

    assert issue.notices[-1].endswith("is complete.")
