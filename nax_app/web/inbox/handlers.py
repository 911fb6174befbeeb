"""`/approvals`, `/runs` and `/runs/{id}`. A form posts to its own page, so a refusal can be shown in place."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from nax_app.engine.requests.inbox import BADGE_LIMIT, Inbox, NotFound, NotRendered
from nax_app.store.set_aside import UnreadableRun
from nax_app.text.api_models import HumanStep, RunDetail
from nax_app.web import signin
from nax_app.web.api import errors
from nax_app.web.api.errors import ApiError
from nax_app.web.inbox.drafts import Draft
from nax_app.web.inbox.listing import PAGE_SIZE, Listing, RunListing
from nax_app.web.pages import page, page_in_thread
from nax_app.web.prose import Formatter
from nax_app.web.services import SERVICES

routes = web.RouteTableDef()

_VISITS_ON_A_PAGE = 12


def _signed_in(handler: Callable[[web.Request, Inbox], Awaitable[web.Response]]) -> Handler:
    """Gives the handler the person's inbox, and turns what it raises into a page."""

    @wraps(handler)
    async def handle(request: web.Request) -> web.Response:
        if not request.app[SERVICES].configured:
            text = "This server has no GitHub App yet. Whoever runs it can open the /setup link in its log."
            return page("message.html", 503, title="Not set up yet", text=text)
        try:
            return await handler(request, await signin.inbox_of(request))
        except errors.EXPECTED as error:
            return await _failure(request, errors.as_api_error(error))

    return handle


async def _failure(request: web.Request, error: ApiError) -> web.Response:
    code, here, posted = error.detail.code, str(request.rel_url), request.method == "POST"
    # Another site can post here too, and its text must not appear as the App's.
    is_ours = posted and request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    typed = (await Draft.of(request)).typed if is_ours else ""
    if code == "UNAUTHENTICATED":
        return page(
            "welcome.html", 401 if posted else 200, sign_in=signin.sign_in_url(here), posted=posted, typed=typed
        )
    return error.as_page(request, typed)


@routes.get("/")
async def home(request: web.Request) -> web.Response:
    return _redirect(signin.HOME)


@routes.get("/approvals")
@routes.post("/approvals")
@_signed_in
async def approvals(request: web.Request, inbox: Inbox) -> web.Response:
    listing, draft, status = Listing.of(request.query), await Draft.of(request), 200
    here = listing.url(page=listing.page)
    if request.method == "GET" and "" in request.query.values():  # the filters' form sends its empty fields too
        return _redirect(here)
    if request.method == "POST" and (status := await _attempt(draft, _answer(inbox, draft))) == 200:
        return _redirect(str(URL(here).update_query(done=draft.step_id)))
    found = await inbox.steps(listing.wanted, listing.count_to)
    # A step that someone has open, or has just failed to answer, stays on the page and says what became of it.
    kept = [draft.step_id, *request.query.getall("keep", [])[:PAGE_SIZE]]
    listed = {step.id for step in found.data}
    gone = await _readable(inbox, [step_id for step_id in kept if step_id not in listed])
    return await page_in_thread(
        "approvals.html",
        status,
        **await _shared_values(request, inbox),
        here=here,
        draft=draft,
        listing=listing,
        repositories=await inbox.repositories(),
        formatter=Formatter(),
        gone=gone,
        steps=found.data,
        meta=found.meta,
    )


@routes.get("/runs")
@_signed_in
async def runs(request: web.Request, inbox: Inbox) -> web.Response:
    listing = RunListing.of(request.query)
    if "" in request.query.values():
        return _redirect(listing.url(page=listing.page))
    found = await inbox.find_runs(listing.wanted)
    return await page_in_thread(
        "runs.html",
        200,
        **await _shared_values(request, inbox),
        here=listing.url(page=listing.page),
        listing=listing,
        repositories=await inbox.repositories(),
        runs=found.data,
        meta=found.meta,
    )


@routes.get("/runs/{id}")
@routes.post("/runs/{id}")
@_signed_in
async def run(request: web.Request, inbox: Inbox) -> web.Response:
    run_id, draft, status = request.match_info["id"], await Draft.of(request), 200
    until = request.query.get("until")
    here = request.rel_url.with_query({"until": until} if until else None)
    if request.method == "POST":
        event = _answer(inbox, draft) if draft.step_id else _steer(inbox, run_id, draft)
        if (status := await _attempt(draft, event)) == 200:
            return _redirect(str(here.with_query(done=draft.step_id)))
    found = await inbox.run(run_id, until=until, most=_VISITS_ON_A_PAGE)
    if draft.step_id and all(not visit.human_step or visit.human_step.id != draft.step_id for visit in found.timeline):
        # The run has moved far on, and the refusal and the typing are shown with the step that they were meant for.
        until = draft.step_id
        found, here = await inbox.run(run_id, until=until, most=_VISITS_ON_A_PAGE), here.with_query(until=until)
    shared = await _shared_values(request, inbox)
    async with inbox.rendering(run_id):
        formatter = Formatter(_markdown_newest_first(found))
        return await page_in_thread(
            "run.html", status, **shared, here=str(here), draft=draft, run=found, until=until, formatter=formatter
        )


@routes.get("/runs/{id}/texts/{digest}")
@_signed_in
async def whole_text(request: web.Request, inbox: Inbox) -> web.Response:
    text = await inbox.text(request.match_info["id"], request.match_info["digest"])
    headers = {
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "Cache-Control": "no-store",
        "X-Content-Type-Options": "nosniff",
    }
    return web.Response(text=text, content_type="text/plain", headers=headers)


def _markdown_newest_first(found: RunDetail) -> Iterator[str]:
    for visit in reversed(found.timeline):
        if step := visit.human_step:
            yield from filter(None, (step.description, step.instructions))
            yield from (shown.text for shown in step.context or () if shown.is_markdown)
        elif visit.job:
            yield from (shown.text for shown in (*visit.job.results, *visit.job.attachments) if shown.is_markdown)


async def _answer(inbox: Inbox, draft: Draft) -> None:
    for response in draft.responses(await inbox.step(draft.step_id)):
        await inbox.respond(draft.step_id, response)


async def _steer(inbox: Inbox, run_id: str, draft: Draft) -> None:
    match draft.one("action"):
        case "stop":
            await inbox.stop(run_id, draft.one("comment").strip() or None)
        case "retry":
            await inbox.retry(run_id, draft.one("failure") or None)
        case "override":
            await inbox.override(run_id, draft.one("comment"))
        case _:
            raise ApiError(400, "INVALID_ACTION", "A run can only be stopped or retried, or have its wait overridden.")


async def _attempt(draft: Draft, event: Awaitable[None]) -> int:
    """Return the HTTP status to respond with. A refusal is noted on the draft."""
    try:
        await event
    except errors.EXPECTED as error:
        refusal = errors.as_api_error(error)
        if refusal.status in (401, 404):
            raise
        draft.refuse(refusal)
        return refusal.status
    return 200


async def _readable(inbox: Inbox, step_ids: list[str]) -> list[HumanStep]:
    steps = []
    for step_id in dict.fromkeys(filter(None, step_ids)):
        with suppress(NotFound, NotRendered, UnreadableRun):
            steps.append(await inbox.step(step_id))
    return steps


async def _shared_values(request: web.Request, inbox: Inbox) -> dict[str, Any]:
    waiting = await inbox.waiting_count()
    return {
        "login": inbox.account.person.login,
        "csrf": signin.csrf_token(request),
        "badge": f"{BADGE_LIMIT - 1}+" if waiting >= BADGE_LIMIT else waiting,
        "done": next(iter(await _readable(inbox, [request.query.get("done", "")])), None),
        "blank": Draft(),
        "now": inbox.engine.now(),
    }


def _redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})
