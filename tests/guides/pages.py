"""Reads the files that a page of the manual tells its reader to copy."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILE = re.compile(r"^```\w*\n((?:#|<!--) ([\w./-]*[./][\w-]+)(?: -->)?\n.*?)^```$", re.MULTILINE | re.DOTALL)


def files_of(page):
    """Path and text of each fenced block whose first line is a comment with a path. The text leaves that line out.

    `page` is a path from the top of the repository, or the name of a file in docs/guides.
    """
    path = ROOT / page if (ROOT / page).exists() else ROOT / "docs" / "guides" / page
    blocks = FILE.findall(path.read_text("utf-8"))
    files = {name: block.partition("\n")[2] for block, name in blocks}
    assert files, f"{page} shows no file"
    assert len(files) == len(blocks), f"{page} shows a file twice"
    return files
