"""Links a Slack user to a GitHub account.

Slack gives the person a link that names their Slack account. They confirm it on the page, and get a code that only
that account can enter. The code travels back to Slack because a link that did the linking by itself could be sent
to someone else, whose account it would then hand to the sender.
"""

import secrets
from datetime import timedelta

from aiohttp import web

from nax_app.core.state.values import Person
from nax_app.engine.requests.accounts import key_hash
from nax_app.github.users import SignInFailed
from nax_app.store import sign_ins
from nax_app.web import signin
from nax_app.web.api.errors import ApiError
from nax_app.web.pages import page
from nax_app.web.slack.signing import Signer, signer_of

routes = web.RouteTableDef()

PATH = "/slack/link"
_LINK_LASTS, _CODE_LASTS = timedelta(hours=12), timedelta(minutes=10)


def link_for(signer: Signer, slack_user: str, slack_name: str) -> str:
    account = signer.sign("account", _LINK_LASTS, user=slack_user, name=slack_name)
    return f"{signer.services.settings.address}{PATH}?account={account}"


@routes.get(PATH)
@routes.post(PATH)
async def link_page(request: web.Request) -> web.Response:
    signer, here = signer_of(request), request.rel_url.raw_path_qs
    try:
        person = (await signin.inbox_of(request)).account.person
    except SignInFailed:
        # A form may not lead to GitHub, so after a POST the person needs a link to press.
        if request.method == "POST":
            text, link = "Nothing was changed.", ("Sign in with GitHub", signin.sign_in_url(here))
            return page("message.html", 401, title="You are signed out", text=text, link=link)
        raise web.HTTPSeeOther(signin.sign_in_url(here)) from None
    except ApiError as error:
        link = ("Open the page again", here)
        return page("message.html", error.status, title="Nothing was changed", text=error.detail.message, link=link)
    db, code = signer.services.db, None
    account = signer.verify("account", request.query.get("account", ""))
    if request.method == "POST":
        if "confirm" not in await request.post():
            await db.write(sign_ins.unlink_slack_users, person)
            raise web.HTTPSeeOther(f"{PATH}?unlinked")
        if account:
            code, until = secrets.token_hex(12), signer.services.now() + _CODE_LASTS
            session = signin.session_id(request)
            await db.write(sign_ins.save_link_code, key_hash(code), account["user"], session, person, until)
    return page(
        "slack_link.html",
        login=person.login,
        account=account,
        outdated="account" in request.query and not account,
        unlinked="unlinked" in request.query,
        code=code,
        links=await db.read(sign_ins.linked_slack_users, person),
        csrf=signin.csrf_token(request),
    )


async def redeem(signer: Signer, code: str, slack_user: str, slack_name: str) -> Person | None:
    services, code_hash = signer.services, key_hash(code.strip().lower())
    return await services.db.write(sign_ins.link_slack_user, code_hash, slack_user, slack_name, services.now())
