"""What `validate` and `doctor` print."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from nax_app.core.flows.survey import Survey
from nax_app.core.health import Finding
from nax_app.text.markdown import printable


def survey_lines(found: Survey, root: PurePath) -> list[str]:
    """Paths start at `root`, so that a terminal or an editor can open them."""
    warnings = (replace(warning, message=f"warning: {warning.message}") for warning in found.warnings)
    problems = sorted([*found.errors, *warnings])
    return [_one_line(str(replace(problem, file=(root / problem.file).as_posix()))) for problem in problems]


def survey_summary(found: Survey) -> str:
    if found.settings is None:
        return "The flows are checked once the settings can be read."
    if not found.names:
        return "Nothing was checked. Run this in the repository's top folder."
    errors, warnings = _counted(len(found.errors), "error"), _counted(len(found.warnings), "warning")
    return f"Checked {_counted(len(found.names), 'flow')}: {errors}, {warnings}."


def finding_lines(finding: Finding) -> str:
    level = finding.level.upper() if finding.level == "problem" else finding.level
    line = f"{level:<9}{finding.area:<14}{_one_line(finding.what)}"
    return f"{line}\n{'':<23}Fix: {_one_line(finding.fix)}" if finding.fix else line


def findings_summary(findings: Iterable[Finding]) -> str:
    levels = [finding.level for finding in findings]
    return f"Found {_counted(levels.count('problem'), 'problem')} and {_counted(levels.count('warning'), 'warning')}."


def _counted(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).splitlines())
