"""/slack/…: buttons and modals, and linking a Slack user to a GitHub account."""

from nax_app.web.slack import interactions, linking

routes = [*interactions.routes, *linking.routes]
