"""Creating the App, and following its installations."""

import html
import json
import re
import shutil
import stat

import aiohttp
import pytest
from world import Thread, free_port
from yarl import URL

from nax_app.web.server import Server
from nax_app.web.settings import SettingsError

LABELS = {"nax:waiting-human", "nax:failed", "nax:approve", "nax:stop"}
NO_CREDENTIALS = {"app_id": None, "private_key": None, "webhook_secret": None}


@pytest.mark.both_databases
async def test_setup_creates_the_app_saves_its_credentials_and_is_then_gone(world):
    await world.crash()
    await world.start(**NO_CREDENTIALS)
    link = world.server.setup_link
    for method, path, status in [("POST", "/webhook", 503), ("GET", "/readyz", 503), ("GET", "/setup?token=x", 403)]:
        assert (await world.http.request(method, path)).status == status
    assert (await world.http.get("/setup/callback?code=x&state=y")).status == 403

    async with aiohttp.ClientSession() as browser:
        page = await (await browser.get(f"{link}&organization=acme")).text()
        action, manifest = map(
            html.unescape, re.search(r'post" action="(.*?)".*?value="(.*?)"', page, re.DOTALL).groups()
        )
        landed = await browser.post(action, data={"manifest": manifest})
        assert (landed.status, landed.url.path.endswith("/installations/new")) == (200, True)
        assert (await browser.get(link)).status == 404

    assert stat.S_IMODE((world.folder / "data" / "credentials.json").stat().st_mode) == 0o600
    assert (await world.http.get("/readyz")).status == 200
    await world.crash()
    world.server = Server(world.settings(**NO_CREDENTIALS).with_saved_credentials(), world.github.clock.now)
    await world.server.start()
    assert (await world.server.services.engine.app.identity()).owner.login == "acme"


@pytest.mark.parametrize(("visibility", "outsider_gets"), [("private", 404), ("public", 302)])
async def test_replicas_that_share_a_folder_are_set_up_together(world, visibility, outsider_gets):
    await world.crash()
    await world.start(**NO_CREDENTIALS)
    port = free_port()
    other = Server(world.settings(**NO_CREDENTIALS, port=port, public_url=world.url), world.github.clock.now)
    await other.start()
    try:
        assert other.setup_link == world.server.setup_link
        link = other.setup_link.replace(world.url, f"http://127.0.0.1:{port}")
        async with aiohttp.ClientSession() as browser:
            page = await (await browser.get(f"{link}&organization=acme&visibility={visibility}")).text()
            form = re.search(r'post" action="(.*?)".*?value="(.*?)"', page, re.DOTALL)
            action, manifest = map(html.unescape, form.groups())
            assert (await browser.post(action, data={"manifest": manifest})).status == 200  # returns to the first
            assert (await browser.get(f"http://127.0.0.1:{port}/readyz")).status == 200
            assert (await browser.get(link)).status == 404

            app, login = world.github.apps[-1], f"{world.github.url}/login"
            app.owner.members.add(world.github.user("mia"))
            for who, status in [("mia", 302), ("noor", outsider_gets)]:
                asking = {"client_id": app.client_id, "login": who}
                answer = await browser.get(f"{login}/oauth/authorize", params=asking, allow_redirects=False)
                assert answer.status == status
                device = world.github.oauth.devices[world.github.oauth.issue_device_code(app)]
                await browser.post(f"{login}/device", data={"user_code": device.user_code, "login": who})
                assert bool(device.user) == (status == 302)

        engine = other.services.engine
        assert engine.options.allowed_owners == ({f"id:{app.owner.id}"} if visibility == "public" else set())
        assert await engine.serves_for_sure(app.owner)
        assert not await engine.serves_for_sure(world.github.user(str(app.owner.id)))
    finally:
        await other.stop(0)
    assert not (world.folder / "data" / "setup-token").exists()
    assert world.settings(**NO_CREDENTIALS, allowed_owners="beta").with_saved_credentials().allowed_owners == "beta"


async def test_setup_is_not_offered_where_the_credentials_could_not_be_saved(world):
    (world.folder / "file").touch()
    settings = world.settings(
        **NO_CREDENTIALS, data_dir=world.folder / "file" / "data", database_url=world.settings().database
    )
    with pytest.raises(SettingsError, match="NAX_DATA_DIR: /setup cannot save credentials"):
        await Server(settings).start()


async def setting_up(world):
    """Starts a server with no App and a data folder that holds no database. Returns that folder."""
    folder = world.folder / "credentials"
    await world.crash()
    await world.start(**NO_CREDENTIALS, data_dir=folder, database_url=world.settings().database)
    return folder


async def shown(world, address, **query):
    async with world.http.get(URL(address).update_query(query)) as response:
        return response.status, html.unescape(await response.text())


async def create_app(world):
    """Returns the address to which GitHub sends the person back."""
    page = await (await world.http.get(f"{world.server.setup_link}&organization=acme")).text()
    action, manifest = map(html.unescape, re.search(r'post" action="(.*?)".*?value="(.*?)"', page, re.DOTALL).groups())
    async with world.http.post(action, data={"manifest": manifest}, allow_redirects=False) as created:
        return created.headers["Location"]


async def test_setup_keeps_the_organization_however_it_is_typed(world):
    await setting_up(world)
    link = world.server.setup_link

    for typed in ("acme", " @acme ", f"{world.github.url}/acme/", f"{world.github.url}/orgs/acme/people"):
        _, page = await shown(world, link, organization=typed, visibility="public")
        assert "/organizations/acme/settings/apps/new" in page, typed
    _, again = await shown(world, re.search(r'href="(.*?)">Choose again', page)[1])
    assert ('value="acme"' in again, 'value="public" checked' in again) == (True, True)
    status, page = await shown(world, link, organization="Acme Inc.")
    assert (status, 'value="Acme Inc."' in page, "settings/apps/new" in page) == (400, True, False)


async def test_a_folder_that_breaks_during_setup_loses_no_credentials(world):
    folder = await setting_up(world)
    back = await create_app(world)

    shutil.rmtree(folder)
    folder.touch()
    for address in (f"{world.server.setup_link}&organization=acme", back):
        status, page = await shown(world, address)
        assert (status, "cannot save credentials" in page, len(world.github.manifest_codes)) == (503, True, 1)

    folder.unlink()
    (folder / "credentials.json.new").mkdir(parents=True)  # the check passes, and the saving fails
    status, page = await shown(world, back)
    copied = json.loads(re.search(r"readonly>(.*?)</textarea", page, re.DOTALL)[1])
    assert (status, copied["private_key"]) == (503, world.github.apps[-1].pem)

    (folder / "credentials.json.new").rmdir()
    assert (await shown(world, back))[0] == 200
    assert json.loads((folder / "credentials.json").read_text()) == copied
    assert copied["client_secret"] not in repr(world.log)
    _, page = await shown(world, back)
    assert ("Set-up is finished" in page, "a second App" in page) == (True, True)


async def test_the_link_survives_a_restart_and_one_that_does_not_says_where_the_new_one_is(world):
    folder = await setting_up(world)
    link, back = world.server.setup_link, await create_app(world)
    await setting_up(world)
    assert (await shown(world, link))[0] == 200

    shutil.rmtree(folder)  # as in a container without a volume
    await setting_up(world)

    for address in (link, back):
        status, page = await shown(world, address)
        assert (status, "docker compose logs app" in page) == (403, True)
        assert URL(world.server.setup_link).query["token"] not in page


async def test_labels_are_created_at_a_pace_that_leaves_quota_for_decisions(world):
    assert set(world.repo.labels) >= LABELS
    added = [world.new_repo(f"acme/service-{number}") for number in range(4)]

    for repo in added:
        world.installation.add(repo)
    await world.settle()
    assert sum(set(repo.labels) >= LABELS for repo in added) == 1
    await world.wait(6 * 60, steps=3)

    assert all(set(repo.labels) >= LABELS for repo in added)


async def test_a_repository_can_be_renamed_under_a_waiting_run(world):
    for name, told in [("store", True), ("bazaar", False)]:
        issue = await world.waiting()
        world.github.webhooks.hold()
        issue.type("/nax approve")
        if told:
            world.repo.rename(name)
            world.github.webhooks.release(reverse=True)
        else:
            world.github.before("POST", "/graphql$", lambda *_, name=name: world.repo.rename(name))
            world.github.webhooks.release()
        await world.wait(10, steps=3)

        assert f"/acme/{name}/blob/" in issue.card
    assert len(world.dispatches) == 2


async def test_a_suspension_pauses_work_without_losing_it(world):
    issue = await world.waiting()

    world.github.webhooks.hold()
    issue.type("/nax approve")
    world.installation.suspend()
    world.github.webhooks.release()
    await world.wait(600, steps=3)
    assert not world.dispatches
    world.installation.unsuspend()
    await world.wait(60)

    assert len(world.dispatches) == 1


async def test_an_archived_repository_keeps_its_run_for_when_it_returns(world):
    issue = await world.waiting(settings="approval: {remindEvery: 1h}")

    world.repo.archive()
    await world.settle()
    before = len(world.github.requests)
    await world.wait(7200, steps=2)
    assert world.writes_since(before) == []
    world.repo.unarchive()
    await issue.say("/nax approve")

    assert len(world.dispatches) == 1


async def test_uninstalling_cancels_and_reinstalling_tidies_the_issue(world):
    issue = await world.waiting()

    world.installation.uninstall()
    await world.settle()
    assert await issue.status() == "cancelled"
    world.github.install(owner="acme", repos=[world.repo])
    await world.settle()

    assert (issue.labels, issue.artifacts()[0]["status"]) == (set(), "cancelled")


async def test_removing_one_repository_leaves_the_others(world):
    other = world.new_repo("acme/other")
    world.installation.add(other)
    kept, removed = await world.waiting(), await world.waiting(on=world.issue(other))

    world.installation.remove(other)
    await world.settle()

    assert (await kept.status(), await removed.status()) == ("awaiting_human", "cancelled")


async def test_only_allowed_owners_are_served(world):
    foreign = world.new_repo("rival/shop")
    world.github.install(owner="rival", repos=[foreign])
    issue = Thread(world, foreign, foreign.open_issue("Free compute", by="mia"))

    assert await issue.say("/nax help") is None
    assert not set(foreign.labels) & LABELS
    await world.restart(allowed_owners="acme, Rival")
    assert "Command" in await issue.say("/nax help")


async def test_an_allowed_id_does_not_let_in_a_stranger_who_takes_it_as_a_login(world):
    number = str(world.repo.owner.id)
    foreign = world.new_repo(f"{number}/shop")
    await world.restart(allowed_owners=number)
    world.github.install(owner=number, repos=[foreign])
    theirs, ours = (Thread(world, repo, repo.open_issue("Hello", by="mia")) for repo in (foreign, world.repo))

    assert await theirs.say("/nax help") is None
    assert "Command" in await ours.say("/nax help")
    await world.restart(allowed_owners=f"id:{foreign.owner.id}")
    assert "Command" in await theirs.say("/nax help")
