"""One bare git repository on disk, which real git can serve."""

from __future__ import annotations

import re
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from cachetools import LRUCache
from dulwich import objects
from dulwich.object_store import DiskObjectStore
from dulwich.objects import Blob, ObjectID, ShaFile, Tree
from dulwich.refs import Ref, check_ref_format

from nax_app.sandbox.model.accounts import User

FILE_MODE = 0o100644
Changes = Mapping[str, str | bytes | None]
"""The new content of each path, or None to delete it."""

_CONFIG = """\
[core]
    repositoryformatversion = 0
    bare = true
    fsync = none
[receive]
    autogc = false
    denyDeleteCurrent = true
[uploadpack]
    allowAnySHA1InWant = true
    allowFilter = true
"""


@dataclass(frozen=True)
class Commit:
    sha: str
    message: str
    author: str
    changed: list[str]


@dataclass(frozen=True)
class Entry:
    path: str
    mode: int
    sha: str

    @property
    def is_tree(self) -> bool:
        return stat.S_ISDIR(self.mode)


def is_legal_branch(name: str) -> bool:
    return "" not in name.split("/") and check_ref_format(Ref(f"refs/heads/{name}".encode()))


def is_legal_path(path: str) -> bool:
    return "\0" not in path and not {"", ".", "..", ".git"} & set(path.split("/"))


def _id(sha: str) -> ObjectID:
    return ObjectID(sha.encode())


class Git:
    def __init__(self, path: Path, default_branch: str, forked_from: Git | None = None) -> None:
        self.path = path
        (path / "refs/heads").mkdir(parents=True)
        (path / "HEAD").write_text(f"ref: refs/heads/{default_branch}\n")
        (path / "config").write_text(_CONFIG)
        if forked_from:
            # As on GitHub, a fork and its parent share their objects.
            (path / "objects").symlink_to(forked_from.path / "objects")
        else:
            (path / "objects/pack").mkdir(parents=True)
        self._store = DiskObjectStore(str(path / "objects"), loose_compression_level=1)
        self._recent: LRUCache[str, ShaFile] = LRUCache(2048)

    def close(self) -> None:
        self._store.close()

    # Refs are plain files here, because dulwich syncs each one to disk. Nothing ever packs them.

    def ref(self, name: str) -> str | None:
        if not is_legal_branch(name):
            return None
        try:
            return (self.path / name).read_text().strip()
        except OSError:
            return None

    def set_ref(self, name: str, sha: str | None) -> None:
        file = self.path / name
        if sha is None:
            file.unlink(missing_ok=True)
            for folder in file.parents:
                if folder == self.path / "refs/heads" or not folder.is_dir() or any(folder.iterdir()):
                    break
                folder.rmdir()
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path / "next-ref"
        draft.write_text(sha + "\n")
        draft.replace(file)

    def branches(self) -> dict[str, str]:
        heads = self.path / "refs/heads"
        names = (file.relative_to(heads).as_posix() for file in heads.rglob("*"))
        return {name: sha for name in sorted(names) if (sha := self.ref(f"refs/heads/{name}"))}

    def find(self, sha: str) -> ShaFile | None:
        if sha not in self._recent:
            if not re.fullmatch(r"[0-9a-f]{40}", sha) or _id(sha) not in self._store:
                return None
            self._recent[sha] = self._store[_id(sha)]
        return self._recent[sha]

    def kind(self, sha: str) -> str | None:
        found = self.find(sha)
        return None if found is None else found.type_name.decode()

    def commit(self, sha: str) -> objects.Commit:
        found = self.find(sha)
        if not isinstance(found, objects.Commit):
            raise KeyError(f"no commit {sha}")
        return found

    def blob(self, sha: str) -> bytes:
        found = self.find(sha)
        if not isinstance(found, Blob):
            raise KeyError(f"no blob {sha}")
        return found.data

    def _tree(self, sha: str | None) -> Tree:
        found = self.find(sha) if sha else Tree()
        if not isinstance(found, Tree):
            raise KeyError(f"no tree {sha}")
        return found

    def tree_of(self, commit: str) -> str:
        return bytes(self.commit(commit).tree).decode()

    def parents(self, commit: str) -> list[str]:
        return [parent.decode() for parent in self.commit(commit).parents]

    def entry(self, tree: str, path: str) -> Entry | None:
        found = Entry("", stat.S_IFDIR, tree)
        for name in filter(None, path.split("/")):
            if not found.is_tree or name.encode() not in (folder := self._tree(found.sha)):
                return None
            mode, sha = folder[name.encode()]
            found = Entry(path, mode, sha.decode())
        return found

    def entries(self, tree: str | None, prefix: str = "", *, recursive: bool = False) -> Iterator[Entry]:
        for name, mode, sha in self._tree(tree).iteritems():
            entry = Entry(prefix + name.decode(), mode, sha.decode())
            yield entry
            if recursive and entry.is_tree:
                yield from self.entries(entry.sha, entry.path + "/", recursive=True)

    def read(self, commit: str, path: str) -> bytes | None:
        entry = self.entry(self.tree_of(commit), path)
        return None if entry is None or entry.is_tree else self.blob(entry.sha)

    def diff(self, old: str | None, new: str | None, prefix: str = "") -> dict[str, Entry | None]:
        """The files that differ between two trees, each as it is in the new one."""
        before, after = set(self.entries(old, prefix)), set(self.entries(new, prefix))
        gone, come = before - after, after - before
        changes: dict[str, Entry | None] = {entry.path: None for entry in gone if not entry.is_tree}
        changes.update({entry.path: entry for entry in come if not entry.is_tree})
        old_folders = {entry.path: entry.sha for entry in gone if entry.is_tree}
        new_folders = {entry.path: entry.sha for entry in come if entry.is_tree}
        for path in old_folders.keys() | new_folders.keys():
            changes.update(self.diff(old_folders.get(path), new_folders.get(path), path + "/"))
        return changes

    def ancestry(self, commit: str) -> list[str]:
        """The commit and all that it descends from, nearest first."""
        found, seen = [commit], {commit}
        for sha in found:
            unseen = [parent for parent in self.parents(sha) if parent not in seen]
            seen.update(unseen)
            found.extend(unseen)
        return found

    def changes_since_fork(self, base: str, head: str) -> dict[str, Entry | None]:
        shared = set(self.ancestry(base))
        fork_point = next((sha for sha in self.ancestry(head) if sha in shared), None)
        return self.diff(self.tree_of(fork_point) if fork_point else None, self.tree_of(head))

    def history(self, head: str | None) -> list[Commit]:
        """The line of first parents, oldest first."""
        commits = []
        while head:
            commit, parent = self.commit(head), next(iter(self.parents(head)), None)
            changed = self.diff(self.tree_of(parent) if parent else None, self.tree_of(head))
            author = commit.author.decode().partition(" <")[0]
            commits.append(Commit(head, commit.message.decode(), author, sorted(changed)))
            head = parent
        return commits[::-1]

    def _add(self, new: ShaFile) -> str:
        sha = new.id.decode()
        if sha not in self._recent:
            self._store.add_object(new)
            self._recent[sha] = new
        return sha

    def write_blob(self, content: str | bytes) -> str:
        return self._add(Blob.from_string(content.encode() if isinstance(content, str) else content))

    def write_files(self, base: str | None, changes: Changes) -> str:
        entries = {
            path: None if content is None else Entry(path, FILE_MODE, self.write_blob(content))
            for path, content in changes.items()
        }
        return self.write_tree(base, entries)

    def write_tree(self, base: str | None, changes: Mapping[str, Entry | None]) -> str:
        return self._add(self._changed_tree(base, changes))

    def _changed_tree(self, base: str | None, changes: Mapping[str, Entry | None]) -> Tree:
        tree = Tree()
        for name, mode, sha in self._tree(base).iteritems():
            tree.add(name, mode, sha)
        nested: dict[bytes, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            first, _, rest = path.partition("/")
            if rest:
                nested.setdefault(first.encode(), {})[rest] = entry
            elif entry:
                tree.add(first.encode(), entry.mode, _id(entry.sha))
            elif first.encode() in tree:
                del tree[first.encode()]
        for name, inner in nested.items():
            was_folder = name in tree and stat.S_ISDIR(tree[name][0])
            folder = self._changed_tree(tree[name][1].decode() if was_folder else None, inner)
            if len(folder):
                tree.add(name, stat.S_IFDIR, _id(self._add(folder)))
            elif was_folder:
                del tree[name]
        return tree

    def write_commit(self, tree: str, parents: Sequence[str], message: str, by: User, at: datetime) -> str:
        commit = objects.Commit()
        commit.tree = _id(tree)
        commit.parents = [_id(parent) for parent in parents]
        commit.message = message.encode()
        commit.author = commit.committer = f"{by.login} <{by.email}>".encode()
        commit.author_time = commit.commit_time = int(at.timestamp())
        commit.author_timezone = commit.commit_timezone = 0
        return self._add(commit)
