from base64 import urlsafe_b64encode
from collections.abc import Mapping
from datetime import datetime
from typing import Any

Json = dict[str, Any]


def timestamp(moment: datetime | None) -> str | None:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None


def node_id(kind: str, key: int | str) -> str:
    return f"{kind}_{urlsafe_b64encode(str(key).encode()).decode().rstrip('=')}"


def links(base: str, paths: Mapping[str, str]) -> Json:
    return {f"{name}_url": f"{base}/{path}" for name, path in paths.items()}
