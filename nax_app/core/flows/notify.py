"""The `notify` block, which says where people are notified."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from nax_app.core.flows.names import Label, Login, LoginOrTeam
from nax_app.core.model import Spec

ENV_PREFIX = "NAX_NOTIFY_"
_ENV_NAME = rf"{ENV_PREFIX}[A-Z0-9_]{{1,80}}"


def _is_for_notifications(name: str) -> str:
    if not re.fullmatch(_ENV_NAME, name):
        # The value is not repeated: it may be the secret address itself.
        raise ValueError(
            f"This must name a variable on the server that starts with `{ENV_PREFIX}`, in capitals. "
            "A flow can neither hold an address nor read the server's other variables."
        )
    return name


EnvName = Annotated[
    str, AfterValidator(_is_for_notifications), WithJsonSchema({"type": "string", "pattern": f"^{_ENV_NAME}$"})
]


class Project(Spec):
    number: Annotated[int, Field(ge=1, lt=2**31)]
    status: Annotated[str, Field(min_length=1, max_length=100)]


class GitHubChannel(Spec):
    assign: list[Login] = []
    labels: list[Label] = []
    mention: list[LoginOrTeam] = []
    project: Project | None = None


class WebhookChannel(Spec):
    url_env: EnvName
    secret_env: EnvName | None = None


class DiscordChannel(Spec):
    url_env: EnvName


class SlackChannel(Spec):
    channel: Annotated[str, Field(min_length=1, max_length=100)]


Target = Project | WebhookChannel | DiscordChannel | SlackChannel


class Channels(Spec):
    github: GitHubChannel | None = None
    webhook: WebhookChannel | None = None
    discord: DiscordChannel | None = None
    slack: SlackChannel | None = None

    @property
    def targets(self) -> dict[str, Target]:
        """Return, by channel, the notification targets outside the issue."""
        project = self.github.project if self.github else None
        named = {"project": project, "webhook": self.webhook, "discord": self.discord, "slack": self.slack}
        return {name: target for name, target in named.items() if target}

    def over(self, outer: "Channels") -> "Channels":
        """Merge these settings with the defaults. For each channel, the more specific setting wins."""
        return outer.model_copy(update={name: channel for name, channel in self if channel is not None})


class Notify(Spec):
    on_wait: Channels = Channels()
    on_resolve: Channels = Channels()
    on_failure: Channels = Channels()

    @model_validator(mode="before")
    @classmethod
    def _switch_from_nax(cls, value: Any) -> Any:
        """nax's own `notify: false` is about its desktop alerts, and sets nothing here."""
        return {} if isinstance(value, str) and value.lower() in ("true", "false") else value

    @property
    def all_targets(self) -> list[Target]:
        return list(dict.fromkeys(target for _, channels in self for target in channels.targets.values()))

    def over(self, outer: "Notify") -> "Notify":
        return Notify(**{moment: channels.over(getattr(outer, moment)) for moment, channels in self})
