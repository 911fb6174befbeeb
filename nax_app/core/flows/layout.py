"""Where flows lie in a repository. Whoever reads the files, from GitHub or from a disk, finds them by these rules."""

from collections.abc import Iterable, Mapping

from nax_app.core.flows.problems import InvalidFile, Problem
from nax_app.core.flows.settings import FLOW_FILE_NAMES
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.spelling import closest, fold


def flow_folders(subfolders: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Each flow's folder by name, given what is in each of `flowsDirs`. The first to have a name wins."""
    return {name: f"{parent}/{name}" for parent, names in reversed(list(subfolders.items())) for name in names}


def folder_named(name: str, folders: Mapping[str, str]) -> str:
    folder = folders.get(name) or next((path for known, path in folders.items() if fold(known) == fold(name)), None)
    if folder is None:
        raise Refusal(Reason.UNKNOWN_FLOW, typed=name, flows=sorted(folders), suggestion=closest(name, folders))
    return folder


def flow_file(folder: str, names: Iterable[str]) -> str:
    found = [name for name in names if name in FLOW_FILE_NAMES]
    if len(found) != 1:
        advice = f"The folder needs exactly one of {', '.join(FLOW_FILE_NAMES)}, and has {len(found)}."
        raise InvalidFile(Problem(folder, 1, advice))
    return f"{folder}/{found[0]}"
