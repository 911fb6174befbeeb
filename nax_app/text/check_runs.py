"""The title and summary of a check on a pull request."""

from nax_app.core.rules.check_runs import Check, Conclusion, Verdict
from nax_app.text.links import Links
from nax_app.text.markdown import code, inline

_MOST_LISTED = 50

_TITLES: dict[Conclusion | None, str] = {
    None: "Waiting for the run to finish",
    "success": "Passed",
    "failure": "Not passed",
    "cancelled": "Ended without passing",
}
_VERDICTS: dict[Verdict, str] = {
    "pending": "has not finished.",
    "passed": "is complete.",
    "failed": "has failed. Its issue says why, and how to try again.",
    "rejected": "was rejected.",
    "timed-out": "was not answered in time.",
    "changes-requested": "ended with a request for changes.",
    "stopped": "was stopped. Start it again so that this check can pass.",
    "cancelled": "was cancelled. Start it again so that this check can pass.",
    "other-commit": "ran at least partly on another commit. Start it again for this commit.",
}
_FORGOTTEN = (
    "- An earlier run had not passed, and the App no longer has it. Start that flow or gate again, or push a commit."
)


def output(check: Check, links: Links) -> dict[str, str]:
    results = sorted(check.results, key=lambda result: result.verdict == "passed")[:_MOST_LISTED]
    lines = [f"- [{code(result.title)}]({links.issue(result.issue)}) {_VERDICTS[result.verdict]}" for result in results]
    return {"title": _TITLES[check.conclusion], "summary": "\n".join(lines + [_FORGOTTEN] * bool(check.forgotten))}


def refused(name: str, cause: str) -> str:
    return (
        f"GitHub refused to update the check {code(name)}, so it may be missing or out of date: {inline(cause)}\n\n"
        "The App needs the permission `checks: write`, and `nax-app doctor` says where to grant it. "
        "The App tries again every ten minutes."
    )
