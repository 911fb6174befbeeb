"""The inbox's pages. They show what the engine gives them, and hold no rules."""

from nax_app.web.inbox.handlers import routes

__all__ = ["routes"]
