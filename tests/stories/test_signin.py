"""Signing in with GitHub, staying signed in and signing out."""

import asyncio
import hmac
import html
import re

import pytest
from rest import Caller
from yarl import URL

HOURS = 3600


class Browser:
    """Keeps cookies by hand, as a jar would not send secure ones to the test's plain address."""

    def __init__(self, world):
        self.world, self.cookies = world, {}

    async def __call__(self, method, path, **options):
        headers = {"Cookie": "; ".join(f"{name}={value}" for name, value in self.cookies.items())}
        async with self.world.http.request(method, path, headers=headers, allow_redirects=False, **options) as response:
            await response.read()
        self.cookies |= {name: cookie.value for name, cookie in response.cookies.items()}
        self.cookies = {name: value for name, value in self.cookies.items() if value}
        return response

    async def authorize(self, query=""):
        """Goes to GitHub, and returns the path to which it sends the person back."""
        begun = await self("GET", URL(f"/auth/login?{query}", encoded=True))
        async with self.world.http.get(f"{begun.headers['Location']}&login=mia", allow_redirects=False) as back:
            return URL(back.headers["Location"]).relative()

    async def sign_in(self, query=""):
        return await self("GET", await self.authorize(query))

    @property
    def key(self):
        return self.cookies.get("nax_session")

    async def is_signed_in(self, key=None):
        return (await Caller(self.world, token=key or self.key)("GET", "/human-steps")).status == 200


@pytest.fixture
def browser(world):
    return Browser(world)


def user_tokens(world):
    return list(world.github.oauth.renewable.values())


async def test_only_the_browser_that_began_can_finish_and_only_once(world, browser):
    back, other = await browser.authorize(), Browser(world)
    began = dict(browser.cookies)

    refused = [await other("GET", back), await other("GET", back.update_query(state=""))]
    await other.authorize()
    refused += [await other("GET", back), await browser("GET", back.update_query(state="é"))]
    refused += [await browser("GET", back.without_query_params("code").update_query(error="access_denied"))]
    assert ([each.status for each in refused], other.key, browser.key) == ([400] * 5, None, None)

    assert (await browser("GET", back)).headers["Location"] == "/approvals"
    assert await browser.is_signed_in()
    other.cookies = began
    assert ((await other("GET", back)).status, other.key) == (400, None)


async def test_next_cannot_leave_the_site(browser):
    assert (await browser.sign_in("next=/runs/a.b%3Fx=%2520")).headers["Location"] == "/runs/a.b?x=%20"
    for then in (
        "https://a.invalid",
        "//a.invalid",
        "/%5Ca.invalid",
        "/%09/a.invalid",
        "/%0D%0AX:1",
        "/%00",
        "runs",
        "",
    ):
        assert (await browser.sign_in(f"next={then}")).headers["Location"] == "/approvals", then


async def test_long_links_and_abandoned_sign_ins_do_not_outgrow_the_cookies(browser):
    then = "/" + ":" * 1900
    for _ in range(100):
        await browser("GET", "/auth/login", params={"next": then})

    assert len(repr(browser.cookies)) < 2000
    assert (await browser.sign_in(f"next={then}")).headers["Location"] == then


async def test_two_tabs_each_return_to_their_page_and_share_one_session(world, browser):
    first, second = await asyncio.gather(browser.authorize("next=/runs/a"), browser.authorize("next=/runs/b"))

    assert (await browser("GET", first)).headers["Location"] == "/runs/a"
    key = browser.key
    assert (await browser("GET", second)).headers["Location"] == "/runs/b"
    assert (await browser("GET", first)).headers["Location"] == "/runs/a"  # as after Back
    assert (browser.cookies, await browser.is_signed_in(), len(user_tokens(world))) == ({"nax_session": key}, True, 1)


@pytest.mark.parametrize("failure", ["cancelled", "late", "outage"])
async def test_trying_again_after_a_failed_sign_in_returns_to_the_same_page(world, browser, failure):
    back = await browser.authorize("next=/runs%3Fq=a%26flow=b")
    if failure == "cancelled":
        back = back.without_query_params("code")
    elif failure == "late":
        browser.cookies.clear()
    else:
        world.github.fail("POST", "/login/oauth/access_token")

    again = re.search(r'href="/auth/login\?(.*?)">Try again', await (await browser("GET", back)).text())[1]

    assert (await browser.sign_in(html.unescape(again))).headers["Location"] == "/runs?q=a&flow=b"


async def test_cookies_over_https(world, browser):
    await world.restart(public_url="https://nax.example")

    [state] = (await browser("GET", "/auth/login")).cookies.values()
    session = (await browser.sign_in()).cookies["__Host-nax_session"]

    assert state.key.startswith("__Host-")
    for cookie in (state, session):
        flags = [cookie[name] for name in ("secure", "httponly", "samesite", "path", "domain")]
        assert flags == [True, True, "Lax", "/", ""]


async def test_signing_out_takes_the_forms_token_and_ends_the_session(world, browser):
    await browser.sign_in()
    key = browser.key

    for form in ({}, {"csrf": "é"}, {"csrf": hmac.new(b"nax_other", b"csrf", "sha256").hexdigest()}):
        assert (await browser("POST", "/auth/logout", data=form)).status == 403
    assert ((await browser("GET", "/auth/logout")).status, await browser.is_signed_in()) == (405, True)
    await browser("POST", "/auth/logout", data={"csrf": hmac.new(key.encode(), b"csrf", "sha256").hexdigest()})

    assert (browser.key, await browser.is_signed_in(key), user_tokens(world)) == (None, False, [])


async def test_the_api_takes_no_cookie(browser):
    await browser.sign_in()

    assert (await browser("GET", "/api/v1/human-steps")).status == 401


async def test_a_session_renews_its_token_once_and_ends_after_thirty_days(world, browser):
    await browser.sign_in()
    [first] = user_tokens(world)

    await world.wait(8 * HOURS)
    await world.restart()
    assert await asyncio.gather(*(browser.is_signed_in() for _ in range(3))) == [True] * 3
    trades = [made for made in world.github.requests if made.path == "/login/oauth/access_token"]
    assert (len(trades), first in user_tokens(world)) == (2, False)

    await world.wait(30 * 24 * HOURS - 8 * HOURS)
    assert not await browser.is_signed_in()


async def test_an_outage_at_renewal_does_not_end_the_session(world, browser):
    await browser.sign_in()
    await world.wait(8 * HOURS)
    world.github.fail("POST", "/login/oauth/access_token")

    assert (await Caller(world, token=browser.key)("GET", "/human-steps")).error == (503, "GITHUB_UNAVAILABLE")
    assert await browser.is_signed_in()


async def test_revoking_the_app_on_github_ends_the_session_within_a_minute(world, browser):
    await browser.sign_in()
    assert await browser.is_signed_in()

    world.github.oauth.revoke(*user_tokens(world))

    for seconds in (60, 8 * HOURS):
        await world.wait(seconds)
        assert not await browser.is_signed_in()


async def test_a_command_line_trades_its_token_for_a_session(world):
    assert (await Caller(world)("GET", "/login")).json == {
        "clientId": world.app.client_id,
        "githubUrl": world.github.url,
    }
    mia = Caller(world, "mia")
    renewal = {"refreshToken": user_tokens(world)[0].refresh_token, "expiresIn": 8 * HOURS}
    opened = (await mia("POST", "/sessions", renewal)).json
    session = Caller(world, token=opened["token"])

    assert (opened["login"], (await session("POST", "/sessions")).status) == ("mia", 401)
    await world.wait(9 * HOURS)
    assert await session.steps() == []
    assert [(await session("DELETE", "/sessions/current")).status for _ in range(2)] == [204, 401]


@pytest.mark.both_databases
async def test_signing_out_with_a_user_token_revokes_it(world):
    mia = Caller(world, "mia")

    assert (await mia("DELETE", "/sessions/current")).status == 204
    assert (await mia("GET", "/human-steps")).status == 401


async def test_no_token_or_key_is_kept_in_the_clear(world, browser):
    await browser.sign_in()
    tokens = user_tokens(world)
    await world.wait(8 * HOURS)
    assert await browser.is_signed_in()
    tokens += user_tokens(world)

    kept = repr((await world.backup(), world.log))
    secrets = [browser.key, *(secret for token in tokens for secret in (token.value, token.refresh_token))]
    assert ("'sealed'" in kept, [secret in kept for secret in secrets]) == (True, [False] * 5)


async def test_without_a_client_secret_sign_in_says_what_to_set(world, browser):
    await world.restart(client_secret=None)

    refused, page = await Caller(world, "mia")("GET", "/human-steps"), await browser("GET", "/auth/login")

    assert (refused.error, "NAX_CLIENT_SECRET" in refused.message) == ((503, "SIGN_IN_OFF"), True)
    assert (page.status, "NAX_CLIENT_SECRET" in await page.text()) == (503, True)
