from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING
from urllib.parse import quote

from nax_app.sandbox.shapes.basics import Json, links, node_id, timestamp

if TYPE_CHECKING:
    from nax_app.sandbox.model.accounts import Team, User
    from nax_app.sandbox.model.apps import App, Installation
    from nax_app.sandbox.model.oauth import UserToken

_USER_LINKS = {
    "events": "events{/privacy}",
    "followers": "followers",
    "following": "following{/other_user}",
    "gists": "gists{/gist_id}",
    "organizations": "orgs",
    "received_events": "received_events",
    "repos": "repos",
    "starred": "starred{/owner}{/repo}",
    "subscriptions": "subscriptions",
}
_ORGANIZATION_LINKS = {
    "events": "events",
    "hooks": "hooks",
    "issues": "issues",
    "members": "members{/member}",
    "public_members": "public_members{/member}",
    "repos": "repos",
}


def user(account: User) -> Json:
    github = account.github
    url = f"{github.api_url}/users/{quote(account.login)}"
    page = f"apps/{account.login.removesuffix('[bot]')}" if account.type == "Bot" else account.login
    return {
        "login": account.login,
        "id": account.id,
        "node_id": node_id(account.type[0], account.id),
        "type": account.type,
        "site_admin": False,
        "avatar_url": f"{github.url}/avatars/u/{account.id}",
        "gravatar_id": "",
        "url": url,
        "html_url": f"{github.url}/{page}",
        **links(url, _USER_LINKS),
    }


def organization(account: User) -> Json:
    url = f"{account.github.api_url}/orgs/{account.login}"
    return {
        "login": account.login,
        "id": account.id,
        "node_id": node_id("O", account.id),
        "description": None,
        "avatar_url": f"{account.github.url}/avatars/u/{account.id}",
        "url": url,
        **links(url, _ORGANIZATION_LINKS),
    }


def team(group: Team) -> Json:
    owner, github = group.organization, group.organization.github
    url = f"{github.api_url}/organizations/{owner.id}/team/{group.id}"
    dates = dict.fromkeys(("created_at", "updated_at"), timestamp(github.started_at))
    return {
        "id": group.id,
        "node_id": node_id("T", group.id),
        "name": group.slug,
        "slug": group.slug,
        "type": "organization",
        "description": None,
        "privacy": "closed",
        "permission": "pull",
        "members_count": len(group.members),
        "repos_count": 0,
        "url": url,
        "html_url": f"{github.url}/orgs/{owner.login}/teams/{group.slug}",
        **links(url, {"members": "members{/member}", "repositories": "repos"}),
        **dates,
        "organization": {
            **organization(owner),
            **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
            **dates,
            "type": "Organization",
            "html_url": f"{github.url}/{owner.login}",
            "has_organization_projects": True,
            "has_repository_projects": True,
            "archived_at": None,
        },
    }


def app(registered: App) -> Json:
    page = f"{registered.owner.github.url}/apps/{registered.slug}"
    return {
        "id": registered.id,
        "node_id": node_id("A", registered.id),
        "client_id": registered.client_id,
        "slug": registered.slug,
        "name": registered.name,
        "description": None,
        "owner": user(registered.owner),
        "external_url": page,
        "html_url": page,
        "permissions": dict(registered.permissions),
        "events": list(registered.events),
        "created_at": timestamp(registered.created_at),
        "updated_at": timestamp(registered.created_at),
    }


def installation(installed: Installation) -> Json:
    github = installed.github
    return {
        "id": installed.id,
        "account": user(installed.account),
        "app_id": installed.app.id,
        "app_slug": installed.app.slug,
        "client_id": installed.app.client_id,
        "target_id": installed.account.id,
        "target_type": installed.account.type,
        "repository_selection": "all" if installed.covers_all else "selected",
        "permissions": dict(installed.permissions),
        "events": list(installed.app.events),
        "single_file_name": None,
        "access_tokens_url": f"{github.api_url}/app/installations/{installed.id}/access_tokens",
        "repositories_url": f"{github.api_url}/installation/repositories",
        "html_url": f"{github.url}/settings/installations/{installed.id}",
        "created_at": timestamp(installed.created_at),
        "updated_at": timestamp(installed.created_at),
        "suspended_at": timestamp(installed.suspended_at),
        "suspended_by": user(installed.suspended_by) if installed.suspended_by else None,
    }


def profile(account: User) -> Json:
    return {
        **user(account),
        "user_view_type": "public",
        **dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio")),
        **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(account.github.started_at)),
    }


def authorization(token: UserToken) -> Json:
    assert token.app
    github = token.actor.github
    return {
        "id": token.id,
        "url": f"{github.api_url}/authorizations/{token.id}",
        "app": {"client_id": token.app.client_id, "name": token.app.name, "url": f"{github.url}/apps/{token.app.slug}"},
        "user": user(token.actor),
        "scopes": [],
        "token": token.value,
        "token_last_eight": token.value[-8:],
        "hashed_token": hashlib.sha256(token.value.encode()).hexdigest(),
        **dict.fromkeys(("note", "note_url", "fingerprint")),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(token.created_at)),
        "expires_at": timestamp(token.expires_at),
    }
