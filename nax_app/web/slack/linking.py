"""Links a Slack user to a GitHub account.

The code travels from the signed-in browser to Slack, not the other way. A link that did the linking when
opened could be sent to someone else, whose account it would then hand to the sender.
"""

import secrets
from datetime import timedelta

from aiohttp import web
from sqlalchemy import Connection

from nax_app.core.state.values import Person
from nax_app.github.users import SignInFailed
from nax_app.store import deliveries, sign_ins
from nax_app.web import signin
from nax_app.web.pages import page
from nax_app.web.slack.signing import Signer, signer_of

routes = web.RouteTableDef()

PATH = "/slack/link"
_CODE_LASTS = timedelta(minutes=10)


@routes.get(PATH)
@routes.post(PATH)
async def link_page(request: web.Request) -> web.Response:
    signer = signer_of(request)
    try:
        person = (await signin.inbox_of(request)).account.person
    except SignInFailed:
        raise web.HTTPSeeOther(signin.sign_in_url(PATH)) from None
    db = signer.services.db
    if request.method == "POST":
        await db.write(sign_ins.unlink_slack_users, person)
        raise web.HTTPSeeOther(PATH)
    code = signer.sign("link", _CODE_LASTS, id=person.id, login=person.login, once=secrets.token_hex(8))
    links = await db.read(sign_ins.count_slack_links, person)
    return page("slack_link.html", login=person.login, code=code, links=links, csrf=signin.csrf_token(request))


async def redeem(signer: Signer, code: str, slack_user: str) -> Person | None:
    claims = signer.verify("link", code)
    if claims is None:
        return None
    person, once = Person(id=claims["id"], login=claims["login"]), claims["once"]

    def link(conn: Connection) -> Person | None:
        if not deliveries.add_receipt(conn, f"slack-link:{once}"):
            return None
        sign_ins.link_slack_user(conn, slack_user, person)
        return person

    return await signer.services.db.write(link)
