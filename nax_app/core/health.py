"""Checks how the App is set up, and gives a fix for each problem that it finds."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

from nax_app.core.flows.repo_check import RepoCheck

_LEVELS = {"read": 1, "write": 2, "admin": 3}
_NEEDED_ONLY_FOR = {
    "the permission `checks: write`": "`check`",
    "the permission `deployments: write`": "deployment protection rules",
    "the event `deployment_protection_rule`": "deployment protection rules",
    "the event `pull_request_review`": "answers in reviews",
}
_CAUSE_OF_STATUS = {
    401: "Set the webhook secret there and NAX_WEBHOOK_SECRET to the same value.",
    404: "Make the webhook's address lead to this server's /webhook.",
    413: "Let the proxy take bodies of 25 MB.",
}


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    area: str
    what: str
    fix: str = ""


@dataclass(frozen=True)
class Grants:
    permissions: Mapping[str, str]
    events: Sequence[str]

    def lacking(self, wanted: "Grants") -> list[str]:
        permissions = (
            f"the permission `{name}: {level}`"
            for name, level in wanted.permissions.items()
            if _LEVELS.get(self.permissions.get(name, ""), 0) < _LEVELS[level]
        )
        return [*permissions, *(f"the event `{event}`" for event in wanted.events if event not in self.events)]

    def to_accept(self, wanted: "Grants", *, is_organization: bool) -> "Grants":
        """Return the permissions that the App needs and asks for. GitHub never asks a user's account for `members`."""
        permissions = {
            name: min(level, self.permissions[name], key=lambda each: _LEVELS.get(each, 0))
            for name, level in wanted.permissions.items()
            if name in self.permissions and (is_organization or name != "members")
        }
        return Grants(permissions, [event for event in wanted.events if event in self.events])


def of_lacking(area: str, start: str, lacking: list[str], fix: str) -> Finding:
    """It is only a warning if the App can do all else without what is lacking."""
    what = f"{start} {', '.join(lacking)}."
    if not _NEEDED_ONLY_FOR.keys() >= set(lacking):
        return Finding("problem", area, what, fix)
    features = ", ".join(dict.fromkeys(_NEEDED_ONLY_FOR[grant] for grant in lacking))
    return Finding("warning", area, f"{what} Everything works except {features}.", fix)


def of_grants(app: Grants, wanted: Grants, page: str) -> Finding:
    if lacking := app.lacking(wanted):
        fix = f"Add that at {page}/permissions, then accept it on each installation."
        return of_lacking("Permissions", "The App lacks", lacking, fix)
    return Finding("ok", "Permissions", "The App has the permissions and events that it needs.")


def of_webhook(url: str | None, address: str, page: str) -> Finding:
    wanted = bare_url(f"{address}/webhook")
    if not url:
        return Finding("problem", "Webhook", "The App has no webhook.", f"Activate one for {wanted} at {page}.")
    actual = bare_url(url)
    if actual.lower() != wanted.lower():
        fix = f"Run this with the server's NAX_PUBLIC_URL. If you did, correct it, or the webhook's address at {page}."
        return Finding("problem", "Webhook", f"GitHub sends to {actual}, and this server is at {wanted}.", fix)
    return Finding("ok", "Webhook", f"GitHub sends to {actual}.")


def of_deliveries(attempts: Sequence[tuple[str, int]], page: str) -> Finding:
    """`attempts` are each a delivery's id and the status that it got, newest first."""
    if not attempts:
        return Finding("ok", "Deliveries", "GitHub has sent nothing lately.")
    outcomes = {guid for guid, _ in attempts}
    failed = outcomes - {guid for guid, status in attempts if 200 <= status < 300}
    counted, status = f"{len(failed)} of the last {len(outcomes)} failed", attempts[0][1]
    if not 200 <= status < 300:
        cause = _CAUSE_OF_STATUS.get(status, "Check that `nax-app serve` runs, and that GitHub can reach its address.")
        what = f"{counted}. The newest got {f'HTTP {status}' if status else 'no answer'}."
        return Finding("problem", "Deliveries", what, f"See {page}/advanced. {cause} To try again, press Redeliver.")
    if failed:
        fix = f"None is needed, as the server fetches what it missed. The causes are at {page}/advanced."
        return Finding("warning", "Deliveries", f"{counted}. The newest arrived.", fix)
    return Finding("ok", "Deliveries", f"None of the last {len(outcomes)} failed.")


def of_sign_in(client_id: str | None, has_secret: bool, apps_client_id: str | None, page: str) -> Finding:
    fix = f"Set NAX_CLIENT_ID and NAX_CLIENT_SECRET to the values at {page}."
    if not client_id and not has_secret:
        return Finding("warning", "Sign-in", "It is off, so the inbox and `nax-app login` do not work.", fix)
    if not client_id or not has_secret:
        return Finding("problem", "Sign-in", f"NAX_CLIENT_{'SECRET' if client_id else 'ID'} is not set.", fix)
    if apps_client_id not in (None, client_id):
        return Finding("problem", "Sign-in", "NAX_CLIENT_ID is not this App's.", fix)
    return Finding("ok", "Sign-in", "It is on. Only signing in can test the client secret.")


def of_flows(found: RepoCheck, branch: str) -> Iterator[Finding]:
    """Report the problems in the flows. Each message already says how to fix its problem."""
    names = [*found.names, *(f"the gate {name}" for name in dict.fromkeys(found.gates))]
    fix = "" if names else f"This is how `{branch}` stands on GitHub, so push your changes to it."
    yield from (Finding("problem", "Flows", str(error), fix) for error in sorted(found.errors))
    yield from (Finding("warning", "Flows", str(warning)) for warning in sorted(found.warnings))
    if names and not found.errors:
        yield Finding("ok", "Flows", f"On `{branch}`: {', '.join(names)}.")


def bare_url(url: str) -> str:
    """Return the address without the parts that may hold a password or a token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
