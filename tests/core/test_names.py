"""Refs and logins are taken exactly when git and GitHub take them."""

import subprocess
from datetime import UTC, datetime

import pytest
from pydantic import TypeAdapter, ValidationError

from nax_app.core.commands import Command
from nax_app.core.flows.names import Login, LoginOrTeam, Ref
from nax_app.core.rules.events import Sender, event_for
from nax_app.core.state.values import Person


def takes(kind, text):
    try:
        return TypeAdapter(kind).validate_python(text) == text
    except ValidationError:
        return False


REFS = [
    *("release/AB#12-fix", "pkg@1.2.0", "@scope/pkg@1", "fix(ui)", "a,b=c&d%20!", "a./b", "a/-b", "größe", "🚀", "a$b"),
    *("", "-a", ".a", "a/.b", "a.", "a..b", "a.lock", "a.lock/b", "/a", "a/", "a//b", "a@{b", "a b", "a\tb", "a\n"),
    *("a~", "a^", "a:b", "a?", "a*", "a[", "a]", "a\\b", "a\x7f"),
]


def test_a_ref_is_taken_if_git_takes_it(tmp_path):
    def git_takes(name):
        command = ["git", "check-ref-format", "--branch", name]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=False).returncode == 0

    assert [name for name in REFS if takes(Ref, name)] == list(filter(git_takes, REFS))


def test_a_reference_is_not_taken_for_the_name_of_a_branch():
    with pytest.raises(ValidationError, match="holds a reference"):
        TypeAdapter(Ref).validate_python("release/${run.inputs.version}")


@pytest.mark.parametrize(
    ("login", "is_one"),
    [("-sam-", True), ("sam--", True), ("sam_acme", True), ("s" * 40, False), ("sam/../x", False), ("säm", False)],
)
def test_a_login_is_judged_alike_everywhere(login, is_one):
    sender = Sender(Person(id=1, login="mia"), "comment", datetime(2027, 1, 1, tzinfo=UTC))
    delegate = event_for(Command("delegate", f"@{login}"), sender)
    verdicts = [takes(Login, login), takes(LoginOrTeam, login), takes(LoginOrTeam, f"{login}/ops")]
    assert [*verdicts, delegate.login == login] == [is_one] * 4
