"""A notification on this machine's desktop, where the system has a program for it."""

import html
import shutil
import subprocess
from contextlib import suppress

_PATIENCE_SECONDS = 3
# The text arrives as arguments, so none of it is ever read as AppleScript.
_APPLESCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"


def notify(title: str, body: str) -> None:
    """Show the notification. This never fails, because a missing desktop must not affect a run."""
    if program := shutil.which("osascript"):
        command = [program, "-e", _APPLESCRIPT, "--", title, body]
    elif program := shutil.which("notify-send"):
        # It reads backslash escapes in the body, and the desktop then reads markup.
        command = [program, "--app-name=nax-app", "--", title, html.escape(body, quote=False).replace("\\", "\\\\")]
    else:
        return
    with suppress(OSError, ValueError, subprocess.TimeoutExpired):
        nowhere = subprocess.DEVNULL
        subprocess.run(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, timeout=_PATIENCE_SECONDS, check=False)
