import pytest

SHOP = "/repos/acme/shop"
ISSUE = f"{SHOP}/issues/1"


@pytest.fixture
def issue(repo, installation):
    return repo.open_issue("Ship it")


async def test_the_app_opens_lists_and_closes_issues(github, api, issue, announced):
    github.clock.advance(5)
    body = {"title": "Gate", "labels": ["gate"], "assignees": ["mia"]}
    assert (await api("POST", f"{SHOP}/issues", body)).parse("Issue", 201).user.login == "nax-app[bot]"

    async def numbers(**params):
        return [each.number for each in (await api("GET", f"{SHOP}/issues", params=params)).parse("[Issue]")]

    assert await numbers() == [2, 1]
    assert await numbers(creator="nax-app[bot]") == await numbers(since=github.clock.now().isoformat()) == [2]
    assert (await api("PATCH", ISSUE, {"state": "closed"})).parse("Issue").state == "closed"
    assert (await numbers(), await numbers(state="closed")) == ([2], [1])
    assert (await api("GET", ISSUE)).parse("Issue").closed_by.type == "Bot"
    assert announced() == ["issues.opened", "issues.labeled", "issues.assigned", "issues.closed"]


async def test_the_app_writes_comments_as_its_bot(github, api, issue, announced):
    posted = (await api("POST", f"{ISSUE}/comments", {"body": "Card"})).parse("IssueComment", 201)
    github.clock.advance(2)
    await api("PATCH", posted.url, {"body": "Outcome"})
    read = (await api("GET", posted.url)).parse("IssueComment")

    assert (read.body, read.performed_via_github_app.slug) == ("Outcome", "nax-app")
    assert (read.updated_at - read.created_at).seconds == 2
    assert (await api("DELETE", posted.url)).status == 204
    assert (await api("GET", posted.url)).status == 404
    assert announced() == ["issue_comment.created", "issue_comment.edited", "issue_comment.deleted"]
    assert github.webhooks.deliveries[-1].payload["sender"]["login"] == "nax-app[bot]"


async def test_comments_come_in_pages_and_since_a_time(github, api, issue):
    for text in "abc":
        github.clock.advance(1)
        issue.comment(text)
    first = await api("GET", f"{ISSUE}/comments?per_page=2")
    second = await api("GET", first.headers["Link"][1:].partition('>; rel="next"')[0])
    recent = await api("GET", f"{ISSUE}/comments", params={"since": github.clock.now().isoformat()})

    pages = [[each.body for each in page.parse("[IssueComment]")] for page in (first, second, recent)]
    assert pages == [["a", "b"], ["c"], ["c"]]
    assert "next" not in second.headers["Link"]


@pytest.mark.parametrize("body", [{"body": "x" * 65_537}, {"body": " "}, {"body": 1}, {}, []])
async def test_a_bad_comment_is_refused(api, issue, body):
    assert (await api("POST", f"{ISSUE}/comments", body)).parse("ValidationError", 422).message
    assert issue.comments == []


async def test_malformed_json_is_refused(api, issue):
    assert (await api("POST", f"{ISSUE}/comments", data="{")).refusal == (400, "Problems parsing JSON")


async def test_a_locked_issue_takes_no_comment(api, issue):
    issue.lock()
    assert (await api("POST", f"{ISSUE}/comments", {"body": "Hi"})).status == 403


async def test_labels(api, issue):
    created = await api("POST", f"{SHOP}/labels", {"name": "nax:stop", "color": "ff0000"})
    repeated = await api("POST", f"{SHOP}/labels", {"name": "NAX:stop"})
    assert created.parse("Label", 201).color == "ff0000"
    assert repeated.parse("ValidationError", 422).errors[0].code == "already_exists"

    assert len((await api("POST", f"{ISSUE}/labels", {"labels": ["nax:stop", "a/b"]})).parse("[Label]")) == 2
    assert len((await api("GET", f"{SHOP}/labels")).parse("[Label]")) == 2
    assert len((await api("DELETE", f"{ISSUE}/labels/a%2Fb")).parse("[Label]")) == 1
    assert (await api("DELETE", f"{ISSUE}/labels/a%2Fb")).refusal == (404, "Label does not exist")
    assert (await api("GET", f"{ISSUE}/labels")).parse("[Label]")[0].name == "nax:stop"


async def test_those_who_cannot_be_assigned_are_dropped_silently(github, api, issue):
    github.user("stranger")
    answer = await api("POST", f"{ISSUE}/assignees", {"assignees": ["mia", "stranger", "nobody"]})
    assert [user.login for user in answer.parse("Issue", 201).assignees] == ["mia"]
    assert (await api("DELETE", f"{ISSUE}/assignees", {"assignees": ["mia"]})).parse("Issue").assignees == []


async def test_a_transferred_issue_redirects_and_a_deleted_one_is_gone(github, api, repo, issue):
    other = github.create_repo("acme/other")
    issue.comment("Hi")
    assert [comment.body for comment in issue.transfer(other).comments] == ["Hi"]
    repo.open_issue("Spam").delete()

    answer = await api("GET", f"{ISSUE}/comments")
    assert answer.status == 301
    assert answer.headers["Location"].endswith(f"/repositories/{other.id}/issues/1/comments")
    assert (await api("GET", f"{SHOP}/issues/2")).status == 410
    assert repo.open_issue("Next").number == 3


async def test_the_app_opens_one_pull_request_for_a_branch(api, repo):
    proposal = {"title": "Docs", "head": "nax/runs/1", "base": "main"}
    repo.set_branch("nax/runs/1", repo.head())
    assert "No commits" in (await api("POST", f"{SHOP}/pulls", proposal)).json["errors"][0]["message"]
    sha = repo.push({"docs.md": "Hi"}, "nax/runs/1")

    assert (await api("POST", f"{SHOP}/pulls", proposal)).parse("PullRequest", 201).head.sha == sha
    assert "already exists" in (await api("POST", f"{SHOP}/pulls", proposal)).json["errors"][0]["message"]
    repo.open_pull("Unrelated")
    listed = (await api("GET", f"{SHOP}/pulls?head=acme:nax/runs/1")).parse("[PullRequestSimple]")
    assert [pull.number for pull in listed] == [1]
    assert (await api("PATCH", f"{SHOP}/pulls/1", {"title": "New"})).parse("PullRequest").title == "New"
    assert (await api("GET", ISSUE)).parse("Issue").pull_request.html_url.endswith("/pull/1")


async def test_a_forks_pull_request_moves_and_merges(api, repo):
    pull = repo.open_pull("Fix", by="sam", files={"a.txt": "1"}, fork=True)
    sha = pull.push({"a.txt": "2"})
    head = (await api("GET", f"{SHOP}/pulls/1")).parse("PullRequest").head
    assert (head.sha, head.repo.full_name, head.repo.fork) == (sha, "sam/shop", True)

    repo.push({"b.txt": "meanwhile"})
    pull.merge(by="mia")
    assert (repo.read("a.txt"), repo.read("b.txt")) == (b"2", b"meanwhile")
    assert (await api("GET", f"{SHOP}/pulls/1")).parse("PullRequest").merged


async def test_commenting_on_a_pull_request_takes_its_own_permission(api, repo, installation):
    repo.open_pull("Fix")
    del installation.permissions["pull_requests"]
    assert (await api("POST", f"{ISSUE}/comments", {"body": "Hi"})).status == 403
