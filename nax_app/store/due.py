"""The shape of the queries that find due work."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Select, literal_column, select

from nax_app.store.tables import repos

DueQuery = Select[str, int, int]  # the work's key, its installation's id and its repository's id

NO_ID: ColumnElement[int] = literal_column("0")


def keys(key: ColumnElement[Any], installation_id: ColumnElement[int], repo_id: ColumnElement[int]) -> DueQuery:
    return select(key.label("key"), installation_id.label("installation_id"), repo_id.label("repo_id"))


def keys_in_repos(key: ColumnElement[Any], repo_id: ColumnElement[int]) -> DueQuery:
    return keys(key, repos.c.installation_id, repo_id).join_from(repo_id.table, repos, repos.c.id == repo_id)


def without(due: DueQuery, installation_ids: Collection[int], repo_ids: Collection[int]) -> DueQuery:
    _, installation_id, repo_id = due.selected_columns
    return due.where(repo_id.not_in(repo_ids), installation_id.not_in(installation_ids))
