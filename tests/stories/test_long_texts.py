"""However long or dense a text is, a page, a card and the API do a bounded amount of work for it."""

import html
import json
import re

import pytest
from jobs import ECHO, add_agent_flow, call, result
from rest import Caller

from nax_app.cli.console import show_markdown
from nax_app.text import views
from nax_app.text.markdown import quote
from nax_app.web.prose import Formatter

TABLES = (("|a" * 250 + "|\n" + "|-" * 250 + "|\n" + "a\n" * 250 + "\n") * 130)[:30000]
COSTLY = {
    "tables": TABLES,
    "one table": TABLES[:1500],
    "brackets": "[" * 200_000,
    "addresses": "[a](" * 30 + "a" * 50_000,
}


async def after_rounds(world, texts):
    """A run that waits at a gate after a job for each text. Return the run's id, and a function that gets a page."""
    steps = [{"id": f"s{n}", "prompt": "task.md", "agents": ["a"]} for n in range(len(texts))]
    gate = {"id": "gate", "type": "human", "input": [{"step": steps[-1]["id"]}]}
    add_agent_flow(world, json.dumps({"steps": [*steps, gate]}), {"a": ECHO})
    thread = await world.waiting()
    for text in texts:
        job = world.dispatches[-1]
        await call(world, job, "claim")
        assert (await call(world, job, "report", result("a", text)))[0] == 200
        job.finish("success")
        await world.settle()
    caller = Caller(world, "mia")
    async with world.http.post(
        "/api/v1/sessions", json={}, headers={"Authorization": f"Bearer {caller.token}"}
    ) as made:
        [key] = re.findall(r"nax_[\w-]+", await made.text())

    async def get(path, status=200):
        async with world.http.get(path, headers={"Cookie": f"nax_session={key}"}) as response:
            assert response.status == status
            return await response.text()

    return (await thread.run()).id, get


def link(page, words):
    return html.unescape(re.findall(f'href="([^"]+)">{words}', page)[-1])


@pytest.mark.parametrize("name", COSTLY)
def test_costly_markdown_is_shown_whole_as_plain_text(name, capsys):
    text = COSTLY[name]
    assert Formatter().markdown(f"{text}<b>") == f'<pre class="unformatted"><code>{text}&lt;b&gt;</code></pre>'
    show_markdown(text)
    assert capsys.readouterr().out.strip() == text.strip()


def test_a_page_has_one_budget_and_spends_it_on_the_newest_text_first():
    texts = [f"# Round {n}\n\n" + "- Change **this** part of the plan.\n" * 300 for n in range(5)]
    formatter = Formatter(reversed(texts))
    assert ["<h4>" in formatter.markdown(text) for text in texts] == [False, False, False, True, True]


@pytest.mark.parametrize("line", ["@a\n", "```\n@a\n"])
def test_a_card_puts_very_many_lines_in_one_code_block(line):
    opening, *inside, closing = quote(line * 30_000, 60_000).split("\n")
    assert opening == closing
    assert opening.startswith("> ```")
    assert "> @a" in inside
    assert opening not in inside


async def test_earlier_rounds_and_whole_texts_are_loaded_on_demand(world):
    texts = [f"Round {n}." + (" Words." * 50_000 if n > 9 else "") for n in range(14)]
    run_id, get = await after_rounds(world, texts)

    page = await get(f"/runs/{run_id}")
    assert len(page) < 250_000
    assert re.findall(r"Round (\d+)\.", page) == ["3", "4", "5", "6", "7", "8", "9", "13"]
    assert "Round 0." in await get(link(page, "Show earlier steps"))
    assert "Round 13." in await get(link(page, "Show result of"))
    assert await get(link(page, "Read all of it as plain text")) == texts[-1]
    await get(f"/runs/{run_id}/texts/unknown", 404)
    await get(f"/runs/{run_id}?until=unknown", 404)
    async with world.http.get(link(page, "Read all of it as plain text")) as signed_out:
        assert "Words." not in await signed_out.text()

    run = (await Caller(world, "mia")("GET", f"/runs/{run_id}")).data
    given = [visit["job"]["results"][0]["text"] for visit in run["timeline"][:-1]]
    assert given[:10] == texts[:10]
    assert all(190_000 < len(text) <= 200_000 for text in given[10:])


async def test_the_api_gives_earlier_texts_whole_until_they_are_too_much_together(world, monkeypatch):
    texts = [f"Round {n}." + " Words." * 20_000 for n in range(3)]
    run_id, _ = await after_rounds(world, texts)

    async def results():
        run = (await Caller(world, "mia")("GET", f"/runs/{run_id}")).data
        return [visit["job"]["results"][0] for visit in run["timeline"][:-1]]

    assert [one["text"] for one in await results()] == texts
    monkeypatch.setattr(views, "_ROOM_IN_THE_API", 40_000)
    assert all(one["truncated"] and 9000 < len(one["text"]) <= 10_000 for one in await results())
