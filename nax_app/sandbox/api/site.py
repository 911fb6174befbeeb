"""What lies outside the API: the pages that create and install an App, the OIDC issuer, and downloads."""

import json
import secrets
from html import escape
from urllib.parse import parse_qs

from aiohttp import web
from yarl import URL

from nax_app.sandbox.api.auth import live_token
from nax_app.sandbox.api.call import Call, Refusal, found, list_of, not_accessible, optional, reply, required
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.accounts import SOMEONE
from nax_app.sandbox.model.apps import PERMISSION_FOR_EVENT, allows

MAX_APP_NAME_CHARACTERS = 34

routes = Routes()


@routes.on("POST", "/settings/apps/new", caller="anyone")
@routes.on("POST", "/organizations/{org}/settings/apps/new", caller="anyone")
def create_app(call: Call) -> web.Response:
    """On GitHub a person confirms first; here the App is made at once."""
    github = call.github
    try:
        form = parse_qs(call.raw_body.decode())
        manifest = json.loads(form["manifest"][0])
    except (KeyError, ValueError):
        raise Refusal(422, "Invalid GitHub App configuration: no readable manifest") from None
    required(manifest, "url", str)
    name, redirect_url = optional(manifest, "name", str) or "nax-app", required(manifest, "redirect_url", str)
    if len(name) > MAX_APP_NAME_CHARACTERS:
        raise Refusal(422, f"Name cannot be longer than {MAX_APP_NAME_CHARACTERS} characters")
    permissions = {"metadata": "read", **(optional(manifest, "default_permissions", dict) or {})}
    events = list_of(manifest, "default_events", str)
    for event in events:
        if not allows(permissions, PERMISSION_FOR_EVENT.get(event, "metadata"), "read"):
            raise Refusal(422, f"Default events are not supported by permissions: {event}")
    hook = optional(manifest, "hook_attributes", dict)
    owner = call.args.get("org") or github.user(SOMEONE).login
    code = secrets.token_hex(20)
    app = github.manifest_codes[code] = github.register_app(
        owner, permissions, events, name, required(hook, "url", str) if hook else None
    )
    app.public = bool(optional(manifest, "public", bool))
    app.callback_urls = list_of(manifest, "callback_urls", str)
    state = call.query.get("state") or form.get("state", [""])[0]
    location = URL(redirect_url).update_query({"code": code} | ({"state": state} if state else {}))
    return web.Response(status=302, headers={"Location": str(location)})


@routes.on("GET", "/apps/{slug}/installations/new", caller="anyone")
def installation_page(call: Call) -> web.Response:
    app = found(next((app for app in call.github.apps if app.slug == call.args["slug"]), None))
    title = f"Install {escape(app.name)}"
    return web.Response(text=f"<!doctype html><title>{title}</title><h1>{title}</h1>", content_type="text/html")


@routes.on("GET", "/_services/token/.well-known/openid-configuration", caller="anyone")
@routes.on("GET", "/_services/token/{slug}/.well-known/openid-configuration", caller="anyone")
def oidc_configuration(call: Call) -> web.Response:
    slug = call.args.get("slug")
    if slug not in (None, call.github.oidc_slug):
        raise Refusal(404, "Not Found")
    return reply(
        {
            "issuer": call.github.oidc_issuer if slug else call.github.oidc_url,
            "jwks_uri": f"{call.github.oidc_url}/.well-known/jwks",
            "subject_types_supported": ["public", "pairwise"],
            "response_types_supported": ["id_token"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "scopes_supported": ["openid"],
        }
    )


@routes.on("GET", "/_services/token/.well-known/jwks", caller="anyone")
def oidc_keys(call: Call) -> web.Response:
    return reply(call.github.oidc_keys.jwks())


@routes.on("GET", "/_services/token/request", caller="anyone")
def oidc_token(call: Call) -> web.Response:
    token = live_token(call.github, call.http)
    if token.run is None or not token.may("id_token", "write"):
        raise not_accessible()
    return reply({"value": (token.job or token.run).oidc_token(call.query.get("audience"))})


@routes.on("GET", "/_storage/{name}", caller="anyone")
def download(call: Call) -> web.Response:
    """GitHub keeps logs on another host, which takes only the signature in the address and refuses a token."""
    expires_at, content = call.github.downloads.get(call.query.get("sig", ""), (None, b""))
    if "Authorization" in call.http.headers or expires_at is None or expires_at < call.github.clock.now():
        return web.Response(status=403, text="<Error><Code>AuthenticationFailed</Code></Error>")
    return web.Response(body=content, content_type="text/plain")
