"""Long texts, such as agents' results, which are stored beside a run and known by their digest."""

import hashlib
from typing import Self

from nax_app.core.model import Value


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Text(Value):
    """Stands for a long text, such as an agent's result, that is stored beside the run under its digest."""

    digest: str
    size: int

    @classmethod
    def of(cls, text: str) -> Self:
        content = text.encode()
        return cls(digest=digest_of(content), size=len(content))


class Shown(Value):
    """A text that an ask puts before people."""

    title: str
    path: str  # within the run's folder in the record
    text: Text

    @property
    def is_markdown(self) -> bool:
        """Anything else is shown to the letter: as Markdown, a plan's `+` and `-` would be the same bullet."""
        return self.path.lower().endswith((".md", ".markdown"))
