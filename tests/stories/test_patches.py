"""Agents' edits are kept as patches, shown, and published after an approval."""

from jobs import add_agent_flow, call, python, work
from test_gate_surfaces import pages

APPROVED_FIRST = """
defaults: {agents: [coder]}
steps:
  - {id: implement, prompt: task.md}
  - {id: review, type: human, input: [{step: implement}], approval: {onRequestChanges: implement}}
  - {id: publish, patch: implement, publish: pull-request}
"""
AWKWARD = {
    "crlf.txt": b"a \r\nb\r\n",
    "latin.txt": b"caf\xe9\n",
    "image.bin": b"\0\1\xff",
    "na\u00efve name.txt": b"```\n@ada no newline",
    ".gitattributes": b"*.txt -diff\n",
}


def pull_requests(world):
    return [issue for issue in world.repo.issues.values() if hasattr(issue, "head")]


async def test_exactly_the_approved_patch_is_published(world):
    coder = python(
        f"for name, content in {AWKWARD!r}.items(): open(name, 'wb').write(content)\n"
        "open('round.txt', 'w').write('second' if 'Again' in prompt and '+first' in prompt else 'first')\n"
        "open('setup.log', 'a').write('more'); os.remove('old.txt'); print('Done.')"
    )
    world.repo.push({"old.txt": "old\n"})
    add_agent_flow(world, APPROVED_FIRST, {"coder": coder})
    before = world.repo.files(world.repo.head("main")).keys()
    issue = await world.waiting()
    await work(world, files={"setup.log": b"x"})
    assert "`diff\n" in issue.card
    assert "> +first" in issue.card
    assert b"setup.log" not in issue.record()["steps/01-implement/changes.patch"]

    await issue.say("/nax changes Again")
    await work(world)
    assert not pull_requests(world)
    await issue.say("/nax approve")
    await work(world, files={"left-by-setup.txt": b"x"})

    [pull] = pull_requests(world)
    expected = AWKWARD | {"round.txt": b"second", "setup.log": b"more"}
    assert world.repo.files(pull.head).keys() == before - {"old.txt"} | expected.keys()
    assert {name: world.repo.read(name, pull.head) for name in expected} == expected


async def test_several_agents_keep_separate_patches_even_if_one_fails(world):
    agent = 'cat deps/lib > same.txt; echo "by $NAX_AGENT" >> same.txt; echo Done; [ $NAX_AGENT = ann ]'
    world.repo.push({".gitignore": "deps/\n"})
    add_agent_flow(world, "steps: [{id: fix, prompt: task.md, agents: [ann, bob]}]", {"ann": agent, "bob": agent})
    issue = await world.waiting()
    await work(world)

    for name in ("ann", "bob"):
        assert issue.record()[f"steps/01-fix/{name}.changes.patch"].endswith(f"@@ -0,0 +1 @@\n+by {name}\n".encode())
    assert issue.labels == {"nax:failed"}


async def test_a_patch_that_is_too_large_fails_and_an_earlier_round_never_stands_in(world, tmp_path):
    (script := tmp_path / "agent.sh").write_text("yes | head -c 4000000 > big.txt")
    add_agent_flow(world, APPROVED_FIRST, {"coder": f"sh {script}; echo Done"})
    issue = await world.waiting()
    assert (await work(world)).status == 1
    assert "over the limit of 5 MB" in issue.notices[-1]

    for command, text in (("/nax retry", "echo x > small.txt"), ("/nax changes Leave it", "true")):
        script.write_text(text)
        await issue.say(command)
        await work(world)
    assert "small.txt" not in issue.card
    await issue.say("/nax approve")

    assert (issue.labels, len(world.dispatches)) == ({"nax:failed"}, 3)
    assert "has left no patch" in issue.notices[-1]


async def test_a_patch_that_no_longer_applies_names_its_files(world):
    flow = APPROVED_FIRST.replace("steps:", "steps:\n  - {id: begin, prompt: task.md, publish: pull-request}")
    add_agent_flow(world, flow, {"coder": "echo $NAX_STEP_ID | tee shared.txt"})
    issue = await world.waiting()
    await work(world)
    await work(world)
    [pull] = pull_requests(world)
    by_hand = pull.push({"shared.txt": "mine\n"})
    await world.settle()
    await issue.say("/nax approve")
    await work(world)
    assert "no longer applies" in issue.notices[-1]
    assert "shared.txt" in issue.notices[-1]

    # An action from before patches finds no turns to run, and reports that it pushed nothing.
    await issue.say("/nax retry")
    await call(world, world.dispatches[-1], "claim")
    await call(world, world.dispatches[-1], "report", {"turns": [], "pushed": None})
    assert "Update the action" in issue.notices[-1]
    assert pull.head == by_hand


async def test_changes_that_cannot_be_pushed_are_kept(world):
    flow = """
        defaults: {agents: [coder]}
        steps:
          - {id: first, prompt: task.md, publish: pull-request}
          - {id: second, prompt: task.md, publish: pull-request}
    """
    add_agent_flow(world, flow, {"coder": "echo $NAX_STEP_ID | tee step.txt"})
    issue = await world.waiting()
    await work(world)
    pull_requests(world)[0].push({"by-hand.txt": "x"})
    await work(world)

    assert issue.record()["steps/02-second/changes.patch"].endswith(b"-first\n+second\n")


async def test_a_secret_that_an_earlier_step_wrote_to_a_file_is_still_masked_in_a_patch(world):
    secret = "sk-test-0123456789"
    agent = "cp .env copied.txt; echo Done"
    flow = """
        steps:
          - {id: one, prompt: task.md, agents: [ann]}
          - {id: two, prompt: task.md, agents: [ann, bob]}
    """
    add_agent_flow(world, flow, {"ann": agent, "bob": agent})
    issue = await world.waiting()
    for _ in range(2):
        await work(world, files={".env": f"KEY={secret}\n".encode()}, env={"API_KEY": secret})

    kept = [content.splitlines()[-1] for path, content in issue.record().items() if path.endswith(".patch")]
    assert kept == [b"+KEY=***"] * 3


async def test_a_silent_agent_passes_under_an_action_that_sends_no_patch(world):
    add_agent_flow(world, APPROVED_FIRST, {"coder": "true"})
    issue = await world.waiting()
    await call(world, world.dispatches[-1], "claim")
    silent = {"agent": "coder", "status": "succeeded", "result": ""}
    await call(world, world.dispatches[-1], "report", {"turns": [silent], "pushed": None})
    assert await issue.status() != "failed"

    await issue.say("/nax approve")
    assert "update the action" in issue.notices[-1]


async def test_a_silent_agent_that_adds_nothing_to_its_pull_request_fails(world):
    flow = """
        defaults: {agents: [coder]}
        steps:
          - {id: first, prompt: task.md, publish: pull-request}
          - {id: second, prompt: task.md, publish: pull-request}
    """
    add_agent_flow(world, flow, {"coder": "echo same > step.txt"})
    issue = await world.waiting()
    await work(world)
    await work(world)

    assert "printed nothing and changed no file" in issue.notices[-1]


async def test_the_run_page_shows_a_patch_as_a_diff_after_a_restore(world):
    world.repo.push({"page.html": "<i>old\n"})
    add_agent_flow(world, APPROVED_FIRST, {"coder": "echo '<b>new' > page.html"})
    issue = await world.waiting()
    await work(world)
    await world.lose_database()
    await world.restart()
    await issue.say("/nax status")

    [page] = await pages(world, "noor", f"/runs/{(await issue.run()).id}")

    assert "Patch changes.patch" in page
    assert '<span class="removed">-&lt;i&gt;old\n</span><span class="added">+&lt;b&gt;new\n</span>' in page
