"""Loads what an earlier release stored under fixtures/, and compares it with what today's code writes."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

from world import STATE_BRANCH, Thread

from nax_app.core.state import record
from nax_app.sandbox.model.issues import Comment, Issue, Pull

KEY = "format-1"


class Stored:
    """One folder of fixtures. Its README says what each file holds."""

    def __init__(self, name):
        self.folder = Path(__file__).parents[2] / "fixtures" / name
        self.github = json.loads((self.folder / "github.json").read_bytes())
        self.records = sorted((self.folder / "state-branch/workflows").iterdir())
        [self.local_record] = (self.folder / "local/workflows").iterdir()

    def database_in(self, folder):
        """Loads the dump into a new SQLite file, and returns its address."""
        with closing(sqlite3.connect(folder / "old.db")) as db:
            db.executescript((self.folder / "database.sql").read_text("utf-8"))
        return f"sqlite:///{folder}/old.db"

    async def restore_clock_and_ids(self, world):
        """Stops the server, and gives the sandbox the time and the ids that the fixture was written with."""
        await world.crash()
        github, repo, installation = world.github, world.repo, world.installation
        github.clock.advance((datetime.fromisoformat(self.github["now"]) - github.clock.now()).total_seconds())
        while github.next_id() < self.github["lastId"]:
            pass
        for login, user_id in self.github["accounts"].items():
            github.user(login).id = user_id
        del github.repos[repo.id]
        repo.id, installation.id = self.github["repository"], self.github["installation"]
        github.add_repo(repo)
        github.installations = {installation.id: installation}

    def restore_issues(self, world):
        """Returns the issues and pull requests by name. They are built directly, so they send no webhook."""
        github, repo, issues = world.github, world.repo, {}
        for name, saved in self.github["issues"].items():
            opened = repo, saved.get("title", name), saved.get("body", ""), github.user(saved.get("by", "mia"))
            issue = Pull(*opened, repo, saved["branch"], "main") if "branch" in saved else Issue(*opened)
            issue.labels = {repo.label(label).name for label in saved["labels"]}
            for said in saved["comments"]:
                comment = Comment(issue, said["body"], github.user(said["by"]))
                comment.id = said["id"]
                comment.created_at = comment.updated_at = datetime.fromisoformat(said["at"])
                issue.comments.append(comment)
                repo.comments[comment.id] = comment
            issues[name] = Thread(world, repo, issue)
        return issues

    def assert_state_branch_only_added_to(self, world):
        after = world.repo.files(STATE_BRANCH)
        for folder in self.records:
            before = {f"{record.folder_of(folder.name)}/{path}": content for path, content in files_in(folder).items()}
            assert_only_added_to(before, after)


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def artifacts(files):
    """`run.json` may gain fields. The files that it holds digests of may never change."""
    return {path: content for path, content in files.items() if not path.endswith(record.RUN_FILE)}


def assert_only_added_to(before, after):
    for path, content in artifacts(before).items():
        kept = after[path][: len(content)] if path.endswith(record.EVENTS_FILE) else after[path]
        assert kept == content, path
