"""Makes the `ref` of a workflow step from references, whose values are text from people, jobs and agents."""

import re
from collections.abc import Callable

from nax_app.core.flows.names import REF_PATTERN
from nax_app.core.flows.references import names_in, substitute

# This is narrower than git, so that a value reads on a card as exactly what it is.
_PLAIN_VALUE = re.compile(r"[A-Za-z0-9._/+@-]{1,200}")


class InvalidRef(Exception):
    pass


def filled(template: str, value_of: Callable[[str], str]) -> str:
    """An empty value is refused too, since the workflow must not fall back to another branch."""
    names = names_in(template)
    for name in names:
        if not is_plain(value_of(name)):
            allowed = "1 to 200 letters, digits and `. _ / + @ -`"
            raise InvalidRef(f"`${{{name}}}` cannot be part of the `ref`, because its value is not {allowed}.")
    ref = substitute(template, value_of)
    if names and not re.fullmatch(REF_PATTERN, ref):
        raise InvalidRef(f"The `ref` would be `{ref}`, which is not a branch or tag name that git allows.")
    if ref.startswith("refs/") and not template.startswith(("refs/heads/", "refs/tags/")) and names:
        raise InvalidRef(f"The `ref` would be `{ref}`. Give the branch or tag by its name, without `refs/`.")
    return ref


def is_plain(value: str) -> bool:
    return bool(_PLAIN_VALUE.fullmatch(value))
