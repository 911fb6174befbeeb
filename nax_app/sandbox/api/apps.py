"""The App's own routes: installations, tokens and the log of deliveries."""

from datetime import timedelta

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.call import Call, Refusal, found, list_of, not_accessible, not_found, optional, reply
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.apps import Installation, allows
from nax_app.sandbox.model.repos import Repo
from nax_app.sandbox.webhooks import Delivery

MANIFEST_CODE_LIFETIME = timedelta(hours=1)
DELIVERY_RETENTION = timedelta(days=3)

routes = Routes()


def _installations(call: Call) -> list[Installation]:
    return [each for each in call.github.installations.values() if each.app is call.app]


def _installation(call: Call) -> Installation:
    wanted = int(call.args["installation"])
    return found(next((each for each in _installations(call) if each.id == wanted), None))


@routes.on("GET", "/app", caller="app")
def get_app(call: Call) -> web.Response:
    return reply({**shapes.app(call.app), "installations_count": len(_installations(call))})


@routes.on("POST", "/app-manifests/{code}/conversions", caller="anyone")
def convert_manifest(call: Call) -> web.Response:
    app = found(call.github.manifest_codes.pop(call.args["code"], None))
    if call.github.clock.now() > app.created_at + MANIFEST_CODE_LIFETIME:
        raise not_found()
    secrets = {"pem": app.pem, "webhook_secret": app.webhook_secret, "client_secret": app.client_secret}
    return reply({**shapes.app(app), **secrets}, 201)


@routes.on("GET", "/app/installations", caller="app")
def list_installations(call: Call) -> web.Response:
    return call.page(_installations(call), shapes.installation)


@routes.on("GET", "/app/installations/{installation#}", caller="app")
def get_installation(call: Call) -> web.Response:
    return reply(shapes.installation(_installation(call)))


@routes.on("GET", "{repo}/installation", caller="app")
def get_repo_installation(call: Call) -> web.Response:
    installation = next((each for each in _installations(call) if call.repo in each.repos), None)
    return reply(shapes.installation(found(installation)))


def _narrowed_repos(call: Call, installation: Installation) -> list[Repo] | None:
    ids, names = set(list_of(call.body, "repository_ids", int)), set(list_of(call.body, "repositories", str))
    repos = [repo for repo in installation.repos if repo.id in ids or repo.name in names]
    if ids - {repo.id for repo in repos} or names - {repo.name for repo in repos}:
        raise Refusal(
            422,
            "There is at least one repository that does not exist or is not accessible to the parent installation.",
        )
    return repos or None


@routes.on("POST", "/app/installations/{installation#}/access_tokens", caller="app", harmless=True)
def create_token(call: Call) -> web.Response:
    installation = _installation(call)
    if installation.suspended_at:
        raise Refusal(403, "This installation has been suspended")
    permissions = optional(call.body, "permissions", dict) or {}
    if not all(allows(installation.permissions, name, level) for name, level in permissions.items()):
        raise Refusal(422, "The permissions requested are not granted to this installation.")
    token = installation.issue_token(_narrowed_repos(call, installation), permissions)
    body = {
        "token": token.value,
        "expires_at": shapes.timestamp(token.expires_at),
        "permissions": token.permissions,
        "repository_selection": "all" if installation.covers_all and not token.repos else "selected",
        **({"repositories": [shapes.repo(repo) for repo in token.repos]} if token.repos else {}),
    }
    return reply(body, 201)


@routes.on("GET", "/installation/repositories")
def list_installation_repos(call: Call) -> web.Response:
    if call.token.installation is None:
        raise not_accessible()
    repos = [repo for repo in call.token.installation.repos if call.token.reaches(repo)]
    return call.page(repos, shapes.repo, "repositories")


@routes.on("GET", "/app/hook/config", caller="app")
def get_hook_config(call: Call) -> web.Response:
    url = found(call.app.webhook_url)
    return reply({"url": url, "content_type": "json", "secret": "********", "insecure_ssl": "0"})


def _deliveries(call: Call) -> list[Delivery]:
    now = call.github.clock.now()
    return [
        delivery
        for delivery in reversed(call.github.webhooks.log)
        if delivery.app is call.app and delivery.delivered_at and delivery.delivered_at >= now - DELIVERY_RETENTION
        if not delivery.listed_after or delivery.delivered_at + delivery.listed_after <= now
    ]


def _delivery(call: Call) -> Delivery:
    wanted = int(call.args["id"])
    return found(next((delivery for delivery in _deliveries(call) if delivery.id == wanted), None))


def _delivery_summary(delivery: Delivery) -> shapes.Json:
    return {
        "id": delivery.id,
        "guid": delivery.guid,
        "delivered_at": shapes.timestamp(delivery.delivered_at),
        "redelivery": delivery.redelivery,
        "duration": round(delivery.duration, 2),
        "status": delivery.status,
        "status_code": delivery.status_code,
        "event": delivery.event,
        "action": delivery.action,
        "installation_id": delivery.payload.get("installation", {}).get("id"),
        "repository_id": delivery.payload.get("repository", {}).get("id"),
        "throttled_at": None,
    }


@routes.on("GET", "/app/hook/deliveries", caller="app")
def list_deliveries(call: Call) -> web.Response:
    deliveries = _deliveries(call)
    if "cursor" in call.query:
        newest = call.query["cursor"].removeprefix("v1_")
        if not newest.isdecimal():
            raise Refusal(400, "Invalid cursor")
        deliveries = [delivery for delivery in deliveries if (delivery.id or 0) <= int(newest)]
    if codes := {"success": range(200, 400), "failure": range(400, 600)}.get(call.query.get("status", "")):
        deliveries = [delivery for delivery in deliveries if delivery.status_code in codes]
    page, rest = deliveries[: call.page_size], deliveries[call.page_size :]
    headers = {"Link": call.link("next", cursor=f"v1_{rest[0].id}")} if rest else None
    return reply([_delivery_summary(delivery) for delivery in page], headers=headers)


@routes.on("GET", "/app/hook/deliveries/{id#}", caller="app")
def get_delivery(call: Call) -> web.Response:
    delivery = _delivery(call)
    exchange = {
        "url": call.app.webhook_url or "",
        "request": {"headers": delivery.headers(delivery.body), "payload": delivery.payload},
        "response": {"headers": None, "payload": None},
    }
    return reply(_delivery_summary(delivery) | exchange)


@routes.on("POST", "/app/hook/deliveries/{id#}/attempts", caller="app", harmless=True)
def redeliver(call: Call) -> web.Response:
    call.github.webhooks.redeliver(_delivery(call))
    return reply({}, 202)
