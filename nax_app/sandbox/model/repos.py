"""A repository: its branches, its collaborators and what it holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nax_app.sandbox import shapes
from nax_app.sandbox.model.accounts import SOMEONE, User
from nax_app.sandbox.model.actions import Workflow, WorkflowRun
from nax_app.sandbox.model.check_runs import CheckRun
from nax_app.sandbox.model.git import Changes, Commit, Git, is_legal_branch
from nax_app.sandbox.model.issues import Comment, Issue, Pull

if TYPE_CHECKING:
    from nax_app.sandbox.github import Sandbox

ROLES = ("none", "read", "triage", "write", "maintain", "admin")
WORKFLOWS_FOLDER = ".github/workflows"
_ROLE_FLAGS = {"pull": "read", "triage": "triage", "push": "write", "maintain": "maintain", "admin": "admin"}


@dataclass(frozen=True)
class Role:
    name: str
    base: str

    def includes(self, role: str) -> bool:
        return ROLES.index(self.base) >= ROLES.index(role)

    @property
    def flags(self) -> dict[str, bool]:
        return {flag: self.includes(least) for flag, least in _ROLE_FLAGS.items()}


@dataclass
class Label:
    id: int
    name: str
    color: str = "ededed"
    description: str | None = None


class Repo:
    def __init__(self, github: Sandbox, owner: User, name: str, *, private: bool, parent: Repo | None = None) -> None:
        self.github = github
        self.id = github.next_id()
        self.owner = owner
        self.name = name
        self.private = private
        self.parent = parent
        self.default_branch = "main"
        self.created_at = github.clock.stamp()
        self.archived = False
        self.has_issues = True
        self.protected_branches: set[str] = set()
        self.push_protection = False
        """Whether a commit through GraphQL is refused when it holds a GitHub token."""
        self.labels: dict[str, Label] = {}
        self.issues: dict[int, Issue] = {}
        self.departed_issues: dict[int, Issue | None] = {}
        """Where each transferred issue went; None for a deleted one."""
        self.comments: dict[int, Comment] = {}
        self.workflow_runs: list[WorkflowRun] = []
        self.check_runs: list[CheckRun] = []
        self.disabled_workflows: set[str] = set()
        self.git: Git = Git(github.folder / f"{self.id}.git", self.default_branch, parent.git if parent else None)
        self.open_pulls: list[Pull] = []
        """Those whose head is a branch here, which for a fork are its parent's."""
        self._roles: dict[User, Role] = {owner: Role("admin", "admin")}
        self._workflow_ids: dict[str, int] = {}
        self._stale_heads: dict[str, list[tuple[float, str | None]]] = {}

    def __repr__(self) -> str:
        return f"<Repo {self.full_name}>"

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def html_url(self) -> str:
        return f"{self.github.url}/{self.full_name}"

    @property
    def api_url(self) -> str:
        return f"{self.github.api_url}/repos/{self.full_name}"

    @property
    def clone_url(self) -> str:
        return self.html_url + ".git"

    def announce(self, event: str, action: str, by: str | User, details: Callable[[], dict[str, Any]] = dict) -> None:
        """Queue a webhook for each installation that hears of it."""
        for installation in self.github.installations.values():
            if installation.hears(event, self):
                payload = {
                    "action": action,
                    **details(),
                    "repository": shapes.repo(self),
                    "sender": shapes.user(self.github.user(by)),
                    "installation": {"id": installation.id, "node_id": shapes.node_id("II", installation.id)},
                }
                if self.owner.type == "Organization":
                    payload["organization"] = shapes.organization(self.owner)
                self.github.webhooks.queue(installation.app, event, payload)

    def check(self, name: str, sha: str) -> CheckRun | None:
        """Return the newest check run of that name on the commit, which is the one that a required check goes by."""
        return next((run for run in reversed(self.check_runs) if (run.name, run.head_sha) == (name, sha)), None)

    # Access

    def grant(self, login: str | User, role: str, base: str | None = None) -> None:
        """Give one of GitHub's roles, or a custom role with the `base` that it extends."""
        if (base or role) not in ROLES:
            raise ValueError(f"{base or role!r} is not one of {ROLES}; a custom role needs a base")
        if role == "none":
            self._roles.pop(self.github.user(login), None)
        else:
            self._roles[self.github.user(login)] = Role(role, base or role)

    def is_collaborator(self, user: User) -> bool:
        return user in self._roles

    def role_of(self, user: User) -> Role:
        anyone = "none" if self.private or user.type == "Bot" else "read"
        return self._roles.get(user, Role(anyone, anyone))

    # Branches and files

    def head(self, branch: str = "main") -> str | None:
        return self.git.ref(f"refs/heads/{branch}")

    def lagging_head(self, branch: str) -> str | None:
        """The head as a read sees it, which may trail the writes."""
        now = self.github.clock.epoch()
        for caught_up_at, sha in self._stale_heads.get(branch, ()):
            if now < caught_up_at:
                return sha
        return self.head(branch)

    def resolve(self, ref: str, *, lagging: bool = False) -> str | None:
        """The commit that a SHA, a branch or a full ref names."""
        if self.git.kind(ref) == "commit":
            return ref
        if ref.startswith(("refs/pull/", "refs/tags/")):
            return self.git.ref(ref)
        branch = self.default_branch if ref == "HEAD" else ref.removeprefix("refs/").removeprefix("heads/")
        return self.lagging_head(branch) if lagging else self.head(branch)

    def branch_in_the_way(self, branch: str) -> str | None:
        """Refs are files, so `nax` and `nax/workflows` cannot both exist."""
        clashes = (
            other for other in self.git.branches() if other.startswith(branch + "/") or branch.startswith(other + "/")
        )
        return next(clashes, None)

    def set_branch(self, branch: str, sha: str | None, by: str | User = SOMEONE) -> None:
        """Force-push a branch, or delete it."""
        before = self.head(branch)
        if sha and not before and (not is_legal_branch(branch) or self.branch_in_the_way(branch)):
            raise ValueError(f"git cannot make a branch named {branch!r} here")
        if sha != before:
            self.git.set_ref(f"refs/heads/{branch}", sha)
            self.branch_moved(branch, before, by)

    def branch_moved(self, branch: str, before: str | None, by: str | User) -> None:
        if self.github.read_lag:
            self._stale_heads.setdefault(branch, []).append((self.github.visible_at(), before))
        for pull in [pull for pull in self.open_pulls if pull.branch == branch]:
            pull.follow_branch(by)

    def push(
        self, files: Changes, branch: str = "main", by: str | User = SOMEONE, message: str = "Update files"
    ) -> str:
        """Commit to a branch. A new one starts from the default branch."""
        parent = self.head(branch) or self.head(self.default_branch)
        tree = self.git.write_files(self.git.tree_of(parent) if parent else None, files)
        parents = [parent] if parent else []
        sha = self.git.write_commit(tree, parents, message, self.github.user(by), self.github.clock.stamp())
        self.set_branch(branch, sha, by)
        return sha

    def read(self, path: str, ref: str = "main") -> bytes | None:
        commit = self.resolve(ref)
        return self.git.read(commit, path) if commit else None

    def files(self, ref: str = "main") -> dict[str, bytes]:
        commit = self.resolve(ref)
        entries = self.git.entries(self.git.tree_of(commit) if commit else None, recursive=True)
        return {entry.path: self.git.blob(entry.sha) for entry in entries if not entry.is_tree}

    def commits(self, branch: str = "main") -> list[Commit]:
        return self.git.history(self.resolve(branch))

    # The repository itself

    def rename(self, name: str, by: str | User = SOMEONE) -> None:
        changes = {"repository": {"name": {"from": self.name}}}
        self.name = name
        self.github.repo_names[self.full_name.lower()] = self.id
        self.announce("repository", "renamed", by, lambda: {"changes": changes})

    def archive(self, by: str | User = SOMEONE) -> None:
        self.archived = True
        self.announce("repository", "archived", by)

    def unarchive(self, by: str | User = SOMEONE) -> None:
        self.archived = False
        self.announce("repository", "unarchived", by)

    def delete(self, by: str | User = SOMEONE) -> None:
        self.announce("repository", "deleted", by)
        for installation in self.github.installations.values():
            if self in installation.repos:
                installation.remove(self, by)
        del self.github.repos[self.id]
        self.git.close()

    def fork(self, by: str | User) -> Repo:
        owner = self.github.user(by)
        fork = self.github.find_repo(f"{owner.login}/{self.name}")
        if fork is None:
            fork = self.github.add_repo(Repo(self.github, owner, self.name, private=self.private, parent=self))
        fork.set_branch(fork.default_branch, self.head(self.default_branch), by)
        return fork

    # Issues and pull requests

    def find_label(self, name: str) -> Label | None:
        return next((label for label in self.labels.values() if label.name.lower() == name.lower()), None)

    def label(self, name: str) -> Label:
        """The label of that name, made on first use."""
        return self.find_label(name) or self.labels.setdefault(name, Label(self.github.next_id(), name))

    def next_number(self) -> int:
        return len(self.issues) + len(self.departed_issues) + 1

    def open_issue(self, title: str, body: str = "", by: str | User = SOMEONE, labels: Iterable[str] = ()) -> Issue:
        issue = Issue(self, title, body, self.github.user(by))
        issue.announce("opened", by)
        for name in labels:
            issue.add_label(name, by)
        return issue

    def open_pull(
        self,
        title: str,
        body: str = "",
        by: str | User = SOMEONE,
        files: Changes | None = None,
        fork: bool = False,
        branch: str | None = None,
        base: str = "main",
    ) -> Pull:
        """Push `files` to `branch` and propose it. An existing branch needs no files."""
        source = self.fork(by) if fork else self
        branch = branch or f"patch-{self.next_number()}"
        if files or not source.head(branch):
            source.push(files or {f"{branch}.txt": title}, branch, by, title)
        pull = Pull(self, title, body, self.github.user(by), source, branch, base)
        pull.announce("opened", by)
        return pull

    # Actions

    def workflow(self, file: str, ref: str | None = None) -> Workflow:
        """The workflow of that file name as it is at `ref`. Its `source` is None if it is not there."""
        if file not in self._workflow_ids:
            self._workflow_ids[file] = self.github.next_id()
        path = f"{WORKFLOWS_FOLDER}/{file}"
        return Workflow(self, self._workflow_ids[file], file, path, self.read(path, ref or self.default_branch))

    def workflows(self) -> list[Workflow]:
        head = self.head(self.default_branch)
        folder = self.git.entry(self.git.tree_of(head), WORKFLOWS_FOLDER) if head else None
        entries = self.git.entries(folder.sha) if folder and folder.is_tree else ()
        return [self.workflow(entry.path) for entry in entries if entry.path.endswith((".yml", ".yaml"))]

    def run_workflow(
        self,
        workflow: str,
        inputs: Mapping[str, Any] | None = None,
        by: str | User = SOMEONE,
        event: str = "workflow_dispatch",
        ref: str = "main",
        pull: Pull | None = None,
    ) -> WorkflowRun:
        ref = pull.merge_ref() if pull else ref
        run = WorkflowRun(self.workflow(workflow, ref), ref, dict(inputs or {}), self.github.user(by), event, pull)
        self.workflow_runs.append(run)
        run.announce("requested")
        if event == "workflow_dispatch" and self.github.on_dispatch:
            self.github.on_dispatch(run)
        return run
