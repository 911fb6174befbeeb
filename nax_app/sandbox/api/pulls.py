"""Pull requests."""

from aiohttp import web

from nax_app.sandbox import shapes
from nax_app.sandbox.api.call import Call, found, invalid, reply, required
from nax_app.sandbox.api.issues import apply_edits, filled_field, in_state_and_order, text_field
from nax_app.sandbox.api.routing import Routes
from nax_app.sandbox.model.issues import Pull
from nax_app.sandbox.model.reviews import Review

routes = Routes()


def _pull(call: Call) -> Pull:
    return found(found(call.repo.issues.get(int(call.args["number"]))).as_pull())


@routes.on("GET", "{repo}/pulls", "pull_requests")
def list_pulls(call: Call) -> web.Response:
    pulls = [issue for issue in call.repo.issues.values() if isinstance(issue, Pull)]
    # GitHub ignores a `head` that lacks its `owner:`.
    owner, colon, branch = call.query.get("head", "").partition(":")
    if colon:
        pulls = [p for p in pulls if (p.source.owner.login.lower(), p.branch) == (owner.lower(), branch)]
    if base := call.query.get("base"):
        pulls = [pull for pull in pulls if pull.base == base]
    return call.page(in_state_and_order(call, pulls), shapes.pull)


@routes.on("POST", "{repo}/pulls", "pull_requests", creates_content=True)
def create_pull(call: Call) -> web.Response:
    repo, base = call.repo, required(call.body, "base", str)
    branch = required(call.body, "head", str).removeprefix(f"{repo.owner.login}:")
    title, body = filled_field(call, "PullRequest", "title"), text_field(call, "PullRequest", "body")
    head_sha, base_sha = repo.head(branch), repo.head(base)
    if head_sha is None or base_sha is None:
        raise invalid("PullRequest", "invalid", field="base" if head_sha else "head")
    if any((pull.repo, pull.branch, pull.base) == (repo, branch, base) for pull in repo.open_pulls):
        message = f"A pull request already exists for {repo.owner.login}:{branch}."
        raise invalid("PullRequest", "custom", message=message)
    if head_sha in repo.git.ancestry(base_sha):
        raise invalid("PullRequest", "custom", message=f"No commits between {base} and {branch}")
    return reply(shapes.pull(repo.open_pull(title, body or "", call.token.actor, branch=branch, base=base)), 201)


@routes.on("GET", "{repo}/pulls/{number#}", "pull_requests", "contents")
def get_pull(call: Call) -> web.Response:
    return reply(shapes.pull(_pull(call)))


@routes.on("PATCH", "{repo}/pulls/{number#}", "pull_requests")
def update_pull(call: Call) -> web.Response:
    pull = _pull(call)
    apply_edits(call, pull)
    return reply(shapes.pull(pull))


def _listed_reviews(call: Call) -> list[Review]:
    return [review for review in _pull(call).reviews if review.visible_at <= call.github.clock.epoch()]


@routes.on("GET", "{repo}/pulls/{number#}/reviews", "pull_requests")
def list_reviews(call: Call) -> web.Response:
    return call.page(_listed_reviews(call), shapes.review)


@routes.on("GET", "{repo}/pulls/{number#}/comments", "pull_requests")
def list_review_comments(call: Call) -> web.Response:
    comments = [comment for review in _listed_reviews(call) for comment in review.comments]
    return call.page(comments, shapes.review_comment)
