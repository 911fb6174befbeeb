"""A late step of a run does no more work than an early one."""

import json
from collections import Counter

from nax_app.core.state.visits import Visit
from nax_app.text import cards


def rounds(count):
    pair = "  - {{id: gate{0}, type: human}}\n  - {{id: ship{0}, type: workflow, workflow: deploy.yml}}\n"
    return "steps:\n" + "".join(map(pair.format, range(count)))


async def test_earlier_steps_are_not_rendered_or_copied_again(world, monkeypatch):
    work = Counter()
    card, copy = cards.card, Visit.__deepcopy__
    monkeypatch.setattr(cards, "card", lambda *given: work.update(["cards"]) or card(*given))
    monkeypatch.setattr(Visit, "__deepcopy__", lambda *given: work.update(["copies"]) or copy(*given))
    issue = await world.waiting(rounds(12))
    costs = []
    for number in range(12):
        if number == 9:
            await world.restart()
        work.clear()
        await issue.say("/nax approve")
        await world.wait(3)
        await world.finish()
        await world.wait(3)
        costs.append(work.copy())

    # An update of the issue can fall between two saves, so the counts vary a little.
    assert 0 < costs[9]["cards"] <= costs[1]["cards"] + 3
    assert 0 < costs[9]["copies"] <= costs[1]["copies"] + 6
    assert await issue.status() == "completed"
    for shown, actions_run in zip(issue.cards, world.dispatches, strict=True):
        assert "[Record]" in shown.body
        assert f"/actions/runs/{actions_run.id})" in shown.body


async def test_a_card_links_to_the_last_attempt_however_late_that_is(world):
    issue = await world.waiting(rounds(2))
    await issue.say("/nax approve")
    await world.finish("failure")
    await world.wait(60)
    await issue.say("/nax retry")
    await world.finish()
    await world.wait(3)
    assert len(world.dispatches) == 2
    assert f"/actions/runs/{world.dispatches[1].id})" in issue.cards[0].body


async def test_a_decision_keeps_the_bytes_that_earlier_releases_wrote(world):
    issue = await world.waiting(
        """
        steps:
          - {id: note, type: human}
          - {id: form, type: human, approval: {mode: input, fields: [{key: rate, type: number}]}}
        """
    )
    await issue.say('/nax approve "é" \\ 🚀 </a>\tb\nc')
    await issue.say("/nax submit rate=0.0000001")
    files = [content for path, content in issue.record().items() if path.endswith("human.json")]
    assert len(files) == 2
    for content in files:
        text = content if isinstance(content, str) else content.decode()
        assert text == json.dumps(json.loads(text), indent=2, ensure_ascii=False) + "\n"
