"""Signing in and linking Slack, with a browser's own cookies and rules for forms."""

import pytest
from playwright.async_api import expect

from nax_app.web.slack import linking
from nax_app.web.slack.signing import Signer

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_two_tabs_sign_in_at_once_and_the_first_can_still_send_its_form(world, visit):
    await world.restart(slack_signing_secret="secret")
    link = linking.link_for(Signer(world.server.services, "secret"), "T1:U1", "@noor (U1) in the workspace acme")
    first = await visit(None, link, java_script_enabled=False)
    second = await first.context.new_page()
    await second.goto("/auth/login?next=/slack/link")

    for tab in (first, second):
        await tab.get_by_role("button", name="Sign in as noor").click()
        await expect(tab.get_by_role("heading", name="Link Slack to noor")).to_be_visible()
    assert (first.url, second.url) == (link, f"{world.url}/slack/link")
    await first.get_by_role("button", name="Yes, this is my account").click()

    await expect(first.get_by_label("Your code")).not_to_be_empty()
