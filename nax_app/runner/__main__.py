"""`python3 -m nax_app.runner`. Any Python can read this file, so one that is too old gets a message."""

import sys

if sys.version_info < (3, 9):  # noqa: UP036
    sys.stdout.write(
        "::error title=nax-app::nax-app needs Python 3.9 or newer, and the one on the PATH is "
        + ".".join(map(str, sys.version_info[:2]))
        + ". Add actions/setup-python before this step.\n"
    )
    sys.exit(1)

from nax_app.runner.commands import main

sys.exit(main(sys.argv[1:]))
