"""Renders a page, under a policy that lets it load nothing from another host."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import jinja2
from aiohttp import web
from markupsafe import Markup

from nax_app.text.markdown import moment
from nax_app.web import prose

# Not asyncio's own pool, which loads flows and looks up hosts. More threads would only take time from the event loop.
_THREADS = ThreadPoolExecutor(2, "pages")
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def relative_time(at: datetime, now: datetime) -> Markup:
    seconds = (at - now).total_seconds()
    words = "in under a minute" if seconds > 0 else "just now"
    for unit, length in _UNITS:
        if abs(seconds) >= length:
            count = round(abs(seconds) / length)
            span = f"{count} {unit}{'s' if count > 1 else ''}"
            words = f"in {span}" if seconds > 0 else f"{span} ago"
            break
    return Markup('<time datetime="{}">{} <span>({})</span></time>').format(at.isoformat(), words, moment(at))


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("nax_app.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters.update(
    sentence=prose.sentence,
    visible=prose.visible,
    relative_to=relative_time,
)


def page(template: str, status: int = 200, *, posts_to: str = "", **values: Any) -> web.Response:
    policy = (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
        f"base-uri 'none'; frame-ancestors 'none'; form-action 'self' {posts_to}"
    )
    headers = {
        "Content-Security-Policy": policy.strip(),
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    html = templates.get_template(template).render(**values)
    return web.Response(status=status, text=html, content_type="text/html", headers=headers)


async def page_in_thread(template: str, status: int, **values: Any) -> web.Response:
    """For a page with people's texts, which can take a while."""
    return await asyncio.get_running_loop().run_in_executor(_THREADS, lambda: page(template, status, **values))
