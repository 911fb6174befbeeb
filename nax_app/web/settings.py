"""The server's settings: `NAX_…` variables first, then what `/setup` saved in the data folder."""

import hmac
import json
import os
import re
from datetime import timedelta
from pathlib import Path
from typing import Self

import aiohttp
import platformdirs
from pydantic import Field, FilePath, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from nax_app.engine.context import Options
from nax_app.github.app import read_private_key
from nax_app.network.settings import NetworkSettingError, read_network
from nax_app.notify.factory import SLACK_API_URL, ChannelFactory
from nax_app.store.opening import checked_url

CREDENTIALS_FILE = "credentials.json"


class SettingsError(Exception):
    pass


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="NAX_", env_ignore_empty=True, str_strip_whitespace=True)

    app_id: str | None = None
    webhook_secret: SecretStr | None = None
    private_key: SecretStr | None = None
    private_key_path: FilePath | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None

    host: str = "127.0.0.1"
    port: int = Field(3000, ge=1, le=65535)
    public_url: str = ""
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("nax-app"))
    database_url: SecretStr | None = None

    github_api_url: str = "https://api.github.com"
    github_url: str = "https://github.com"
    oidc_issuer: str = "https://token.actions.githubusercontent.com"
    github_timeout_seconds: float = Field(20, gt=0)

    slack_bot_token: SecretStr | None = None
    slack_signing_secret: SecretStr | None = None
    slack_api_url: str = SLACK_API_URL

    allowed_owners: str = ""
    policy_repo: str = ""
    dispatch_settle_seconds: float = Field(120, gt=0)
    lease_seconds: float = Field(30, gt=0)
    sweep_seconds: float = Field(60, gt=0)
    record_key: SecretStr | None = None
    earlier_record_keys: SecretStr = SecretStr("")
    retired_record_keys: str = ""
    retention_days: int | None = Field(None, ge=1, le=36500)
    metrics_token: SecretStr | None = None
    log_level: str = Field("info", pattern="(?i)^(debug|info|warning|error)$")

    @field_validator("public_url", "github_api_url", "github_url", "oidc_issuer", "slack_api_url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        if url and not url.startswith(("http://", "https://")):
            raise ValueError("it must start with https:// or http://")
        return url.rstrip("/")

    @field_validator("retired_record_keys")
    @classmethod
    def _are_fingerprints(cls, listed: str) -> str:
        if not all(re.fullmatch("[0-9a-f]{12}", each) for each in listed.replace(",", " ").split()):
            raise ValueError("it takes the 12-character fingerprints that `nax-app doctor` shows, and not the keys")
        return listed

    @field_validator("policy_repo")
    @classmethod
    def _are_repositories(cls, listed: str) -> str:
        names = listed.replace(",", " ").split()
        if not all(re.fullmatch(r"[\w-]+/[\w.-]+(?<!\.git)", name) for name in names):
            raise ValueError("it takes a repository as owner/name, such as acme/policy")
        if len({name.partition("/")[0].lower() for name in names}) < len(names):
            raise ValueError("it takes only one repository for each owner")
        return listed

    @field_validator("database_url")
    @classmethod
    def _is_a_database(cls, url: SecretStr | None) -> SecretStr | None:
        if url:
            checked_url(url.get_secret_value())
        return url

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        parts = {
            "NAX_APP_ID": self.app_id,
            "NAX_WEBHOOK_SECRET": self.webhook_secret,
            "NAX_PRIVATE_KEY or NAX_PRIVATE_KEY_PATH": self.private_key or self.private_key_path,
        }
        missing = [name for name, value in parts.items() if not value]
        if 0 < len(missing) < len(parts):
            raise ValueError(f"Set {' and '.join(missing)} too, or set none of the three to be offered /setup")
        try:
            if not missing:
                read_private_key(self.pem)
        except (ValueError, TypeError, OSError):
            raise ValueError("The private key cannot be read. Give it the whole .pem file from GitHub") from None
        return self

    @property
    def has_credentials(self) -> bool:
        return self.app_id is not None

    @property
    def pem(self) -> str:
        if self.private_key:  # one-line variables hold the key with its line breaks escaped
            return self.private_key.get_secret_value().replace("\\n", "\n")
        return self.private_key_path.read_text("utf-8-sig") if self.private_key_path else ""

    @property
    def address(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(
            self.host, f"[{self.host}]" if ":" in self.host else self.host
        )
        return self.public_url or f"http://{host}:{self.port}"

    @property
    def database(self) -> str:
        return self.database_url.get_secret_value() if self.database_url else f"sqlite:///{self.data_dir}/nax.db"

    @property
    def signing_key(self) -> str:
        if self.record_key:
            return self.record_key.get_secret_value()
        assert self.webhook_secret
        # This uses a different hash from the webhook's, so that no signature from GitHub can ever equal this key.
        return hmac.new(self.webhook_secret.get_secret_value().encode(), b"nax record key", "sha512").hexdigest()[:64]

    def engine_options(self) -> Options:
        earlier_keys = self.earlier_record_keys.get_secret_value().replace(",", " ").split()
        return Options(
            github_url=self.github_url,
            public_url=self.address,
            record_keys=tuple(key.encode() for key in (self.signing_key, *earlier_keys)),
            allowed_owners=frozenset(self.allowed_owners.lower().replace(",", " ").split()),
            settle=timedelta(seconds=self.dispatch_settle_seconds),
            sweep_every=timedelta(seconds=self.sweep_seconds),
            keep_runs=timedelta(days=self.retention_days) if self.retention_days else None,
            retired_keys=frozenset(self.retired_record_keys.replace(",", " ").split()),
            policy_repos=tuple(self.policy_repo.replace(",", " ").split()),
        )

    def channels(self, session: aiohttp.ClientSession) -> ChannelFactory:
        slack_token = self.slack_bot_token.get_secret_value() if self.slack_bot_token else None
        return ChannelFactory(session, os.environ, slack_token, self.slack_api_url)

    def with_saved_credentials(self) -> "Settings":
        path = self.data_dir / CREDENTIALS_FILE
        if self.has_credentials or not path.exists():
            return self
        return Settings(**json.loads(path.read_bytes()) | self.model_dump(exclude_none=True, exclude_defaults=True))

    def save_credentials(self, credentials: dict[str, str]) -> None:
        self.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = self.data_dir / f"{CREDENTIALS_FILE}.new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump(credentials, file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.data_dir / CREDENTIALS_FILE)


def load_settings() -> Settings:
    try:
        read_network()
    except NetworkSettingError as error:
        raise SettingsError(str(error)) from None
    try:
        return Settings().with_saved_credentials()
    except ValidationError as invalid:  # its own text would quote the values, which may be secrets
        lines = (
            "".join(f"NAX_{str(name).upper()}: " for name in error["loc"]) + error["msg"].removeprefix("Value error, ")
            for error in invalid.errors()
        )
        raise SettingsError("\n".join(f"{line}." for line in lines)) from None
    except (OSError, json.JSONDecodeError) as error:
        raise SettingsError(f"{CREDENTIALS_FILE} in the data folder cannot be read: {error}.") from None
