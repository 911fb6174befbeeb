"""Reviews of a pull request, and their comments on lines."""

from nax_app.github.payloads import Review, ReviewComment
from nax_app.github.repo import RepoClient


async def on_pull(api: RepoClient, number: int) -> list[Review]:
    pages = api.pages("/pulls/{number}/reviews?per_page=100", number=number)
    return [Review.model_validate(review) async for page in pages for review in page]


async def comments_of(api: RepoClient, number: int, review_id: int) -> list[ReviewComment]:
    """Read the pull request's list, because the review's own gives positions in the diff and not line numbers."""
    pages = api.pages("/pulls/{number}/comments?per_page=100", number=number)
    comments = [ReviewComment.model_validate(comment) async for page in pages for comment in page]
    return [comment for comment in comments if comment.pull_request_review_id == review_id]
