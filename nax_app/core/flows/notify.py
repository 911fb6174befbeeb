"""The `notify` block: where people are told."""

from typing import Any

from pydantic import model_validator

from nax_app.core.flows.names import Label, Login, LoginOrTeam
from nax_app.core.model import Spec


class GitHubChannel(Spec):
    assign: list[Login] = []
    labels: list[Label] = []
    mention: list[LoginOrTeam] = []


class Channels(Spec):
    github: GitHubChannel | None = None

    def over(self, outer: "Channels") -> "Channels":
        """The nearest setting wins, one channel at a time."""
        return outer.model_copy(update={name: channel for name, channel in self if channel is not None})


class Notify(Spec):
    on_wait: Channels = Channels()

    @model_validator(mode="before")
    @classmethod
    def _switch_from_nax(cls, value: Any) -> Any:
        """nax's own `notify: false` is about its desktop alerts, and sets nothing here."""
        return {} if isinstance(value, str) and value.lower() in ("true", "false") else value

    def over(self, outer: "Notify") -> "Notify":
        return Notify(**{moment: channels.over(getattr(outer, moment)) for moment, channels in self})
