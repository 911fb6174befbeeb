import base64

import pytest
from yarl import URL

CALLBACK = "http://127.0.0.1/callback"


@pytest.fixture
def post(github, app, anyone):
    async def send(path, **fields):
        body = {"client_id": app.client_id, **fields}
        answer = await anyone("POST", f"{github.url}/login/{path}", body, {"Accept": "application/json"})
        assert answer.status == 200
        return answer.json

    return send


@pytest.fixture
def authorize(github, app, repo, anyone):
    query = {"client_id": app.client_id, "redirect_uri": CALLBACK, "state": '"s"'}
    return lambda **more: anyone("GET", f"{github.url}/login/oauth/authorize", params=query | more)


@pytest.fixture
def poll(post):
    grant_type = "urn:ietf:params:oauth:grant-type:device_code"
    return lambda device: post("oauth/access_token", device_code=device["device_code"], grant_type=grant_type)


async def test_the_page_offers_people_and_returns_only_to_a_callback(app, authorize):
    page = (await authorize()).body.decode()
    assert (page.count("Sign in as"), "Sign in as mia" in page, "&quot;s&quot;" in page) == (1, True, True)
    back = URL((await authorize(login="mia")).headers["Location"])
    assert (str(back.with_query(None)), back.query["state"]) == (CALLBACK, '"s"')
    app.callback_urls = [CALLBACK + "/other"]
    assert (await authorize(login="mia")).status == 400


async def test_codes_and_refresh_tokens_work_once(github, app, anyone, authorize, post):
    async def trade(**proof):
        return await post("oauth/access_token", client_secret=app.client_secret, **proof)

    code, late = [URL((await authorize(login="mia")).headers["Location"]).query["code"] for _ in range(2)]
    assert (await post("oauth/access_token", code=code))["error"] == "incorrect_client_credentials"
    first = await trade(code=code)
    assert (await trade(code=code))["error"] == "bad_verification_code"
    assert (await anyone.using(first["access_token"])("GET", "/user")).parse("PublicUser").login == "mia"

    github.clock.advance(8 * 3600)
    assert (await trade(code=late))["error"] == "bad_verification_code"
    assert (await anyone.using(first["access_token"])("GET", "/user")).status == 401
    renewal = {"grant_type": "refresh_token", "refresh_token": first["refresh_token"]}
    second = await trade(**renewal)
    assert (second["access_token"][:4], second["refresh_token"][:4], second["expires_in"]) == ("ghu_", "ghr_", 28800)
    assert (await trade(**renewal))["error"] == "bad_refresh_token"


async def test_a_form_is_taken_and_is_the_default_answer(github, app, anyone):
    answer = await anyone("POST", f"{github.url}/login/device/code", data={"client_id": app.client_id})
    assert b"&expires_in=900&interval=5" in answer.body


async def test_a_device_waits_its_turn(github, post, poll):
    device = await post("device/code")
    assert (await poll(device))["error"] == "authorization_pending"
    assert (await poll(device)).items() >= {"error": "slow_down", "interval": 10}.items()
    github.approve_device("mia", device["user_code"])
    github.clock.advance(10)
    assert github.tokens[(await poll(device))["access_token"]].actor.login == "mia"
    assert (await poll(device))["error"] == "incorrect_device_code"


async def test_the_ways_that_a_device_is_turned_away(github, app, post, poll):
    ignored, denied = await post("device/code"), await post("device/code")
    github.deny_device()
    assert (await poll(denied))["error"] == "access_denied"
    github.clock.advance(900)
    assert (await poll(ignored))["error"] == "expired_token"
    app.device_flow = False
    assert (await post("device/code"))["error"] == "device_flow_disabled"


async def test_the_device_page_takes_the_code(repo, anyone, post, poll):
    device = await post("device/code")
    page = device["verification_uri"]
    assert b"Sign in as mia" in (await anyone("GET", page)).body
    assert (await anyone("POST", page, data={"user_code": "none", "login": "mia"})).status == 404
    await anyone("POST", page, data={"user_code": device["user_code"].lower(), "login": "mia"})
    assert "access_token" in await poll(device)


async def test_an_app_checks_and_deletes_only_its_own_tokens(github, app, anyone):
    def ask(method, token, secret=app.client_secret):
        basic = {"Authorization": "Basic " + base64.b64encode(f"{app.client_id}:{secret}".encode()).decode()}
        return anyone(method, f"/applications/{app.client_id}/token", {"access_token": token}, basic)

    own = github.user_token("mia")
    others = [github.user_token("mia", github.register_app(name="other")), github.personal_token("mia")]
    assert (await ask("POST", own)).parse("Authorization").user.login == "mia"
    assert [(await ask(method, token)).status for token in others for method in ("POST", "DELETE")] == [404] * 4
    assert (await ask("POST", own, "wrong")).status == 404
    assert [(await ask(method, own)).status for method in ("DELETE", "POST")] == [204, 404]


async def test_a_user_token_sees_what_both_the_person_and_the_app_do(github, api, installation):
    installation.add(github.create_repo("acme/secret"))
    installation.add(github.create_repo("acme/open", private=False))
    github.create_repo("acme/apart").grant("mia", "admin")
    mia, stranger = api.using(github.user_token("mia")), api.using(github.user_token("sam"))
    listing = f"/user/installations/{installation.id}/repositories"

    assert (await mia("GET", "/user/installations")).parse("UserInstallationsGetResponse200").total_count == 1
    [shop] = (await mia("GET", listing)).parse("UserInstallationsInstallationIdRepositoriesGetResponse200").repositories
    assert (shop.name, shop.permissions.push, shop.permissions.maintain) == ("shop", True, False)
    public = (await mia("GET", "/repos/acme/open")).parse("FullRepository").permissions
    assert (public.pull, public.push) == (True, False)
    assert [(await mia("GET", f"/repos/acme/{name}")).status for name in ("shop", "secret", "apart")] == [200, 404, 404]
    assert (await stranger("GET", "/user/installations")).json["installations"] == []
    assert ((await stranger("GET", listing)).status, (await api("GET", "/user")).status) == (404, 403)
