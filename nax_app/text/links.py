"""The addresses of a run's page, and of its parts on GitHub."""

from dataclasses import dataclass
from urllib.parse import quote

from nax_app.core.state import record
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask


@dataclass(frozen=True)
class Links:
    repo: str  # such as https://github.com/acme/shop
    server: str  # the App's own address

    def page(self, run: Run) -> str:
        return f"{self.server}/runs/{run.id}"

    def issue(self, number: int) -> str:
        return f"{self.repo}/issues/{number}"

    def pull(self, number: int) -> str:
        return f"{self.repo}/pull/{number}"

    def commit(self, sha: str) -> str:
        return f"{self.repo}/commit/{sha}"

    def compare(self, old: str, new: str) -> str:
        return f"{self.repo}/compare/{old}...{new}"

    def card(self, run: Run, ask: Ask) -> str:
        return self.issue(run.origin.issue) + (f"#issuecomment-{ask.card.comment_id}" if ask.card else "")

    def recorded(self, run: Run, path: str, commit: str | None = None) -> str:
        """A file in the run's record: at a commit if it has one yet, else on the state branch."""
        ref = commit or run.source.settings.state_branch
        return f"{self.repo}/blob/{quote(f'{ref}/{record.folder_of(run.id)}/{path}')}"

    def record_folder(self, run_id: str, branch: str) -> str:
        return f"{self.repo}/tree/{quote(f'{branch}/{record.folder_of(run_id)}')}"
