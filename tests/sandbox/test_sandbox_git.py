import asyncio
import os
from base64 import b64decode, b64encode

import pytest

SHOP = "/repos/acme/shop"
MUTATION = """
mutation($input: CreateCommitOnBranchInput!) { createCommitOnBranch(input: $input) { commit { oid url } } }
"""


@pytest.fixture
def commit(github, api, repo):
    async def create(add=(), delete=(), branch="main", head=None):
        fields = {
            "branch": {"repositoryNameWithOwner": "acme/shop", "branchName": branch},
            "expectedHeadOid": head or repo.head(),
            "message": {"headline": "Record", "body": "[skip ci]"},
            "fileChanges": {
                "additions": [{"path": path, "contents": b64encode(b"new").decode()} for path in add],
                "deletions": [{"path": path} for path in delete],
            },
        }
        answer = await api("POST", github.graphql_url, {"query": MUTATION, "variables": {"input": fields}})
        assert answer.status == 200
        return answer.json

    return create


@pytest.fixture
def git(tmp_path):
    environment = {"PATH": os.environ["PATH"], "GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_NOSYSTEM": "1"}

    async def run(*words):
        process = await asyncio.create_subprocess_exec(
            *("git", "-c", "user.name=Job", "-c", "user.email=job@example.com", *words),
            cwd=tmp_path,
            env=environment,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode().strip()

    return run


def with_password(url, password):
    return url.replace("://", f"://x-access-token:{password}@")


async def test_pushes_build_a_history(repo):
    first = repo.push({"a/b/c.txt": "1", "a/d.txt": b"\xff"}, message="Add")
    repo.push({"a/b/c.txt": None, "README.md": None}, message="Remove")

    assert [(each.message, each.changed) for each in repo.commits("main")[1:]] == [
        ("Add", ["a/b/c.txt", "a/d.txt"]),
        ("Remove", ["README.md", "a/b/c.txt"]),
    ]
    assert sorted(repo.files("main")) == [".github/workflows/deploy.yml", "a/d.txt"]
    assert (repo.read("a/b/c.txt"), repo.read("a/b/c.txt", first)) == (None, b"1")
    assert (repo.head("none"), repo.files("none"), repo.commits("none")) == (None, {}, [])


async def test_contents(api, repo):
    repo.push({"big.txt": "x" * (1024**2 + 1)})
    file = (await api("GET", f"{SHOP}/contents/README.md?ref={repo.head()}")).parse("ContentFile")
    folder = (await api("GET", f"{SHOP}/contents/.github")).parse("[ContentDirectoryItems]")
    raw = await api("GET", f"{SHOP}/contents/big.txt", headers={"Accept": "application/vnd.github.raw+json"})

    assert b64decode(file.content) == b"# Shop\n"
    assert (await api("GET", file.git_url)).parse("Blob").content == file.content
    assert [(entry.type, entry.path) for entry in folder] == [("dir", ".github/workflows")]
    assert (await api("GET", f"{SHOP}/contents/big.txt")).parse("ContentFile").encoding == "none"
    assert raw.body == repo.read("big.txt")
    assert len((await api("GET", f"{SHOP}/contents")).parse("[ContentDirectoryItems]")) == 3
    for path in ("missing", "README.md/below", "README.md?ref=missing"):
        assert (await api("GET", f"{SHOP}/contents/{path}")).status == 404


@pytest.mark.parametrize(
    ("name", "paths"),
    [
        ("main", [".github", "README.md"]),
        ("main:.github?recursive=1", ["workflows", "workflows/deploy.yml"]),
        ("main%3A.github%2Fworkflows", ["deploy.yml"]),
    ],
)
async def test_trees(api, name, paths):
    assert [entry.path for entry in (await api("GET", f"{SHOP}/git/trees/{name}")).parse("GitTree").tree] == paths


async def test_an_orphan_branch_is_made_in_three_calls(api, repo):
    entries = [{"path": ".nax/README.md", "mode": "100644", "type": "blob", "content": "Hi"}]
    tree = (await api("POST", f"{SHOP}/git/trees", {"tree": entries})).parse("GitTree", 201)
    fields = {"message": "Start", "tree": tree.sha, "parents": []}
    made = (await api("POST", f"{SHOP}/git/commits", fields)).parse("GitCommit", 201)
    ref = {"ref": "refs/heads/nax/workflows", "sha": made.sha}
    (await api("POST", f"{SHOP}/git/refs", ref)).parse("GitRef", 201)

    assert repo.files("nax/workflows") == {".nax/README.md": b"Hi"}
    assert (await api("GET", f"{SHOP}/git/ref/heads/nax/workflows")).parse("GitRef").object_.sha == made.sha
    assert (await api("GET", made.url)).parse("GitCommit").parents == []
    assert (await api("POST", f"{SHOP}/git/refs", ref)).refusal == (422, "Reference already exists")
    assert (await api("GET", f"{SHOP}/git/ref/heads/nax")).status == 404


@pytest.mark.parametrize(
    ("branch", "reason"),
    [("nax/workflows", "update failed"), (".nax/workflows", "not a valid"), ("ruled", "rule violations")],
)
async def test_some_branches_cannot_be_made(api, repo, branch, reason):
    repo.set_branch("nax/old", repo.head())
    repo.set_branch("nax/old", None)
    repo.set_branch("nax", repo.head())
    repo.protected_branches.add("ruled")
    answer = await api("POST", f"{SHOP}/git/refs", {"ref": f"refs/heads/{branch}", "sha": repo.head()})
    assert answer.status == 422
    assert reason in answer.json["message"]


async def test_a_ref_moves_back_only_by_force(api, repo):
    old, path = repo.head(), f"{SHOP}/git/refs/heads/main"
    repo.push({"a": "1"})
    assert (await api("PATCH", path, {"sha": old})).refusal == (422, "Update is not a fast forward")
    assert (await api("PATCH", path, {"sha": old, "force": True})).parse("GitRef").object_.sha == old


async def test_an_empty_repo_has_no_git_database(github, api, installation):
    installation.add(github.create_repo("acme/new", empty=True))
    assert (await api("GET", "/repos/acme/new/git/ref/heads/main")).status == 409


async def test_the_mutation_commits_several_changes_at_once(commit, repo):
    answer = await commit(add=["a/1", "a/2"], delete=["README.md"])
    made = repo.commits("main")[-1]
    assert answer["data"]["createCommitOnBranch"]["commit"]["oid"] == made.sha
    assert (made.author, made.message) == ("nax-app[bot]", "Record\n\n[skip ci]")
    assert made.changed == ["README.md", "a/1", "a/2"]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"head": "0" * 40}, "STALE_DATA"),
        ({"branch": "missing"}, "NOT_FOUND"),
        ({"delete": ["missing"]}, "UNPROCESSABLE"),
        ({"add": ["README.md"], "delete": ["README.md"]}, "UNPROCESSABLE"),
        ({"add": [".github/workflows/new.yml"]}, "FORBIDDEN"),
    ],
)
async def test_the_mutation_refuses(commit, repo, change, kind):
    assert (await commit(**change))["errors"][0]["type"] == kind
    assert len(repo.commits("main")) == 1


@pytest.mark.parametrize("close", [lambda repo: repo.archive(), lambda repo: repo.protected_branches.add("main")])
async def test_the_mutation_obeys_archives_and_rulesets(commit, repo, close):
    close(repo)
    assert (await commit(add=["a"]))["errors"][0]["type"] == "FORBIDDEN"


async def test_a_job_clones_and_pushes_with_real_git(git, tmp_path, repo, announced):
    pull, run = repo.open_pull("Fix", branch="fix"), repo.run_workflow("deploy.yml")
    url = with_password(repo.clone_url, run.job_env()["GITHUB_TOKEN"])
    announced()

    assert await git("clone", "--quiet", "--depth=1", "--branch=fix", url, ".") == (0, "")
    (tmp_path / "new.txt").write_text("from the job")
    await git("add", ".")
    await git("commit", "--message=Work")
    assert await git("push", "--quiet") == (0, "")
    assert repo.read("new.txt", pull.head) == b"from the job"
    assert announced() == ["pull_request.synchronize"]

    repo.protected_branches.add("main")
    assert "rejected" in (await git("push", "origin", "HEAD:main"))[1]
    run.finish("success")
    assert "Authentication failed" in (await git("push", "origin", "HEAD:late"))[1]


async def test_git_fetches_any_commit_but_only_with_a_token(git, api, repo):
    pull = repo.open_pull("Fix", by="sam", files={"a.txt": "1"}, fork=True)
    old = pull.head
    pull.push({"a.txt": "2"})
    await git("init")

    assert (await git("fetch", repo.clone_url, old))[0] != 0
    bearer = f"http.extraHeader=Authorization: Bearer {api.credential}"
    assert await git("-c", bearer, "fetch", "--quiet", repo.clone_url, old) == (0, "")
    assert await git("show", "FETCH_HEAD:a.txt") == (0, "1")
    assert (await git("fsck", "--strict"))[0] == 0
