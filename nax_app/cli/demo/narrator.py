"""Shows in the terminal what has changed on the sandbox's GitHub since it last looked."""

from rich.console import Console
from rich.text import Text

from nax_app.cli.console import show_markdown
from nax_app.cli.demo.stage import Stage
from nax_app.sandbox import Pull


class Narrator:
    def __init__(self, stage: Stage, state_branch: str = "nax/workflows") -> None:
        self._stage, self._branch = stage, state_branch
        self._console = Console(highlight=False)
        self._told: set[object] = set()
        self._marks: tuple[list[str], list[str]] = ([], [])

    def line(self, label: str, text: str, color: str = "cyan") -> None:
        self._console.print(Text.assemble((f"{label:<9}", f"bold {color}"), text), soft_wrap=True)

    def catch_up(self) -> None:
        self._commits()
        repo = self._stage.repo
        for run in repo.workflow_runs:
            if run.event == "workflow_dispatch" and self._is_news(("dispatch", run.id)):
                self.line("dispatch", f"{run.workflow} on {run.ref} with {run.inputs}", "magenta")
        for number, pull in repo.issues.items():
            if isinstance(pull, Pull) and self._is_news(number):
                self.line("pull", f"#{number} {pull.title}", "green")
        self._issue()

    def _commits(self) -> None:
        repo = self._stage.repo
        for commit in repo.commits(self._branch) if repo.head(self._branch) else ():
            if self._is_news(commit.sha):
                self.line("commit", f"{commit.sha[:7]} on {self._branch}: {commit.message.splitlines()[0]}")
                for path in (path for path in commit.changed if path.endswith("/human.json")):
                    self.line("artifact", path)
                    self._console.print_json((repo.read(path, commit.sha) or b"").decode(), highlight=True)

    def _issue(self) -> None:
        issue = self._stage.issue
        for comment in issue.comments:
            if comment.user.login.endswith("[bot]") and self._is_news((comment.id, comment.body)):
                is_card = comment.body.startswith("<!-- nax card:")
                edited = "" if self._is_news(("comment", comment.id)) else ", edited"
                title = f"{comment.user.login}: {'card' if is_card else 'comment'}{edited}"
                show_markdown(comment.body, title, "yellow" if is_card else "blue")
        marks = (sorted(issue.labels), sorted(issue.assignees))
        if marks != self._marks:
            self._marks = marks
            self.line("issue", f"labels: {', '.join(marks[0]) or 'none'}; assigned: {', '.join(marks[1]) or 'nobody'}")

    def _is_news(self, what: object) -> bool:
        is_new = what not in self._told
        self._told.add(what)
        return is_new
