"""The `github` fixture parses every webhook with githubkit, so these tests only have to cause each one."""

import json
from pathlib import Path

import pytest
from githubkit import GitHub

PAYLOADS = Path(__file__).parents[2] / "fixtures/payloads"


def actions(received):
    return [json.loads(body)["action"] for _, body in received]


def stir(topic):
    comment = topic.comment("Hi", by="dependabot[bot]")
    comment.edit("Hello", by="mia")
    comment.delete(by="mia")
    topic.edit(title="New", body="Text")
    topic.add_label("bug")
    topic.remove_label("bug")
    topic.assign("mia")
    topic.unassign("mia")
    topic.lock()
    topic.unlock()
    topic.close()
    topic.reopen()


def stirred(event):
    own = ["edited", "labeled", "unlabeled", "assigned", "unassigned", "locked", "unlocked", "closed", "reopened"]
    return [
        f"{event}.opened",
        *(f"issue_comment.{action}" for action in ("created", "edited", "deleted")),
        *(f"{event}.{action}" for action in own),
    ]


async def test_issues_are_announced(github, repo, installation, announced):
    issue = repo.open_issue("Hi")
    stir(issue)
    assert announced() == stirred("issues")
    installation.add(other := github.create_repo("acme/other"))
    issue.transfer(other).delete()
    assert announced() == ["installation_repositories.added", "issues.transferred", "issues.opened", "issues.deleted"]


@pytest.mark.parametrize("fork", [False, True])
async def test_pull_requests_are_announced(repo, announced, fork):
    pull = repo.open_pull("Hi", fork=fork)
    stir(pull)
    pull.push({"a": "1"})
    pull.merge()
    assert announced() == [*stirred("pull_request"), "pull_request.synchronize", "pull_request.closed"]


async def test_repositories_are_announced(github, app):
    github.install("acme")
    repo = github.create_repo("acme/new")
    repo.rename("newer")
    repo.archive()
    repo.unarchive()
    repo.delete()
    assert [f"{each.event}.{each.action}" for each in github.webhooks.deliveries] == [
        "installation.created",
        "installation_repositories.added",
        *(f"repository.{action}" for action in ("created", "renamed", "archived", "unarchived", "deleted")),
        "installation_repositories.removed",
    ]


@pytest.mark.parametrize(
    "deafen",
    [
        lambda installation: installation.app.events.remove("issues"),
        lambda installation: installation.permissions.pop("issues"),
        lambda installation: installation.remove(installation.repos[0]),
        lambda installation: installation.suspend(),
        lambda installation: installation.uninstall(),
    ],
)
async def test_an_app_hears_only_what_it_may(repo, installation, announced, deafen):
    deafen(installation)
    repo.open_issue("Hi")
    assert "issues.opened" not in announced()


async def test_a_delivery_is_signed_and_keeps_its_guid_when_repeated(github, app, repo, received):
    repo.open_issue("Grüße 👋")
    assert not github.webhooks.is_idle
    delivery = github.webhooks.deliveries[-1]
    github.webhooks.redeliver(delivery)
    await github.webhooks.idle()

    assert delivery.status_code == 202
    assert [headers["X-GitHub-Delivery"] for headers, _ in received] == [delivery.guid] * 2
    headers, body = received[0]
    assert GitHub.webhooks("2022-11-28").verify(app.webhook_secret, body, headers["X-Hub-Signature-256"])


async def test_held_deliveries_can_arrive_in_reverse(github, repo, received):
    github.webhooks.hold()
    repo.open_issue("Hi").close()
    await github.webhooks.idle()
    assert received == []
    github.webhooks.release(reverse=True)
    await github.webhooks.idle()
    assert actions(received) == ["closed", "opened"]


async def test_shaking_drops_some_and_doubles_others(github, repo, received):
    github.webhooks.shake(seed=1, drop=0.3, duplicate=0.3, max_delay=0.01)
    for _ in range(20):
        repo.open_issue("Hi")
    await github.webhooks.idle()
    guids = [headers["X-GitHub-Delivery"] for headers, _ in received]
    assert len(set(guids)) < min(20, len(guids))


async def test_the_app_finds_a_missed_delivery_and_asks_for_it_again(github, app, as_app, sign_jwt, repo, received):
    github.webhooks.dropping = True
    repo.open_issue("Missed")
    github.webhooks.dropping = False

    page = await as_app("GET", "/app/hook/deliveries?per_page=1")
    [missed] = page.parse("[HookDeliveryItem]")
    older = await as_app("GET", page.headers["Link"][1:].partition(">")[0])
    assert (missed.action, missed.status_code, missed.repository_id) == ("opened", 0, repo.id)
    assert [each.event for each in older.parse("[HookDeliveryItem]")] == ["installation"]
    assert "Link" not in older.headers

    whole = await as_app("GET", f"/app/hook/deliveries/{missed.id}")
    assert whole.parse("HookDelivery").request.payload.issue["title"] == "Missed"
    assert (await as_app("POST", f"/app/hook/deliveries/{missed.id}/attempts")).status == 202
    await github.webhooks.idle()
    assert actions(received) == ["opened"]
    assert (await as_app("GET", "/app/hook/config")).parse("WebhookConfig").url == app.webhook_url

    github.clock.advance(3 * 86_400 + 1)
    assert (await as_app.using(sign_jwt())("GET", "/app/hook/deliveries")).json == []


@pytest.mark.parametrize("file", sorted(PAYLOADS.glob("*.json")), ids=lambda file: file.stem)
def test_the_example_payloads_are_what_their_names_say(file):
    event, action = file.stem.split(".")
    assert GitHub.webhooks("2022-11-28").parse(event, file.read_bytes()).action == action
