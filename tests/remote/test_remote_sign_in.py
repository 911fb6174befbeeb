"""`nax-app login` and `logout`, and what the other commands say without a sign-in."""

import asyncio
import json
import stat
from types import SimpleNamespace

import pytest

from nax_app.cli.errors import CliError
from nax_app.cli.remote import login
from nax_app.text.api_models import LoginInfo


async def test_a_sign_in_saves_only_a_session_key_and_lasts_until_logout(world, terminal):
    await world.waiting()

    signed_in = await terminal.sign_in("noor")
    assert (signed_in.status, "Signed in as noor" in signed_in.out) == (0, True)
    assert f"{world.github.url}/login/device" in signed_in.out
    saved = json.loads(terminal.saved.read_text())
    key = saved["sessions"][world.url]
    assert saved == {"server": world.url, "sessions": {world.url: key}}
    assert (key[:4], stat.S_IMODE(terminal.saved.stat().st_mode)) == ("nax_", 0o600)

    await world.wait(9 * 3600)  # GitHub's token has expired, and the server renews it
    assert "Ship it?" in (await terminal.run("inbox")).out
    assert "Nothing is waiting on you" in (await terminal.run("inbox", by="rita")).out

    assert (await terminal.run("logout")).status == 0
    assert key not in terminal.saved.read_text()
    with_the_old_key = await terminal.run("inbox", NAX_TOKEN=key)
    assert (with_the_old_key.status, "does not accept NAX_TOKEN" in with_the_old_key.err) == (5, True)


async def test_a_key_is_for_one_server_and_can_be_dropped_while_that_is_down(world, terminal):
    await terminal.sign_in("noor")
    other = f"{world.url}/other"
    elsewhere = await terminal.run("inbox", "--server", other)
    assert (elsewhere.status, f"nax-app login --server {other}" in elsewhere.err) == (5, True)

    await world.crash()
    down = await terminal.run("inbox", "--json")
    assert (down.status, down.json["error"]["code"]) == (9, "UNREACHABLE")
    assert (await terminal.run("logout")).status == 9
    assert json.loads(terminal.saved.read_text())["sessions"] == {}


async def test_a_sign_in_that_fails_says_why_and_saves_nothing(world, terminal):
    denied = await terminal.login(world.github.deny_device, "--server", world.url)
    assert (denied.status, "cancelled on GitHub" in denied.err) == (5, True)
    expired = await terminal.login(lambda _: world.github.clock.advance(16 * 60), "--server", world.url)
    assert (expired.status, "has expired" in expired.err) == (5, True)
    world.app.device_flow = False
    off = await terminal.run("login", NAX_SERVER=world.url)
    assert (off.status, "Enable Device Flow" in off.err) == (5, True)
    mistaken = await terminal.run("login", "--server", f"{world.url}/elsewhere")
    assert (mistaken.status, "does not answer as nax-app" in mistaken.err) == (9, True)
    assert not terminal.home.exists()


@pytest.fixture
def poll(world, monkeypatch):
    """Runs the device flow without real waiting. `pass_time` is called in place of each sleep."""

    async def poll(pass_time):
        slept = []

        def sleep(seconds):
            slept.append(seconds)
            pass_time(slept)

        monkeypatch.setattr(login, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: sum(slept)))
        app = LoginInfo(client_id=world.app.client_id, github_url=world.github.url)
        await asyncio.to_thread(lambda: login.wait_for_token(app, login.request_code(app)))
        return slept

    return poll


async def test_polling_keeps_the_interval_slows_down_when_told_and_outlasts_a_lost_answer(world, poll):
    def pass_time(slept):
        if len(slept) != 2:  # to GitHub, the second poll comes too soon
            world.github.clock.advance(slept[-1])
        if len(slept) == 3:
            world.github.fail("POST", "/login/oauth/access_token")
        if len(slept) == 4:
            world.github.approve_device("noor")

    world.github.device_interval = 3
    assert await poll(pass_time) == [3, 3, 8, 8]


async def test_polling_ends_with_the_codes_life_even_if_github_does_not_say_so(world, poll):
    world.github.device_interval = 400
    with pytest.raises(CliError, match="has expired"):
        await poll(lambda _: None)
