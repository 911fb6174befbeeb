import json

import pytest
from yarl import URL

from nax_app.sandbox.keys import rsa_key

SHOP = "/repos/acme/shop"


async def test_the_app_reads_itself_and_its_installations(as_app, installation):
    assert (await as_app("GET", "/app")).parse("Integration").slug == "nax-app"
    assert len((await as_app("GET", "/app/installations")).parse("[Installation]")) == 1
    for path in (f"/app/installations/{installation.id}", f"{SHOP}/installation"):
        assert (await as_app("GET", path)).parse("Installation").id == installation.id


async def test_a_jwt_needs_the_apps_key_and_the_sandboxs_time(github, app, anyone, sign_jwt):
    async def status(token):
        return (await anyone.using(token)("GET", "/app")).status

    now, good = int(github.clock.epoch()), sign_jwt(iss=app.client_id)
    bad = [None, "junk", sign_jwt(rsa_key("oidc-0")), sign_jwt(iat=now + 5), sign_jwt(exp=now + 601)]
    assert [await status(token) for token in bad] == [401] * 5
    assert await status(good) == 200
    github.clock.advance(540)
    assert await status(good) == 401


async def test_a_narrowed_token_reaches_no_further(github, as_app, installation, repo):
    installation.add(github.create_repo("acme/other"))
    narrowing = {"repository_ids": [repo.id], "permissions": {"issues": "read"}}
    answer = await as_app("POST", f"/app/installations/{installation.id}/access_tokens", narrowing)
    token = answer.parse("InstallationToken", 201)
    api = as_app.using(token.token)

    assert [each.id for each in token.repositories] == [repo.id]
    listed = await api("GET", "/installation/repositories")
    assert listed.parse("InstallationRepositoriesGetResponse200").total_count == 1
    assert (await api("GET", f"{SHOP}/issues")).status == 200
    assert (await api("POST", f"{SHOP}/issues", {"title": "Hi"})).status == 403
    assert (await api("GET", f"{SHOP}/contents/README.md")).status == 403
    assert (await api("GET", "/repos/acme/other")).status == 404
    assert (await api("GET", "/orgs/acme/teams/release")).status == 404


@pytest.mark.parametrize("narrowing", [{"repository_ids": [1]}, {"permissions": {"members": "write"}}])
async def test_a_token_cannot_exceed_its_installation(as_app, installation, narrowing):
    answer = await as_app("POST", f"/app/installations/{installation.id}/access_tokens", narrowing)
    assert answer.status == 422


async def test_suspending_and_uninstalling_stop_tokens(api, as_app, installation):
    async def statuses():
        minted = await as_app("POST", f"/app/installations/{installation.id}/access_tokens")
        return minted.status, (await api("GET", SHOP)).status

    installation.suspend()
    assert await statuses() == (403, 403)
    installation.unsuspend()
    assert await statuses() == (201, 200)
    installation.uninstall()
    assert await statuses() == (404, 401)


@pytest.mark.parametrize("expire", [lambda github: github.clock.advance(3600), lambda github: github.expire_tokens()])
async def test_tokens_expire(github, api, expire):
    expire(github)
    assert (await api("GET", SHOP)).refusal == (401, "Bad credentials")


@pytest.mark.parametrize(("page", "owner"), [("", "mia"), ("/organizations/acme", "acme")])
async def test_a_manifest_becomes_an_app_once(github, anyone, page, owner):
    manifest = {
        "name": "My Nax",
        "url": "http://127.0.0.1/",
        "redirect_url": "http://127.0.0.1/done",
        "hook_attributes": {"url": "http://127.0.0.1/webhook"},
        "default_permissions": {"issues": "write"},
        "default_events": ["issues"],
    }
    url = f"{github.url}{page}/settings/apps/new?state=abc"
    back = URL((await anyone("POST", url, data={"manifest": json.dumps(manifest)})).headers["Location"])
    conversion = f"/app-manifests/{back.query['code']}/conversions"
    created = (await anyone("POST", conversion)).parse("AppManifestsCodeConversionsPostResponse201", 201)

    assert (back.path, back.query["state"]) == ("/done", "abc")
    assert (created.slug, created.owner.login, created.pem) == ("my-nax", owner, github.apps[0].pem)
    assert (await anyone("POST", conversion)).status == 404
    assert b"Install My Nax" in (await anyone("GET", f"{created.html_url}/installations/new")).body
    for broken in ("{", json.dumps(manifest | {"default_events": ["workflow_run"]})):
        assert (await anyone("POST", url, data={"manifest": broken})).status == 422


@pytest.mark.parametrize(
    ("grant", "permission", "role_name"),
    [
        (("none",), "none", ""),
        (("triage",), "read", "triage"),
        (("maintain",), "write", "maintain"),
        (("admin",), "admin", "admin"),
        (("releaser", "write"), "write", "releaser"),
    ],
)
async def test_roles_map_to_the_legacy_permission(github, api, repo, grant, permission, role_name):
    repo.grant(github.user("sam"), *grant)
    access = (await api("GET", f"{SHOP}/collaborators/Sam/permission")).parse("RepositoryCollaboratorPermission")
    assert (access.permission, access.role_name) == (permission, role_name)


async def test_strangers_read_a_public_repo_and_non_users_are_not_found(github, api, repo):
    repo.private = False
    github.user("sam")
    assert (await api("GET", f"{SHOP}/collaborators/sam/permission")).json["permission"] == "read"
    assert (await api("GET", f"{SHOP}/collaborators/Copilot/permission")).status == 404


async def test_teams(github, api):
    team, path = github.team("acme/release", ["mia"], pending=["sam"]), "/orgs/acme/teams/release"
    assert (await api("GET", path)).parse("TeamFull").members_count == 1
    assert [user.login for user in (await api("GET", f"{path}/members")).parse("[SimpleUser]")] == ["mia"]
    assert (await api("GET", f"{path}/memberships/mia")).parse("TeamMembership").state == "active"
    assert (await api("GET", f"{path}/memberships/sam")).parse("TeamMembership").state == "pending"
    team.members.remove("mia")
    assert (await api("GET", f"{path}/memberships/mia")).status == 404


async def test_a_renamed_repo_redirects_to_its_id(github, api, repo):
    repo.rename("store")
    by_id = f"{github.api_url}/repositories/{repo.id}"
    read, write = await api("GET", f"{SHOP}/issues?state=all"), await api("POST", f"{SHOP}/issues", {})

    assert (read.status, read.headers["Location"]) == (301, f"{by_id}/issues?state=all")
    assert (write.status, write.headers["Location"]) == (307, f"{by_id}/issues")
    assert (await api("GET", by_id)).parse("FullRepository").full_name == "acme/store"


async def test_an_archived_repo_is_read_only_and_a_deleted_one_is_gone(api, repo):
    repo.archive()
    assert (await api("POST", f"{SHOP}/issues", {"title": "Hi"})).status == 403
    assert (await api("GET", SHOP)).parse("FullRepository").archived
    repo.delete()
    assert (await api("GET", SHOP)).status == 404
